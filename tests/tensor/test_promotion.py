"""Which dtype a mix of tensors and numbers gives."""

import itertools
import operator

import numpy as np
import pytest

import brazier as bz
from tests.tensor.snippets import as_in_pytorch

NAMES = ["bool", "uint8", "int8", "int16", "int32", "int64", "float16", "bfloat16", "float32", "float64"]


def operands(library, **options):
    tensors = [library.ones(shape, dtype=getattr(library, name), **options) for shape in [(2,), ()] for name in NAMES]
    return [*tensors, True, 2, 2.5]


@pytest.mark.parametrize("function", [operator.add, operator.mul, operator.truediv, operator.lt], ids=str)
def test_every_pair_promotes_as_in_pytorch(function, torch):
    ours, theirs = (itertools.product(each, repeat=2) for each in (operands(bz, device="numpy"), operands(torch)))
    for pair, expected in zip(ours, theirs, strict=True):
        if any(map(bz.is_tensor, pair)):
            assert f"torch.{function(*pair).dtype.name}" == str(function(*expected).dtype), expected


test_values = as_in_pytorch("""
    y = T([200, 3]).byte(); y + 100, y * y, y - 4, y + T(100), y + T([100]), y + y.char(), y / 2, y * 0.5, -y
    y = T([100]).byte(); y == 356, y < 300, y > -1, y.char() < 200
    y = T([0.1]).half(); y == 0.1, y * 1e5, y + T(1.0).double(), y + y.bfloat16(), y * T(1e5)
    T([16777217]) == 16777216.0, T([16777217]) + 0.0, T([2**62]) + 1, T([0.1]).double() * 0.1, T([0.1]) == 0.1
    T([4]).sqrt(), T([True]).exp(), T([True]) + True, T([True]) * 2, T([True]).sum(), T([3]).int().cumsum(0)
    m * np.float64(2), np.float32(2) * m, m.long() + np.int32(1), m.half() * np.float64(2)
    T([-1.7, 2.9]).long(), T([0.0, -0.0, nan, 0.1]).bool(), T([257, -1]).byte(), T([1e5]).half(), m.type_as(T([1]))
""")


@pytest.mark.usefixtures("default_device")
def test_numbers_and_scalars_widen_only_the_category():
    half, whole = bz.ones(2, dtype=bz.float16), bz.ones(2, dtype=bz.int8)
    assert (half * 2.5).dtype is (half * bz.tensor(2.5, dtype=bz.float64)).dtype is bz.float16
    assert (whole + 1).dtype is bz.int8
    assert (whole + 1.5).dtype is (whole / whole).dtype is bz.float32


@pytest.mark.usefixtures("default_device")
def test_an_array_beside_a_tensor_becomes_a_tensor():
    x, array = bz.ones(2), np.array([1, 2], np.float32)
    assert (x + array).tolist() == (array + x).tolist() == [2, 3]
    assert bz.is_tensor(array * x)
