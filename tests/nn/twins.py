"""Runs the same code on Brazier and on PyTorch, and compares values and gradients."""

import numpy as np

import brazier as bz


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
