"""WGSL's functions may be off in the fourth digit, so Brazier brings its own."""

import math

import numpy as np
import pytest

import brazier as bz

_EDGES = [0.0, -0.0, 1.0, -1.0, math.inf, -math.inf, math.nan]
#: Each with the largest power of ten that is tried.
_FUNCTIONS = {"exp": 1.9, "expm1": 1.9, "tanh": 2, "log": 37, "log1p": 37, "log2": 37, "sin": 37, "cos": 37, "erf": 1}


@pytest.mark.parametrize("dtype", [bz.float32, pytest.param(bz.float64, marks=pytest.mark.wide)], ids=str)
@pytest.mark.parametrize("name", _FUNCTIONS)
def test_a_function_is_right_to_a_few_units_in_the_last_place(wgpu, rng, name, dtype):
    sizes = 10 ** rng.uniform(-min(_FUNCTIONS[name] + 6, 30), _FUNCTIONS[name], 4000)
    x = bz.tensor([*sizes, *-sizes, *_EDGES], dtype=dtype)
    expected = getattr(x.double().to("numpy"), name)().numpy()
    np.testing.assert_allclose(getattr(x.to(wgpu), name)().numpy(), expected, rtol=4 * bz.finfo(dtype).eps)


def test_the_drivers_compiler_cancels_nothing(wgpu):
    x = np.array([-3, -np.inf, 0, np.inf, np.nan, 4], np.float32)
    formulas = [lambda x: x.sqrt() * x.sqrt(), lambda x: 1 / (1 / x), lambda x: 2 / x * x, lambda x: (x * x).sqrt()]
    for formula in formulas:
        expected = formula(bz.tensor(x, device="numpy")).numpy()
        np.testing.assert_allclose(formula(bz.tensor(x, device=wgpu)).numpy(), expected, rtol=1e-6)


def test_a_long_formula_over_many_elements_reaches_each_one(wgpu):
    special = [np.nan, np.inf, -np.inf, -0.0, 1e-30]
    x = np.concatenate([np.linspace(-12, 12, (1 << 22) + 2), special], dtype=np.float32)
    actual = (bz.tanh(bz.tensor(x, device=wgpu)) * 2).numpy()
    np.testing.assert_allclose(actual, 2 * np.tanh(x.astype(np.float64)), rtol=5e-7)
