"""One call of `fit`: everything about the loop but the update itself, which is the strategy's."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from brazier import nn
from brazier._core.device import Device
from brazier._tensor.control import flush
from brazier._tensor.tensor import Tensor
from brazier._tensor.trees import map_leaves
from brazier.train._checkpoints import CheckpointStrategy, save_epoch
from brazier.train._feed import Feed, RandomState
from brazier.train._monitor import Monitor
from brazier.train._objective import device_of, length_of, parameters_of
from brazier.train._outputs import Output, Step
from brazier.train._stopping import EarlyStopping, Interrupter, why_stalled
from brazier.train._tracker import Tracker

if TYPE_CHECKING:
    from brazier.train._learner import Learner
    from brazier.train._strategies import Strategy


@dataclass
class Options:
    train: Iterable[Any]
    valid: Iterable[Any] | None
    accumulate: int
    clip_norm: float | None
    clip_value: float | None
    early_stopping: EarlyStopping | None
    keep: CheckpointStrategy
    checkpoint_every: int | None
    strategy: Strategy


class Run:
    """What a `Strategy` works with. Validation, logs, checkpoints and stopping happen inside its two iterators."""

    def __init__(self, learner: Learner, options: Options, monitor: Monitor, interrupter: Interrupter) -> None:
        self.learner, self.interrupter, self.summary = learner, interrupter, monitor.summary
        self.device = device_of(learner.model)
        #: The rows in the batches of the present update, on all the ranks together.
        self.rows = 0
        self._options, self._monitor, self._ranks = options, monitor, monitor.ranks
        self._tracker, self._randomness = (
            Tracker(learner.metrics, monitor.ranks),
            RandomState(options.train, options.valid),
        )
        self._feed: Feed | None = None
        #: Where a resumed run was inside its epoch: exactly or, if it had another number of ranks, in rows.
        self._saved_feed: Any = None
        self._saved_rows: int | None = None

    @property
    def epoch(self) -> int:
        """The one that is running, from 1."""
        return self._monitor.epoch

    @property
    def step(self) -> int:
        """The updates that are done."""
        return self._monitor.step

    def epochs(self) -> Iterator[int]:
        """The epochs that are left."""
        monitor = self._monitor
        while monitor.epoch < monitor.epochs and not self._has_stalled():
            monitor.epoch += 1
            if self._saved_feed is None and self._saved_rows is None:
                self._tracker.reset()
            self._feed = Feed(self._options.train, monitor.epoch, self._randomness, self._saved_feed)
            if self._saved_rows is not None:
                self._feed.skip(self._saved_rows)
            self._saved_feed = self._saved_rows = None
            monitor.begin_epoch(length_of(self._options.train), self._feed.done)
            yield monitor.epoch
            if monitor.stop_reason is not None or not self._end_epoch():
                self.summary.stopped = monitor.stop_reason
                self._save()
                return

    def updates(self) -> Iterator[list[Any]]:
        """For each update that is left in this epoch, its batches: `accumulate` of them, or fewer in the last.

        A rank whose data ends before that of the others gets empty lists.
        """
        feed, monitor, every = self._feed, self._monitor, self._options.checkpoint_every
        if feed is None:
            raise RuntimeError("Run.updates: call it inside `for epoch in run.epochs()`.")
        while monitor.stop_reason is None:
            before, batches = feed.rows, list(itertools.islice(feed, self._options.accumulate))
            shares = self._ranks.all_gather("the start of an update", (len(batches), feed.rows - before))
            if not any(count for count, _ in shares):
                return
            self.rows = sum(rows for _, rows in shares)
            yield batches
            monitor.step += 1
            flush()  # There is nothing left, unless a strategy recorded after its last step.
            monitor.advance(self._tracker, feed.done)
            if every and monitor.step % every == 0:
                self._save()

    def forward(self, batch: Any, model: nn.Module | None = None, device: Device | None = None) -> Output:
        """The learner's step, in its precision. A replica on another device may stand in for the model."""
        return self.learner._objective(self.learner.model if model is None else model, batch, device or self.device)

    def backward(self, loss: Tensor) -> None:
        """With the loss scaled, if the precision is float16."""
        self.learner.scaler.scale(loss).backward()

    def record(self, output: Output, size: int) -> None:
        """Gives the metrics a batch of `size` items. Before `optimize`, their ops share its plan."""
        seen = object.__new__(type(output))
        for name, x in vars(output).items():
            setattr(seen, name, self._detached(x) if isinstance(x, Tensor) else map_leaves(self._detached, x))
        self._tracker.observe(Step(seen, size, self.learner.optimizer.param_groups[0]["lr"]))

    def _detached(self, x: Tensor) -> Tensor:
        return x.detach() if x.device is self.device else x.detach().to(self.device)

    def clip(self) -> None:
        """Unscales the gradients, and clips them as `fit` was asked to. Call it once, before `optimize`."""
        optimizer, norm, value = self.learner.optimizer, self._options.clip_norm, self._options.clip_value
        self.learner.scaler.unscale_(optimizer)
        if value is not None:
            nn.utils.clip_grad_value_(parameters_of(optimizer), value)
        if norm is not None:
            nn.utils.clip_grad_norm_(parameters_of(optimizer), norm)

    def optimize(self) -> None:
        """Steps the optimizer and the scheduler, and clears the gradients."""
        learner = self.learner
        learner.scaler.step(learner.optimizer)
        learner.scaler.update()
        learner.optimizer.zero_grad()
        if learner.scheduler is not None and learner.scheduler_interval == "step":
            learner.scheduler.step()

    def _has_stalled(self) -> bool:
        if (reason := why_stalled(self._options.early_stopping, self.summary, self.epoch)) is not None:
            self.summary.stopped = reason
        return reason is not None

    def _end_epoch(self) -> bool:
        """False if validation was interrupted. All is then as it was before."""
        learner, monitor, valid = self.learner, self._monitor, self._options.valid
        if self._feed is None or not any(self._ranks.all_gather("the end of an epoch", self._feed.done)):
            raise ValueError(
                f"fit: epoch {self.epoch} had no batches. An iterator can be read only once: give a loader."
            )
        records = [monitor.end(self._tracker.values())]
        if valid is not None:
            before = self._randomness.get()
            if (values := learner._measure("valid", valid, monitor)) is None:
                self._randomness.set(before)
                return False
            records.append(monitor.end(values))
        learner._schedule_after_epoch(records[-1].values)
        self._feed = None
        monitor.end_epoch(records)
        self._save()
        return True

    def _save(self) -> None:
        checkpointer, feed = self.learner.checkpointer, self._feed
        if checkpointer is None:
            return
        self._options.strategy.before_checkpoint(self)
        own = {"random": self._randomness.get(), "feed": None if feed is None else feed.state_dict()}
        others = self._ranks.gather("a checkpoint", own)[1:]
        metrics = None if feed is None else self._tracker.state_dict()
        if not self._ranks.is_first:
            return
        state = self.learner.state_dict() | {
            **self._monitor.position(is_inside_epoch=feed is not None),
            "strategy": self._options.strategy.state_dict(),
            "metrics": metrics,
            **own,
            "other_ranks": others,
        }
        if feed is None:
            save_epoch(checkpointer, state, self.epoch, self._options.keep, self.summary)
        else:
            checkpointer.save(state, self.epoch, self.step)

    def _resume(self, state: dict[str, Any]) -> None:
        self.learner.load_state_dict(state)
        self._options.strategy.load_state_dict(state["strategy"])
        if state["metrics"] is not None and self._ranks.is_first:
            self._tracker.load_state_dict(map_leaves(lambda x: x.to(self.device), state["metrics"]))
        saved, rank = [state, *state.get("other_ranks", ())], self._ranks.rank
        if rank < len(saved):
            self._randomness.set(saved[rank]["random"])
        if len(saved) == self._ranks.size:
            self._saved_feed = saved[rank]["feed"]
        elif state["feed"] is not None:
            self._saved_rows = sum(each["feed"].get("rows", 0) for each in saved) // self._ranks.size
        self._monitor.resume(state)
