"""`export`: checks its arguments, captures the model and translates it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import onnx

from brazier import Tensor
from brazier._capture import ExportedProgram, ExportError, Variable, capture
from brazier._core import dtypes
from brazier._ops.op import OPS
from brazier.onnx._export.builder import LAST_OPSET, Symbol
from brazier.onnx._export.files import Destination, write
from brazier.onnx._export.protos import Graph
from brazier.onnx._export.translator import Translator

_FIRST_OPSET = 14
#: The first with `Gelu`.
_DEFAULT_OPSET = 20


def export(
    model: Callable[..., Any] | ExportedProgram,
    args: Sequence[Any] | Tensor = (),
    f: Destination | None = None,
    *,
    kwargs: Mapping[str, Any] | None = None,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    opset_version: int | None = None,
    external_data: bool | None = None,
    dynamic_axes: Mapping[str, Any] | None = None,
    dynamic_shapes: Any = None,
) -> onnx.ModelProto:
    """`model(*args, **kwargs)` as an ONNX model for inputs of those shapes, which is also written to `f` if given.

    The weights go to the file `f + ".data"` with `external_data=True`, and by default if they pass 2 GB.
    """
    for option, given in {"dynamic_axes": dynamic_axes, "dynamic_shapes": dynamic_shapes}.items():
        if given:
            raise NotImplementedError(f"onnx.export: {option} is not supported. Export a model for each input shape.")
    opset = _DEFAULT_OPSET if opset_version is None else opset_version
    if not isinstance(opset, int) or not _FIRST_OPSET <= opset <= LAST_OPSET:
        raise ValueError(f"onnx.export: opset_version must be from {_FIRST_OPSET} to {LAST_OPSET}, not {opset!r}.")
    if isinstance(model, ExportedProgram) and (isinstance(args, Tensor) or args or kwargs):
        raise TypeError("onnx.export: an ExportedProgram has its inputs already. Leave out `args` and `kwargs`.")
    program = model if isinstance(model, ExportedProgram) else capture(model, args, kwargs)
    count = len(program.outputs)
    inputs = _named("input", input_names, [x.name for x in program.inputs])
    outputs = _named("output", output_names, [f"output_{n}" for n in range(count)] if count > 1 else ["output"])
    if repeated := [name for name, uses in Counter([*inputs, *outputs]).items() if uses > 1]:
        raise ValueError(f"onnx.export: two inputs or outputs are named {repeated[0]!r}. Give each a name of its own.")
    graph = _translated(program, Translator(opset), inputs, outputs)
    return write(graph, type(model).__name__, f, external_data)


def _named(kind: str, given: Sequence[str] | None, defaults: list[str]) -> list[str]:
    """As in PyTorch, the names go to the first ones in order, and the rest keep their own."""
    if given is None:
        return defaults
    if isinstance(given, str) or not all(isinstance(name, str) and name for name in given):
        raise TypeError(f"onnx.export: {kind}_names must be a list of non-empty strings, not {given!r}.")
    if len(given) > len(defaults):
        raise ValueError(f"onnx.export: {kind}_names has {len(given)} names, but the model has only {len(defaults)}.")
    return [*given, *defaults[len(given) :]]


def _translated(program: ExportedProgram, builder: Translator, inputs: list[str], outputs: list[str]) -> Graph:
    weights = {name: Symbol(builder, x.shape, dtypes.named(x.dtype.name), x) for name, x in program.weights.items()}
    known = weights | {x.name: Symbol(builder, x.shape, x.dtype) for x in program.inputs}
    for node in program.nodes:
        op, operands = OPS[node.op], [known[x.name] if isinstance(x, Variable) else x for x in node.operands]
        try:
            result = builder.evaluate(op, node.attributes, operands)
        except ExportError as error:
            raise ExportError(f"onnx.export: cannot export {op.public_name(node.attributes)}. {error}") from None
        known |= zip([x.name for x in node.results], result if op.returns_list else [result], strict=True)
    ports = (
        {name: known[x.name] for name, x in zip(names, variables, strict=True)}
        for names, variables in ((inputs, program.inputs), (outputs, program.outputs))
    )
    return Graph(builder, next(ports), next(ports), weights)
