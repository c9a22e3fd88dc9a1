"""Runs a few lines of code with Brazier and with PyTorch as `t`, and compares what they give."""

import math

import numpy as np
import pytest

import brazier as bz
from tests.conformance.compare import assert_close, to_numpy


def run(library, code):
    """The value of the last of the statements, which `;` separates."""

    def grid(*shape, grad=False):
        values = np.arange(math.prod(shape), dtype=np.float32).reshape(shape) / 4 - 1
        return library.tensor(values, requires_grad=grad)

    def grads(y, *inputs):
        return library.autograd.grad(y.sum(), inputs)

    scope = {"t": library, "T": library.tensor, "np": np, "nan": math.nan, "inf": math.inf}
    scope |= {"grid": grid, "grads": grads, "x": grid(3, 4, 5), "m": grid(3, 4), "v": grid(4), "w": grid(6, grad=True)}
    *statements, last = code.split(";")
    exec("\n".join(statement.strip() for statement in statements), scope)
    return eval(last.strip(), scope)


def assert_same(actual, expected, label):
    if isinstance(expected, tuple | list):
        for position, pair in enumerate(zip(actual, expected, strict=True)):
            assert_same(*pair, f"item {position} of {label}")
    elif hasattr(expected, "requires_grad"):
        assert actual.requires_grad == expected.requires_grad, label
        assert_close(to_numpy(actual), to_numpy(expected), summed=True, label=label)
    else:
        assert (type(actual), actual) == (type(expected), expected), label


def as_in_pytorch(text):
    """A test that has one case for each line of `text`."""

    lines = [line.strip() for line in text.splitlines() if line.strip()]

    @pytest.mark.parametrize("code", lines, ids=[line[:50] for line in lines])
    def test(code, torch, default_device):
        assert_same(run(bz, code), run(torch, code), code)

    return test
