"""Conversions between element types, with rounding to the narrow ones."""

from __future__ import annotations

import functools
import math
from typing import TYPE_CHECKING, Any

import ml_dtypes
import numpy as np
from onnx import TensorProto

import brazier as bz
from brazier import Tensor
from brazier.onnx._operators.registry import choose, converts
from brazier.onnx._types import dtype_of, element_of, is_narrow, numpy_dtype

if TYPE_CHECKING:
    from brazier.onnx._program import Frame

_EXPONENT_BITS = 0x7F800000
#: What to add to a float32's bits, so that clearing its fraction rounds it to a power of two.
_CARRIES = {"down": 0, "nearest": 0x400000, "up": 0x7FFFFF}


def _power_of_two(x: Tensor, carry: int = 0) -> Tensor:
    return ((x.abs().view(bz.int32) + carry) & _EXPONENT_BITS).view(bz.float32)


@functools.cache
def _overflow(element: int) -> float:
    """What the type makes of infinity: infinity, NaN, or its largest number."""
    with np.errstate(all="ignore"):
        return float(np.float32(math.inf).astype(numpy_dtype(element)))


def _to_small_float(x: Tensor, element: int, saturate: int) -> Tensor:
    limits = ml_dtypes.finfo(numpy_dtype(element))  # type: ignore[no-untyped-call]
    largest = float(limits.max)
    x = x.clamp(-2 * largest, 2 * largest)
    step = _power_of_two(x).clamp_min(float(limits.smallest_normal)) * 2.0**-limits.nmant
    rounded = (x / step).round() * step
    return bz.where(rounded.abs() > largest, x.sign() * (largest if saturate else _overflow(element)), rounded)


def _to_exponent(x: Tensor, saturate: int, round_mode: str) -> Tensor:
    smallest, largest = 2.0**-127, 2.0**127
    rounded = _power_of_two(x, choose("round_mode", round_mode, _CARRIES))
    rounded = bz.where(x.abs() <= smallest, smallest, rounded).clamp(smallest, largest)
    return bz.where(x.isnan() if saturate else ~((x >= smallest) & (x <= largest)), math.nan, rounded)


@converts("Cast")
def cast(x: Tensor, *, to: int | str, saturate: int = 1, round_mode: str = "up") -> Tensor:
    element = TensorProto.DataType.Value(to) if isinstance(to, str) else to
    dtype = dtype_of(element)
    if not is_narrow(element):
        return x.to(dtype)
    if element == TensorProto.FLOAT8E8M0:
        return _to_exponent(x.float(), saturate, round_mode)
    if dtype.is_floating_point:
        return _to_small_float(x.float(), element, saturate)
    limits = ml_dtypes.iinfo(numpy_dtype(element))  # type: ignore[no-untyped-call]
    lowest, highest = int(limits.min), int(limits.max)
    if x.is_floating_point():  # ONNX leaves a float that is out of range undefined. Its reference gives 0.
        return bz.where((x > lowest - 1) & (x < highest + 1), x, 0).long().to(dtype)
    return ((x.long() - lowest) % (1 << limits.bits) + lowest).to(dtype)


@converts("CastLike", raw=True)
def cast_like(x: Any, like: Any, *, to: int = 0, saturate: int = 1, round_mode: str = "up", frame: Frame) -> Any:
    """A value on the host stays there, wherever `like` is. `to` is given if the type of `like` is narrow."""
    if isinstance(x, np.ndarray) and not to:
        return x.astype(numpy_dtype(element_of(like.dtype)))
    return cast(frame.tensor(x), to=to or element_of(like.dtype), saturate=saturate, round_mode=round_mode)


@converts("BitCast")
def bit_cast(x: Tensor, *, to: int) -> Tensor:
    if is_narrow(to):
        raise NotImplementedError(f"onnx: BitCast to {numpy_dtype(to)} is not supported.")
    return x.view(dtype_of(to))
