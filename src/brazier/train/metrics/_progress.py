"""Metrics of the run itself."""

from __future__ import annotations

import math
import time
from typing import Any

from brazier._backends.registry import synchronize
from brazier._tensor.tensor import Tensor
from brazier.train._outputs import Step
from brazier.train.metrics._metric import Metric


class Loss(Metric):
    """The mean over items, so that a short last batch counts for less."""

    higher_is_better = False
    total: Any
    count: Any

    def __init__(self, *, name: str | None = None) -> None:
        super().__init__(name=name)
        self.add_state("total")
        self.add_state("count")

    def update(self, loss: Tensor, size: int = 1) -> None:
        self.total, self.count = loss.detach()._widest() * size + self.total, self.count + size

    def observe(self, step: Step) -> None:
        self.update(step.output.loss, step.size)

    def compute(self) -> float:
        return float(self.total) / self.count if self.count else math.nan


class LearningRate(Metric):
    """That of the first parameter group in the latest step."""

    in_validation = False
    _latest = math.nan

    def update(self, rate: float) -> None:
        self._latest = rate

    def observe(self, step: Step) -> None:
        self.update(math.nan if step.learning_rate is None else step.learning_rate)

    def compute(self) -> float:
        return float(self._latest)


class IterationSpeed(Metric):
    """Batches a second. The clock starts after an epoch's first batch, which may compile, unless it is the only one."""

    unit = "/s"
    batches: int
    seconds: float
    _last: float | None

    def __init__(self, *, name: str | None = None) -> None:
        super().__init__(name=name)
        self.add_state("batches")
        self.add_state("seconds")
        self.reset()

    def update(self) -> None:
        last, self._last = self._last, time.perf_counter()
        if last is not None:
            self.batches, self.seconds = self.batches + 1, self.seconds + self._last - last

    def observe(self, step: Step) -> None:
        self.update()

    def reset(self) -> None:
        super().reset()
        self._started = time.perf_counter()
        self._last = None

    def compute(self) -> float:
        if self.seconds:
            return self.batches / self.seconds
        if self._last is None or self.batches:
            return math.nan
        synchronize()  # `update` is called once a batch is recorded, which is before it has run.
        return 1 / (time.perf_counter() - self._started)
