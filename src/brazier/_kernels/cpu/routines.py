"""The work that has kernels of its own on a CPU: attention, and running sums."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

from brazier import _lang as lang
from brazier._core import dtypes
from brazier._core.dtypes import DType
from brazier._core.shapes import Shape, numel
from brazier._core.sizes import ceil_div, current, larger
from brazier._kernels.cpu.attention import QUERIES, Problem, attention, attention_backward
from brazier._kernels.cpu.tiles import Tile
from brazier._kernels.launch import Launch, Runtime, Strided, launch
from brazier._kernels.target import Results, Routine
from brazier._lang import Expr


class Attention(Routine):
    """`(query, key, value, scale, [mask])`, with a mask of the scores' own shape."""

    def __init__(self, tile_for: Callable[[DType], Tile]) -> None:
        self._tile_for = tile_for

    def _problem(self, query: Any, value: Any, causal: bool) -> tuple[Problem, int]:
        *batch, queries, depth = query.shape
        keys, value_depth = value.shape[-2:]
        sizes = (queries, keys, operator.index(depth), operator.index(value_depth))
        return Problem(tuple(batch), *sizes, causal, self._tile_for(query.dtype)), 4 * current(
            numel(query.shape) * keys
        )

    def flops(self, nodes: Sequence[Any], causal: bool) -> Shape:
        return (2 if causal else 4, *nodes[0].shape, nodes[1].shape[-2])

    def results(self, query: Any, key: Any, value: Any, *_: Any) -> Results:
        return [((*query.shape[:-1], value.shape[-1]), query.dtype, query.order), (query.shape[:-1], query.dtype, None)]

    def launches(
        self, nodes: Sequence[Any], operands: Sequence[Any], results: Sequence[Any], causal: bool
    ) -> list[Launch]:
        problem, work = self._problem(nodes[0], nodes[2], causal)
        tasks = numel(problem.batch) * ceil_div(problem.queries, QUERIES)
        return [launch(attention, problem, *(*operands, None)[:5], *results, tasks=tasks, work=work)]


class AttentionBackward(Attention):
    """`(grad, sum of grad * out, normalisers, query, key, value, scale, [mask])`."""

    writes_anywhere = True

    def flops(self, nodes: Sequence[Any], causal: bool) -> Shape:
        return (5 if causal else 10, *nodes[3].shape, nodes[4].shape[-2])

    def results(self, *args: Any) -> Results:
        return [(x.shape, x.dtype, x.order) for x in args[3:6]]

    def launches(
        self, nodes: Sequence[Any], operands: Sequence[Any], results: Sequence[Any], causal: bool
    ) -> list[Launch]:
        problem, work = self._problem(nodes[3], nodes[5], causal)
        arguments = (problem, tuple(operands[:6]), *(*operands, None)[6:8], tuple(results))
        return [launch(attention_backward, *arguments, tasks=numel(problem.batch), work=3 * work)]


@lang.kernel
def running_sum(shape: Shape, dim: int, x: Strided, out: Strided, lines_per_task: Expr) -> None:
    others = (*shape[:dim], 1, *shape[dim + 1 :])
    first = lang.special("task") * lines_per_task
    for line in range(first, min(first + lines_per_task, numel(others))):
        place = lang.unravel(line, others)
        source, target = [each.buffer + each.offset + lang.dot(place, each.strides) for each in (x, out)]
        total = lang.constant(0, dtypes.float64 if source.dtype.is_floating_point else dtypes.int64)
        for n in range(shape[dim]):
            total = total + source[n * x.strides[dim]].to(total.dtype)
            target[n * out.strides[dim]] = total


class RunningSum(Routine):
    def results(self, x: Any, dim: int) -> Results:
        return [(x.shape, x.dtype, x.order)]

    def launches(self, nodes: Sequence[Any], operands: Sequence[Any], results: Sequence[Any], dim: int) -> list[Launch]:
        shape = nodes[0].shape
        lines, per_task = (
            numel(shape[:dim]) * numel(shape[dim + 1 :]),
            larger(1, ceil_div(1 << 14, larger(1, shape[dim]))),
        )
        arguments = (shape, dim, operands[0], results[0], Runtime(per_task))
        return [launch(running_sum, *arguments, tasks=ceil_div(lines, per_task), work=4 * current(numel(shape)))]
