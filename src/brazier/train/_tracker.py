"""The metrics of one split."""

from __future__ import annotations

import copy
from collections.abc import Iterable
from concurrent.futures import Future
from typing import Any

import numpy as np

from brazier._autodiff.modes import no_grad
from brazier._tensor.control import fetch_async
from brazier._tensor.creation import tensor
from brazier._tensor.tensor import Tensor
from brazier._tensor.trees import map_leaves
from brazier.train._outputs import Step
from brazier.train._ranks import ALONE, Ranks
from brazier.train._records import MetricInfo
from brazier.train.metrics import Loss, Metric

_States = dict[str, dict[str, Any]]


def with_loss(owner: str, metrics: Iterable[Metric]) -> list[Metric]:
    listed = list(metrics)
    if wrong := [each for each in listed if not isinstance(each, Metric)]:
        raise TypeError(f"{owner}: metrics must be instances of `Metric`, such as `Accuracy()`, not {wrong[0]!r}.")
    listed = listed if any(isinstance(each, Loss) for each in listed) else [Loss(), *listed]
    names = [each.name for each in listed]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise ValueError(f'{owner}: two metrics are called "{repeated[0]}". Give one another `name`.')
    return listed


def describe(metrics: Iterable[Metric]) -> dict[str, MetricInfo]:
    return {metric.name: MetricInfo(metric.unit, metric.higher_is_better) for metric in metrics}


def _values(metrics: Iterable[Metric]) -> dict[str, float]:
    """A metric with several values has a name for each, as in "Recall/2"."""
    values: dict[str, float] = {}
    with no_grad():
        for metric in metrics:
            result = metric.compute()
            numbers = np.ravel(result.tolist() if isinstance(result, Tensor) else result).astype(float).tolist()
            values |= {metric.name + f"/{n}" * (len(numbers) > 1): number for n, number in enumerate(numbers)}
    return values


class Tracker:
    """It works on copies of the metrics, so that one list serves every split. Values are over all the ranks."""

    def __init__(self, metrics: Iterable[Metric], ranks: Ranks = ALONE) -> None:
        self._metrics, self._ranks = [copy.copy(metric) for metric in metrics], ranks
        self._summed = [metric for metric in self._metrics if metric.is_summed]
        self.reset()
        if ranks.size > 1:  # A metric that cannot be merged is found now, and not after the first epoch.
            for metric in self._metrics:
                metric.merge([metric.state_dict()] * ranks.size)

    def reset(self) -> None:
        for metric in self._metrics:
            metric.reset()
        self._shown: _States = {}
        self._asked: tuple[_States, Future[Any]] | None = None

    def observe(self, step: Step) -> None:
        """It only records, so the updates join the step's own plan."""
        for metric in self._metrics:
            metric.observe(step)

    def values(self) -> dict[str, float]:
        """Over all batches since the reset. It waits for the device."""
        # The ranks decide by these values when to stop, so all get the same, even from a clock or a sensor.
        return self._ranks.broadcast("the metrics' values", _values(self._merged(self._metrics)))

    def _merged(self, metrics: list[Metric]) -> list[Metric]:
        """On the first rank, copies that have seen every rank's batches. The other ranks get none."""
        if self._ranks.size == 1:
            return metrics
        own = map_leaves(lambda x: x.to("numpy"), [metric.state_dict() for metric in metrics])
        states = self._ranks.gather("the metrics' states", own)
        copies = [copy.copy(metric) for metric in metrics if states]
        for number, metric in enumerate(copies):
            metric.load_state_dict(metric.merge([each[number] for each in states]))
        return copies

    def ask(self) -> None:
        """Starts to fetch the sums, for `recent`. Called between plans, it changes none, whatever its timing."""
        if self._asked is None:
            states = {metric.name: metric.state_dict() for metric in self._summed}
            tensors = [x for state in states.values() for x in state.values() if isinstance(x, Tensor)]
            self._asked = map_leaves(lambda _: None, states), fetch_async(*tensors)

    @property
    def has_arrived(self) -> bool:
        return self._asked is not None and self._asked[1].done()

    def recent(self) -> dict[str, float]:
        """The values over the batches between the last two calls of `ask`, once the answer `has_arrived`."""
        assert self._asked is not None
        (states, future), self._asked = self._asked, None
        arrays, windows = iter(future.result()), []
        for metric in self._summed:
            now = {
                key: tensor(next(arrays), device="numpy") if x is None else x for key, x in states[metric.name].items()
            }
            before, self._shown[metric.name] = self._shown.get(metric.name, {}), now
            windows.append(window := copy.copy(metric))
            window.load_state_dict({key: x - before.get(key, 0) for key, x in now.items()})
        return _values(self._merged(windows))

    def state_dict(self) -> _States:
        """The first rank's is over all the ranks, and the others' are empty."""
        return {metric.name: metric.state_dict() for metric in self._merged(self._metrics)}

    def load_state_dict(self, states: _States) -> None:
        for metric in self._metrics:
            if metric.name in states:
                metric.load_state_dict(states[metric.name])
