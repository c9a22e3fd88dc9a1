"""Lets a routine write a result straight into the larger tensor that it would only be copied into."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

from brazier._core.shapes import Shape, numel
from brazier._core.sizes import Extent, current, exact_quotient
from brazier._fusion.graph import RESULT, Node
from brazier._fusion.indices import Axis
from brazier._fusion.stages import Stage


class Nest(NamedTuple):
    """Where a result lies in another node's memory."""

    host: Node
    offset: Extent
    strides: Shape


def nest_of(stage: Stage, readers: dict[Node, int], lasting: Collection[Node]) -> Nest | None:
    """The place for the result that `stage` copies, if that is all that happens to it."""
    load = stage.value
    if stage.kind != "map" or stage.is_whole or stage.after is not None or load.kind != "load" or len(load.args) > 1:
        return None
    result, source, target = load.attr, load.args[0].parts(), stage.index.parts()
    if result.op is not RESULT or not result.inputs[0].op.writes_anywhere or readers[result] > 1 or result in lasting:
        return None
    if source.keys() != target.keys() or not all(type(axis) is Axis and step > 0 for axis, step in source.items()):
        return None
    if load.args[0].constant != 0 or numel(axis.size for axis in source) != numel(result.shape):
        return None
    strides = [_stride(size, stride, source, target) for size, stride in zip(result.shape, result.strides, strict=True)]
    # Kernels store aligned runs along the adjacent axis.
    others: Sequence[Extent] = [stage.index.constant, *[stride for stride in strides if stride != 1]]
    if None in strides or 1 not in strides or any(exact_quotient(n, 8) is None for n in others):
        return None
    return Nest(stage.node, stage.index.constant, tuple(strides))


def _stride(size: Extent, stride: Extent, source: dict[Axis, Extent], target: dict[Axis, Extent]) -> Extent | None:
    """A dimension's stride in the copy, if it lies within one of the copy's axes."""
    if size == 1:
        return 0
    for axis, step in source.items():
        times = exact_quotient(stride, step) if current(step) <= current(stride) else None
        if times is not None and exact_quotient(axis.size, times * size) is not None:
            return times * target[axis]
    return None
