"""What a person sees while a run goes on."""

from __future__ import annotations

import html
import importlib
import sys
from collections.abc import Mapping, Sequence
from typing import IO

from brazier.train._records import MetricInfo, Progress, Record
from brazier.train._stopping import Interrupter


class Renderer:
    """A progress display. This base class shows nothing."""

    def start(self, info: Mapping[str, MetricInfo], history: Sequence[Record], interrupter: Interrupter) -> None:
        """`history` has the epochs that a resumed run has behind it."""

    def show(self, progress: Progress, record: Record) -> None:
        """Called a few times a second, and at the end of each split."""

    def close(self) -> None:
        """Called after an error too."""


class CliRenderer(Renderer):
    """Plain lines, for pipes and logs: one at the end of each split, and one every `seconds` before that."""

    def __init__(self, seconds: float = 5.0, file: IO[str] | None = None) -> None:
        self.seconds, self._file = seconds, file

    def start(self, info: Mapping[str, MetricInfo], history: Sequence[Record], interrupter: Interrupter) -> None:
        self._info, self._due = info, 0.0

    def show(self, progress: Progress, record: Record) -> None:
        if record.is_final or progress.seconds >= self._due:
            self._due = progress.seconds + self.seconds
            line = f"{progress.format()}  {record.format(self._info)}  ({progress.format_time()})"
            print(line, file=self._file, flush=True)


class NotebookRenderer(Renderer):
    """A progress bar in a notebook's cell, with each split's latest values."""

    def start(self, info: Mapping[str, MetricInfo], history: Sequence[Record], interrupter: Interrupter) -> None:
        self._info, self._lines = info, dict[str, str]()
        self._handle = importlib.import_module("IPython.display").DisplayHandle()
        self._handle.display({"text/html": "<progress></progress>", "text/plain": "starting"}, raw=True)

    def show(self, progress: Progress, record: Record) -> None:
        self._lines[record.split] = f"{record.split}  {record.format(self._info)}"
        text = "\n".join([f"{progress.format()}  ({progress.format_time()})", *self._lines.values()])
        value = "" if progress.fraction is None else f' value="{progress.fraction:.4f}"'
        page = f'<progress style="width: 100%"{value}></progress><pre>{html.escape(text)}</pre>'
        self._handle.update({"text/html": page, "text/plain": text}, raw=True)


def in_notebook() -> bool:
    return "IPython" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel")
