"""A stable merge sort for every target.

Each pass merges neighbouring runs into runs of twice the length. A worker makes one stretch of the result: it finds by
bisection how much of each run lies before that stretch, and then merges on its own.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from brazier import _lang as lang
from brazier._core.shapes import Shape, inverse_permutation, numel
from brazier._core.sizes import ceil_div, current
from brazier._kernels.launch import Launch, Runtime, Strided, launch
from brazier._kernels.target import Results, Routine
from brazier._lang import Expr, Value
from brazier._ops.creation import counting_dtype, positions
from brazier._ops.views import expand, permute


def _precedes(a: Value, b: Value, descending: bool) -> Value:
    a, b = (b, a) if descending else (a, b)
    return (a < b) | ((b != b) & (a == a))


@lang.kernel
def merge(
    shape: Shape, arrays: tuple[Strided, ...], run: Expr, descending: bool, stretch: int, workers: int, threads: int
) -> None:
    """`arrays` are the keys and their positions, and then the same two for the result."""
    size, stretches = shape[-1], lang.pieces(shape[-1], stretch)
    first = lang.special("task") * workers + (lang.special("thread") if threads > 1 else 0)
    for worker in range(first, min((lang.special("task") + 1) * workers, numel(shape[:-1]) * stretches), threads):
        line, piece = lang.split(worker, stretches)
        place = lang.unravel(line, shape[:-1])
        keys, tags, new_keys, new_tags = [x.buffer + x.offset + lang.dot(place, x.strides[:-1]) for x in arrays]
        key_step, tag_step = arrays[0].strides[-1], arrays[1].strides[-1]
        position, stop = piece * stretch, min((piece + 1) * stretch, size)
        while position < stop:
            start = lang.split(position, 2 * run)[0] * (2 * run)
            middle, end = min(start + run, size), min(start + 2 * run, size)
            left, most = max(start, position - (end - middle)), min(middle, position)
            while left < most:
                probe = (left + most) >> 1
                is_late = _precedes(
                    keys[(middle + position - probe - 1) * key_step], keys[probe * key_step], descending
                )
                left, most = lang.where(is_late, left, probe + 1), lang.where(is_late, probe, most)
            right = middle + position - left
            for at in range(position, min(stop, end)):
                a, b = [keys[min(each, size - 1) * key_step] for each in (left, right)]
                takes_right = (right < end) & ((left >= middle) | _precedes(b, a, descending))
                new_keys[at] = lang.where(takes_right, b, a)
                new_tags[at] = tags[lang.where(takes_right, right, left) * tag_step]
                left, right = lang.where(takes_right, left, left + 1), lang.where(takes_right, right + 1, right)
            position = min(stop, end)


class MergeSort(Routine):
    """`(keys, positions)`: one pass. A task has `threads` threads, which share `workers` stretches."""

    def __init__(self, stretch: int, workers: int, threads: int) -> None:
        self._division = (stretch, workers, threads)

    def argsort(self, x: Any, dim: int, descending: bool) -> Any:
        order = (*[other for other in range(len(x.shape)) if other != dim], dim)
        keys, size, run = permute(x, order), x.shape[dim], 1
        tags = expand(positions(x, size, 0, counting_dtype(size)), keys.shape)
        while run < size:
            keys, tags = self(keys, tags, attrs=(run, descending))
            run *= 2
        return permute(tags, inverse_permutation(order))

    def results(self, keys: Any, tags: Any, *_: Any) -> Results:
        return [(x.shape, x.dtype, None) for x in (keys, tags)]

    def launches(
        self, nodes: Sequence[Any], operands: Sequence[Any], results: Sequence[Any], run: int, descending: bool
    ) -> list[Launch]:
        shape, (stretch, workers, threads) = nodes[0].shape, self._division
        tasks = ceil_div(numel(shape[:-1]) * ceil_div(shape[-1], stretch), workers)
        arguments = (shape, (*operands, *results), Runtime(run), descending, *self._division)
        return [launch(merge, *arguments, tasks=tasks, work=16 * current(numel(shape)), threads=threads)]
