"""Races a plan's products against a vendor's libraries, and lets those take the ones that they win."""

from __future__ import annotations

import functools
import math
import warnings
from collections.abc import Callable, Collection
from types import SimpleNamespace
from typing import Any, Protocol

import numpy as np

from brazier._core import settings
from brazier._core.errors import DeviceError
from brazier._fusion.planner import Plan
from brazier._ops.op import Array
from brazier._runtime import autotune
from brazier._runtime.driver.context import Context
from brazier._runtime.driver.vendors import Solver

#: A library's call holds its addresses, so a plan needs a graph for each set of them.
_MOST_GRAPHS = 4
_CALLS_TO_TIME = 4
#: Queues a launch, and appends a receipt.
Queuer = Callable[[list[Any]], None]
#: For each launch that a library takes, its position and then its operands' addresses.
Addresses = tuple[tuple[int, ...], ...]


class Libraries(Protocol):
    versions: str

    @property
    def solvers(self) -> Callable[[Any], list[Solver]]:
        """From a problem, the ways to solve it. It may raise NotImplementedError, as may their first call."""


class Handover:
    """For one plan. `words` has its arguments in the present run, and `starts` tells where each launch's begin."""

    def __init__(self, libraries: Libraries, context: Context, plan: Plan, words: Array, starts: list[int]) -> None:
        self._libraries, self._context, self._launches, self._words = libraries, context, plan.launches, words
        self._places = {
            position: starts[position] + 1 + np.array(each.offer.operands)
            for position, each in enumerate(plan.launches)
            if each.offer is not None
        }
        self.unraced = set(self._places)
        self.winners: dict[int, Queuer] = {}

    def _queuer(self, position: int, solver: Solver) -> Queuer:
        return lambda receipts: solver(self._words[self._places[position]].tolist(), receipts)

    def race(self, position: int, own: Queuer) -> None:
        """On the real data, so all earlier launches must be queued. No operand of an offer is also its result."""
        if position not in self.unraced or (offer := self._launches[position].offer) is None:
            return
        self.unraced.remove(position)  # First, so that a race which raises is not tried again.
        try:
            choices = [own, *[self._queuer(position, each) for each in self._libraries.solvers(offer.problem)]]
            for rival in choices[1:]:
                rival([])  # It loads its code now, and not while it is timed.
        except NotImplementedError:
            return
        except DeviceError as error:
            warnings.warn(f"{error} Brazier's own kernel takes this product.", RuntimeWarning, stacklevel=1)
            return
        problem, numbers = f"{self._context.name}, {self._libraries.versions}: {offer.problem}", range(len(choices))
        if settings.CHECK_TUNING:
            autotune.require_agreement(problem, numbers, lambda n: [self._result(position, choices[n])], slack=0.01)
        if winner := autotune.choose(problem, numbers, lambda n: functools.partial(self._seconds, choices[n])):
            self.winners[position] = choices[winner]

    def _seconds(self, choice: Queuer) -> float:
        return math.fsum(self._context.time([choice] * _CALLS_TO_TIME, SimpleNamespace(replayed=[]))) / _CALLS_TO_TIME

    def _result(self, position: int, choice: Queuer) -> Array:
        (buffer,), address = self._launches[position].results, int(self._words[self._places[position][2]])
        result = np.empty(buffer.nbytes // buffer.dtype.itemsize, buffer.dtype.numpy)
        self._context.clear(address, result.nbytes)
        choice([])
        self._context.receive(result.ctypes.data, address, result.nbytes)
        return result.astype(np.float32)

    def addresses(self, captured: Collection[Addresses]) -> Addresses:
        """What a graph of this run would hold. Launches whose operands keep moving go back to Brazier's kernels."""
        now = tuple((position, *self._words[self._places[position]].tolist()) for position in self.winners)
        if now in captured or len(captured) < _MOST_GRAPHS:
            return now
        steady = tuple(each for each in now if all(each in earlier for earlier in captured))
        self.winners = {position: self.winners[position] for position, *_ in steady}
        return steady
