"""Ops that make a tensor from nothing: constants, ranges and random numbers."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from brazier import _lang as lang
from brazier._core import dtypes
from brazier._core.device import Device
from brazier._core.dtypes import DType
from brazier._core.errors import ShapeError
from brazier._core.shapes import Size, numel
from brazier._core.sizes import Extent
from brazier._ops.arithmetic import right_shift
from brazier._ops.elementwise import CAST, Elementwise, cast
from brazier._ops.op import Array, Op, Operand, Result
from brazier._ops.transcendental import cos, log, sqrt
from brazier._ops.views import reshape


def _checked(op: str, shape: Size) -> Size:
    if any(isinstance(size, int) and size < 0 for size in shape):
        raise ShapeError(f"{op}: sizes cannot be negative, but the shape is {tuple(shape)}.")
    return shape


class Full(Op):
    differentiable = False

    def infer(self, fill: Any, shape: Size, dtype: DType, device: Device) -> Result:
        return _checked("full", shape), dtype

    def reference(self, fill: Array, shape: Size, dtype: DType, device: Device) -> Array:
        return np.full(shape, CAST.reference(fill, dtype))


class Iota(Op):
    """0, 1, 2, ... in row-major order."""

    differentiable = False

    def infer(self, shape: Size, dtype: DType, device: Device) -> Result:
        return _checked("arange", shape), dtype

    def reference(self, shape: Size, dtype: DType, device: Device) -> Array:
        return np.arange(numel(shape), dtype=dtype.numpy).reshape(shape)


def threefry(x0: Any, x1: Any, key0: Any, key1: Any) -> tuple[Any, Any]:
    """Threefry-2x32 with 20 rounds (Salmon et al., 2011), on NumPy arrays or kernel values of uint32."""
    keys = (key0, key1, key0 ^ key1 ^ 0x1BD11BDA)
    x0, x1 = x0 + key0, x1 + key1
    for group in range(1, 6):
        for rotation in (13, 15, 26, 6) if group % 2 else (17, 29, 16, 24):
            x0 = x0 + x1
            x1 = ((x1 << rotation) | (x1 >> (32 - rotation))) ^ x0
        x0, x1 = x0 + keys[group % 3], x1 + (keys[(group + 1) % 3] + group)
    return x0, x1


class RandomBits(Elementwise):
    """`random_bits(counter, seed)`: 64 bits that depend on nothing else, so fusion and order cannot change them."""

    arity = 2
    cost = 80
    differentiable = False

    def operand_types(self, *inputs: Any) -> list[DType]:
        return [dtypes.int64, dtypes.int64]

    def reference(self, counter: Array, seed: Array) -> Array:
        low, high = threefry(*[(x >> shift).astype(np.uint32) for x in (counter, seed) for shift in (0, 32)])
        return high.astype(np.int64) << 32 | low

    def lower(self, counter: lang.Value, seed: lang.Value) -> lang.Value:
        low, high = threefry(*[(x >> shift).to(dtypes.uint32) for x in (counter, seed) for shift in (0, 32)])
        return high.to(dtypes.int64) << 32 | low.to(dtypes.int64)


def _fraction(bits: Operand, shift: int, width: int, dtype: DType) -> Any:
    """`width` of the bits, as a number in [0, 1)."""
    whole = (right_shift(bits, shift) if shift else bits) & ((1 << width) - 1)
    return cast(cast(whole, dtypes.int32) if width < 32 else whole, dtype) * 2.0**-width


class Uniform(Op):
    """`uniform(bits)`: numbers in [0, 1), with as many random digits as the dtype holds."""

    differentiable = False

    def infer(self, bits: Any, dtype: DType) -> Result:
        return bits.shape, dtype

    def decompose(self, bits: Operand, dtype: DType) -> Any:
        width = 1 - int(math.log2(dtypes.finfo(dtype).eps))
        return cast(_fraction(bits, 0, width, dtype.widened), dtype)


class Normal(Uniform):
    """`normal(bits)`: standard normal numbers, by the Box-Muller transform."""

    def decompose(self, bits: Operand, dtype: DType) -> Any:
        width = 32 if dtype is dtypes.float64 else 24
        radius, turn = (_fraction(bits, shift, width, dtype.widened) for shift in (0, 32))
        return cast(sqrt(-2 * log(1 - radius)) * cos(2 * math.pi * turn), dtype)


FULL = Full("full")
IOTA = Iota("iota")
random_bits = RandomBits("random_bits")
UNIFORM = Uniform("uniform")
NORMAL = Normal("normal")


def positions(like: Operand, size: Extent, trailing: int = 0, dtype: DType = dtypes.int64) -> Any:
    """0 to `size - 1`, shaped to broadcast along the dimension that has `trailing` others after it."""
    return reshape(like._apply(IOTA, (Size((size,)), dtype, like.device)), (size, *[1] * trailing))


def counting_dtype(size: Extent) -> DType:
    """The narrower type, for speed, if it can count to `size`."""
    return dtypes.int32 if size < 1 << 31 else dtypes.int64
