"""The dashboard's own process: `python -m brazier.train._dashboard PIPE`. `_terminal` starts and feeds it."""

from __future__ import annotations

import contextlib
import math
import signal
import statistics
import sys
import threading
from collections import defaultdict, deque
from multiprocessing.connection import Connection
from typing import Any, ClassVar

from rich.table import Table
from rich.text import Text
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical
from textual.events import Resize
from textual.widgets import Footer, ProgressBar, Static, Tab, Tabs
from textual_plotext import PlotextPlot

from brazier.train._records import MetricInfo, Progress, Record
from brazier.train.metrics import CpuMemory, CpuUsage, GpuUsage
from brazier.train.metrics._system import gpu_count

_COLOURS = {"train": (255, 146, 43), "valid": (77, 171, 247)}
_RECENT_POINTS, _DRAWN_POINTS, _SECONDS_PER_FRAME = 120, 400, 1.0
_NARROW = 76
_Points = list[tuple[float, float]]


def _thinned(points: _Points) -> _Points:
    """Means of neighbours, so that drawing a long run costs no more than a short one."""
    size = math.ceil(len(points) / _DRAWN_POINTS)
    runs = [points[at : at + size] for at in range(0, len(points), size)]
    return [(run[-1][0], statistics.fmean(y for _, y in run)) for run in runs]


class Dashboard(App[None]):
    ENABLE_COMMAND_PALETTE = False
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("right,tab", "switch(1)", "metric", key_display="← →", priority=True),
        Binding("left,shift+tab", "switch(-1)", show=False, priority=True),
        Binding("r", "toggle_range", "recent or all"),
        Binding("q,ctrl+c,ctrl+q", "stop", "stop", key_display="q", priority=True),
    ]
    CSS = """
    #middle { height: 1fr; }
    #side { width: 36; }
    PlotextPlot, #values, #system { border: round $panel-lighten-2; border-title-color: $text; }
    #values { height: 1fr; padding: 0 1; }
    #system { height: auto; padding: 0 1; }
    #status { height: 1; padding: 0 1; text-wrap: nowrap; text-overflow: ellipsis; }
    ProgressBar { width: 1fr; padding: 0 1; }
    Bar { width: 1fr; }
    """

    def __init__(self, pipe: Any, info: dict[str, MetricInfo], history: list[Record]) -> None:
        super().__init__()
        self._pipe, self._info, self._names = pipe, info, list(info)
        self._inbox: deque[tuple[Progress, Record] | None] = deque()
        #: By metric and split: the values while an epoch ran, those at its end, and the latest of either.
        self._live: dict[tuple[str, str], _Points] = defaultdict(list)
        self._final: dict[tuple[str, str], _Points] = defaultdict(list)
        self._latest: dict[tuple[str, str], float] = {}
        self._progress: Progress | None = None
        self._chosen, self._is_recent, self._is_stopping = 0, False, False
        self._cpu, self._memory, self._gpus = CpuUsage(), CpuMemory(), [GpuUsage(n) for n in range(gpu_count())]
        for record in history:
            self._take(record)

    def compose(self) -> ComposeResult:
        yield Tabs(*[Tab(Text(name), id=f"metric{n}") for n, name in enumerate(self._names)])
        with Horizontal(id="middle"):
            yield PlotextPlot()
            with Vertical(id="side"):
                yield Static(id="values")
                yield Static(id="system")
        yield Static("starting", id="status", markup=False)
        yield ProgressBar(show_eta=False)
        yield Footer()

    def on_mount(self) -> None:
        self.query_one("#values").border_title, self.query_one("#system").border_title = "latest", "machine"
        threading.Thread(target=self._receive, daemon=True).start()
        self.set_interval(_SECONDS_PER_FRAME, self._advance)
        self.set_interval(2 * _SECONDS_PER_FRAME, self._draw_system)
        self._draw_system()

    def on_resize(self, event: Resize) -> None:
        self.query_one("#side").display = event.size.width >= _NARROW

    def on_tabs_tab_activated(self, event: Tabs.TabActivated) -> None:
        self._chosen = int(str(event.tab.id).removeprefix("metric"))
        self._draw_plot()

    def action_switch(self, by: int) -> None:
        self.query_one(Tabs).active = f"metric{(self._chosen + by) % len(self._names)}"

    def action_toggle_range(self) -> None:
        self._is_recent = not self._is_recent
        self._draw_plot()

    def action_stop(self) -> None:
        self._is_stopping = True
        with contextlib.suppress(OSError):
            self._pipe.send(True)
        self._draw_status()

    def _receive(self) -> None:
        with contextlib.suppress(EOFError, OSError):
            while (message := self._pipe.recv()) is not None:
                self._inbox.append(message)
        self.call_from_thread(self.exit)

    def _take(self, record: Record) -> None:
        for name, value in record.values.items():
            if record.is_final or record.split == "train":
                self._latest[name, record.split] = value
                if math.isfinite(value):
                    (self._final if record.is_final else self._live)[name, record.split].append((record.step, value))

    def _advance(self) -> None:
        if not self._inbox:
            return
        while self._inbox and (message := self._inbox.popleft()):
            self._progress = message[0]
            self._take(message[1])
        self._draw_plot()
        self._draw_values()
        self._draw_status()

    def _draw_plot(self) -> None:
        name, widget = self._names[self._chosen], self.query_one(PlotextPlot)
        info, plot, live = self._info[name], widget.plt, self._live[name, "train"]
        start = live[-_RECENT_POINTS:][0][0] if self._is_recent and live else -math.inf
        earlier = [point for point in self._final[name, "train"] if not live or point[0] < live[0][0]]
        widget.border_title = Text(
            f"{name}{', %' * (info.unit == '%')} by step, {'recent' if self._is_recent else 'all'}"
        )
        plot.clear_figure()
        steps: list[float] = []
        for split, points in (("train", earlier + live), ("valid", self._final[name, "valid"])):
            if shown := [(x, y * 100 if info.unit == "%" else y) for x, y in points if x >= start]:
                columns = list(map(list, zip(*_thinned(shown), strict=True)))
                # A character has one colour, so a second line would hide the first wherever they are near.
                draw, marker = (plot.plot, "braille") if split == "train" else (plot.scatter, "●")
                draw(*columns, marker=marker, color=_COLOURS[split])
                steps += columns[0]
        if steps:
            ticks = sorted({round(min(steps) + (max(steps) - min(steps)) * n / 4) for n in range(5)})
            plot.xticks(list(map(float, ticks)), list(map(str, ticks)))
        widget.refresh()

    def _draw_values(self) -> None:
        table = Table(box=None, expand=True, pad_edge=False, padding=(0, 0, 0, 1))
        table.add_column(no_wrap=True, max_width=14)
        splits = [split for split in _COLOURS if any(split == each for _, each in self._latest)]
        for split in splits:
            table.add_column(split, justify="right", header_style="bold rgb({},{},{})".format(*_COLOURS[split]))
        for name in dict.fromkeys(name for name, _ in self._latest):
            info, values = self._info.get(name, MetricInfo()), [self._latest.get((name, split)) for split in splits]
            table.add_row(Text(name), *[Text("" if value is None else info.format(value)) for value in values])
        self.query_one("#values", Static).update(table)

    def _draw_status(self) -> None:
        progress, parts = self._progress, ["Stopping after this step; press again to abort."] * self._is_stopping
        if progress is not None:
            parts += [progress.format(), progress.format_time()]
            total = None if progress.fraction is None else 1
            self.query_one(ProgressBar).update(total=total, progress=progress.fraction or 0)
        self.query_one("#status", Static).update("   ".join(parts))

    def _draw_system(self) -> None:
        lines = [f"CPU     {self._cpu.compute():.0%}"]
        lines.append(f"memory  {self._memory.compute():.1f} of {self._memory.total():.1f} GiB")
        for number, gpu in enumerate(self._gpus):
            used, total = gpu.memory()
            lines.append(f"GPU {number}   {gpu.compute():.0%}  {used:.1f}/{total:.0f} GiB  {gpu.watts():.0f} W")
        self.query_one("#system", Static).update(Text("\n".join(lines)))


if __name__ == "__main__":
    for number in (signal.SIGINT, signal.SIGTERM):  # The training process decides when this one ends.
        signal.signal(number, signal.SIG_IGN)
    connection = Connection(int(sys.argv[1]))
    Dashboard(connection, *connection.recv()).run()
