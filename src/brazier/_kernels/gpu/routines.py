"""How attention enters a plan on a GPU."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

from brazier._core import dtypes
from brazier._core.shapes import Order, numel
from brazier._core.sizes import ceil_div, current
from brazier._kernels.gpu.attention import Operand, Problem, attention, attention_backward
from brazier._kernels.gpu.hardware import Gpu, all_multiples
from brazier._kernels.launch import Launch, Strided, launch
from brazier._kernels.target import Results, Routine
from brazier._lang import WARP

_WARPS = 4


def _depth_last(x: Any) -> Order:
    last = len(x.shape) - 1
    return (*[dim for dim in x.order if dim != last], last)


def _operand(place: Strided, depth: Any) -> Operand:
    facts = [depth, place.offset, *place.strides[:-1]]
    return Operand(
        place, operator.index(depth), place.strides[-1] == 1 and all_multiples(facts, 16 // place.buffer.dtype.itemsize)
    )


class Attention(Routine):
    """`(query, key, value, scale, [mask])`, with a mask of the scores' own shape."""

    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu

    def takes(self, query: Any, value: Any) -> bool:
        """One query is better served by fused sums, and wide heads do not fit in registers and shared memory."""
        widest = 128 if self._gpu.shared_bytes > 160 << 10 or self._gpu.has_tensor_cores(query.dtype) else 32
        return (
            query.shape[-2] != 1
            and query.dtype is not dtypes.float64
            and max(query.shape[-1], value.shape[-1]) <= widest
        )

    def _problem(self, query: Any, value: Any, causal: bool, owned: int, streamed: int) -> Problem:
        uses_tensor_cores = self._gpu.has_tensor_cores(query.dtype)
        owned, streamed = (owned, streamed) if uses_tensor_cores else (64, 32)
        return Problem(
            query.shape[:-2], query.shape[-2], value.shape[-2], causal, owned, streamed, _WARPS, uses_tensor_cores
        )

    def _launch(self, kernel: Any, problem: Problem, lines: Any, *arguments: Any) -> Launch:
        work = 256 * current(numel(problem.batch) * problem.queries * problem.keys)
        tasks = numel(problem.batch) * ceil_div(lines, problem.owned)
        return launch(kernel, problem, *arguments, tasks=tasks, work=work, threads=WARP * problem.warps)

    def results(self, query: Any, key: Any, value: Any, *_: Any) -> Results:
        rows = query.shape[:-1]
        return [((*rows, value.shape[-1]), query.dtype, _depth_last(query)), (rows, dtypes.float32, None)]

    def launches(
        self, nodes: Sequence[Any], operands: Sequence[Any], results: Sequence[Any], causal: bool
    ) -> list[Launch]:
        query, value = nodes[0], nodes[2]
        # More rows for each warp halve the reads of shared memory, if there are enough to fill the GPU all the same.
        is_large = current(numel(query.shape[:-1])) >= 256 * self._gpu.processors and self._gpu.shared_bytes > 160 << 10
        narrow = max(query.shape[-1], value.shape[-1]) <= 64
        problem = self._problem(query, value, causal, 128 if is_large else 64, 64 if narrow or not is_large else 32)
        inputs = tuple(_operand(place, x.shape[-1]) for place, x in zip(operands[:3], nodes, strict=False))
        out = _operand(results[0], value.shape[-1])
        return [self._launch(attention, problem, problem.queries, inputs, *(*operands, None)[3:5], out, results[1])]


class AttentionBackward(Attention):
    """`(grad, sum of grad * out, normalisers, query, key, value, scale, [mask])`."""

    def results(self, *args: Any) -> Results:
        return [(x.shape, x.dtype, _depth_last(x)) for x in args[3:6]]

    def launches(
        self, nodes: Sequence[Any], operands: Sequence[Any], results: Sequence[Any], causal: bool
    ) -> list[Launch]:
        query, value = nodes[3], nodes[5]
        problem = self._problem(query, value, causal, 64, 64 if max(query.shape[-1], value.shape[-1]) <= 64 else 32)
        inputs = tuple(_operand(operands[n], nodes[n].shape[-1]) for n in (3, 0, 4, 5))
        grads = [_operand(place, x.shape[-1]) for place, x in zip(results, nodes[3:], strict=False)]
        shared = (inputs, (operands[2], operands[1]), *(*operands, None)[6:8])
        return [
            self._launch(attention_backward, problem, problem.queries, *shared, tuple(grads[:1])),
            self._launch(attention_backward, problem, problem.keys, *shared, tuple(grads[1:])),
        ]
