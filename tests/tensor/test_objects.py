"""Tensors as Python objects: pickled, copied and printed."""

import copy
import pickle

import numpy as np
import pytest

import brazier as bz
from tests.conformance.cases import DTYPES

pytestmark = pytest.mark.usefixtures("default_device")
COPIERS = pytest.mark.parametrize(
    "copier", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))], ids=["deep", "pickle"]
)


@COPIERS
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_a_copy_is_equal_and_apart(copier, dtype):
    x = bz.tensor([[1, 0, 1], [0, 1, 1]], dtype=dtype).t()[1:]
    y = copier(x)
    x.zero_()
    assert (y.dtype, y.device, y.tolist()) == (dtype, x.device, [[0, 1], [1, 1]])


@COPIERS
def test_a_copy_keeps_requires_grad_attributes_and_identity(copier):
    x = bz.ones(2, requires_grad=True)
    x.label = ["weight"]
    first, second = copier([x, x])
    assert first is second
    assert first.requires_grad and first.is_leaf
    assert first.label == x.label and first.label is not x.label


@COPIERS
def test_dtypes_devices_and_sizes_survive(copier):
    x = bz.ones(2, 3)
    assert copier(x.dtype) is x.dtype and copier(x.device) is x.device
    assert copier(x.shape).numel() == 6


def test_deepcopy_copies_the_gradient_and_refuses_a_result():
    x = bz.ones(2, requires_grad=True)
    (x * 3).sum().backward()
    y = copy.deepcopy(x)
    x.grad.zero_()
    assert y.grad.tolist() == [3, 3]
    with pytest.raises(RuntimeError, match="detach"):
        copy.deepcopy(x * 2)


def test_a_copied_model_starts_without_gradients():
    model = bz.nn.Linear(2, 1)
    model(bz.ones(2)).backward()
    copied = copy.deepcopy(model)
    copied(bz.ones(2) * 3).backward()
    assert (copied.weight.grad.tolist(), model.weight.grad.tolist()) == ([[3, 3]], [[1, 1]])


def test_a_shallow_copy_shares_the_elements():
    x = bz.ones(2)
    copy.copy(x).zero_()
    assert x.tolist() == [0, 0]


@pytest.mark.parametrize(
    ("make", "text"),
    [
        (lambda: bz.tensor([1.5, 2.25]), "tensor([1.50, 2.25])"),
        (lambda: bz.tensor(3), "tensor(3)"),
        (lambda: bz.tensor([[1, 2], [3, 4]]), "tensor([[1, 2],\n        [3, 4]])"),
        (lambda: bz.tensor([True]), "tensor([ True])"),
        (lambda: bz.zeros(0, 2), "tensor([], size=(0, 2))"),
        (lambda: bz.ones(1, dtype=bz.bfloat16), "tensor([1.], dtype=brazier.bfloat16)"),
        (lambda: bz.ones(1, requires_grad=True), "tensor([1.], requires_grad=True)"),
        (lambda: bz.ones(1, requires_grad=True) * 2, "tensor([2.], grad_fn=<MulBackward>)"),
        (lambda: bz.arange(2000), "tensor([   0,    1,    2, ..., 1997, 1998, 1999])"),
    ],
)
def test_repr(make, text):
    assert repr(make()) == text


def test_tensors_hash_by_identity_and_convert_to_arrays():
    x, y = bz.ones(2), bz.ones(2)
    assert len({x, y, x}) == 2
    assert np.asarray(x, np.int8).tolist() == [1, 1]
    assert [10, 20][bz.tensor(1)] == 20
