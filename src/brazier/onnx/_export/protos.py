"""Names the symbols of a finished graph, and writes it out as ONNX's messages."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping

import onnx
from onnx import helper

import brazier
from brazier.onnx._export.builder import Builder, Node, Symbol
from brazier.onnx._types import Array, element_of


class Graph:
    """The part of a builder's nodes that the outputs depend on. `weights` are names to use where they are free."""

    def __init__(
        self,
        builder: Builder,
        inputs: Mapping[str, Symbol],
        outputs: Mapping[str, Symbol],
        weights: Mapping[str, Symbol],
    ) -> None:
        self._opset, self._inputs = builder.opset, inputs
        self._names = {x: name for name, x in inputs.items()}
        self._outputs = {}
        for name, x in outputs.items():
            while x in self._names or x.node is None:  # A value has only one name.
                x = x.then("Identity")
            self._names[x], self._outputs[name] = name, x
        needed, self._nodes = set(self._outputs.values()), list[Node]()
        for node in reversed(builder.nodes):
            if not needed.isdisjoint(node.outputs):
                self._nodes.append(node)
                needed.update(node.inputs)
        self._nodes.reverse()
        ports = {*inputs, *outputs}
        self._names |= {x: name for name, x in weights.items() if name not in ports}
        self._taken = {*ports, *weights}
        self._counts: dict[str, Iterator[int]] = defaultdict(itertools.count)
        read = dict.fromkeys(x for node in self._nodes for x in node.inputs)
        self.initializers = {self._name(x): x.array for x in read if x.array is not None}

    def _name(self, x: Symbol) -> str:
        if x not in self._names:
            stem = x.node.op if x.node else "constant"
            self._names[x] = next(name for n in self._counts[stem] if (name := f"{stem}_{n}") not in self._taken)
        return self._names[x]

    def _node(self, node: Node) -> onnx.NodeProto:
        inputs, outputs = list(map(self._name, node.inputs)), list(map(self._name, node.outputs))
        return helper.make_node(node.op, inputs, outputs, name=outputs[0], **node.attributes)

    def model(self, name: str, store: Callable[[Array, str], onnx.TensorProto]) -> onnx.ModelProto:
        """`store` makes each initializer."""
        inputs, outputs = (
            [helper.make_tensor_value_info(name, element_of(x.dtype), x.shape) for name, x in ports.items()]
            for ports in (self._inputs, self._outputs)
        )
        opsets = [helper.make_opsetid("", self._opset)]
        model = helper.make_model(
            helper.make_graph(list(map(self._node, self._nodes)), name, inputs, outputs),
            opset_imports=opsets,
            ir_version=helper.find_min_ir_version_for(opsets),  # A runtime refuses any version after its own.
            producer_name="brazier",
            producer_version=brazier.__version__,
        )
        for key, array in self.initializers.items():  # One at a time, so that no second copy of them all exists.
            model.graph.initializer.append(store(array, key))
        return model
