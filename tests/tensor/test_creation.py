"""Factories, and the way in from NumPy and out again."""

import numpy as np
import pytest

import brazier as bz
from tests.conformance.cases import DTYPES
from tests.conformance.operands import edge_values
from tests.tensor.snippets import as_in_pytorch

pytestmark = [
    pytest.mark.usefixtures("default_device"),
    pytest.mark.filterwarnings("ignore:Creating a tensor from a list", "ignore:Converting a tensor with requires_grad"),
]

test_factories = as_in_pytorch("""
    T(1), T(1.5), T(True), T([1, 2.5]), T([True, 2]), T([]), T([[], []]), T(range(3)), T((1, 2), dtype=t.float16)
    T(np.ones(2)), T(np.float64(1)), T([np.float32(1), 2.0]), T([np.ones(2)]), T(np.arange(3, dtype=np.uint8))
    T([T(1.0), T(2.0)]), T([T(1), T(2)]), T([0.1], dtype=t.float64), T([1.9, -1.9], dtype=t.int64), T([2], dtype=t.bool)
    T([w[0], w[1]]), T([np.float64(2), 1.0]), T([np.int64(1), 2.5]), T([1.0], requires_grad=True)
    t.Tensor([1, 2]), t.Tensor(), t.Tensor(2, 3).shape == (2, 3), t.as_tensor([1]), t.from_numpy(np.eye(2))
    [y.zero_() for y in (t.Tensor(np.int64(3)), t.Tensor(2, np.prod([2, 2])), t.LongTensor(T(3), 2), v.new(np.int8(2)))]
    t.zeros(2, 3), t.ones((2,), dtype=t.int8), t.zeros(()), t.zeros(size=(0, 2)), t.ones(m.shape), t.ones(T(2))
    t.full((2,), 1), t.full((2,), 1.5), t.full((), True), t.full((2,), 1.5, dtype=t.int32), t.full([1], T(2.0))
    t.zeros_like(m.long()), t.ones_like(w), t.full_like(m, 2, dtype=t.float64), t.empty(2, 0), t.empty_like(m[:0])
    m.new_zeros(2), m.long().new_ones((1, 2)), m.double().new_full((2,), 3), m.half().new_tensor([1, 2])
    t.arange(5), t.arange(2, 9, 3), t.arange(5, 0, -2), t.arange(0), t.arange(3.0), t.arange(0, 1, 0.1), t.arange(T(3))
    t.arange(end=3), t.arange(3, dtype=t.bfloat16), t.arange(2**60, 2**60 + 2), t.arange(1, 2, 0.25, dtype=t.float64)
    t.linspace(0, 1, 7), t.linspace(3, -3, 2), t.linspace(2, 5, 1), t.linspace(0, 1, 0)
    t.linspace(0, 9, 4, dtype=t.int64), t.eye(3), t.eye(2, 4, dtype=t.int32), t.eye(0), t.eye(2, requires_grad=True)
""")


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_an_array_comes_back_bit_for_bit(dtype):
    array = edge_values(dtype)
    x = bz.tensor(array)
    assert x.dtype is dtype
    assert x.numpy().tobytes() == array.tobytes()


@pytest.mark.parametrize("make", [bz.tensor, bz.from_numpy, bz.as_tensor])
def test_numpy_memory_is_never_shared(make):
    array = np.ones(3, np.float32)
    x = make(array)
    doubled = x * 2
    array[0] = 9
    out = x.numpy()
    out[1] = 7
    x += 1
    assert (x.tolist(), doubled.tolist(), out.tolist()) == ([2, 2, 2], [2, 2, 2], [1, 7, 1])


def test_arrays_of_any_layout_and_byte_order_are_read():
    array = np.arange(6, dtype=np.int32).reshape(2, 3)
    for variant in (array.T, array[:, ::-1], array.astype(">i4"), np.broadcast_to(array[0], (2, 3))):
        assert (bz.tensor(variant) + 0).tolist() == variant.tolist()


def test_factories_use_the_default_device_and_like_follows_its_tensor(default_device):
    assert bz.zeros(1).device == bz.arange(2).device == bz.rand(1).device == bz.device(default_device)
    x = bz.ones(2, device="numpy")
    assert bz.zeros_like(x).device == x.new_ones(1).device == bz.randn_like(x).device == bz.device("numpy")
