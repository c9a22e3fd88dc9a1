"""Decides, for a whole model, which values belong on the host and which initializers are learned."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from brazier.onnx._graph import Graph, Node, Tensors
from brazier.onnx._operators import Runs
from brazier.onnx._types import Array, dtype_of, element_of

#: The most elements that a constant can have and still be taken for part of a shape.
_SMALL = 64


@dataclass
class Placement:
    #: What never changes. It lies on the host, and is copied to a device once if it is needed there.
    constants: dict[str, Array]
    #: The module's parameters and buffers.
    state: dict[str, Array]
    learned: set[str]
    #: The values that a size, an axis or a condition is computed from, without any input's elements.
    wanted: set[str]

    def is_wanted(self, node: Node) -> bool:
        return not self.wanted.isdisjoint(node.outputs)

    def can_fold(self, node: Node) -> bool:
        return node.converter.runs is not Runs.ON_DEVICE and (
            node.converter.runs is not Runs.ON_HOST_IF_WANTED or self.is_wanted(node)
        )

    def can_run_on_host(self, node: Node) -> bool:
        """Whether to compute it on the host when all its inputs turn out to be there."""
        is_bulky = any(self.constants[name].size > _SMALL for name in node.inputs if name in self.constants)
        return self.can_fold(node) and (not is_bulky or self.is_wanted(node))


def _wanted(nodes: list[Node], tensors: Tensors) -> set[str]:
    known = {"", *tensors.initializers, *tensors.constants}
    for node in nodes:
        if node.op in ("Shape", "Size") or (
            node.converter.runs is not Runs.ON_DEVICE and known.issuperset(node.inputs)
        ):
            known.update(node.outputs)
    wanted: set[str] = set()
    for node in reversed(nodes):
        wanted.update(name for n, name in enumerate(node.inputs) if n in node.converter.reads and name in known)
        if node.op not in ("Shape", "Size") and any(name and name in wanted for name in node.outputs):
            wanted.update(node.inputs)
    return wanted - {""}


def _fixed(nodes: list[Node]) -> set[str]:
    """The values that are statistics or scales, and those that such a value is a copy of."""
    fixed: set[str] = set()
    for node in reversed(nodes):
        fixed.update(name for n, name in enumerate(node.inputs) if n in node.converter.fixed)
        if node.op in ("Identity", "Cast") and node.outputs[0] in fixed:
            fixed.update(node.inputs)
    return fixed


def place(graph: Graph, tensors: Tensors) -> Placement:
    nodes = list(graph.walk())
    placement = Placement(dict(tensors.constants), {}, set(), _wanted(nodes, tensors))
    fixed = _fixed(nodes) | tensors.narrow.keys()
    for name, array in tensors.initializers.items():
        is_float = dtype_of(element_of(array.dtype)).is_inexact
        # Exporters store epsilons and exponents as scalar initializers, and masks as ones with infinities.
        is_setting = array.ndim == 0 or (array.dtype.name in ("int32", "int64") and array.size <= _SMALL)
        if name in placement.wanted or is_setting:
            placement.constants[name] = array
            continue
        placement.state[name] = array
        if is_float and name not in fixed and np.isfinite(array).all():
            placement.learned.add(name)
    return placement
