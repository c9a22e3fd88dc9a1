"""Schedules made of others."""

from __future__ import annotations

import bisect
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from brazier.optim.lr_scheduler._base import LRScheduler
from brazier.optim.lr_scheduler._plateau import ReduceLROnPlateau
from brazier.optim.optimizer import Optimizer

_REDUCTIONS: dict[str, Callable[[Sequence[Any]], Any]] = {
    "prod": math.prod,
    "sum": sum,
    "mean": lambda rates: sum(rates) / len(rates),
}


class _Combination(LRScheduler):
    def __init__(self, optimizer: Optimizer | None, schedulers: Sequence[LRScheduler]) -> None:
        name = type(self).__name__
        self._require(len(schedulers), "it needs at least one scheduler", schedulers)
        for number, scheduler in enumerate(schedulers):
            if not isinstance(scheduler, LRScheduler):
                raise TypeError(f"{name}: entry {number} is a {type(scheduler).__name__}, not a scheduler.")
            if isinstance(scheduler, ReduceLROnPlateau):
                raise ValueError(f"{name}: ReduceLROnPlateau needs a metric. Step it by itself.")
            if scheduler.optimizer is not (optimizer or schedulers[0].optimizer):
                raise ValueError(f"{name}: scheduler {number} has another optimizer. They must all share one.")
        self._attach(schedulers[0].optimizer)
        self._schedulers = list(schedulers)

    def _leaves(self) -> Iterator[LRScheduler]:
        for scheduler in self._schedulers:
            yield from scheduler._leaves() if isinstance(scheduler, _Combination) else [scheduler]

    def _undo_initial_steps(self) -> None:
        self._set_rates(group["initial_lr"] for group in self.optimizer.param_groups)
        for scheduler in self._leaves():
            scheduler.last_epoch -= 1

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"_schedulers": [scheduler.state_dict() for scheduler in self._schedulers]}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict | {"_schedulers": self._schedulers})
        for scheduler, state in zip(self._schedulers, state_dict["_schedulers"], strict=True):
            scheduler.load_state_dict(state)


def _restart(scheduler: LRScheduler) -> None:
    """Sets the rates of a scheduler's first epoch, whatever came before it."""
    if isinstance(scheduler, _Combination):
        scheduler._set_rates(group["initial_lr"] for group in scheduler.optimizer.param_groups)
        scheduler._initial_step()
    else:
        scheduler.step(0)


class SequentialLR(_Combination):
    """One schedule after another. Each starts from the initial rate, at its entry of `milestones`."""

    def __init__(
        self, optimizer: Optimizer, schedulers: Sequence[LRScheduler], milestones: Sequence[int], last_epoch: int = -1
    ) -> None:
        super().__init__(optimizer, schedulers)
        rule = f"{len(schedulers)} schedulers need {len(schedulers) - 1} milestones"
        self._require(len(milestones) == len(schedulers) - 1, rule, milestones)
        self._milestones, self.last_epoch = list(milestones), last_epoch + 1
        self._undo_initial_steps()
        self._initial_step()

    def _initial_step(self) -> None:
        self._schedulers[0]._initial_step()
        self._last_lr = self._rates()

    def step(self) -> None:  # type: ignore[override]
        self.last_epoch += 1
        scheduler = self._schedulers[bisect.bisect_right(self._milestones, self.last_epoch)]
        if self.last_epoch in self._milestones:
            _restart(scheduler)
        else:
            scheduler.step()
        self._last_lr = self._rates()


class ChainedScheduler(_Combination):
    """Steps several schedulers in turn, so that their factors compound."""

    def __init__(self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None = None) -> None:
        super().__init__(optimizer, schedulers)
        self._last_lr = self._rates()

    def _initial_step(self) -> None:
        for scheduler in self._schedulers:
            scheduler._initial_step()
        self._last_lr = self._rates()

    def step(self) -> None:  # type: ignore[override]
        for scheduler in self._schedulers:
            scheduler.step()
        self._last_lr = self._rates()


class ComposedLR(_Combination):
    """The "sum", "mean" or "prod" of the rates that the schedulers would each give alone.

    A product has the initial rate once for each scheduler. To multiply only their factors, use `ChainedScheduler`.
    """

    def __init__(
        self, schedulers: Sequence[LRScheduler], reduction: str = "prod", optimizer: Optimizer | None = None
    ) -> None:
        super().__init__(optimizer, schedulers)
        self._require_among("reduction", reduction, _REDUCTIONS)
        self.reduction = reduction
        self._undo_initial_steps()
        self._initial_step()

    def _reduce(self) -> None:
        by_group = zip(*[scheduler.get_last_lr() for scheduler in self._schedulers], strict=True)
        self._set_rates(map(_REDUCTIONS[self.reduction], by_group))

    def _initial_step(self) -> None:
        start = self._rates()
        for scheduler in self._schedulers:
            self._set_rates(start)
            scheduler._initial_step()
        self._reduce()

    def step(self) -> None:  # type: ignore[override]
        for scheduler in self._schedulers:
            self._set_rates(scheduler.get_last_lr())
            scheduler.step()
        self._reduce()
