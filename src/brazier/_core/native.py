"""Marks the functions that Python runs for every op. Once a program is busy, `_native` compiles them."""

import contextlib
import os
from collections.abc import Callable
from types import CodeType
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

MARKED: list[Any] = []
HOTTEST: set[CodeType] = set()
#: When each of their files was last changed, as of its import.
STAMPS: dict[str, int] = {}


def native(function: F) -> F:
    """The function itself. `_native` lists the few things that it must not rely on."""
    MARKED.append(function)
    if (path := function.__code__.co_filename) not in STAMPS:
        with contextlib.suppress(OSError):
            STAMPS[path] = os.stat(path).st_mtime_ns
    return function


def hottest(function: F) -> F:
    """Like `native`, with its helpers inlined. It runs in half the instructions, and compiles ten times more slowly."""
    HOTTEST.add(function.__code__)
    return native(function)


def is_atomic() -> bool:
    """Whether its caller is compiled. If so, the collector waits until that returns.

    Neither another thread nor a signal handler can then run in between, unless the caller calls interpreted code.
    """
    return False
