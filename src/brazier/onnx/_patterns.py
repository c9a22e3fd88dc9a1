"""Finds the layers that exporters write out as several nodes, and puts one coarse op in the place of each.

A pattern is an operator's name with the patterns of its inputs, a name that captures any value, or a scalar constant.
It is replaced only if nothing outside it uses a value inside it.
"""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from brazier.onnx._graph import Graph, Node
from brazier.onnx._operators import layers
from brazier.onnx._operators.registry import Converter
from brazier.onnx._placement import Placement

Pattern: TypeAlias = "str | float | tuple[Any, ...]"


@dataclass(frozen=True)
class Match:
    placement: Placement
    values: dict[str, str]
    nodes: tuple[Node, ...]

    def stored(self, capture: str) -> Any:
        """A captured value's array, if it is stored in the model."""
        name = self.values[capture]
        return self.placement.state.get(name, self.placement.constants.get(name))

    def shape(self, capture: str) -> tuple[int, ...] | None:
        return getattr(self.stored(capture), "shape", None)

    def each(self, op: str) -> list[Node]:
        return [node for node in self.nodes if node.op == op]

    def reduced_axis(self) -> int | None:
        """The axis, if all the reductions are over the same single one and keep it."""
        found = set()
        for node in self.nodes:
            if node.op.startswith("Reduce"):
                axes = self.placement.constants.get(node.inputs[1]) if node.inputs[1:] else node.attributes.get("axes")
                if axes is None or np.size(axes) != 1 or not node.attributes.get("keepdims", 1):
                    return None
                found.add(int(np.ravel(axes)[0]))
        return found.pop() if len(found) == 1 else None

    def become(self, converter: Converter, *captures: str, **attributes: Any) -> Node:
        inputs = [self.values.get(capture, "") for capture in captures]
        op = converter.function.__name__
        return replace(self.nodes[0], op=op, converter=converter, inputs=inputs, attributes=attributes)


def _scalar(placement: Placement, name: str) -> float | None:
    array = placement.constants.get(name)
    return float(array) if array is not None and array.ndim == 0 else None


def _linear(match: Match) -> Node | None:
    weight = match.shape("weight")
    if weight is None or len(weight) != 2 or match.shape("bias") != weight[1:]:
        return None
    return match.become(layers.LINEAR, "x", "weight", "bias")


def _gelu(match: Match) -> Node | None:
    return match.become(layers.GELU, "x")


def _layer_norm(match: Match) -> Node | None:
    epsilon, shape = _scalar(match.placement, match.values["epsilon"]), match.shape("weight")
    if epsilon is None or shape is None or len(shape) != 1 or shape == (1,) or match.shape("bias") != shape:
        return None
    if match.reduced_axis() != -1:
        return None
    return match.become(layers.LAYER_NORM, "x", "weight", "bias", epsilon=epsilon)


def _log_softmax(match: Match) -> Node | None:
    axis = match.reduced_axis()
    return None if axis is None else match.become(layers.LOG_SOFTMAX, "x", axis=axis)


def _attention(match: Match) -> Node | None:
    scale: float | None = 1.0
    if "factor" in match.values:
        scale = _scalar(match.placement, match.values["factor"])
    elif "divisor" in match.values:
        divisor = _scalar(match.placement, match.values["divisor"])
        scale = 1 / divisor if divisor else None
    if scale is None:
        return None
    softmax = match.each("Softmax")[0]
    options = {"scale": scale, "softmax": softmax.converter.function, "clears_nans": bool(match.each("IsNaN"))}
    return match.become(layers.ATTENTION, "query", "keys", "value", "mask", **options, **softmax.attributes)


def _gelu_patterns() -> Iterator[Pattern]:
    for scaled in (("Div", "x", math.sqrt(2)), ("Mul", "x", math.sqrt(0.5))):
        gate = ("Add", ("Erf", scaled), 1.0)
        yield "Mul", ("Mul", "x", gate), 0.5
        yield "Mul", ("Mul", "x", 0.5), gate
        yield "Mul", "x", ("Mul", gate, 0.5)


def _layer_norm_patterns() -> Iterator[Pattern]:
    for axes in ((), ("axes",)):
        centred = ("Sub", "x", ("ReduceMean", "x", *axes))
        variance = ("ReduceMean", ("Pow", centred, 2.0), *("more axes" for _ in axes))
        yield "Add", ("Mul", ("Div", centred, ("Sqrt", ("Add", variance, "epsilon"))), "weight"), "bias"


def _log_softmax_patterns() -> Iterator[Pattern]:
    """The operator's body in the standard, which is what is left in a model whose functions were inlined."""
    for peak_axes, sum_axes in itertools.product(((), ("axes",)), ((), ("more axes",))):
        shifted = ("Sub", "x", ("ReduceMax", "x", *peak_axes))
        yield "Sub", shifted, ("Log", ("ReduceSum", ("Exp", shifted), *sum_axes))


def _attention_patterns() -> Iterator[Pattern]:
    product = ("MatMul", "query", "keys")
    for scaled in (product, ("Div", product, "divisor"), ("Mul", product, "factor")):
        for scores in (scaled, ("Add", scaled, "mask")):
            weights = ("Softmax", scores)
            yield "MatMul", weights, "value"
            yield "MatMul", ("Where", ("IsNaN", weights), 0.0, weights), "value"


_RULES: list[tuple[Any, Callable[[Match], Node | None]]] = [
    *((pattern, _attention) for pattern in _attention_patterns()),
    *((pattern, _layer_norm) for pattern in _layer_norm_patterns()),
    *((pattern, _gelu) for pattern in _gelu_patterns()),
    *((pattern, _log_softmax) for pattern in _log_softmax_patterns()),
    (("Add", ("MatMul", "x", "weight"), "bias"), _linear),
]


class _Finder:
    def __init__(self, graph: Graph, placement: Placement) -> None:
        self.placement = placement
        self.producers = {name: node for node in graph.nodes for name in node.outputs}
        self.uses = Counter([*graph.outputs, *(name for node in graph.nodes for name in node.uses())])

    def matches(self, pattern: Pattern, name: str, match: Match) -> Iterator[Match]:
        """Each way to extend `match` so that the value `name` fits the pattern."""
        if isinstance(pattern, str):
            if match.values.get(pattern, name) == name:
                yield replace(match, values={**match.values, pattern: name})
        elif isinstance(pattern, float):
            number = _scalar(self.placement, name)
            if number is not None and math.isclose(number, pattern, rel_tol=1e-6):
                yield match
        elif (node := self.producers.get(name)) and (node.op, len(node.inputs)) == (pattern[0], len(pattern) - 1):
            if "broadcast" in node.attributes:  # Before opset 7, broadcasting has other rules.
                return
            match = replace(match, nodes=match.nodes if node in match.nodes else (*match.nodes, node))
            for inputs in (node.inputs, node.inputs[::-1]) if node.op in ("Add", "Mul") else (node.inputs,):
                yield from self.all_match(pattern[1:], inputs, match)

    def all_match(self, patterns: tuple[Pattern, ...], names: list[str], match: Match) -> Iterator[Match]:
        if not patterns:
            yield match
            return
        for partial in self.matches(patterns[0], names[0], match):
            yield from self.all_match(patterns[1:], names[1:], partial)

    def is_private(self, match: Match) -> bool:
        inside = Counter(name for node in match.nodes for name in node.inputs)
        return all(self.uses[node.outputs[0]] == inside[node.outputs[0]] for node in match.nodes[1:])

    def coarsened(self, node: Node) -> Node:
        for pattern, rule in _RULES:
            if pattern[0] == node.op:
                for match in self.matches(pattern, node.outputs[0], Match(self.placement, {}, ())):
                    if self.is_private(match) and (coarse := rule(match)):
                        return coarse
        return node


def coarsen(graph: Graph, placement: Placement) -> None:
    for node in graph.nodes:
        for subgraph in node.subgraphs:
            coarsen(subgraph, placement)
    finder = _Finder(graph, placement)
    graph.nodes = [finder.coarsened(node) for node in graph.nodes]
    graph.drop_unused()
