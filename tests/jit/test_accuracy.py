"""The error of the float32 functions, in units in the last place, against float64."""

import math

import numpy as np
import pytest

import brazier as bz

#: Each function's exact form, and its greatest error.
FUNCTIONS = {
    "exp": (np.exp, 2),
    "log": (np.log, 2),
    "tanh": (np.tanh, 2),
    "erf": (np.vectorize(math.erf), 2),
    "sin": (np.sin, 2),
    "cos": (np.cos, 2),
}


def arguments(rng):
    """Every binade, the range that models use, the zeros of sine and cosine, and the special values."""
    anywhere = rng.integers(0, 1 << 32, 200_000, np.uint32).view(np.float32)
    quarter_turns = np.concatenate([np.arange(2000), rng.integers(0, 1 << 22, 50_000)]) * (np.pi / 2)
    special = [0.0, -0.0, 1.0, np.inf, -np.inf, np.nan, 1e-45, 88.72283, 88.72284, -87.33655, -103.97208, -103.9721]
    ranges = [rng.uniform(-4, 4, 200_000), rng.uniform(-105, 90, 50_000), quarter_turns, special]
    return np.concatenate([anywhere[~np.isnan(anywhere)], *ranges], dtype=np.float32)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_error_in_the_last_place(name, rng):
    (function, limit), x = FUNCTIONS[name], arguments(rng)
    actual = getattr(bz, name)(bz.tensor(x, device="cpu")).numpy()
    with np.errstate(all="ignore"):
        exact = function(x.astype(np.float64))
        rounded = exact.astype(np.float32)
    finite, zero = np.isfinite(rounded), exact == 0
    np.testing.assert_array_equal(actual[~finite], rounded[~finite])
    np.testing.assert_array_equal(np.signbit(actual[zero]), np.signbit(exact[zero]))
    errors = np.abs(actual[finite] - exact[finite]) / np.spacing(np.abs(rounded[finite]))
    assert errors.max() <= limit, f"at {x[finite][errors.argmax()]!r}"


def test_a_key_with_all_the_weight_gets_no_gradient():
    q, k, v = ((bz.randn(3, 8, device="cpu") * 9).requires_grad_() for _ in range(3))
    bz.nn.functional.scaled_dot_product_attention(q, k, v, bz.eye(3, device="cpu") * 1e4).backward(v.detach())
    assert k.grad.abs().max().item() == 0
