"""A graph as plain data, and how it is made from ONNX's messages.

A name stands for one value in the whole model, subgraphs included, and "" for an input or output that is left out.
"""

from __future__ import annotations

import re
from collections import ChainMap, Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from brazier.onnx._errors import ModelError
from brazier.onnx._files import read_tensor
from brazier.onnx._operators import NEWEST_OPSET, Converter, find_converter
from brazier.onnx._ports import Port
from brazier.onnx._schemas import check_node, domain_of, opset_of
from brazier.onnx._types import STRINGS, Array, element_of, is_narrow, widened

_CONSTANT_DTYPES = {
    "value_float": np.float32,
    "value_floats": np.float32,
    "value_int": np.int64,
    "value_ints": np.int64,
}
_CONSTANT_ATTRIBUTES = {*_CONSTANT_DTYPES, "sparse_value", "value", "value_string", "value_strings"}
#: The operators whose result has the element type of their first input, even if that is narrow.
_MOVES = {"Concat", "Expand", "Flatten", "Gather", "Identity", "Reshape", "Slice", "Squeeze", "Transpose", "Unsqueeze"}


@dataclass(eq=False)
class Node:
    op: str
    name: str
    converter: Converter
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any]

    @property
    def subgraphs(self) -> list[Graph]:
        return [value for value in self.attributes.values() if isinstance(value, Graph)]

    def uses(self) -> Iterator[str]:
        """Its inputs, and every value that its subgraphs use."""
        yield from self.inputs
        for graph in self.subgraphs:
            yield from graph.outputs
            for node in graph.nodes:
                yield from node.uses()


@dataclass(eq=False)
class Graph:
    inputs: list[str]
    outputs: list[str]
    nodes: list[Node]
    input_ports: list[Port]
    output_ports: list[Port]

    def walk(self) -> Iterator[Node]:
        """The nodes in order, each after those of its subgraphs."""
        for node in self.nodes:
            for graph in node.subgraphs:
                yield from graph.walk()
            yield node

    def drop_unused(self) -> None:
        needed, kept = set(self.outputs), []
        for node in reversed(self.nodes):
            if any(name and name in needed for name in node.outputs):
                for graph in node.subgraphs:
                    graph.drop_unused()
                needed.update(node.uses())
                kept.append(node)
        self.nodes = kept[::-1]


@dataclass
class Tensors:
    """The tensors that are stored in a model, by name."""

    initializers: dict[str, Array] = field(default_factory=dict)
    constants: dict[str, Array] = field(default_factory=dict)
    #: The element type of each value whose type is narrow, as its dtype does not tell.
    narrow: dict[str, int] = field(default_factory=dict)


def parse(model: onnx.ModelProto, model_path: Path | None) -> tuple[Graph, Tensors]:
    parser = _Parser(model, model_path)
    graph = parser.graph(model.graph, ChainMap({"": ""}))
    if parser.unsupported:
        listed = ", ".join(f"{op} (x{count})" if count > 1 else op for op, count in sorted(parser.unsupported.items()))
        raise NotImplementedError(f"onnx: the model uses what is not supported: {listed}.")
    graph.drop_unused()
    return graph, parser.tensors


class _Parser:
    def __init__(self, model: onnx.ModelProto, model_path: Path | None) -> None:
        self.opset = opset_of(model)
        self.model_path = model_path
        self.tensors = Tensors()
        self.unsupported: Counter[str] = Counter()
        if self.opset > NEWEST_OPSET:
            self.unsupported[f"opset {self.opset} (the newest is {NEWEST_OPSET})"] = 1
        self.taken: set[str] = set()

    def graph(self, proto: onnx.GraphProto, outer: ChainMap[str, str]) -> Graph:
        scope = outer.new_child()
        stored: dict[str, Any] = {tensor.name: tensor for tensor in proto.initializer}
        stored |= {tensor.values.name: tensor for tensor in proto.sparse_initializer}
        ports = [self.port(info) for info in proto.input if info.name not in stored]
        inputs = [self.define(port.name, scope, port.element) for port in ports]
        for name, tensor in stored.items():
            self.store(self.tensors.initializers, name, scope, tensor)
        nodes = [node for each in proto.node if (node := self.node(each, scope))]
        outputs = [self.look_up(info.name, scope) for info in proto.output]
        return Graph(inputs, outputs, nodes, ports, [self.port(info) for info in proto.output])

    def port(self, info: onnx.ValueInfoProto) -> Port:
        port = Port.of(info)
        if port.unsupported:
            self.unsupported[port.unsupported] += 1
        return port

    def define(self, name: str, scope: ChainMap[str, str], element: int = 0) -> str:
        unique = name
        while unique and unique in self.taken:
            unique = f"{unique}_{len(self.taken)}"
        self.taken.add(unique)
        scope[name] = unique
        if is_narrow(element):
            self.tensors.narrow[unique] = element
        return unique

    def look_up(self, name: str, scope: ChainMap[str, str]) -> str:
        if name not in scope:
            raise ModelError(f"The graph uses {name!r} before anything defines it.")
        return scope[name]

    def store(self, table: dict[str, Array], name: str, scope: ChainMap[str, str], tensor: Any) -> None:
        array = tensor if isinstance(tensor, np.ndarray) else self.read(tensor)
        table[self.define(name, scope, element_of(array.dtype))] = widened(array)

    def read(self, tensor: Any) -> Array:
        try:
            return read_tensor(tensor, self.model_path)
        except NotImplementedError:
            self.unsupported[STRINGS] += 1
            return np.zeros(0)

    def refuse(self, what: str, outputs: Any, scope: ChainMap[str, str]) -> None:
        """Notes it and goes on, so that one error can list everything."""
        self.unsupported[what] += 1
        for name in outputs:
            self.define(name, scope)

    def attribute(self, value: Any, scope: ChainMap[str, str]) -> Any:
        if isinstance(value, list):
            return tuple(self.attribute(item, scope) for item in value)
        if isinstance(value, onnx.GraphProto):
            return self.graph(value, scope)
        if isinstance(value, onnx.TensorProto):
            return widened(self.read(value))
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    def constant(self, proto: onnx.NodeProto, scope: ChainMap[str, str]) -> None:
        if len(proto.attribute) != 1 or proto.attribute[0].name not in _CONSTANT_ATTRIBUTES:
            raise ModelError(f"The Constant node {proto.name!r} must have one attribute, which is its value.")
        kind, value = proto.attribute[0].name, onnx.helper.get_attribute_value(proto.attribute[0])
        if kind.startswith("value_string"):
            return self.refuse(STRINGS, proto.output, scope)
        tensor = np.array(value, _CONSTANT_DTYPES[kind]) if kind in _CONSTANT_DTYPES else value
        self.store(self.tensors.constants, proto.output[0], scope, tensor)

    def node(self, proto: onnx.NodeProto, scope: ChainMap[str, str]) -> Node | None:
        op = f"{proto.domain}.{proto.op_type}" if domain_of(proto) else proto.op_type
        check_node(proto, self.opset)
        if op == "Constant":
            self.constant(proto, scope)
            return None
        attributes = {
            re.sub("(?<=[a-z])([A-Z])", r"_\1", each.name).lower(): self.attribute(
                onnx.helper.get_attribute_value(each), scope
            )
            for each in proto.attribute
            if each.name != "consumed_inputs"  # A hint for the reuse of memory, in opset 1.
        }
        converter = find_converter(op, self.opset)
        if converter is None or (unknown := sorted(attributes.keys() - converter.parameters)):
            self.refuse(f"{op} with {' and '.join(unknown)}" if converter else op, proto.output, scope)
            return None
        if op == "Cast" and attributes.get("to") in (onnx.TensorProto.STRING, "STRING"):
            self.unsupported[STRINGS] += 1
        inputs = [self.look_up(name, scope) for name in proto.input]
        while inputs and not inputs[-1]:
            inputs.pop()
        element = self.narrow_result(op, inputs, attributes)
        outputs = [self.define(name, scope, element) for name in proto.output]
        while outputs and not outputs[-1] and op != "Split":
            outputs.pop()
        return Node(op, proto.name or next(filter(None, outputs), ""), converter, inputs, outputs, attributes)

    def narrow_result(self, op: str, inputs: list[str], attributes: dict[str, Any]) -> int:
        """The result's element type if it is narrow. An operator that takes it from an input gets an attribute."""
        elements = dict(enumerate(self.tensors.narrow.get(name, 0) for name in inputs))
        if op == "CastLike" and elements.get(1):
            attributes["to"] = elements[1]
        if op == "QuantizeLinear" and elements.get(2):
            attributes["output_dtype"] = elements[2]
        element = elements.get(0, 0) if op in _MOVES else attributes.get("to") or attributes.get("output_dtype", 0)
        return element if isinstance(element, int) else 0
