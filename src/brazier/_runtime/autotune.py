"""Picks the fastest of several ways to run a kernel, once for each machine."""

import functools
import logging
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from brazier._core import settings
from brazier._core.errors import KernelError
from brazier._runtime import disk_cache

T = TypeVar("T")

_LOG = logging.getLogger("brazier.autotune")
_ROUNDS = 3
# A later candidate has to win by this much, so that noise does not unseat the first.
_MARGIN = 0.96


def bucket(size: int) -> int:
    """Rounds a size up to 4, 5, 6 or 7 times a power of two, so that sizes close together share one choice."""
    step = 1 << max(0, size.bit_length() - 3)
    return -(-size // step) * step


@functools.lru_cache(maxsize=4096)
def _remembered(name: str) -> list[int]:
    stored = disk_cache.read(name)
    return [] if stored is None else [int(stored)]


def choose(problem: str, candidates: Sequence[T], prepare: Callable[[T], Callable[[], float]]) -> T:
    """The best candidate for `problem`, a text that names the hardware and the bucketed sizes.

    `prepare` returns a function that runs a candidate and gives the seconds it took. It is called several times. The
    first candidate is the default. One that runs out of memory drops out.
    """
    name = disk_cache.key("autotune", problem, repr(candidates))
    choice = _remembered(name)
    if not choice:
        seconds = _race(candidates, prepare)
        choice.append(min(range(len(candidates)), key=lambda n: seconds[n] * (1 if n else _MARGIN)))
        disk_cache.write(name, str(choice[0]).encode())
        _LOG.info(
            "chose %d of %d candidates, at %.1f us: %s", choice[0], len(seconds), seconds[choice[0]] * 1e6, problem
        )
        if "timings" in settings.DEBUG:
            times = "".join(f"\n  {s * 1e6:10.1f} us  {c}" for c, s in zip(candidates, seconds, strict=True))
            settings.show("timings", f"tuned {problem}{times}")
    return candidates[choice[0]]


def require_agreement(problem: str, candidates: Sequence[T], run: Callable[[T], Sequence[Any]], slack: float) -> None:
    """Raises unless `run` gives the same arrays for all, to within `slack` times an array's largest finite element."""
    expected = run(candidates[0])
    for candidate in candidates[1:]:
        for ours, theirs in zip(run(candidate), expected, strict=True):
            bound = slack and slack * np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
            if not np.allclose(ours, theirs, rtol=0, atol=bound, equal_nan=True):
                raise KernelError(f"autotune: {candidate} and {candidates[0]} give different results for {problem}.")
    _LOG.info("%d candidates agree: %s", len(candidates), problem)


def _race(candidates: Sequence[T], prepare: Callable[[T], Callable[[], float]]) -> list[float]:
    trials = {}
    for position, candidate in enumerate(candidates):
        try:
            trials[position] = prepare(candidate)
        except MemoryError:
            continue
    seconds = [float("inf")] * len(candidates)
    for _ in range(_ROUNDS):  # In turns, so that a slow spell of the machine hits all alike.
        for position, trial in list(trials.items()):
            try:
                seconds[position] = min(seconds[position], trial())
            except MemoryError:
                seconds[position] = float("inf")
                del trials[position]
    return seconds
