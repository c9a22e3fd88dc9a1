"""An ONNX graph under construction. A node points at its inputs, so what no output depends on is never written."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx

from brazier._backends.registry import resolve
from brazier._capture import ExportError
from brazier._core import dtypes
from brazier._core.dtypes import DType, Number
from brazier._core.shapes import Shape
from brazier._ops.elementwise import CAST
from brazier._ops.op import Input, Op, Operand, Result
from brazier.onnx._types import Array


class Node(NamedTuple):
    op: str
    inputs: tuple[Symbol, ...]
    attributes: dict[str, Any]
    outputs: tuple[Symbol, ...]


class Symbol(Operand):
    """A value of the graph: a node's output, a stored array, or else an input. Ops on it add nodes."""

    __slots__ = ("array", "builder", "device", "dtype", "node", "shape")

    def __init__(self, builder: Builder, shape: Shape, dtype: DType, array: Array | None = None) -> None:
        self.builder = builder
        self.device = builder.device
        self.shape = tuple(shape)
        self.dtype = dtype
        self.array = array
        self.node: Node | None = None

    def _apply(self, op: Op, attrs: tuple[Any, ...], *inputs: Input) -> Any:
        return self.builder.evaluate(op, attrs, inputs)

    @property
    def number(self) -> Any:
        """Its value, if it is a stored scalar."""
        return None if self.array is None or self.shape else self.array.item()

    def made_by(self, op: str) -> Node | None:
        return self.node if self.node and self.node.op == op else None

    def then(
        self, op: str, *others: Symbol, shape: Shape | None = None, dtype: DType | None = None, **attributes: Any
    ) -> Symbol:
        """The output of a node that takes this value first. By default it has this one's shape and dtype."""
        result = self.shape if shape is None else shape, dtype or self.dtype
        return self.builder.add(op, (self, *others), [result], **attributes)[0]


class Builder(ABC):
    def __init__(self, opset: int) -> None:
        self.opset = opset
        #: Rules ask a device only which dtypes it has, and this one has all that ONNX has.
        self.device = resolve("numpy")
        self._nodes: dict[tuple[Any, ...], Node] = {}
        self._constants: dict[tuple[Any, ...], Symbol] = {}

    @abstractmethod
    def evaluate(self, op: Op, attrs: tuple[Any, ...], inputs: Sequence[Input]) -> Any:
        """The symbol, or the list of them, for one of Brazier's ops."""

    @property
    def nodes(self) -> list[Node]:
        """Each comes after those that it reads."""
        return list(self._nodes.values())

    def has(self, op: str) -> bool:
        return onnx.defs.has(op, self.opset)

    def require_opset(self, opset: int, what: str) -> None:
        if self.opset < opset:
            raise ExportError(f"{what} is not in opset {self.opset}. Pass opset_version={opset} or later.")

    def add(
        self, op: str, inputs: Sequence[Symbol], results: Sequence[Result], **attributes: Any
    ) -> tuple[Symbol, ...]:
        """The outputs of a new node, or of an equal one that is there already."""
        key = (op, *inputs, *attributes.items())
        if key not in self._nodes:
            if not self.has(op):
                self.require_opset(next(n for n in range(self.opset, 1 + LAST_OPSET) if onnx.defs.has(op, n)), op)
            outputs = tuple(Symbol(self, shape, dtype) for shape, dtype in results)
            self._nodes[key] = node = Node(op, tuple(inputs), attributes, outputs)
            for output in outputs:
                output.node = node
        return self._nodes[key].outputs

    def constant(self, array: Array) -> Symbol:
        dtype = dtypes.named(array.dtype.name)
        key = (dtype, array.shape, array.tobytes())
        if key not in self._constants:
            self._constants[key] = Symbol(self, array.shape, dtype, array)
        return self._constants[key]

    def scalar(self, number: Number, dtype: DType) -> Symbol:
        return self.constant(np.asarray(CAST.reference(np.asarray(number), dtype)))

    def integers(self, values: Any) -> Symbol:
        return self.constant(np.array(values, np.int64))


LAST_OPSET = onnx.defs.onnx_opset_version()
