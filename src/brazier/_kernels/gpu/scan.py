"""Running sums. A block takes one line, a stretch at a time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from brazier import _lang as lang
from brazier._core import dtypes
from brazier._core.shapes import Shape, numel
from brazier._core.sizes import current
from brazier._kernels.launch import Launch, Strided, launch
from brazier._kernels.target import Results, Routine
from brazier._lang import WARP


@lang.kernel
def running_sum(shape: Shape, dim: int, x: Strided, out: Strided, threads: int) -> None:
    place, thread = lang.unravel(lang.special("task"), (*shape[:dim], 1, *shape[dim + 1 :])), lang.special("thread")
    source, target = [each.buffer + each.offset + lang.dot(place, each.strides) for each in (x, out)]
    carried = lang.constant(0, dtypes.float64 if source.dtype.is_floating_point else dtypes.int64)
    shared = lang.allocate(carried.dtype, threads)
    for first in range(0, shape[dim], threads):
        inside = first + thread < shape[dim]
        total = source.load((first + thread) * x.strides[dim], mask=inside).to(carried.dtype)
        for distance in [1 << n for n in lang.unroll(threads.bit_length())]:
            lang.barrier()
            shared.store(thread, total)
            lang.barrier()
            total = total + shared.load(thread - distance, mask=thread >= distance)
        target.store((first + thread) * out.strides[dim], carried + total, inside)
        carried = carried + shared[threads - 1]


class RunningSum(Routine):
    def results(self, x: Any, dim: int) -> Results:
        return [(x.shape, x.dtype, x.order)]

    def launches(self, nodes: Sequence[Any], operands: Sequence[Any], results: Sequence[Any], dim: int) -> list[Launch]:
        shape = nodes[0].shape
        threads, lines = WARP if current(shape[dim]) <= 64 else 256, numel(shape[:dim]) * numel(shape[dim + 1 :])
        arguments = (shape, dim, operands[0], results[0], threads)
        return [launch(running_sum, *arguments, tasks=lines, work=current(numel(shape)), threads=threads)]
