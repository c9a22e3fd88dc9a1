"""The ops and traces that a client has defined. Each is checked once, so that running it again costs little."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import msgpack

from brazier._backends.remote import protocol
from brazier._core import dtypes
from brazier._core.device import Device
from brazier._core.dtypes import DType
from brazier._core.errors import ShapeError
from brazier._core.shapes import Shape
from brazier._ops.chains import VIEW
from brazier._ops.signature import NUMBERS, Signature, spec_of
from brazier._server import decoding
from brazier._server.audit import MAX_OPS, Auditor
from brazier._server.decoding import MalformedError, integer, integers, many, optional, record, size, unexpected

#: A dtype and a shape, or None for the shape of a Python number.
Outline = tuple[DType, Shape | None]

_NUMBER_TYPES = {dtypes.OF_PYTHON_TYPE[kind]: kind for kind in (bool, int, float)}
_read_operands = many(record(decoding.dtype, optional(size)))


class Call(NamedTuple):
    """A defined op. One that breaks a shape rule has an error for its signature, and spoils its results."""

    signature: Signature | Exception
    operands: Sequence[Outline]
    results: int


class Instruction(NamedTuple):
    signature: Signature | Exception
    #: Where each operand is in the frame.
    operands: Sequence[int]
    results: range
    #: The places that no later op reads.
    last_uses: list[int]
    is_view: bool


class Program:
    """A trace. It runs in a frame: a list of its results, then its numbers, then its inputs from the end backwards."""

    def __init__(self, ops: Sequence[tuple[Call, Sequence[int]]]) -> None:
        self.results = sum(call.results for call, _ in ops)
        if self.results > MAX_OPS:
            raise MalformedError("a trace has too many results")
        self.number_types: list[type] = []
        self.instructions: list[Instruction] = []
        #: By slot. A result of an op that breaks a rule has None, and can be any operand.
        self.outlines: dict[int, Outline | None] = {}
        self._made = 0
        for call, slots in ops:
            self._add(call, slots)
        self.inputs = len(self.outlines) - self.results
        if min(self.outlines, default=0) < -self.inputs:
            raise MalformedError("a trace skips an input")
        last = {place: each for each in self.instructions for place in (*each.operands, *each.results)}
        for place, instruction in last.items():
            instruction.last_uses.append(place)

    def _add(self, call: Call, slots: Sequence[int]) -> None:
        if len(slots) != sum(shape is not None for _, shape in call.operands):
            raise unexpected("a slot for each tensor operand", slots)
        places, remaining = [], iter(slots)
        for outline in call.operands:
            if outline[1] is None:
                places.append(self.results + len(self.number_types))
                self.number_types.append(_NUMBER_TYPES[outline[0]])
                continue
            places.append(slot := next(remaining))
            if slot >= self._made or self.outlines.setdefault(slot, outline) not in (outline, None):
                raise unexpected("the slot of an earlier tensor with the operand's shape and dtype", slot)
        signature, results = call.signature, range(self._made, self._made + call.results)
        self._made = results.stop
        if isinstance(signature, Exception):
            self.outlines |= dict.fromkeys(results)
        else:
            self.outlines |= zip(results, [(spec.dtype, spec.shape) for spec in signature.outputs], strict=True)
        is_view = isinstance(signature, Signature) and signature.op is VIEW
        self.instructions.append(Instruction(signature, places, results, [], is_view))


class Definitions:
    def __init__(self, device: Device) -> None:
        self._device = device
        self._ops = decoding.Ops(device)
        self._auditor = Auditor(device)
        self.forget()

    def forget(self) -> None:
        self._defined: list[Call | Program] = []
        self._weight = self._size = 0

    def add(self, definition: bytes) -> None:
        self._weight += protocol.weight(definition)
        if self._weight > protocol.MAX_WEIGHT:
            raise MalformedError("the definitions are past their limit")
        match msgpack.unpackb(definition):
            case ["op", name, attrs, operands, results]:
                self._defined.append(self._call(name, attrs, _read_operands(operands), integer(results)))
            case ["trace", ops]:
                calls = [(self.numbered(op[0], Call), op[1:]) for op in many(integers)(ops)]
                # An op with many results or numbers is short to name, but not to keep.
                self._size += sum(call.results + len(call.operands) for call, _ in calls)
                if self._size > protocol.MAX_WEIGHT // 4:
                    raise MalformedError("the definitions are past their limit")
                self._defined.append(Program(calls))
            case other:
                raise unexpected("an op or a trace", other)

    def numbered(self, number: int, kind: type) -> Any:
        if not (0 <= number < len(self._defined) and isinstance(self._defined[number], kind)):
            raise unexpected("the number of an earlier definition", number)
        return self._defined[number]

    def _call(self, name: Any, attrs: Any, operands: Sequence[Outline], results: int) -> Call:
        op = self._ops.named(name)
        attrs = self._ops.attributes(op, attrs)
        if results < 0 or any(shape is None and dtype not in _NUMBER_TYPES for dtype, shape in operands):
            raise unexpected("an op's operands and results", (operands, results))
        try:
            self._auditor.check(op, attrs, operands)
            specs = [
                NUMBERS[_NUMBER_TYPES[dtype]] if shape is None else spec_of(shape, dtype, self._device)
                for dtype, shape in operands
            ]
            signature = Signature(op, attrs, tuple(specs))
        except Exception as error:
            if type(error) not in protocol.ERRORS.values():  # A rule tripped over operands that it never expects.
                error = ShapeError(f"{op}: the operands do not fit the op or its attributes ({error}).")
            return Call(error.with_traceback(None), operands, results)
        if results != len(signature.outputs):
            raise unexpected(f"{len(signature.outputs)} results of {op}", results)
        return Call(signature, operands, results)
