"""How a tensor is quantized."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from brazier._core import dtypes
from brazier._core.dtypes import DType
from brazier._core.errors import ShapeError
from brazier._core.shapes import Shape
from brazier._ops.quantized import Packing, QuantValue

_SCALE_TYPES = (dtypes.float32, dtypes.float16, dtypes.bfloat16, QuantValue.E4M3)


@dataclass(frozen=True, init=False)
class QuantScheme:
    """A value type, and the blocks that share a scale. There is no zero point.

    `block` has a size for each of the last dimensions, where -1 is the whole dimension; blocks need not divide the
    shape. None gives the whole tensor one scale. With `two_level`, the blocks' scales are relative to one float32
    scale, so that a narrow `scale_dtype` covers any range.
    """

    value: QuantValue
    block: tuple[int, ...] | None
    scale_dtype: DType | QuantValue
    two_level: bool

    def __init__(
        self,
        value: QuantValue | str = QuantValue.INT8,
        block: int | Sequence[int] | None = None,
        scale_dtype: DType | QuantValue | str = dtypes.float32,
        two_level: bool = False,
    ) -> None:
        values = {each.value: each for each in QuantValue}
        scale_types = {_name(each): each for each in _SCALE_TYPES}
        for what, given, known in (("value", value, values), ("scale_dtype", scale_dtype, scale_types)):
            if _name(given) not in known:
                raise ValueError(f"QuantScheme: {what} must be one of {', '.join(known)}, not {given!r}.")
        sizes = None if block is None else tuple(block) if isinstance(block, Sequence) else (block,)
        if sizes is not None and not (sizes and all(type(size) is int and (size > 0 or size == -1) for size in sizes)):
            raise ValueError(f"QuantScheme: block takes positive sizes, or -1 for a whole dimension, not {block!r}.")
        fields = values[_name(value)], sizes, scale_types[_name(scale_dtype)], bool(two_level)
        vars(self).update(zip(self.__dataclass_fields__, fields, strict=True))

    def _packing(self, shape: Shape) -> Packing:
        block = (-1,) * len(shape) if self.block is None else (1,) * (len(shape) - len(self.block)) + self.block
        if not shape or len(block) > len(shape):
            raise ShapeError(f"quantize: {tuple(shape)} has too few dimensions. It needs {max(1, len(block))}.")
        pairs = zip(block, shape, strict=True)
        return Packing(self.value, tuple(max(1, size if each < 0 else min(each, size)) for each, size in pairs))

    def _as_plain_values(self) -> list[Any]:
        """The arguments that make it."""
        return [self.value.value, self.block, _name(self.scale_dtype), self.two_level]


def _name(x: Any) -> str:
    return x.value if isinstance(x, QuantValue) else x.name if isinstance(x, DType) else str(x).lower()
