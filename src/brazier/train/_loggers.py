"""Where a run's metrics and messages are kept."""

from __future__ import annotations

import contextlib
import json
import logging
import math
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

from brazier._core.extras import from_extra
from brazier._store import files
from brazier.train._records import MetricInfo, Progress, Record

_VERSION = 1
_FILE = "metrics.jsonl"


class ProgressLogger:
    """Hooks for the events of a run. They are called in the training thread, and do nothing unless overridden."""

    def on_run_start(self, progress: Progress) -> None: ...

    def on_epoch_start(self, progress: Progress) -> None: ...

    def on_batch(self, progress: Progress) -> None:
        """After each optimizer step, and each batch of validation."""

    def on_epoch_end(self, progress: Progress, values: dict[str, dict[str, float]]) -> None:
        """`values` has the epoch's metrics by split."""

    def on_run_end(self, progress: Progress) -> None: ...


class MetricLogger:
    """Keeps records somewhere."""

    def start(self, info: Mapping[str, MetricInfo], history: Sequence[Record], step: int | None) -> None:
        """A run starts with these epochs and steps done, so later records are stale. An evaluation has no step."""

    def log(self, record: Record) -> None:
        raise NotImplementedError(f"{type(self).__name__} does not define `log`.")

    def close(self) -> None: ...


def _current(records: Sequence[Record], history: Sequence[Record], step: int | None) -> list[Record]:
    """The records that still hold, with those of the history that they lack."""
    if step is None:
        return list(records)
    epoch = max((each.epoch for each in history), default=0)
    kept = [x for x in records if x.epoch <= epoch or (x.split == "train" and not x.is_final and x.step <= step)]
    ended = {(each.split, each.epoch) for each in kept if each.is_final}
    return sorted([*kept, *[x for x in history if (x.split, x.epoch) not in ended]], key=lambda each: each.step)


class InMemoryMetricLogger(MetricLogger):
    def __init__(self) -> None:
        self.records: list[Record] = []

    def start(self, info: Mapping[str, MetricInfo], history: Sequence[Record], step: int | None) -> None:
        self.records = _current(self.records, history, step)

    def log(self, record: Record) -> None:
        self.records.append(record)


class FileMetricLogger(MetricLogger):
    """Writes `metrics.jsonl` in a folder: a line with the version and the metrics, then a line for each record."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder)
        self._file: IO[str] | None = None

    def start(self, info: Mapping[str, MetricInfo], history: Sequence[Record], step: int | None) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        path = self.folder / _FILE
        known, records = read_log(self.folder) if step != 0 and path.exists() and path.stat().st_size else ({}, [])
        header = {"version": _VERSION, "metrics": {name: each._asdict() for name, each in {**known, **info}.items()}}
        lines = [json.dumps(header) + "\n", *map(_line, _current(records, history, step))]
        with files.writing(path) as scratch:
            scratch.write_text("".join(lines), "utf-8")
        self._file = path.open("a", encoding="utf-8", buffering=1)

    def log(self, record: Record) -> None:
        if self._file is None:
            raise RuntimeError("FileMetricLogger: call `start` before `log`.")
        self._file.write(_line(record))

    def close(self) -> None:
        if self._file is not None:
            self._file.close()


def _line(record: Record) -> str:
    """JSON has no NaN or infinity, so those are strings."""
    values = {name: x if math.isfinite(x) else str(x) for name, x in record.values.items()}
    return json.dumps(record._asdict() | {"values": values}) + "\n"


def read_log(folder: str | os.PathLike[str]) -> tuple[dict[str, MetricInfo], list[Record]]:
    path = Path(folder, _FILE)
    try:
        # What follows the last line's end was cut short, or is still being written.
        header, *rows = map(json.loads, path.read_text("utf-8").split("\n")[:-1])
        if header["version"] != _VERSION:
            raise ValueError(f"it has version {header['version']}, and this Brazier reads {_VERSION}")
        records = [Record(**row | {"values": {name: float(x) for name, x in row["values"].items()}}) for row in rows]
        return {name: MetricInfo(**each) for name, each in header["metrics"].items()}, records
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f'"{path}" is not a log of metrics that can be read: {error}.') from None


class TensorBoardLogger(MetricLogger):
    """Writes event files. An epoch's values are tagged as in "Loss/valid", and live ones as in "Loss/train_live"."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder, self._library = Path(folder), from_extra("train", "tensorboardX")
        self._writer: Any = None

    def start(self, info: Mapping[str, MetricInfo], history: Sequence[Record], step: int | None) -> None:
        # The library names a file by the second, and would overwrite one from the same second.
        options = {"purge_step": None if step is None else step + 1, "filename_suffix": f".{time.time_ns()}"}
        self._writer = self._library.SummaryWriter(str(self.folder), flush_secs=10, **options)

    def log(self, record: Record) -> None:
        for name, value in record.values.items():
            self._writer.add_scalar(f"{name}/{record.split}{'' if record.is_final else '_live'}", value, record.step)

    def close(self) -> None:
        if self._writer is not None:
            self._writer.close()


@contextlib.contextmanager
def log_to_file(path: str | os.PathLike[str], level: int = logging.INFO) -> Iterator[None]:
    """Inside the block, log records and a crash's traceback are added to a file. `level` is that of "brazier.train"."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    handler, root, ours = (
        logging.FileHandler(path, encoding="utf-8"),
        logging.getLogger(),
        logging.getLogger("brazier.train"),
    )
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    # With any handler in place, Python stops printing warnings by itself.
    added = [handler] if root.handlers or logging.lastResort is None else [handler, logging.lastResort]
    before = ours.level
    ours.setLevel(level)
    root.handlers = [*root.handlers, *added]
    try:
        yield
    except Exception as error:
        crash = (type(error), error, error.__traceback__)
        handler.handle(ours.makeRecord(ours.name, logging.ERROR, __file__, 0, "The run failed.", (), crash))
        raise
    finally:
        root.handlers = [each for each in root.handlers if each not in added]
        ours.setLevel(before)
        handler.close()
