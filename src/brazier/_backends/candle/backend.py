"""Candle's CPU, as a device of Brazier."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from importlib.metadata import version
from typing import Any

import candle
import numpy as np

from brazier._backends.candle import special
from brazier._backends.candle.primitives import RULES
from brazier._backends.candle.storage import LACKING, converted, held_as, stored
from brazier._backends.eager import EagerBackend, Elements
from brazier._core.dtypes import DType
from brazier._core.errors import DeviceError
from brazier._core.shapes import Shape
from brazier._ops.chains import CAT
from brazier._ops.elementwise import BITCAST
from brazier._ops.op import Array, Input, Op
from brazier._ops.special import digamma, log_ndtr
from brazier._ops.views import EXPAND, PERMUTE, RESHAPE, SLICE

#: Their results are in range already, and converting one would copy it.
_VIEWS = (RESHAPE, PERMUTE, EXPAND, SLICE)
#: Without float64, their decompositions would run in float32 and lose digits.
_PRECISE: dict[Op, Callable[..., Any]] = {digamma: special.digamma, log_ndtr: special.log_ndtr}


class CandleBackend(EagerBackend):
    hardware = f"Candle {version('candle-nn')} on cpu"
    lacks = LACKING

    def store(self, array: Array, dtype: DType) -> candle.Tensor:
        return stored(array, dtype)

    def read(self, data: candle.Tensor, dtype: DType) -> Array:
        numbers = data.flatten_all().values() if data.nelement else []
        return np.array(numbers, dtype.widened.numpy).astype(dtype.numpy, copy=False).reshape(data.shape)

    def convert(self, x: Elements, dtype: DType) -> candle.Tensor:
        return candle.zeros(x.shape, dtype=held_as(dtype)) if 0 in x.shape else converted(x.data, dtype)

    def compute(self, op: Op, operands: list[Elements], attrs: tuple[Any, ...], shape: Shape, dtype: DType) -> Any:
        if op is BITCAST:
            raise DeviceError(
                "The candle device has no `bitcast`, which `view(dtype)`, `frexp` and `nextafter` need: Candle's "
                'binding cannot read a number\'s bits. Move the operands to another device first, as in `x.to("cpu")`.'
            )
        if 0 in shape:
            return candle.zeros(tuple(shape), dtype=held_as(dtype))
        result = RULES[op](*operands, *attrs)
        data = result.data if isinstance(result, Elements) else result
        if op not in _VIEWS:
            data = converted(data, dtype)
        return data if data.shape == shape else data.broadcast_as(tuple(shape))

    def take_over(self, op: Op, inputs: Sequence[Input], attrs: tuple[Any, ...]) -> Elements | None:
        if op in _PRECISE and isinstance(x := inputs[0], Elements) and 0 not in x.shape:
            shape, dtype = op.infer(x)
            return Elements(self, converted(_PRECISE[op](converted(x.data, dtype)), dtype), shape, dtype)
        parts = [x.data.contiguous() for x in inputs if 0 not in x.shape] if op is CAT else []
        return Elements(self, candle.cat(parts, *attrs), *CAT.infer(*inputs, *attrs)) if parts else None
