"""Metrics of a model that is not being trained."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from brazier import nn
from brazier._autodiff.modes import no_grad
from brazier._core.dtypes import DType
from brazier._tensor.control import flush
from brazier.train._loggers import MetricLogger, ProgressLogger
from brazier.train._monitor import Monitor
from brazier.train._objective import Loss, Objective, StepFunction, device_of, evaluating, length_of, size_of
from brazier.train._outputs import Step
from brazier.train._renderers import Renderer
from brazier.train._stopping import Interrupter
from brazier.train._summary import LearnerSummary
from brazier.train._tracker import Tracker, describe, with_loss
from brazier.train.metrics import Metric


class Evaluator:
    """Takes `loss`, `step`, `metrics` and `precision` as `Learner` does."""

    def __init__(
        self,
        model: nn.Module,
        loss: Loss | None = None,
        *,
        step: StepFunction | None = None,
        metrics: Iterable[Metric] = (),
        precision: DType | None = None,
    ) -> None:
        self.model, self.metrics = model, with_loss(type(self).__name__, metrics)
        self._objective = Objective(type(self).__name__, loss, step, precision)

    def evaluate(
        self,
        data: Iterable[Any] | Mapping[str, Iterable[Any]],
        *,
        renderer: Renderer | None = None,
        loggers: Iterable[MetricLogger | ProgressLogger] = (),
    ) -> dict[str, Any]:
        """Each metric's value over some batches. For a dict of named test sets, a dict of those by name."""
        summary, interrupter = LearnerSummary(describe(self.metrics)), Interrupter()
        monitor = Monitor(summary, 1, renderer or Renderer(), loggers)
        results: dict[str, Any] = {}
        with monitor.watching(interrupter, trains=False):
            monitor.epoch = 1
            for name, batches in (data if isinstance(data, Mapping) else {"test": data}).items():
                if (values := self._measure(name, batches, monitor, interrupter)) is None:
                    raise KeyboardInterrupt(interrupter.reason)
                results[name] = monitor.end(values).values
        return results if isinstance(data, Mapping) else results["test"]

    def _measure(
        self, split: str, data: Iterable[Any], monitor: Monitor, interrupter: Interrupter
    ) -> dict[str, float] | None:
        """None if it was interrupted."""
        tracker, device, done = Tracker(each for each in self.metrics if each.in_validation), device_of(self.model), 0
        monitor.begin(split, length_of(data))
        with evaluating(self.model), no_grad():
            for done, batch in enumerate(data, 1):
                if interrupter.should_stop:
                    return None
                tracker.observe(Step(self._objective(self.model, batch, device), size_of(batch)))
                flush()
                monitor.advance(tracker, done)
        if not done:
            raise ValueError(f'The data of "{split}" has no batches. An iterator can be read only once: give a loader.')
        return tracker.values()
