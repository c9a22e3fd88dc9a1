"""Metrics of a model that is not being trained."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from brazier import nn
from brazier._autodiff.modes import no_grad
from brazier._core.dtypes import DType
from brazier._tensor.control import flush
from brazier.data import DistributedSampler
from brazier.distributed import GroupMember
from brazier.train._feed import samplers_of
from brazier.train._loggers import MetricLogger, ProgressLogger
from brazier.train._monitor import Monitor
from brazier.train._objective import Loss, Objective, StepFunction, device_of, evaluating, length_of, size_of
from brazier.train._outputs import Step
from brazier.train._ranks import Ranks
from brazier.train._renderers import Renderer
from brazier.train._stopping import Interrupter
from brazier.train._summary import LearnerSummary
from brazier.train._tracker import Tracker, describe, with_loss
from brazier.train.metrics import Metric


@contextlib.contextmanager
def _without_repeats(data: Iterable[Any]) -> Iterator[None]:
    """A `DistributedSampler` repeats items to make its shares equal, and a metric would count them twice."""
    with contextlib.ExitStack() as stack:
        for sampler in samplers_of(data):
            if isinstance(sampler, DistributedSampler):
                stack.callback(vars(sampler).update, num_samples=sampler.num_samples, total_size=sampler.total_size)
                sampler.total_size = min(sampler.total_size, len(sampler.dataset))
                sampler.num_samples = len(range(sampler.rank, sampler.total_size, sampler.num_replicas))
        yield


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
        distributed: bool = True,
    ) -> dict[str, Any]:
        """Each metric's value over some batches. For a dict of named test sets, a dict of those by name.

        If there is a process group, every rank calls it with its share of the data, unless `distributed` is False.
        """
        summary, interrupter = LearnerSummary(describe(self.metrics)), Interrupter()
        ranks = Ranks(GroupMember.WORLD if distributed else None)
        monitor = Monitor(summary, 1, renderer or Renderer(), loggers, ranks)
        results: dict[str, Any] = {}
        with monitor.watching(interrupter, trains=False):
            monitor.epoch = 1
            for name, batches in (data if isinstance(data, Mapping) else {"test": data}).items():
                if (values := self._measure(name, batches, monitor)) is None:
                    raise KeyboardInterrupt(monitor.stop_reason)
                results[name] = monitor.end(values).values
        return results if isinstance(data, Mapping) else results["test"]

    def _measure(self, split: str, data: Iterable[Any], monitor: Monitor) -> dict[str, float] | None:
        """None if it was interrupted."""
        ranks, device, done = monitor.ranks, device_of(self.model), 0
        tracker = Tracker([each for each in self.metrics if each.in_validation], ranks)
        with _without_repeats(data), evaluating(self.model), no_grad():
            monitor.begin(split, length_of(data))
            batches = iter(data)
            while True:
                own = list(itertools.islice(batches, 1))  # A rank whose data has ended still meets the others.
                if not any(ranks.all_gather(f'a batch of "{split}"', len(own))):
                    break
                if monitor.stop_reason is not None:
                    return None
                for batch in own:
                    tracker.observe(Step(self._objective(self.model, batch, device), size_of(batch)))
                flush()
                monitor.advance(tracker, done := done + 1)
        if not done:
            raise ValueError(f'The data of "{split}" has no batches. An iterator can be read only once: give a loader.')
        return tracker.values()
