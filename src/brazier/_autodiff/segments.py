"""Cuts a backward pass into segments, for those who want some gradients before the pass has computed the rest."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from brazier._autodiff.tape import Node, tick
from brazier._core.memo import Memo
from brazier._ops.backward import Step
from brazier._ops.signature import Boxed


class Listener(Protocol):
    """Follows the passes that add to leaves' `grad`. A place in a pass is the number of steps before it."""

    def cuts(self, ready: Mapping[Node, int]) -> Sequence[float] | None:
        """Where it would like a cut, given where each gradient is complete. None if the pass is not its concern."""

    def reached(self, steps: float) -> None:
        """The gradients that are complete by this place are in `grad`. A pass that calls users' code has no cuts."""

    def finish(self) -> None:
        """All gradients are in `grad`."""


#: Oldest first, so that every process of a job calls them in one order.
LISTENERS: weakref.WeakValueDictionary[int, Listener] = weakref.WeakValueDictionary()


def listen(listener: Listener) -> None:
    """It lasts as long as something else holds the listener."""
    LISTENERS[tick()] = listener


class Segment(NamedTuple):
    """A pass of its own, which stops at the leaves and at the steps of later segments."""

    steps: Boxed
    #: The place in the whole pass at which it ends.
    end: int
    #: For each position in the whole pass that it has a step for, that step's number.
    numbers: dict[int, int]
    #: Positions in the whole pass: of the steps that read saved operands, and of its results.
    saving: tuple[int, ...]
    results: tuple[int, ...]


_READY: Memo[Boxed, dict[int, int]] = Memo(256)
_SEGMENTS: Memo[tuple[Any, ...], list[Segment]] = Memo(256)


def ready_places(whole: Boxed) -> dict[int, int]:
    """For the position of each wanted step, the place at which its gradient is complete."""
    if (known := _READY.get(whole)) is not None:
        return known
    steps: Sequence[Step] = whole.content
    fed = {source: position + 1 for position, step in enumerate(steps) for source in step.sources}
    places = {n: fed.get(n, 0) if step.op is None else n + 1 for n, step in enumerate(steps) if step.wanted}
    return _READY.keep(whole, places)


def segments_of(whole: Boxed, cuts: tuple[int, ...]) -> list[Segment]:
    """They depend only on the steps and the cuts, so a loop records the same ops each time round."""
    if (known := _SEGMENTS.get((whole, cuts))) is not None:
        return known
    bounds = itertools.pairwise((0, *cuts, len(whole.content)))
    return _SEGMENTS.keep((whole, cuts), [_segment(whole.content, start, end) for start, end in bounds])


def _segment(steps: Sequence[Step], start: int, end: int) -> Segment:
    own = [position for position in range(start, end) if steps[position].op is not None]
    stops = sorted({source for position in own for source in steps[position].sources if source is not None} - {*own})
    numbers = {position: number for number, position in enumerate(own + stops)}
    part = [steps[n]._replace(sources=tuple(None if s is None else numbers[s] for s in steps[n].sources)) for n in own]
    part += [
        Step(None, (), (), steps[n].outputs[:1], (), (), steps[n].wanted or steps[n].op is not None) for n in stops
    ]
    results = tuple(position for position, step in zip(numbers, part, strict=True) if step.wanted)
    return Segment(Boxed(tuple(part)), end, numbers, tuple(n for n in own if steps[n].saved), results)
