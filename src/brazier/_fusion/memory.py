"""Gives every buffer a place: in one that has just died or is not yet written, or in the arena that plans share."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterable, Mapping, Sequence

from brazier._core.shapes import numel
from brazier._core.sizes import Extent, round_up
from brazier._fusion.graph import Node
from brazier._fusion.groups import Group
from brazier._fusion.stages import Stage
from brazier._kernels.launch import Buffer

_ALIGNMENT = 256


def donor(group: Group, stage: Stage, dying: Collection[Node]) -> Node | None:
    """A node whose memory a stage can write over, because the group reads each element just before it is replaced."""
    node, loads = stage.node, group.loads()
    if not stage.fills:
        return None
    operands = [load.attr for load in group.stages[0].loads] if group.kind == "product" else []
    for other in dying:
        same_size = other.dtype.itemsize == node.dtype.itemsize and numel(other.shape) == numel(node.shape)
        if same_size and other not in operands and all(x.args[0].equals(stage.index) for x in loads if x.attr is other):
            return other
    return None


def lodgings(temporaries: Mapping[Buffer, tuple[int, int]], outputs: Mapping[Buffer, int]) -> dict[Buffer, Buffer]:
    """For some temporaries of the arena's fullest moment, an output to lie in. `outputs` has the first use of each.

    So in a training step, the gradients' memory holds saved activations until the backward pass reaches them.
    """
    fixed = {buffer: span for buffer, span in temporaries.items() if isinstance(buffer.nbytes, int)}
    changes = [0] * (2 + max([last for _, last in fixed.values()], default=0))
    for buffer, (first, last) in fixed.items():
        changes[first] += buffer.nbytes
        changes[last + 1] -= buffer.nbytes
    levels = list(itertools.accumulate(changes))
    fullest = levels.index(max(levels))
    guests = [buffer for buffer, (first, last) in fixed.items() if first <= fullest <= last]
    hosts = sorted((x for x in outputs if isinstance(x.nbytes, int)), key=lambda x: (x.nbytes, outputs[x]))
    found = {}
    for guest in sorted(guests, key=lambda x: (-x.nbytes, -fixed[x][1])):
        host = next((x for x in hosts if x.nbytes >= guest.nbytes and outputs[x] > fixed[guest][1]), None)
        if host is not None:
            hosts.remove(host)
            found[guest] = host
    return found


def pack(lifetimes: Mapping[Buffer, tuple[int, int]]) -> tuple[dict[Buffer, Extent], Extent]:
    """Offsets at which buffers that are alive together do not overlap, and the size of the whole.

    A lifetime is the first and the last launch that uses the buffer.
    """
    fixed = {buffer: span for buffer, span in lifetimes.items() if isinstance(buffer.nbytes, int)}
    offsets, total = _pack_fixed(fixed)
    # Sizes that vary cannot be compared, so only a buffer of the very same size takes another's place.
    places: dict[Extent, list[tuple[int, Extent]]] = {}
    for buffer, (first, last) in lifetimes.items():
        if buffer not in fixed:
            same_size = places.setdefault(buffer.nbytes, [])
            free = next((place for place in same_size if place[0] < first), None)
            if free is None:
                offsets[buffer], total = total, total + round_up(buffer.nbytes, _ALIGNMENT)
            else:
                same_size.remove(free)
                offsets[buffer] = free[1]
            same_size.append((last, offsets[buffer]))
    return offsets, total


def _pack_fixed(lifetimes: Mapping[Buffer, tuple[int, int]]) -> tuple[dict[Buffer, Extent], Extent]:
    offsets: dict[Buffer, Extent] = {}
    alive: list[tuple[int, int, int]] = []  # (start, end, last launch), by address.
    total = 0
    for buffer, (first, last) in lifetimes.items():
        # The odd extra keeps buffers of round sizes from sharing cache sets.
        size = round_up(buffer.nbytes, _ALIGNMENT) + _ALIGNMENT * (buffer.nbytes >= 1 << 14)
        alive = [entry for entry in alive if entry[2] >= first]
        position, start = _tightest_gap(alive, size)
        alive.insert(position, (start, start + size, last))
        offsets[buffer], total = start, max(total, start + size)
    return offsets, total


def _tightest_gap(alive: Sequence[tuple[int, int, int]], size: int) -> tuple[int, int]:
    ends = [0, *[end for _, end, _ in alive]]
    gaps = [(start - ends[n], n) for n, (start, _, _) in enumerate(alive) if start - ends[n] >= size]
    position = min(gaps)[1] if gaps else len(alive)
    return position, ends[position]


def lifetimes_of(launches: Iterable[Iterable[object]]) -> dict[Buffer, tuple[int, int]]:
    """From each launch's parameters, in the order in which the buffers are first used."""
    lifetimes: dict[Buffer, tuple[int, int]] = {}
    for position, parameters in enumerate(launches):
        for buffer in parameters:
            if isinstance(buffer, Buffer):
                lifetimes[buffer] = (lifetimes.get(buffer, (position,))[0], position)
    return lifetimes
