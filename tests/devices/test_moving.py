"""`to` between every two types of device."""

import itertools

import pytest

import brazier as bz
from tests.devices.tools import opened

TYPES = ("cpu", "numpy", "torch", "candle", "wgpu", "cuda", "rocm")
DTYPES = [bz.bool, bz.uint8, bz.int16, bz.uint32, bz.int64, bz.float16, bz.bfloat16, bz.float32, bz.complex64]
PAIRS = [pytest.param(pair, marks=[pytest.mark.wide] * ("wgpu" in pair)) for pair in itertools.permutations(TYPES, 2)]


@pytest.fixture(params=PAIRS, ids="-".join)
def pair(request):
    return [opened(type) for type in request.param]


def test_values_arrive_unchanged(pair):
    source, target = pair
    for dtype in DTYPES:
        numbers = [[0, 1], [1, bz.iinfo(dtype).max if dtype.is_integer else 1]]
        for x in (
            bz.tensor(numbers, dtype=dtype, device=source),
            bz.empty(0, 2, dtype=dtype, device="numpy").to(source),
        ):
            moved = x.to(target)
            assert (moved.device, moved.dtype, moved.shape) == (target, dtype, x.shape)
            assert moved.numpy().tobytes() == x.numpy().tobytes()


def test_gradients_come_back_to_any_order(pair):
    source, target = pair
    x = bz.tensor([1.0, 2.0], device=source, requires_grad=True)
    moved = (x * x).to(target)
    (slope,) = bz.autograd.grad((moved * moved).sum(), x, create_graph=True)
    slope.sum().backward()
    assert (slope.device, slope.tolist(), x.grad.device, x.grad.tolist()) == (source, [4, 32], source, [12, 48])


@pytest.mark.parametrize("type", ["candle", "torch"])
def test_a_move_can_convert_a_dtype_that_the_target_lacks(type):
    target = opened(type)
    x = bz.tensor([1, 2], dtype=bz.uint64, device="numpy")
    with pytest.raises(bz.DTypeError, match="has no uint64"):
        x.to(target)
    moved = x.to(target, bz.int32)
    assert (moved.device, moved.dtype, moved.tolist()) == (target, bz.int32, [1, 2])


def test_a_move_can_convert_to_a_dtype_that_the_source_lacks():
    x = bz.ones(2, device=opened("candle"), requires_grad=True)
    (x.to("numpy", bz.float64) * 3).sum().backward()
    assert (x.grad.device, x.grad.dtype, x.grad.tolist()) == (x.device, bz.float32, [3, 3])
