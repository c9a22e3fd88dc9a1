"""Runs the same code on Brazier and on PyTorch, and compares values and gradients."""

import numpy as np
import pytest

import brazier as bz
from tests.conftest import DEVICES


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def assert_close(ours, theirs):
    """Both sum float32 numbers of about 1, in different orders."""
    np.testing.assert_allclose(ours.detach().numpy(), theirs.detach().numpy(), rtol=2e-5, atol=2e-5, strict=True)


def assert_same_run(torch, run, *arrays):
    """`run(framework, *tensors)` gives a result. Every floating-point input gets a gradient."""
    found = []
    for framework in (bz, torch):
        inputs = [framework.tensor(array, requires_grad=array.dtype.kind == "f") for array in arrays]
        result = run(framework, *inputs)
        result.backward(framework.tensor(normal(*result.shape, seed=99)))
        found.append([result, *[x.grad for x in inputs if x.requires_grad]])
    for ours, theirs in zip(*found, strict=True):
        assert_close(ours, theirs)


def twin_modules(torch, build):
    """`build(nn)` in both frameworks, with equal and uneven parameters."""
    ours, theirs = build(bz.nn), build(torch.nn)
    for seed, parameter in enumerate(theirs.parameters()):
        parameter.data = torch.tensor(normal(*parameter.shape, seed=seed + 1)) / 2
    ours.load_state_dict({key: bz.tensor(value.numpy()) for key, value in theirs.state_dict().items()})
    return ours, theirs


def assert_same_state(ours, theirs):
    assert list(ours.state_dict()) == list(theirs.state_dict())
    for mine, other in zip(ours.state_dict().values(), theirs.state_dict().values(), strict=True):
        assert_close(mine, other)


def on_devices(rows, everywhere=(), name=str):
    """Parameters of (row, device). Only rows whose names start as one in `everywhere` compile by default."""
    return [
        pytest.param(
            row,
            device,
            id=f"{name(row)}-{device}",
            marks=() if device == "numpy" or name(row).startswith(tuple(everywhere)) else pytest.mark.thorough,
        )
        for row in rows
        for device in DEVICES
    ]


def leaves(result):
    """The tensors in nested tuples."""
    if isinstance(result, tuple | list):
        return [leaf for item in result for leaf in leaves(item)]
    return [] if result is None else [result]


def weighted_total(framework, result):
    """A scalar that depends on every element of every result, each in its own way."""
    floats = [x for x in leaves(result) if x.is_floating_point()]
    return sum((x * framework.tensor(normal(*x.shape, seed=99 + n))).sum() for n, x in enumerate(floats))


class Names(dict):
    """The scope of a line of code in one framework. An array becomes a tensor when it is first named."""

    def __init__(self, framework, arrays, dtype=None):
        super().__init__(t=framework, nn=framework.nn, F=framework.nn.functional, inf=np.inf)
        self._arrays, self._dtype = arrays, dtype
        #: The tensors that get gradients: those of floats, unless their name is in capitals.
        self.inputs = []

    def __missing__(self, name):
        self[name] = x = self["t"].tensor(self._arrays[name])
        if x.is_floating_point():
            self[name] = x = x.to(self._dtype or x.dtype)
            self.inputs += [] if name.isupper() else [x.requires_grad_()]
        return x

    def grads(self):
        return [self["t"].zeros_like(x) if x.grad is None else x.grad for x in self.inputs]


def assert_all_close(ours, theirs):
    for mine, other in zip(leaves(ours), leaves(theirs), strict=True):
        assert_close(mine, other)
