"""A captured model: a graph of ops with fixed shapes, and its weights."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from brazier._core.device import Device
from brazier._core.dtypes import DType, Number
from brazier._core.errors import ShapeError
from brazier._ops.op import OPS, Array, Op
from brazier._tensor.base import apply, require_tensor
from brazier._tensor.conversion import upload
from brazier._tensor.tensor import Tensor


class ExportError(RuntimeError):
    """A model does something that an exported program cannot."""


class Variable(NamedTuple):
    """An input, a weight, or the result of a node. No two in a program have the same name."""

    name: str
    shape: tuple[int, ...]
    dtype: DType

    def __str__(self) -> str:
        return f"{self.name}: {self.dtype.name}{list(self.shape)}"


class Node(NamedTuple):
    """One op. Its attributes are numbers, dtypes and tuples of them, as `brazier._ops` defines."""

    op: str
    operands: tuple[Variable | Number, ...]
    attributes: tuple[Any, ...]
    results: tuple[Variable, ...]

    def __str__(self) -> str:
        operands = [x.name if isinstance(x, Variable) else repr(x) for x in self.operands]
        arguments = ", ".join([*operands, *[_shown(x) for x in self.attributes if not isinstance(x, Device)]])
        return f"{', '.join(map(str, self.results))} = {self.op}({arguments})"


def _shown(attribute: Any) -> str:
    if isinstance(attribute, tuple) and not hasattr(attribute, "_fields"):
        return f"[{', '.join(map(_shown, attribute))}]"
    return attribute.name if isinstance(attribute, DType) else repr(attribute)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class ExportedProgram:
    """What a model computes for inputs of one shape. Print it to read it, and call it to run it."""

    inputs: tuple[Variable, ...]
    #: The tensors that the model returned, in order, without their containers.
    outputs: tuple[Variable, ...]
    #: By the name of their variable, which is the `state_dict` key where there is one.
    weights: Mapping[str, Array]
    #: Each comes after those that make its operands.
    nodes: tuple[Node, ...]

    def __repr__(self) -> str:
        lines = [f"input {x}" for x in self.inputs]
        lines += [f"weight {name}: {x.dtype.name}{list(x.shape)}" for name, x in self.weights.items()]
        return "\n".join([*lines, *map(str, self.nodes), f"return {', '.join(x.name for x in self.outputs)}"])

    def __call__(self, *inputs: Tensor) -> Any:
        """The output, or a tuple of several, computed on the inputs' device."""
        for x in inputs:
            require_tensor("ExportedProgram", x)
        given = [Variable(x.name, tuple(y.shape), y.dtype) for x, y in zip(self.inputs, inputs, strict=False)]
        if len(inputs) != len(self.inputs) or given != list(self.inputs):
            found = ", ".join(str(x._spec) for x in inputs)
            raise ShapeError(f"The program takes ({', '.join(map(str, self.inputs))}), not ({found}).")
        device = inputs[0].device
        outputs = self._replay(inputs, lambda array: upload(array, device), lambda op, attrs, xs: apply(op, attrs, *xs))
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def _replay(
        self,
        inputs: Sequence[Any],
        constant: Callable[[Array], Any],
        run: Callable[[Op, tuple[Any, ...], list[Any]], Any],
    ) -> list[Any]:
        """The outputs, from any kind of operand."""
        known = {name: constant(array) for name, array in self.weights.items()}
        known |= zip([x.name for x in self.inputs], inputs, strict=True)
        for name, operands, attributes, results in self.nodes:
            attrs = tuple(inputs[0].device if isinstance(x, Device) else x for x in attributes)
            result = run(OPS[name], attrs, [known[x.name] if isinstance(x, Variable) else x for x in operands])
            known |= zip([x.name for x in results], result if OPS[name].returns_list else [result], strict=True)
        return [known[x.name] for x in self.outputs]
