"""How attention enters a plan on a GPU."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

from brazier._core import dtypes
from brazier._core.shapes import Order, Shape, numel
from brazier._core.sizes import ceil_div, current, round_up
from brazier._kernels.gpu.attention.blockwise import attention, attention_backward
from brazier._kernels.gpu.attention.pipelined import pipelined_attention, shares
from brazier._kernels.gpu.attention.scores import Operand, Problem
from brazier._kernels.gpu.hardware import Gpu, all_multiples
from brazier._kernels.gpu.panels import Mapped, source_of
from brazier._kernels.launch import Launch, Strided, launch
from brazier._kernels.target import Results, Routine
from brazier._lang import WARP

#: By what a block owns, and whether heads are wider than 64.
_WARPGROUP_BLOCKS = {
    ("forward", False): (64, 64, 4, 3),
    ("forward", True): (128, 64, 8, 2),
    ("queries", False): (64, 64, 4, 3),
    ("queries", True): (64, 64, 4, 2),
    ("keys", False): (64, 64, 4, 2),
    ("keys", True): (64, 64, 4, 2),
}
#: Below this, the blockwise kernel's smaller tiles gain more than pipelining does.
_LEAST_BUSY_SHARE = 0.7


def _depth_last(x: Any) -> Order:
    last = len(x.shape) - 1
    return (*[dim for dim in x.order if dim != last], last)


def _operand(place: Strided, depth: Any) -> Operand:
    facts = [depth, place.offset, *place.strides[:-1]]
    return Operand(
        place, operator.index(depth), place.strides[-1] == 1 and all_multiples(facts, 16 // place.buffer.dtype.itemsize)
    )


def _with_map(x: Operand, node: Any, box_rows: int) -> Operand:
    rows, columns = (((node.shape[dim],), (x.place.strides[dim],)) for dim in (-2, -1))
    source = source_of(x.place, node.shape[:-2], rows, columns, box_rows)
    return x._replace(mapped=source if isinstance(source, Mapped) else None)


def _work(problem: Problem, nodes: Sequence[Any]) -> int:
    depth = max(x.shape[-1] for x in nodes)
    return 4 * current(numel(problem.batch) * problem.queries * problem.keys * depth) // (1 + problem.causal)


class Attention(Routine):
    """`(query, key, value, scale, [mask])`, with a mask of the scores' own shape."""

    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu

    def takes(self, query: Any, value: Any) -> bool:
        """One query has a kernel of its own, and wide heads do not fit in registers and shared memory."""
        depth = max(query.shape[-1], value.shape[-1])
        if query.shape[-2] == 1 or query.dtype is dtypes.float64 or depth > 128:
            return False
        return self._gpu.has_tensor_cores(query.dtype) or self._plain_blocking("keys", depth) is not None

    def _plain_blocking(self, role: str, depth: int) -> tuple[int, int, int, int] | None:
        """The largest that fits in shared memory: the owned tiles, two stages of two others, and the weights."""
        sides, pitch = 1 if role == "forward" else 2, round_up(operator.index(depth), 16) + 8
        for owned, streamed in ((64, 32), (64, 16), (32, 16), (16, 16)):
            words = (sides * owned + 4 * streamed) * pitch + sides * owned * (streamed + 4) + 4 * owned
            if 4 * words <= self._gpu.shared_bytes:
                return owned, streamed, owned // 16, 0
        return None

    def _launch(self, kernel: Any, role: str, nodes: Sequence[Any], places: Sequence[Any], causal: bool) -> Any:
        """Gives a function from the kernel's other arguments to its launch. The last two operands belong to keys."""
        query, value = nodes[0], nodes[-1]
        batch, depth = query.shape[:-2], max(query.shape[-1], value.shape[-1])
        lines, length = current(numel(query.shape[:-1])), min(current(query.shape[-2]), current(value.shape[-2]))
        for units in ("warpgroups", "warps", "arithmetic"):
            usable = {"warpgroups": self._gpu.has_warpgroups, "warps": self._gpu.has_tensor_cores}.get(units)
            owned, streamed, warps, resident = self._blocking(units, role, depth, lines, length)
            boxes = [
                *[streamed if role == "keys" else owned] * (len(nodes) - 2),
                *[owned if role == "keys" else streamed] * 2,
            ]
            inputs = tuple(_operand(place, x.shape[-1]) for place, x in zip(places, nodes, strict=True))
            if units == "warpgroups":
                inputs = tuple(map(_with_map, inputs, nodes, boxes))
            if usable is None or (usable(query.dtype) and (units == "warps" or all(x.mapped for x in inputs))):
                break
        problem = Problem(batch, query.shape[-2], value.shape[-2], causal, owned, streamed, warps, units, resident)
        tasks = numel(batch) * ceil_div(problem.keys if role == "keys" else problem.queries, owned)
        work = _work(problem, nodes)
        return functools.partial(launch, kernel, problem, inputs, tasks=tasks, work=work, threads=WARP * warps)

    def _pipelined(self, nodes: Sequence[Any], places: Sequence[Any], causal: bool, *, is_masked: bool) -> Any:
        """Like `_launch`, or None where the blockwise kernel is faster."""
        (query, _, value), processors = nodes, self._gpu.processors
        is_narrow = max(query.shape[-1], value.shape[-1]) <= 64
        if not self._gpu.has_warpgroups(query.dtype) or (is_masked and not is_narrow):
            return None
        sizes = (query.shape[:-2], query.shape[-2], value.shape[-2], causal)
        problem, taller = (Problem(*sizes, owned, 128, owned // 16, "warpgroups", fetchers=4) for owned in (128, 192))
        # Narrow heads are bound by the softmax, which a third warpgroup hides better. Wide ones leave it no registers.
        if is_narrow and not (causal or is_masked) and 1.1 * self._busy_share(taller) > self._busy_share(problem):
            problem = taller
        if self._busy_share(problem) < _LEAST_BUSY_SHARE:
            return None
        count = shares(problem)
        blocks = min(count, processors) if isinstance(count, int) else processors
        is_one_step = current(count) < processors and current(problem.keys) <= problem.streamed
        inputs = tuple(_operand(place, x.shape[-1]) for place, x in zip(places, nodes, strict=True))
        inputs = tuple(map(_with_map, inputs, nodes, (problem.owned, problem.streamed, problem.streamed)))
        if is_one_step or count < blocks or problem.keys < 1 or not all(x.mapped for x in inputs):
            return None
        cost = {"work": _work(problem, nodes), "threads": WARP * (problem.fetchers + problem.warps)}
        return functools.partial(launch, pipelined_attention, problem, inputs, blocks, tasks=blocks, **cost)

    def _busy_share(self, problem: Problem) -> float:
        """Of the processors' time in `pipelined_attention`, the part that tiles of 64 lines would need too."""
        queries, keys = (round_up(current(count), 64) for count in (problem.queries, problem.keys))
        lines = round_up(current(shares(problem)), self._gpu.processors) * (problem.owned << problem.causal)
        return current(numel(problem.batch)) * queries * keys / max(1, lines * round_up(keys, problem.streamed))

    def _blocking(self, units: str, role: str, depth: int, lines: int, length: int) -> tuple[int, int, int, int]:
        """The lines owned and streamed, the warps, and the blocks on a processor."""
        # More lines for each block halve the reads, if there are enough to fill the GPU all the same.
        is_large = lines >= 256 * self._gpu.processors and self._gpu.shared_bytes > 160 << 10
        if units == "warpgroups" and role == "forward" and not is_large and depth <= 64 and -length % 128 < 64:
            # Small work is a matter of latency: few steps, and all blocks at once.
            return (128, 128, 8, 0) if lines > 64 * self._gpu.processors else (64, 128, 4, 0)
        if units == "warpgroups":
            return _WARPGROUP_BLOCKS[role, depth > 64] if is_large else (64, 64, 4, 0)
        if units == "warps" and role == "forward":
            return 128 if is_large else 64, 64 if depth <= 64 or not is_large else 32, 4, 0
        plain = self._plain_blocking(role, depth) if units == "arithmetic" else None
        return plain or (64, 64 if depth <= 64 else 32, 4, 0)

    def flops(self, nodes: Sequence[Any], causal: bool) -> Shape:
        return (2 if causal else 4, *nodes[0].shape, nodes[1].shape[-2])

    def results(self, query: Any, key: Any, value: Any, *_: Any) -> Results:
        rows = query.shape[:-1]
        return [((*rows, value.shape[-1]), query.dtype, _depth_last(query)), (rows, dtypes.float32, None)]

    def launches(
        self, nodes: Sequence[Any], operands: Sequence[Any], results: Sequence[Any], causal: bool
    ) -> list[Launch]:
        forward = self._pipelined(nodes[:3], operands[:3], causal, is_masked=len(operands) > 4)
        forward = forward or self._launch(attention, "forward", nodes[:3], operands[:3], causal)
        return [forward(*(*operands, None)[3:5], _operand(results[0], nodes[2].shape[-1]), results[1])]


class AttentionBackward(Attention):
    """`(grad, sum of grad * out, normalisers, query, key, value, scale, [mask])`."""

    writes_anywhere = True

    def flops(self, nodes: Sequence[Any], causal: bool) -> Shape:
        return (5 if causal else 10, *nodes[3].shape, nodes[4].shape[-2])

    def results(self, *args: Any) -> Results:
        return [(x.shape, x.dtype, _depth_last(x)) for x in args[3:6]]

    def launches(
        self, nodes: Sequence[Any], operands: Sequence[Any], results: Sequence[Any], causal: bool
    ) -> list[Launch]:
        inputs = [[each[n] for n in (3, 0, 4, 5)] for each in (nodes, operands)]
        grads = tuple(_operand(place, x.shape[-1]) for place, x in zip(results, nodes[3:], strict=False))
        shared = ((operands[2], operands[1]), *(*operands, None)[6:8])
        return [
            self._launch(attention_backward, role, inputs[0], inputs[1], causal)(*shared, own)
            for role, own in (("queries", grads[:1]), ("keys", grads[1:]))
        ]
