"""Places buffers in one stretch of memory. Unlike a JIT, an exporter has the time to try several orders."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from brazier._core.sizes import round_up
from brazier._kernels.launch import Buffer

Lifetimes = Mapping[Buffer, tuple[int, int]]


class Layout(NamedTuple):
    offsets: dict[Buffer, int]
    nbytes: int


def most_alive(lifetimes: Lifetimes) -> int:
    """The bytes that no arena can do with less than."""
    changes: Counter[int] = Counter()
    for buffer, (first, last) in lifetimes.items():
        changes[first] += buffer.nbytes
        changes[last + 1] -= buffer.nbytes
    return max(itertools.accumulate(changes[launch] for launch in sorted(changes)), default=0)


def arena_for(lifetimes: Lifetimes, alignment: int) -> Layout:
    """Buffers that are alive together do not overlap."""
    orders = (
        sorted(lifetimes, key=lambda x: -x.nbytes),
        sorted(lifetimes, key=lambda x: -x.nbytes * (lifetimes[x][1] - lifetimes[x][0] + 1)),
        sorted(lifetimes, key=lambda x: (lifetimes[x][0], -x.nbytes)),
        sorted(lifetimes, key=lambda x: (-lifetimes[x][1], -x.nbytes)),
    )
    return min((_lowest_first(order, lifetimes, alignment) for order in orders), key=lambda layout: layout.nbytes)


def _lowest_first(order: Iterable[Buffer], lifetimes: Lifetimes, alignment: int) -> Layout:
    offsets: dict[Buffer, int] = {}
    by_launch: dict[int, list[tuple[int, int]]] = {}
    total = 0
    for buffer in order:
        launches = range(lifetimes[buffer][0], lifetimes[buffer][1] + 1)
        start, size = 0, round_up(buffer.nbytes, alignment)
        for begin, end in sorted({place for launch in launches for place in by_launch.get(launch, ())}):
            if begin - start >= size:
                break
            start = max(start, end)
        offsets[buffer], total = start, max(total, start + size)
        for launch in launches:
            by_launch.setdefault(launch, []).append((start, start + size))
    return Layout(offsets, total)


def joined(weights: Sequence[Buffer], alignment: int) -> tuple[dict[Buffer, int], bytearray]:
    """The weights' bytes one after another, and where each begins."""
    offsets, data = {}, bytearray()
    for buffer in weights:
        data += bytes(-len(data) % alignment)
        offsets[buffer] = len(data)
        data += buffer.data.view(np.uint8).data
    return offsets, data + bytes(-len(data) % alignment)
