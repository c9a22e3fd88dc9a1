"""Ways to size a long test, and to measure what a run holds and what it does."""

import sys
from typing import NamedTuple

import psutil
import pytest

import brazier as bz


def sized(name, full, *, wide=None, quick=None):
    """Gives a test its size: `full` in `make soak`, and any of the others in CI's run and in the default one."""
    sizes = [(quick, ()), (wide, pytest.mark.wide), (full, pytest.mark.soak)]
    return pytest.mark.parametrize(name, [pytest.param(n, marks=marks) for n, marks in sizes if n is not None])


class Held(NamedTuple):
    """Python's allocations show a small leak exactly, and the resident bytes show one in native code."""

    allocations: int
    tensor_bytes: int
    resident_bytes: int


def held():
    # Python's cache of attributes keeps up to 4,096 names alive, and which ones depends on their addresses.
    (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()
    return Held(sys.getallocatedblocks(), bz.stats()["bytes_in_use"], psutil.Process().memory_info().rss)


def lines_run_by(action):
    """A measure of work that no clock disturbs. Each round of a loop counts, even one that calls nothing."""
    lines = 0

    def count(frame, event, _):
        nonlocal lines
        lines += 1
        return count

    usual = sys.gettrace()
    sys.settrace(count)
    try:
        action()
    finally:
        sys.settrace(usual)
    return lines
