"""Metrics of an agent in its environment, which `rl.Trainer` feeds. They are plain numbers on the host."""

from __future__ import annotations

import math

from brazier.train._outputs import Step
from brazier.train.metrics._metric import Metric


class _AgentMetric(Metric):
    def observe(self, step: Step) -> None:
        raise TypeError(f"{self.name} measures an agent, not a batch. Give it to `rl.Trainer`.")


class EpisodeMetric(_AgentMetric):
    """A mean over the episodes that have ended, or NaN if none has. A subclass defines `measure`."""

    total: float
    count: int

    def __init__(self, *, name: str | None = None) -> None:
        super().__init__(name=name)
        self.add_state("total")
        self.add_state("count")

    def measure(self, total_reward: float, length: int) -> float:
        """One episode's value."""
        raise NotImplementedError(f"{type(self).__name__} does not define `measure`.")

    def update(self, total_reward: float, length: int) -> None:
        self.total, self.count = self.total + float(self.measure(total_reward, length)), self.count + 1

    def compute(self) -> float:
        return self.total / self.count if self.count else math.nan


class CumulativeReward(EpisodeMetric):
    """The mean return: the sum of an episode's rewards, without discount."""

    higher_is_better = True

    def measure(self, total_reward: float, length: int) -> float:
        return total_reward


class EpisodeLength(EpisodeMetric):
    """The mean number of steps in an episode."""

    def measure(self, total_reward: float, length: int) -> float:
        return length


class ExplorationRate(_AgentMetric):
    """The policy's latest chance of taking a random action."""

    in_validation = False
    _latest = math.nan

    def update(self, rate: float) -> None:
        self._latest = rate

    def compute(self) -> float:
        return float(self._latest)
