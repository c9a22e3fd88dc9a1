"""Products of bfloat16s, which some processors multiply in pairs."""

import numpy as np
import pytest

import brazier as bz
from tests.jit.tools import normal

#: Each takes a function that makes operands. The last ones have layouts that pairs do not suit.
PRODUCTS = {
    "deep": lambda new: bz.nn.functional.linear(new(3, 25, 1100), new(70, 1100), new(70)),
    "large weight": lambda new: new(40, 512) @ new(700, 512).T,
    "one pair": lambda new: new(50, 2) @ new(3, 2).T,
    "batched": lambda new: new(2, 3, 45, 24) @ new(2, 1, 33, 24).mT,
    "odd offsets": lambda new: new(60, 40)[1:, 3:37] @ new(20, 36)[:, 1:35].T,
    "shared weight": lambda new: new(40, 128) @ (weight := new(128, 128)).T + new(41, 128)[1:] @ weight.T,
    "odd depth": lambda new: new(40, 33) @ new(20, 33).T,
    "odd rows": lambda new: new(40, 33)[:, :32] @ new(20, 32).T,
    "across": lambda new: new(40, 32) @ new(32, 20),
}


def assert_agrees(product, device):
    actual, expected = (product(lambda *shape: normal(d, *shape).bfloat16()).float().numpy() for d in (device, "numpy"))  # noqa: B023
    np.testing.assert_allclose(actual, expected, rtol=2**-7, atol=2**-7 * expected.std())


@pytest.mark.parametrize("name", PRODUCTS)
def test_layouts(name, jit_device):
    assert_agrees(PRODUCTS[name], jit_device)


def test_sizes_that_vary(jit_device):
    for rows, depth in [(40, 16), (44, 20), (52, 600), (70, 21), (8, 24), (90, 36)]:
        assert_agrees(lambda new: new(rows, depth) @ new(19, depth).T, jit_device)  # noqa: B023


def test_an_infinity_and_a_nan_reach_only_their_own_results(jit_device):
    a = bz.ones(40, 8, dtype=bz.bfloat16, device=jit_device)
    a[0, 0], a[1, 1] = np.inf, np.nan
    result = (a @ bz.ones(5, 8, dtype=bz.bfloat16, device=jit_device).clone().T).float().numpy()
    np.testing.assert_array_equal(result, np.repeat([[np.inf], [np.nan], *[[8]] * 38], 5, 1))
