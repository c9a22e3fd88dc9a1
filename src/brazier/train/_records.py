"""What a run tells its loggers and its renderer."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple


class MetricInfo(NamedTuple):
    unit: str = ""
    higher_is_better: bool | None = None

    def format(self, value: float) -> str:
        return f"{value:.2%}" if self.unit == "%" else f"{value:.4g} {self.unit}".rstrip()


class Record(NamedTuple):
    """The metrics of one split: over a whole epoch if it `is_final`, and otherwise over the latest batches."""

    split: str
    epoch: int
    #: The optimizer steps since the start of the run.
    step: int
    values: dict[str, float]
    is_final: bool

    def format(self, info: Mapping[str, MetricInfo]) -> str:
        return "  ".join(f"{name} {info.get(name, MetricInfo()).format(x)}" for name, x in self.values.items())


class Progress(NamedTuple):
    """Where a run is. Epochs count from 1, and `batch` is the number that are done."""

    split: str
    epoch: int
    epochs: int
    batch: int
    #: None, like the time left, if the data has no length.
    batches: int | None
    step: int
    seconds: float
    seconds_left: float | None

    @property
    def fraction(self) -> float | None:
        """How much of the whole run's training is done."""
        if self.split != "train":
            return self.epoch / self.epochs
        return (self.epoch - 1 + min(1, self.batch / self.batches)) / self.epochs if self.batches else None

    def format(self) -> str:
        batches = f"{self.batch}" if self.batches is None else f"{self.batch:{len(str(self.batches))}}/{self.batches}"
        return f"epoch {self.epoch}/{self.epochs}  {self.split} {batches}"

    def format_time(self) -> str:
        left = "" if self.seconds_left is None else f", {_clock(self.seconds_left)} left"
        return f"{_clock(self.seconds)} spent{left}"


def _clock(seconds: float) -> str:
    hours, rest = divmod(round(seconds), 3600)
    return f"{hours}:{rest // 60:02}:{rest % 60:02}" if hours else f"{rest // 60}:{rest % 60:02}"
