"""Which of Candle's dtypes holds each of Brazier's."""

from __future__ import annotations

from typing import Any

import candle
import numpy as np

from brazier._core import dtypes
from brazier._core.dtypes import DType
from brazier._ops.op import Array

#: The binding rounds every float that it is given to float32, and has nothing that can hold a uint64.
LACKING = frozenset({dtypes.float64, dtypes.uint64})
#: Candle has few integer types, so all are held as i64 and wrapped after each op.
_HELD = {dtypes.bool_: candle.u8, dtypes.float16: candle.f16, dtypes.bfloat16: candle.bf16, dtypes.float32: candle.f32}


def held_as(dtype: DType) -> Any:
    return _HELD.get(dtype, candle.i64)


def stored(array: Array, dtype: DType) -> candle.Tensor:
    """The binding takes only lists. It cannot reshape an empty tensor."""
    if array.size == 0:
        return candle.zeros(array.shape, dtype=held_as(dtype))
    numbers = array.astype(np.float32 if dtype.is_floating_point else np.int64).ravel().tolist()
    return candle.tensor(numbers).to_dtype(held_as(dtype)).reshape(array.shape)


def integer(number: int) -> candle.Tensor:
    """An exact constant. An operator would round a Python number through a float."""
    return candle.tensor(number).to_dtype(candle.i64)


def low_word(x: candle.Tensor) -> candle.Tensor:
    """The low 32 bits of each integer."""
    return x.to_dtype(candle.u32).to_dtype(candle.i64)


def converted(x: candle.Tensor, dtype: DType) -> candle.Tensor:
    if dtype is dtypes.bool_:
        return x != 0
    if dtype.is_floating_point:  # Half types are rounded from float32, as on every device.
        return x.to_dtype(candle.f32).to_dtype(held_as(dtype))
    x = x.to_dtype(candle.i64)
    if dtype is dtypes.int64:
        return x
    lowest, count = integer(int(dtype.lowest)), integer(1 << dtype.bits)
    above = low_word(x - lowest)
    return (above if dtype.bits == 32 else above - above / count * count) + lowest
