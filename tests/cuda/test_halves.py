"""The cheaper forms of functions in half precision are right to the last place, for every argument."""

import numpy as np
import pytest

import brazier as bz

pytestmark = [
    pytest.mark.skipif(not bz.cuda.is_available(), reason="needs an NVIDIA GPU and the `cuda` extra"),
    pytest.mark.parametrize("dtype", [bz.float16, bz.bfloat16], ids=str),
]
DIVISORS = [3.0, -7.0, 1.0, 0.1, 0.0, -0.0, np.inf, np.nan, 1e-39, 6e-8, 6e4, 3e38]


def every(dtype):
    return bz.arange(-(1 << 15), 1 << 15, device="numpy").short().view(dtype)


def assert_within_a_place(actual, expected):
    limits, is_zero = bz.finfo(expected.dtype), (expected == 0).numpy()
    actual, expected = actual.float().numpy(), expected.float().numpy()
    np.testing.assert_allclose(actual, expected, rtol=limits.eps, atol=limits.tiny * limits.eps)
    np.testing.assert_array_equal(np.signbit(actual[is_zero]), np.signbit(expected[is_zero]))


@pytest.mark.parametrize("function", [bz.exp, bz.sigmoid, bz.tanh])
def test_functions(function, dtype):
    assert_within_a_place(function(every(dtype).to("cuda:0")), function(every(dtype)))


def test_quotients_by_a_shared_divisor(dtype):
    a, b = every(dtype), bz.tensor(DIVISORS, device="numpy").to(dtype)[:, None]
    assert_within_a_place(a.to("cuda:0") / b.to("cuda:0"), a / b)


def test_a_whole_quotient_is_exact_before_it_is_rounded(dtype):
    a, b = bz.arange(16, device="cuda:0").to(dtype), bz.arange(1, 17, device="cuda:0").to(dtype)[:, None]
    assert ((a * b) / b).floor().tolist() == [list(range(16))] * 16
