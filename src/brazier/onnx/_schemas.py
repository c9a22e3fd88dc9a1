"""Checks a node against the standard's schema, so that a malformed one is found when it is loaded.

`onnx.checker` would also refuse models that run everywhere, such as those without a name or the shapes of outputs.
"""

from __future__ import annotations

import functools

import onnx
from onnx.defs import OpSchema

from brazier.onnx._errors import ModelError


def domain_of(proto: onnx.NodeProto | onnx.OperatorSetIdProto) -> str:
    return "" if proto.domain == "ai.onnx" else proto.domain


def opset_of(model: onnx.ModelProto) -> int:
    """The version of the standard's own operators."""
    if not model.opset_import and model.ir_version >= 3:  # The list comes after the graph in a file.
        raise ModelError("The model names no opset. It may be cut short.")
    version = next((entry.version for entry in model.opset_import if not domain_of(entry)), 1)
    if not 1 <= version < 2**31:
        raise ModelError(f"The model's opset is {version}, which is no version.")
    return version


@functools.lru_cache(1 << 10)
def _schema(op: str, opset: int) -> OpSchema | None:
    """Exporters also use an operator before the opset that brought it. That one has no schema."""
    return onnx.defs.get_schema(op, opset) if onnx.defs.has(op, opset) else None


def _mistake(node: onnx.NodeProto, schema: OpSchema) -> str | None:
    for kind, names, formals, most in (
        ("input", node.input, schema.inputs, schema.max_input),
        ("output", node.output, schema.outputs, schema.max_output),
    ):
        if len(names) > most:
            return f"has {len(names)} {kind}s, but takes at most {most}"
        for n, formal in enumerate(formals):
            is_missing = n >= len(names) or not names[n]
            if is_missing and formal.option == OpSchema.FormalParameterOption.Single:
                return f"lacks its {kind} {formal.name}"
    if len(node.input) < schema.min_input or not node.output:
        return "has too few inputs or outputs"
    given = {attribute.name: attribute.type for attribute in node.attribute}
    for name, attribute in schema.attributes.items():
        if name not in given and attribute.required:
            return f"lacks the attribute {name}"
        expected = int(attribute.type)  # type: ignore[call-overload]
        if given.get(name, expected) != expected:
            return f"must have a value of the type {onnx.AttributeProto.AttributeType.Name(expected)} for {name}"
    return None


def check_node(node: onnx.NodeProto, opset: int) -> None:
    if not domain_of(node) and (schema := _schema(node.op_type, opset)) and (mistake := _mistake(node, schema)):
        name = node.name or next(iter(node.output), "")
        raise ModelError(f"In opset {opset}, the {node.op_type} node {name!r} {mistake}.")
