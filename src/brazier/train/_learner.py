"""A model with all that trains it."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from brazier import amp, nn
from brazier._autodiff.modes import enable_grad
from brazier._core import dtypes
from brazier._core.dtypes import DType
from brazier._tensor.control import flush
from brazier.distributed import is_initialized
from brazier.distributed.optim import ZeroRedundancyOptimizer
from brazier.optim.lr_scheduler import ReduceLROnPlateau
from brazier.train import metrics as built_in
from brazier.train._checkpoints import (
    Checkpointer,
    CheckpointStrategy,
    KeepNotable,
    require_keep,
    resumes,
    unless_newest,
)
from brazier.train._distributed import DistributedStrategy
from brazier.train._evaluator import Evaluator
from brazier.train._loggers import FileMetricLogger, MetricLogger, ProgressLogger, log_to_file
from brazier.train._monitor import LOG, Monitor
from brazier.train._objective import Loss, StepFunction
from brazier.train._ranks import Ranks
from brazier.train._renderers import Renderer
from brazier.train._run import Options, Run
from brazier.train._stopping import EarlyStopping, Interrupter, stopping_on_signals
from brazier.train._strategies import SingleDeviceStrategy, Strategy
from brazier.train._summary import LearnerSummary
from brazier.train._terminal import default_renderer
from brazier.train._tracker import describe


def _kind(part: Any) -> str:
    """A sharded optimizer saves what the plain one would."""
    return type(part.optim if isinstance(part, ZeroRedundancyOptimizer) else part).__name__


class Learner(Evaluator):
    """Trains a model, and evaluates it.

    With `loss`, a batch is `(*inputs, targets)`, and its loss is `loss(model(*inputs), targets)`. Any other kind needs
    `step(model, batch)`, which gives a loss or an `Output`. Batches are moved to the model's device.

    The scheduler steps after each update, or with `scheduler_interval="epoch"` after each epoch. `ReduceLROnPlateau`
    always steps by epoch, on the validation loss. `precision` turns `autocast` on, with loss scaling for float16. Logs
    and checkpoints go to `folder`.
    """

    def __init__(
        self,
        model: nn.Module,
        optimizer: Any,
        loss: Loss | None = None,
        *,
        step: StepFunction | None = None,
        metrics: Iterable[built_in.Metric] = (),
        scheduler: Any = None,
        scheduler_interval: str | None = None,
        precision: DType | None = None,
        folder: str | os.PathLike[str] | None = None,
    ) -> None:
        super().__init__(model, loss, step=step, metrics=metrics, precision=precision)
        allowed = ["epoch"] if isinstance(scheduler, ReduceLROnPlateau) else ["step", "epoch"]
        if scheduler_interval not in (None, *allowed):
            raise ValueError(f"Learner: scheduler_interval must be one of {allowed}, not {scheduler_interval!r}.")
        if isinstance(scheduler, ReduceLROnPlateau) and scheduler.mode != "min":
            raise ValueError('Learner: ReduceLROnPlateau follows the loss, so its mode must be "min".')
        self.optimizer, self.scheduler, self.scheduler_interval = optimizer, scheduler, scheduler_interval or allowed[0]
        self.scaler = amp.GradScaler(enabled=precision is dtypes.float16)
        self.folder = None if folder is None else Path(folder)
        self.checkpointer = None if folder is None else Checkpointer(Path(folder, "checkpoints"))
        self._restored: int | None = None

    def fit(
        self,
        train: Iterable[Any],
        valid: Iterable[Any] | None = None,
        *,
        epochs: int = 1,
        accumulate: int = 1,
        clip_norm: float | None = None,
        clip_value: float | None = None,
        early_stopping: EarlyStopping | None = None,
        keep: CheckpointStrategy | None = None,
        checkpoint_every: int | None = None,
        resume: bool = False,
        strategy: Strategy | None = None,
        renderer: Renderer | None = None,
        loggers: Iterable[MetricLogger | ProgressLogger] = (),
        interrupter: Interrupter | None = None,
    ) -> LearnerSummary:
        """Trains until `epochs` are done, with one update for each `accumulate` batches.

        A checkpoint is written after each epoch, every `checkpoint_every` updates, and when the run is interrupted.
        `keep` says which epochs' stay: by default the last two and the best by each metric. With `resume`, the run
        goes on from the newest, if there is one. If there is a process group, every rank calls it with its share.
        """
        for name, count in (("epochs", epochs), ("accumulate", accumulate), ("checkpoint_every", checkpoint_every)):
            if count is not None and (not isinstance(count, int) or count < 1):
                raise ValueError(f"fit: {name} must be a whole number above 0, not {count!r}.")
        if any(limit is not None and not limit > 0 for limit in (clip_norm, clip_value)):
            raise ValueError("fit: clip_norm and clip_value must be above 0, or None.")
        if self.checkpointer is None and (keep or checkpoint_every or resume):
            raise ValueError("fit: keep, checkpoint_every and resume need checkpoints. Give the learner a `folder`.")
        strategy = strategy or (DistributedStrategy() if is_initialized() else SingleDeviceStrategy())
        ranks, interrupter = Ranks(strategy.process_group), interrupter or Interrupter()
        self._require_one_folder(ranks)
        way_out = "give the model and the optimizer to a learner with another folder"
        is_started = resumes(self.checkpointer, resume, self._restored, way_out)
        keep, summary = keep or KeepNotable(), LearnerSummary(describe(self.metrics))
        require_keep(keep, summary)
        own_loggers = [] if self.folder is None else [FileMetricLogger(self.folder)]
        monitor = Monitor(summary, epochs, renderer or default_renderer(), [*own_loggers, *loggers], ranks)
        options = Options(
            train, valid, accumulate, clip_norm, clip_value, early_stopping, keep, checkpoint_every, strategy
        )
        run = Run(self, options, monitor, interrupter)
        with stopping_on_signals(interrupter), contextlib.ExitStack() as stack:
            if self.folder is not None and self.checkpointer is not None:
                if ranks.is_first:
                    stack.enter_context(log_to_file(self.folder / "train.log"))
                stack.callback(self.checkpointer.wait)
                if is_started:
                    run._resume(self.checkpointer.load())
            if not self.model.training:
                self.model.train()
            self.optimizer.zero_grad()
            flush()  # So that a new run's first plan is that of a resumed one.
            with monitor.watching(interrupter), enable_grad():
                strategy.fit(run)
            LOG.info("Ended after %d steps: %s.", run.step, summary.stopped or "all epochs are done")
            stack.close()
            ranks.meet("the end of fit")  # From here on, any rank may read the last checkpoint.
        return summary

    def _require_one_folder(self, ranks: Ranks) -> None:
        found = "no `folder`"
        if self.checkpointer is not None:
            found = "no checkpoint" if (newest := self.checkpointer.latest()) is None else newest.name
        first, *others = ranks.all_gather("the start of fit", found)
        for rank, other in enumerate(others, 1):
            if other != first:
                raise ValueError(
                    f"fit: rank 0 finds {first}, but rank {rank} finds {other}. Give all one shared folder."
                )

    def restore(self, epoch: int | None = None) -> None:
        """Loads the checkpoint of an epoch, such as `summary.best().epoch`, or else the newest."""
        if self.checkpointer is None:
            raise ValueError("restore: this learner has no `folder`.")
        self.load_state_dict(self.checkpointer.load(epoch))
        self._restored = unless_newest(self.checkpointer, epoch)

    def _parts(self) -> dict[str, Any]:
        parts = {"model": self.model, "optimizer": self.optimizer, "scheduler": self.scheduler, "scaler": self.scaler}
        return {name: part for name, part in parts.items() if part is not None}

    def state_dict(self) -> dict[str, Any]:
        kinds = {name: _kind(part) for name, part in self._parts().items() if name != "model"}
        return {name: part.state_dict() for name, part in self._parts().items()} | {"kinds": kinds}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        for name in ("optimizer", "scheduler"):
            ours, saved = _kind(getattr(self, name)), state_dict["kinds"].get(name, "NoneType")
            if ours != saved:
                raise ValueError(
                    f"Learner: the saved {name} is {saved}, but this one is {ours}.".replace("NoneType", "None")
                )
        for name, part in self._parts().items():
            part.load_state_dict(state_dict[name])

    @property
    def _loss_name(self) -> str:
        return next(metric.name for metric in self.metrics if isinstance(metric, built_in.Loss))

    def _schedule_after_epoch(self, values: dict[str, float]) -> None:
        if isinstance(self.scheduler, ReduceLROnPlateau):
            self.scheduler.step(values[self._loss_name])
        elif self.scheduler is not None and self.scheduler_interval == "epoch":
            self.scheduler.step()
