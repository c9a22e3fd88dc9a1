"""One open GPU: its memory, its loaded kernels, and the stream that all of Brazier's work goes through.

A call that queues kernels also appends a *receipt* to a list, in one step that Ctrl-C cannot split. So a run that
was interrupted knows where to go on.
"""

from __future__ import annotations

import ctypes
import functools
import itertools
import os
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from brazier._core.errors import DeviceError
from brazier._core.native import native
from brazier._runtime.pool import Allocation


@native
def queue(receipts: list[Any], check: Callable[[int], None], function: Any, *args: Any) -> None:
    """Calls a C function, and no Python code runs before its receipt is appended. `check` raises for a failure."""
    receipts.extend(itertools.starmap(function, (args,)))
    if receipts[-1]:
        check(receipts.pop())


class Handle:
    """Something of the driver's that is released when nothing refers to it any more."""

    def __init__(self, context: Context, raw: Any, release: Callable[[Any], Any]) -> None:
        self.raw = raw
        # Not at once: work in flight may still use it, and the collector may run in the middle of a capture.
        weakref.finalize(self, context.unused.append, (release, raw)).atexit = False


class Code(NamedTuple):
    """A loaded kernel."""

    function: Any
    module: Handle
    threads: int
    shared_bytes: int
    #: Whether it waits for earlier kernels by itself.
    overlaps: bool


class Progress(Protocol):
    """The receipts of one run."""

    #: One for each launch that was queued by itself.
    launched: list[Any]
    #: One for a graph of all the others.
    replayed: list[Any]


class Context(ABC):
    #: The driver queues a copy of up to so many bytes from ordinary memory without waiting for the stream.
    pageable_bytes: ClassVar[int]
    name: str

    def __init__(self) -> None:
        self.unused: list[tuple[Callable[[Any], Any], Any]] = []
        self._is_forked = False
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=lambda: setattr(self, "_is_forked", True))

    @abstractmethod
    def enter(self) -> None:
        """Makes this the calling thread's GPU. It raises in a forked process."""

    @native
    def wait(self) -> None:
        """Waits for the stream, and releases what was dropped before that."""
        self.enter()
        dropped = len(self.unused)
        self._synchronize()
        for _ in range(min(dropped, len(self.unused))):  # A signal handler may have waited too.
            release, raw = self.unused.pop(0)
            self._check(release(raw))

    @abstractmethod
    def _synchronize(self) -> None: ...

    @abstractmethod
    def _check(self, result: Any) -> None:
        """Raises if a call of the driver returned a failure."""

    # Memory

    def allocate(self, nbytes: int) -> Allocation:
        if nbytes >= 1 << 62:
            raise MemoryError
        self.enter()
        if self.unused:
            self.wait()
        return self._allocate(max(nbytes, 1))

    @abstractmethod
    def _allocate(self, nbytes: int) -> Allocation: ...

    @abstractmethod
    def pin(self, nbytes: int, *, for_kernels: bool) -> int:
        """The address of pinned host memory, which lasts as long as the process."""

    def host_words(self, count: int) -> np.ndarray[Any, Any]:
        """int32s in host memory that kernels can write at the same address."""
        return np.ctypeslib.as_array((ctypes.c_int32 * count).from_address(self.pin(4 * count, for_kernels=True)))

    @abstractmethod
    def send(self, address: int, host: int, nbytes: int) -> None:
        """Queues a copy. Unless the host's memory is pinned, it may change as soon as this returns."""

    @abstractmethod
    def clear(self, address: int, nbytes: int) -> None: ...

    @abstractmethod
    def receive(self, host: int, address: int, nbytes: int) -> None:
        """Copies to the host, and waits."""

    # Marks, which tell how far the stream has come

    @abstractmethod
    def new_mark(self) -> Any: ...

    @functools.cached_property
    def checked(self) -> Any:
        """The mark that follows the latest index checks."""
        return self.new_mark()

    @abstractmethod
    def place(self, mark: Any) -> None:
        """Moves a mark to the end of the stream."""

    @abstractmethod
    def has_passed(self, mark: Any) -> bool: ...

    @abstractmethod
    def wait_for(self, mark: Any) -> None: ...

    # Kernels

    @abstractmethod
    def load(self, code: bytes, symbol: str, shared_bytes: int) -> tuple[Any, Handle]:
        """A kernel, and the module that has to outlive it."""

    def encode_map(self, sizes: tuple[int, ...], strides: tuple[int, ...], box: tuple[int, ...]) -> list[int]:
        """The words of a tensor map that follow its address."""
        raise DeviceError(f"{self.name} has no copy engine that reads tensor maps.")

    @abstractmethod
    def launch(self, code: Code, blocks: int, arguments: int, receipts: list[Any]) -> None:
        """`arguments` is the address of an array with the address of each argument."""

    @abstractmethod
    def capture(self, launch_all: Callable[[], None]) -> Handle:
        """A graph of the launches that a function makes. They do not run."""

    @abstractmethod
    def replay(self, graph: Handle, receipts: list[Any]) -> None: ...

    @abstractmethod
    def time(self, launches: Sequence[Callable[[list[Any]], None]], progress: Progress) -> list[float]:
        """Runs launches, which each take a list of receipts. Returns the seconds that each took."""
