"""Finds out which kernels a program spends its time in."""

from __future__ import annotations

import json
import os
import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple, Self

from brazier._backends.registry import synchronize
from brazier._core.profiling import OPEN, KernelEvent

__all__ = ["KernelEvent", "KernelTotal", "profile"]


class KernelTotal(NamedTuple):
    """The launches that have a name, a device and a source line in common, added up."""

    name: str
    device: str
    source: str
    count: int  # type: ignore[assignment]
    seconds: float
    flops: int
    nbytes: int


class profile:  # noqa: N801
    """Times every kernel that any thread runs on a JIT device inside a `with` block.

    Work that was recorded before the block runs before it, and work that was recorded in it runs by its end.
    """

    def __init__(self) -> None:
        self._events: list[KernelEvent] = []

    def __enter__(self) -> Self:
        if any(events is self._events for events in OPEN):
            raise RuntimeError("profile: this profile is already open. Make another to nest them.")
        synchronize()
        OPEN.append(self._events)
        return self

    def __exit__(self, kind: type | None, *_: object) -> None:
        try:
            if kind is None:
                synchronize()
        finally:
            OPEN[:] = [events for events in OPEN if events is not self._events]

    def events(self) -> list[KernelEvent]:
        """Every launch, in order."""
        return list(self._events)

    def totals(self) -> list[KernelTotal]:
        """The launches added up, slowest first."""
        groups = defaultdict(list)
        for event in self._events:
            groups[re.sub(r"#\d+", "", event.name), event.device, event.source].append(event)
        totals = [
            KernelTotal(
                *key,
                len(events),
                sum(event.seconds for event in events),
                sum(event.flops for event in events),
                sum(event.nbytes for event in events),
            )
            for key, events in groups.items()
        ]
        return sorted(totals, key=lambda total: -total.seconds)

    def table(self, row_limit: int | None = 20) -> str:
        """The slowest kernels, with the rate of arithmetic for products and attention, and of memory for the rest."""
        totals = self.totals()
        seconds = sum(total.seconds for total in totals)
        lines = [f"{'ms':>10} {'share':>6} {'calls':>6} {'rate':>16}  {'device':8}{'source':28}kernel"]
        for total in totals[: None if row_limit == -1 else row_limit]:
            unit = "GFLOP/s" if total.flops else "GB/s   "
            rate = (total.flops or total.nbytes) / max(total.seconds, 1e-9) / 1e9
            figures = f"{total.seconds * 1e3:10.3f} {total.seconds / seconds:6.1%} {total.count:6} {rate:8.1f} {unit}"
            lines.append(f"{figures}  {total.device:8}{os.path.basename(total.source):27} {total.name[:60]}")
        return "\n".join([*lines, f"{seconds * 1e3:10.3f} ms in {len(self._events)} launches"])

    def __str__(self) -> str:
        return self.table()

    def export_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """Writes the launches in the Trace Event format, which Perfetto and chrome://tracing open."""
        tracks = {device: n for n, device in enumerate(dict.fromkeys(event.device for event in self._events), 1)}
        origin = min((event.start for event in self._events), default=0)
        names = [
            {"ph": "M", "name": "thread_name", "pid": 1, "tid": track, "args": {"name": device}}
            for device, track in tracks.items()
        ]
        slices = [
            {
                "ph": "X",
                "name": event.name,
                "pid": 1,
                "tid": tracks[event.device],
                "ts": (event.start - origin) * 1e6,
                "dur": event.seconds * 1e6,
                "args": {"source": event.source, "flops": event.flops, "bytes": event.nbytes},
            }
            for event in self._events
        ]
        Path(path).write_text(json.dumps({"traceEvents": names + slices}), encoding="utf-8")
