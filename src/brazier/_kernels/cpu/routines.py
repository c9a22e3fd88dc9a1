"""The work that has kernels of its own on a CPU: attention, quantized products, and running sums."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

from brazier import _lang as lang
from brazier._core import dtypes
from brazier._core.dtypes import DType
from brazier._core.shapes import Shape, numel
from brazier._core.sizes import ceil_div, current, larger, round_up
from brazier._kernels.cpu.attention import QUERIES, Problem, attention, attention_backward
from brazier._kernels.cpu.quantized import FEW_ROWS, TOGETHER, Codes, decoding_product, fields_per_cell
from brazier._kernels.cpu.tiles import Tile
from brazier._kernels.launch import Launch, Runtime, Strided, launch
from brazier._kernels.program import Product, Program, Step, Store
from brazier._kernels.target import Results, Routine
from brazier._lang import Expr
from brazier._lang.builder import active
from brazier._ops.elementwise import arrange, widen
from brazier._ops.quantized import Packing, QuantValue, finished, spread
from brazier._ops.views import pad, permute, reshape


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


class QuantizedProduct(Routine):
    """`(x, words, scales)`, with `x` as (rows, inner) or, if it has few rows, as (rows, fields, cells)."""

    def __init__(self, lanes: int, threads: int, contraction: Callable[[Product, Program], Launch]) -> None:
        self._lanes, self._threads, self._contraction = lanes, threads, contraction

    def linear(self, x: Any, words: Any, scales: Any, *bias: Any, packing: Packing) -> Any:
        """None unless blocks hold whole words, and vectors of words do not straddle them."""
        count, length = packing.value.per_word, operator.index(words.shape[1])
        block, spare = (length, 0) if scales.shape[1] == 1 else divmod(packing.block[1], count)
        if x.dtype is dtypes.float64 or spare or (block < length and block % self._lanes and self._lanes % block):
            return None
        rows = numel(x.shape[:-1])
        left = reshape(widen(x), (rows, x.shape[-1]))
        if rows <= FEW_ROWS:
            left, fields = pad(left, {1: (0, length * count - x.shape[-1])}), fields_per_cell(packing.value)
            left = reshape(left, (rows, length * count // fields, fields))
            left = arrange(permute(left, (0, 2, 1)), (0, 1, 2))
        scales = spread(scales, (packing.block[0], 1), (words.shape[0], scales.shape[1]))
        operands = left, arrange(words, (0, 1)), arrange(scales, (0, 1))
        return finished(self(*operands, attrs=(packing.value, block))[0], x, bias)

    def flops(self, nodes: Sequence[Any], *_: Any) -> Shape:
        return (2, *nodes[0].shape, nodes[1].shape[0])

    def results(self, x: Any, words: Any, *_: Any) -> Results:
        return [((x.shape[0], words.shape[0]), dtypes.float32, None)]

    def launches(
        self, nodes: Sequence[Any], operands: Sequence[Any], results: Sequence[Any], value: QuantValue, block: int
    ) -> list[Launch]:
        (x, words, scales), (out,) = operands, results
        (rows, *inner), (columns, length) = nodes[0].shape, nodes[1].shape
        codes = Codes(words, scales, value, operator.index(length), block)
        if len(inner) == 1:
            steps = (
                Step("axis", None, attr=0),
                Step("axis", None, attr=1),
                Step("index", None, (0, 1), (0, out.strides)),
            )
            store = Store(out.buffer, out.offset, 2, 3)
            epilogue = Program((rows, columns), (), (*steps, Step("product", dtypes.float32)), (store,))
            return [
                self._contraction(
                    Product((), (rows,), columns, tuple(inner), x, words, dtypes.float32, codes), epilogue
                )
            ]
        work = 4 * current(rows * columns * numel(inner))
        tasks = 1 if work < 1 << 18 else 4 * self._threads
        per_task = round_up(ceil_div(columns, tasks), TOGETHER)
        arguments = (codes, x, out, Runtime(rows), Runtime(columns), self._lanes, Runtime(per_task))
        return [launch(decoding_product, *arguments, tasks=ceil_div(columns, per_task), work=work)]


def _total_type(dtype: DType) -> DType:
    if not dtype.is_floating_point:
        return dtypes.int64
    return dtypes.float64 if active().dialect.has_float64 else dtype.widened


@lang.kernel
def running_sum(shape: Shape, dim: int, x: Strided, out: Strided, lines_per_task: Expr) -> None:
    others = (*shape[:dim], 1, *shape[dim + 1 :])
    first = lang.special("task") * lines_per_task
    for line in range(first, min(first + lines_per_task, numel(others))):
        place = lang.unravel(line, others)
        source, target = [each.buffer + each.offset + lang.dot(place, each.strides) for each in (x, out)]
        total = lang.constant(0, _total_type(source.dtype))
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
