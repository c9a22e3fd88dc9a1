"""A run's checkpoints: which are kept, and how they are written while training goes on."""

from __future__ import annotations

import copy
import os
import re
from collections.abc import Collection, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any

from brazier._store.checkpoint import load, save
from brazier._store.errors import CheckpointError
from brazier._tensor.control import flush
from brazier._tensor.tensor import Tensor
from brazier._tensor.trees import tensors_in
from brazier.train._summary import LearnerSummary

_VERSION = 1
_NAME = re.compile(r"epoch-(\d+)(?:-step-(\d+))?\.safetensors")


class CheckpointStrategy:
    """Decides which epochs' checkpoints stay on disk. The newest always does, so that the run can resume."""

    def keep(self, epochs: list[int], summary: LearnerSummary) -> Iterable[int]:
        """Those to keep among `epochs`, which are in order. It is also called before the first, with none."""
        raise NotImplementedError(f"{type(self).__name__} does not define `keep`.")


@dataclass
class KeepLastN(CheckpointStrategy):
    count: int

    def __post_init__(self) -> None:
        if self.count < 1:
            raise ValueError(f"KeepLastN: the count must be at least 1, not {self.count}.")

    def keep(self, epochs: list[int], summary: LearnerSummary) -> Iterable[int]:
        return epochs[-self.count :]


@dataclass
class KeepBest(CheckpointStrategy):
    """Keeps the best epoch by a metric. `split` is "valid" by default, or else "train"."""

    metric: str = "Loss"
    _: KW_ONLY
    split: str | None = None
    higher_is_better: bool | None = None

    def keep(self, epochs: list[int], summary: LearnerSummary) -> Iterable[int]:
        if summary.records and not summary.values(self.metric, self.split):
            raise ValueError(f'KeepBest: the split "{self.split or "train"}" has no "{self.metric}".')
        best = summary.best(self.metric, self.split, higher_is_better=self.higher_is_better)
        return epochs if best is None else [best.epoch]


class KeepNotable(CheckpointStrategy):
    """The default: the last two epochs, and the best by each metric."""

    def keep(self, epochs: list[int], summary: LearnerSummary) -> Iterable[int]:
        bests = [summary.best(name) for name, info in summary.info.items() if info.higher_is_better is not None]
        return [*epochs[-2:], *[best.epoch for best in bests if best is not None]]


class ComposedCheckpointStrategy(CheckpointStrategy):
    """Deletes only what none of its members keeps."""

    def __init__(self, *strategies: CheckpointStrategy) -> None:
        self.strategies = strategies

    def keep(self, epochs: list[int], summary: LearnerSummary) -> Iterable[int]:
        return {epoch for strategy in self.strategies for epoch in strategy.keep(epochs, summary)}


class Checkpointer:
    """Writes `epoch-N.safetensors` at an epoch's end, and `epoch-N-step-S.safetensors` inside it, in the background."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder)
        self._writing: Future[None] | None = None

    def _files(self) -> dict[tuple[int, float], Path]:
        found = [(_NAME.fullmatch(path.name), path) for path in self.folder.glob("epoch-*")]
        return dict(sorted(((int(name[1]), float(name[2] or "inf")), path) for name, path in found if name))

    def epochs(self) -> list[int]:
        """The epochs whose end has a checkpoint."""
        self.wait()
        return [epoch for epoch, step in self._files() if step == float("inf")]

    def latest(self) -> Path | None:
        self.wait()
        return next(reversed(self._files().values()), None)

    def save(
        self, state: dict[str, Any], epoch: int, step: int | None = None, *, keep: Collection[int] | None = None
    ) -> None:
        """Returns once `state` is copied. Older files from inside an epoch then go, as do epochs not in `keep`."""
        self.wait()
        self.folder.mkdir(parents=True, exist_ok=True)
        path = self.folder / f"epoch-{epoch}{'' if step is None else f'-step-{step}'}.safetensors"
        writer = ThreadPoolExecutor(1, "brazier-checkpoint")
        self._writing = writer.submit(self._write, {"version": _VERSION} | _snapshot(state), path, keep)
        writer.shutdown(wait=False)

    def _write(self, state: dict[str, Any], path: Path, keep: Collection[int] | None) -> None:
        save(state, path)
        for (epoch, step), old in self._files().items():
            if old == path:
                break
            if step != float("inf") or (keep is not None and epoch not in keep):
                old.unlink()

    def wait(self) -> None:
        """Waits for the write in progress, and raises its error."""
        writing, self._writing = self._writing, None
        if writing is not None:
            writing.result()

    def load(self, epoch: int | None = None) -> dict[str, Any]:
        """The state at an epoch's end, or else the newest."""
        path = self.latest() if epoch is None else self.folder / f"epoch-{epoch}.safetensors"
        if path is None or (epoch is not None and epoch not in self.epochs()):
            wanted = "no checkpoint" if epoch is None else f"no checkpoint of epoch {epoch}, only of {self.epochs()}"
            raise FileNotFoundError(f'"{self.folder}" has {wanted}. The run\'s `keep` decides which stay.')
        try:
            state = load(path)
        except CheckpointError as error:
            error.add_note("If it is deleted, a run resumes from the checkpoint before it.")
            raise
        if not isinstance(state, dict) or state.get("version") != _VERSION:
            raise CheckpointError(
                f'"{path}" is not a run\'s checkpoint of version {_VERSION}, which this Brazier reads.'
            )
        return state


def resumes(checkpointer: Checkpointer | None, resume: bool, restored: int | None, way_out: str) -> bool:
    """Whether there is a run to go on with. It refuses to overwrite one, or to undo the `restored` epoch.

    `way_out` says how to train on from that epoch instead.
    """
    if checkpointer is None or checkpointer.latest() is None:
        return False
    if not resume:
        folder = checkpointer.folder.parent
        raise FileExistsError(f'fit: "{folder}" holds a run. Pass `resume=True`, or use another folder.')
    if restored is not None:
        raise ValueError(
            f"fit: resuming would undo `restore({restored})`. To train on from that epoch, {way_out}. "
            "To go on from the newest, call `restore()` first."
        )
    return True


def unless_newest(checkpointer: Checkpointer, epoch: int | None) -> int | None:
    """An epoch that was restored, if `resumes` has to protect it."""
    return None if epoch in checkpointer.epochs()[-1:] else epoch


def require_keep(keep: CheckpointStrategy, summary: LearnerSummary) -> None:
    if not isinstance(keep, CheckpointStrategy):
        raise TypeError(f"fit: keep must be a strategy such as `KeepLastN(3)`, not {keep!r}.")
    keep.keep([], summary)  # A misspelt metric is found now, and not after the first epoch.


def save_epoch(
    checkpointer: Checkpointer, state: dict[str, Any], epoch: int, keep: CheckpointStrategy, summary: LearnerSummary
) -> None:
    """Saves an epoch's end, and drops the earlier epochs that the strategy does not keep."""
    checkpointer.save(state, epoch, keep=set(keep.keep([*checkpointer.epochs(), epoch], summary)))


def _snapshot(state: dict[str, Any]) -> dict[str, Any]:
    """A copy in the host's memory, which later steps do not change."""

    def copied(x: Tensor) -> Tensor:
        return x.detach().to("numpy" if x.device.type == "numpy" else "cpu", copy=True)

    snapshot = copy.deepcopy(state, {id(x): copied(x) for x in tensors_in(state)})
    flush()
    return snapshot
