"""The metrics of one split, of which some follow episodes and others updates."""

from __future__ import annotations

import math
from collections.abc import Iterable

from brazier._tensor.control import flush
from brazier.rl._experience import Episode
from brazier.train._outputs import Step
from brazier.train._tracker import Tracker
from brazier.train.metrics import EpisodeMetric, ExplorationRate, Loss, Metric


class AgentTracker(Tracker):
    def __init__(self, metrics: Iterable[Metric]) -> None:
        super().__init__(metrics)
        self._of_episodes = [each for each in self._metrics if isinstance(each, EpisodeMetric)]
        self._of_rates = [each for each in self._metrics if isinstance(each, ExplorationRate)]
        self._of_updates = [each for each in self._metrics if not isinstance(each, EpisodeMetric | ExplorationRate)]
        self._means = {each.name for each in self._metrics if isinstance(each, EpisodeMetric | Loss)}

    def observe(self, step: Step) -> None:
        for metric in self._of_updates:
            metric.observe(step)
        flush()

    def observe_episode(self, episode: Episode) -> None:
        for metric in self._of_episodes:
            metric.update(*episode)

    def observe_rate(self, rate: float | None) -> None:
        for metric in self._of_rates:
            metric.update(math.nan if rate is None else rate)

    def recent(self) -> dict[str, float]:
        """A short stretch often has no episode's end or no update. Its NaN means would look like a failed run."""
        values = super().recent()
        return {name: x for name, x in values.items() if not (name in self._means and math.isnan(x))}
