"""Where devices report their launches while a profile is being taken."""

from __future__ import annotations

import sys
from typing import NamedTuple


class KernelEvent(NamedTuple):
    """One launch of a kernel."""

    #: Its kind, and the ops whose results it computes.
    name: str
    device: str
    #: On the clock of `time.perf_counter`.
    start: float
    seconds: float
    #: The arithmetic of a product or of attention, and 0 for any other kernel.
    flops: int
    #: What it has to read and write at the least.
    nbytes: int
    #: The user's line that recorded its main op, as `file:line`.
    source: str


#: The events of each profile that is open.
OPEN: list[list[KernelEvent]] = []


def users_line() -> str:
    """The line that called into Brazier."""
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in ("brazier", "contextlib"):
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"
