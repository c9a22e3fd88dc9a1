"""Computes, once, every node whose inputs are all constants."""

from __future__ import annotations

import numpy as np

from brazier.onnx._graph import Graph, Node
from brazier.onnx._placement import Placement
from brazier.onnx._program import Step


def fold(graph: Graph, placement: Placement) -> None:
    for node in graph.nodes:
        for subgraph in node.subgraphs:
            fold(subgraph, placement)
    graph.nodes = [node for node in graph.nodes if not _folded(node, placement)]


def _folded(node: Node, placement: Placement) -> bool:
    constants = placement.constants
    if not placement.can_fold(node) or any(name and name not in constants for name in node.inputs):
        return False
    try:
        results = Step(node, placement).on_host([constants.get(name) for name in node.inputs])
    except (ArithmeticError, IndexError, RuntimeError, ValueError):
        return False  # It may lie in a branch that is never taken. If not, it raises again in the call.
    outputs = results if isinstance(results, tuple) else (results,)
    constants.update((name, np.asarray(x)) for name, x in zip(node.outputs, outputs, strict=False) if name)
    return True
