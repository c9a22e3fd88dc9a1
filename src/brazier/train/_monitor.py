"""Passes a run's progress and metrics to its loggers and its renderer."""

from __future__ import annotations

import contextlib
import logging
import time
from collections.abc import Iterable, Iterator
from typing import Any

from brazier.train._loggers import MetricLogger, ProgressLogger
from brazier.train._ranks import ALONE, Ranks
from brazier.train._records import Progress, Record
from brazier.train._renderers import Renderer
from brazier.train._stopping import Interrupter
from brazier.train._summary import LearnerSummary
from brazier.train._tracker import Tracker

LOG = logging.getLogger("brazier.train")
# Live values are read less often as a run grows long, which keeps its log small.
_LEAST_SECONDS, _MOST_SECONDS, _SHARE_OF_RUN = 0.25, 10.0, 1e-3


class Monitor:
    """The run keeps `epoch` and `step` up to date, and the monitor the rest. Only the first rank logs and shows."""

    def __init__(
        self,
        summary: LearnerSummary,
        epochs: int,
        renderer: Renderer,
        loggers: Iterable[MetricLogger | ProgressLogger],
        ranks: Ranks = ALONE,
    ) -> None:
        listed = list(loggers)
        if wrong := [each for each in listed if not isinstance(each, MetricLogger | ProgressLogger)]:
            raise TypeError(f"A logger must be a `MetricLogger` or a `ProgressLogger`, not {wrong[0]!r}.")
        self.summary, self.epochs, self.epoch, self.step = summary, epochs, 0, 0
        self.ranks, self._renderer = ranks, renderer if ranks.is_first else Renderer()
        self._interrupter = Interrupter()
        self._agreed_reason: str | None = None
        self._loggers = [each for each in listed if isinstance(each, MetricLogger) and ranks.is_first]
        self._hooks = [each for each in listed if isinstance(each, ProgressLogger)]
        self._split, self._batch, self._asked_at = "train", 0, 0
        self._batches: int | None = None
        self._started = self._due = time.perf_counter()
        #: The seconds and the fraction done at the first live values, after compiling and resuming.
        self._origin: tuple[float, float] | None = None

    @contextlib.contextmanager
    def watching(self, interrupter: Interrupter, *, trains: bool = True) -> Iterator[None]:
        self._interrupter = interrupter
        with contextlib.ExitStack() as stack:
            for logger in self._loggers:
                logger.start(self.summary.info, self.summary.records, self.step if trains else None)
                stack.callback(logger.close)
            self._renderer.start(self.summary.info, self.summary.records, interrupter)
            stack.callback(self._renderer.close)
            for hook in self._hooks:
                hook.on_run_start(self.progress())
            yield
            for hook in self._hooks:
                hook.on_run_end(self.progress())

    @property
    def stop_reason(self) -> str | None:
        """Why the run should stop. Ranks must stop at one step, so they go by what any said when they last met."""
        return self._interrupter.reason if self.ranks.size == 1 else self._agreed_reason

    def _meet(self, call: str, has_values: bool = False) -> bool:
        """Whether every rank has live values."""
        news = self.ranks.all_gather(call, (self._interrupter.reason, has_values))
        self._agreed_reason = next((reason for reason, _ in news if reason is not None), None)
        return all(has for _, has in news)

    def progress(self) -> Progress:
        seconds = time.perf_counter() - self._started
        now = Progress(self._split, self.epoch, self.epochs, self._batch, self._batches, self.step, seconds, None)
        if self._origin is None or now.fraction is None or now.fraction <= self._origin[1]:
            return now
        pace = (seconds - self._origin[0]) / (now.fraction - self._origin[1])
        return now._replace(seconds_left=(1 - now.fraction) * pace)

    def begin(self, split: str, batches: int | None, done: int = 0) -> None:
        self._split, self._batches, self._batch = split, batches, done
        self._meet(f'the start of "{split}"')

    def begin_epoch(self, batches: int | None, done: int) -> None:
        """Begins the training split of `epoch`, and tells the hooks."""
        self.begin("train", batches, done)
        for hook in self._hooks:
            hook.on_epoch_start(self.progress())

    def advance(self, tracker: Tracker, done: int) -> None:
        """After a step. It never waits for the device."""
        self._batch = done
        for hook in self._hooks:
            hook.on_batch(self.progress())
        if self._meet("the end of a step", tracker.has_arrived):
            values = tracker.recent()
            progress = self._emit(Record(self._split, self.epoch, self._asked_at, values, False))
            if self._origin is None and progress.fraction is not None:
                self._origin = progress.seconds, progress.fraction
        elif (now := time.perf_counter()) >= self._due:
            self._due = now + min(max(_LEAST_SECONDS, (now - self._started) * _SHARE_OF_RUN), _MOST_SECONDS)
            self._asked_at = self.step
            tracker.ask()

    def end(self, values: dict[str, float]) -> Record:
        """Reports the end of the split. The summary gets the record from `end_epoch`, once the whole epoch is done."""
        record = Record(self._split, self.epoch, self.step, values, True)
        LOG.info("epoch %d, %s: %s", self.epoch, self._split, record.format(self.summary.info))
        self._emit(record)
        return record

    def end_epoch(self, records: list[Record]) -> None:
        """Keeps what `end` gave for each split, and tells the hooks."""
        self.summary.records += records
        for hook in self._hooks:
            hook.on_epoch_end(self.progress(), {record.split: record.values for record in records})

    def position(self, *, is_inside_epoch: bool) -> dict[str, Any]:
        """How far the run has come, as entries of a checkpoint."""
        history = [record._asdict() for record in self.summary.records]
        return {"epochs_done": self.epoch - is_inside_epoch, "step": self.step, "history": history}

    def resume(self, state: dict[str, Any]) -> None:
        """Goes back to the `position` in a checkpoint."""
        self.epoch, self.step = state["epochs_done"], state["step"]
        self.summary.records += [Record(**each) for each in state["history"]]
        LOG.info("Resumed after %d epochs and %d steps.", self.epoch, self.step)

    def _emit(self, record: Record) -> Progress:
        for logger in self._loggers:
            logger.log(record)
        self._renderer.show(progress := self.progress(), record)
        return progress
