"""Checks an op from a client by decomposing it down to primitives, on operands that have a shape and no data."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from brazier._core import dtypes
from brazier._core.device import Device
from brazier._core.dtypes import DType
from brazier._core.errors import DTypeError, OutOfMemoryError, ShapeError
from brazier._core.memo import Memo
from brazier._core.shapes import Shape
from brazier._ops.elementwise import Elementwise
from brazier._ops.op import Input, Op, Operand
from brazier._server.premises import MAX_EXTENT, PREMISES

MAX_RANK = 64
#: The most ops that one op may decompose into. A backward pass takes about five for each op of the forward pass.
MAX_OPS = 1 << 21


class _Blank(Operand):
    __slots__ = ("auditor", "device", "dtype", "shape", "weak")

    def __init__(self, auditor: Auditor, shape: Shape, dtype: DType, weak: bool = False) -> None:
        self.auditor, self.device = auditor, auditor.device
        self.shape, self.dtype, self.weak = tuple(shape), dtype, weak

    def _apply(self, op: Op, attrs: tuple[Any, ...], *inputs: Input) -> Any:
        return self.auditor.apply(op, attrs, inputs)

    def __repr__(self) -> str:
        return f"{self.dtype.name}{list(self.shape)}"


def require_storable(shape: Shape, dtype: DType) -> None:
    if len(shape) > MAX_RANK or min(shape, default=0) < 0:
        raise ShapeError(f"A tensor has at most {MAX_RANK} dimensions, none of them negative, unlike {shape[:99]}.")
    if math.prod(filter(None, shape)) >= MAX_EXTENT:
        raise OutOfMemoryError(f"A tensor of shape {tuple(shape)} is larger than any device.")
    if dtype.is_complex:
        raise DTypeError("A complex tensor reaches a device as two real ones.")


class Auditor:
    def __init__(self, device: Device) -> None:
        self.device = device
        self._passed: Memo[tuple[Any, ...], Any] = Memo(1 << 13)
        self._budget = 0

    def check(self, op: Op, attrs: tuple[Any, ...], operands: Sequence[tuple[DType, Shape | None]]) -> None:
        """Raises unless a device can run the op safely. An operand without a shape is a Python number."""
        for dtype, shape in operands:
            require_storable(shape or (), dtype)
        self._budget = MAX_OPS
        self._derive(op, attrs, [_Blank(self, shape or (), dtype, shape is None) for dtype, shape in operands])

    def apply(self, op: Op, attrs: tuple[Any, ...], inputs: Sequence[Input]) -> Any:
        self._budget -= 1
        if self._budget < 0:
            raise ShapeError(f"An op may stand for at most {MAX_OPS:,} others.")
        operands = [x if type(x) is _Blank else _Blank(self, (), dtypes.OF_PYTHON_TYPE[type(x)], True) for x in inputs]
        key = (op, attrs, *[(x.shape, x.dtype, x.weak) for x in operands])
        return self._passed.get(key) or self._passed.keep(key, self._derive(op, attrs, operands))

    def _derive(self, op: Op, attrs: tuple[Any, ...], operands: list[_Blank]) -> Any:
        is_elementwise = isinstance(op, Elementwise)
        self._require(not isinstance(op, Elementwise) or len(operands) == op.arity, op, operands)
        inferred = op.infer(*operands, *attrs)
        promised = [(tuple(shape), dtype) for shape, dtype in (inferred if op.returns_list else [inferred])]
        for shape, dtype in promised:
            require_storable(shape, dtype)
        self._require(op.name not in PREMISES or PREMISES[op.name](*operands, *attrs), op, operands)
        if op.is_primitive:
            return _Blank(self, *promised[0], weak=is_elementwise and all(x.weak for x in operands))
        result = op.decompose(*operands, *attrs)
        self._require([(x.shape, x.dtype) for x in (result if op.returns_list else [result])] == promised, op, operands)
        return result

    def _require(self, holds: bool, op: Op, operands: list[_Blank]) -> None:
        if not holds:
            raise ShapeError(f"{op}: the operands {operands[:8]} do not fit the op or its attributes.")
