"""Reports a timed run to the open profiles, and to the `timings` debug stage."""

from __future__ import annotations

import bisect
import itertools
import time
from collections.abc import Sequence
from typing import Any

from brazier._backends.trace import Trace
from brazier._core import settings
from brazier._core.device import Device
from brazier._core.profiling import OPEN, KernelEvent
from brazier._core.sizes import evaluated


def report(device: Device, trace: Trace, binding: Any, seconds: Sequence[float]) -> None:
    """`seconds` has the times of the plan's last launches, which have just run."""
    notes = binding.plan.notes[len(binding.plan.notes) - len(seconds) :]
    if "timings" in settings.DEBUG:
        lines = [f"\n  {spent * 1e6:10.1f} us  {note.name}" for note, spent in zip(notes, seconds, strict=True)]
        settings.show("timings", f"ran {len(lines)} launches{''.join(lines)}")
    starts = itertools.accumulate(seconds, initial=time.perf_counter() - sum(seconds))
    for note, start, spent in zip(evaluated(tuple(notes), binding.sizes.given), starts, seconds, strict=False):
        known = bisect.bisect(trace.lines, note.origin, key=lambda entry: entry[0])
        source = trace.lines[known - 1][1] if known else ""
        flops, nbytes = note.counts()
        event = KernelEvent(note.name, str(device), start, spent, flops, nbytes, source)
        for events in OPEN:
            events.append(event)
