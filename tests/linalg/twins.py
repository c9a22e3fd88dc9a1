"""Evaluates one expression with Brazier and with PyTorch as `t`, and compares values and two orders of gradients."""

import math

import numpy as np
import pytest

import brazier as bz

TOLERANCE = {"float32": 3e-4, "complex64": 3e-4, "float64": 1e-9, "complex128": 1e-9}


def rows(text):
    return [line.strip() for line in text.splitlines() if line.strip()]


def _flat(result):
    return [x for item in result for x in _flat(item)] if isinstance(result, tuple | list) else [result]


def _evaluate(t, code, dtype, device, orders):
    """The results, and the gradients of each order. `r(*shape)` is a random input, and `pd` a positive-definite one."""
    rng, leaves = np.random.default_rng(0), []

    def draw(shape, dtype):
        real, imaginary = rng.standard_normal((2, *shape))
        return np.asarray(real + 1j * imaginary if "complex" in dtype else real, dtype)

    def leaf(array):
        leaves.append(t.tensor(array, device=device, requires_grad=orders > 0))
        return leaves[-1]

    def positive_definite(*shape):
        x = leaf(draw(shape, dtype))
        return x @ x.mT.conj() + t.eye(shape[-1], device=device)

    scope = {"t": t, "la": t.linalg, "inf": math.inf, "nan": math.nan, "device": device, "pd": positive_definite}
    scope["r"] = lambda *shape: leaf(draw(shape, dtype))
    scope["real"] = lambda *shape: leaf(draw(shape, dtype).real.copy())
    scope["T"] = lambda values: leaf(np.asarray(values, dtype))
    results = latest = _flat(eval(code, scope))
    for _ in range(orders):
        weighted = [x * t.tensor(draw(x.shape, _name(x)), device=device) for x in latest]
        losses = [(x.real + x.real**2 / 2).sum() for x in weighted if x.requires_grad]
        if losses:
            latest = list(t.autograd.grad(sum(losses), leaves, create_graph=True, materialize_grads=True))
            results = results + latest
    return [np.array(x.tolist(), _name(x)).reshape(x.shape) for x in results]


def _name(x):
    return str(x.dtype).split(".")[1]


def check(torch, code, dtype, device="numpy", orders=2):
    actual, expected = _evaluate(bz, code, dtype, device, orders), _evaluate(torch, code, dtype, "cpu", orders)
    for position, (ours, theirs) in enumerate(zip(actual, expected, strict=True)):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype), f"result {position}"
        tolerance = TOLERANCE.get(theirs.dtype.name, 0)
        scale = abs(theirs[np.isfinite(theirs)]).max(initial=1)
        np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance * scale, err_msg=f"result {position}")


def as_in_pytorch(text, dtypes=("float64", "complex128"), orders=2):
    """A test of each line on `numpy`, and one in single precision on the JIT devices, by default of starred lines."""
    lines = rows(text)
    thorough = [x[1:] if x[0] == "*" else pytest.param(x, marks=pytest.mark.thorough) for x in lines]
    # Gradients of gradients take most of the time, so they wait for the thorough run.
    depths = [1, pytest.param(orders, marks=pytest.mark.thorough)] if orders > 1 else [orders]

    @pytest.mark.filterwarnings("ignore::UserWarning")
    class Test:
        @pytest.mark.parametrize("depth", depths)
        @pytest.mark.parametrize("dtype", dtypes)
        @pytest.mark.parametrize("code", [line.lstrip("*") for line in lines])
        def test_reference(self, torch, code, dtype, depth):
            check(torch, code, dtype, orders=depth)

        @pytest.mark.parametrize("code", thorough)
        def test_compiled(self, torch, code, jit_device):
            check(torch, code, {"float64": "float32", "complex128": "complex64"}[dtypes[0]], jit_device, min(orders, 1))

    return Test


def refuses(text):
    """A test of each line, which is `code -> error: part of its message`."""

    @pytest.mark.parametrize("line", rows(text))
    def test(line):
        code, expected = line.split(" -> ")
        error, message = expected.split(": ", 1)
        scope = {"t": bz, "la": bz.linalg, "nan": math.nan, "inf": math.inf}
        scope |= {"r": lambda *shape: bz.randn(shape, device="numpy"), "T": lambda x: bz.tensor(x, device="numpy")}
        with pytest.raises(eval(error, scope)) as caught:
            eval(code, scope)
        assert message in str(caught.value)

    return test
