"""A run's results, epoch by epoch."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from brazier.train._loggers import read_log
from brazier.train._records import MetricInfo, Record


class EpochValue(NamedTuple):
    epoch: int
    value: float


class LearnerSummary:
    """Printed, it is a table of each metric's last, best and worst epoch.

    Where a method takes a `split`, None means "valid" if that has the metric, and otherwise "train".
    """

    def __init__(self, info: Mapping[str, MetricInfo], records: Iterable[Record] = ()) -> None:
        self.info = dict(info)
        self.records = [record for record in records if record.is_final]
        #: Why the run ended before its last epoch, if it did.
        self.stopped: str | None = None

    @classmethod
    def from_folder(cls, folder: str | os.PathLike[str]) -> LearnerSummary:
        """Reads the log of a run, which may still be going."""
        return cls(*read_log(folder))

    def values(self, metric: str = "Loss", split: str | None = None) -> dict[int, float]:
        """A metric's value in each epoch."""
        if metric.partition("/")[0] not in self.info and metric not in self.info:
            raise ValueError(f'There is no metric "{metric}". The metrics are {list(self.info)}.')
        if split is None:
            return self.values(metric, "valid") or self.values(metric, "train")
        return {
            each.epoch: each.values[metric] for each in self.records if each.split == split and metric in each.values
        }

    def sign(self, metric: str, higher_is_better: bool | None = None) -> int:
        """1 if a metric should rise, and -1 if it should fall."""
        self.values(metric)
        if higher_is_better is None:
            higher_is_better = self._info(metric).higher_is_better
        if higher_is_better is None:
            raise ValueError(f'"{metric}" is neither better high nor better low. Pass `higher_is_better`.')
        return 1 if higher_is_better else -1

    def best(
        self, metric: str = "Loss", split: str | None = None, *, higher_is_better: bool | None = None
    ) -> EpochValue | None:
        """The first of the best epochs, or None if no epoch has a number."""
        sign = self.sign(metric, higher_is_better)
        numbers = [EpochValue(*each) for each in self.values(metric, split).items() if not math.isnan(each[1])]
        return max(numbers, key=lambda each: sign * each.value, default=None)

    def worst(self, metric: str = "Loss", split: str | None = None) -> EpochValue | None:
        return self.best(metric, split, higher_is_better=self.sign(metric) < 0)

    def _info(self, metric: str) -> MetricInfo:
        return self.info.get(metric) or self.info[metric.partition("/")[0]]

    def __str__(self) -> str:
        rows = [["split", "metric", "last", "best", "worst"]]
        for split, metric in dict.fromkeys((each.split, name) for each in self.records for name in each.values):
            info, last = self._info(metric), [*self.values(metric, split).values()][-1]
            ends = [] if info.higher_is_better is None else [self.best(metric, split), self.worst(metric, split)]
            cells = [f"{info.format(end.value)} (epoch {end.epoch})" for end in ends if end is not None]
            rows.append([split, metric, info.format(last), *(cells or ["", ""])])
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["   ".join(map(str.ljust, row, widths)).rstrip() for row in rows] if self.records else []
        return "\n".join(lines + ([f"Stopped: {self.stopped}."] if self.stopped else [])) or "No epoch has ended."

    __repr__ = __str__
