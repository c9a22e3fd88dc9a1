"""Runs Brazier's ops on symbols: by an op's rule if it has one, and otherwise by its decomposition."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from brazier._capture import ExportError
from brazier._core import dtypes
from brazier._core.dtypes import DType
from brazier._ops.creation import FULL, IOTA
from brazier._ops.elementwise import CAST, Elementwise
from brazier._ops.op import Input, Op, Result
from brazier._ops.signature import NUMBERS
from brazier._ops.views import expand
from brazier.onnx._export.builder import Builder, Symbol
from brazier.onnx._export.rules import RULES, Rule
from brazier.onnx._types import element_of


def _outlines(inputs: Sequence[Input]) -> list[Any]:
    return [x if isinstance(x, Symbol) else NUMBERS[type(x)] for x in inputs]


class Translator(Builder):
    def evaluate(self, op: Op, attrs: tuple[Any, ...], inputs: Sequence[Input]) -> Any:
        inferred = op.infer(*_outlines(inputs), *attrs)
        results: list[Result] = inferred if op.returns_list else [inferred]
        if all(0 in shape for shape, _ in results):  # In many operators, a size of 0 means something else.
            found = [self.constant(np.empty(shape, dtype.numpy)) for shape, dtype in results]
        else:
            made = self._translate(op, attrs, inputs, results[0])
            pairs = zip(made if op.returns_list else [made], results, strict=True)
            found = [expand(self._converted(x, dtype), shape) for x, (shape, dtype) in pairs]
        return found if op.returns_list else found[0]

    def _translate(self, op: Op, attrs: tuple[Any, ...], inputs: Sequence[Input], result: Result) -> Any:
        if op in (CAST, FULL):  # Converting and broadcasting is all that they do.
            return inputs[0]
        if op is IOTA:
            return RULES[op].emit(self, result[0])
        rule, made = RULES.get(op), None
        if rule and isinstance(op, Elementwise):
            made = rule.emit(*self._promoted(op, inputs, rule), *attrs)
        elif rule and op.is_primitive:
            operands = [x if isinstance(x, Symbol) else self.scalar(x, result[1]) for x in inputs]
            made = rule.emit(*[self._carried(x, rule) for x in operands], *attrs)
        elif rule and not any(0 in x.shape for x in _outlines(inputs)):
            made = rule.emit(*[self._carried(x, rule) if isinstance(x, Symbol) else x for x in inputs], *attrs)
        if made is None and op.is_primitive:
            raise ExportError(f"ONNX has no operator for {op}.")
        return op.decompose(*inputs, *attrs) if made is None else made

    def _promoted(self, op: Elementwise, inputs: Sequence[Input], rule: Rule) -> list[Symbol]:
        outlines, operands = _outlines(inputs), []
        commons = op.operand_types(*outlines)
        for x, outline, common in zip(inputs, outlines, commons, strict=True):
            operand = self._converted(x, op.conversion(outline, common))
            is_exact = operand.number is not None and self.scalar(operand.number, common).number == operand.number
            operands.append(self._converted(operand, common) if is_exact or outline.dtype is common else operand)
        if any(x.dtype is not common for x, common in zip(operands, commons, strict=True)):
            # A scalar has digits that the half type beside it lacks.
            operands = [self._converted(x, x.dtype.widened) for x in operands]
        return [self._carried(x, rule) for x in operands]

    def _carried(self, x: Symbol, rule: Rule) -> Symbol:
        return self._converted(x, rule.carrier(x.dtype))

    def _converted(self, x: Input, dtype: DType) -> Symbol:
        if not isinstance(x, Symbol):
            return self.scalar(x, dtype)
        if x.dtype is dtype:
            return x
        if x.number is not None:
            return self.scalar(x.number, dtype)
        if x.dtype.is_floating_point and dtype.is_integer and dtype.bits < 32:
            x = self._converted(x, dtypes.int32)  # So that negative numbers wrap.
        return x.then("Cast", dtype=dtype, to=element_of(dtype))
