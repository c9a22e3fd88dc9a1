"""The thread pool: Python daemon threads that live inside native code while there is work, and sleep otherwise."""

from __future__ import annotations

import ctypes
import os
import threading
from importlib import resources

import numpy as np

from brazier._runtime.cpu import host, jit
from brazier._runtime.pool import Allocation

# About a millisecond: longer than Python takes to record the next step of a small model.
_PATIENCE = 50_000
_QUEUES, _QUEUE_WORDS = 48, 16  # See scheduler.ll.
_RELAX = {
    "x86_64": 'call void asm sideeffect "pause", ""()',
    "aarch64": 'call void asm sideeffect "isb", ""()',
}


def allocate(nbytes: int) -> Allocation:
    """Host memory that starts on a cache line. Its owner is the bytes as a NumPy array."""
    try:
        memory = np.empty(nbytes + 64, np.uint8)
    except ValueError:  # NumPy's word for a size that no machine could hold.
        raise MemoryError from None
    address = memory.__array_interface__["data"][0]
    skip = -address % 64
    return address + skip, memory[skip : skip + nbytes]


class Team:
    """Runs launch lists. The caller is thread 0, and only one caller may be inside at a time."""

    def __init__(self, threads: int) -> None:
        relax = f"define internal void @relax() {{\n  {_RELAX.get(host.architecture(), '')}\n  ret void\n}}"
        text = (resources.files(__package__) / "scheduler.ll").read_text("utf-8") + relax
        (self._library,) = jit.load_all([text], "run", "post", "serve")
        word = ctypes.c_int64
        self._run = ctypes.CFUNCTYPE(None, *[word] * 6)(self._library["run"])
        self._post = ctypes.CFUNCTYPE(None, *[word] * 5)(self._library["post"])
        self._serve = ctypes.CFUNCTYPE(None, *[word] * 3)(self._library["serve"])
        #: The code and memory of the launches that were posted and may still be running.
        self.borrowed: object = None
        self._address, state = allocate(8 * (_QUEUES + _QUEUE_WORDS * threads))
        self._state = state.view(np.int64)
        self._state[:] = 0
        self._state[0] = self.threads = threads
        self._scratch_bytes = 0
        self._forget_helpers()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forget_helpers)

    def _forget_helpers(self) -> None:
        #: One for each helper. A bell stays rung until its helper hears it, which may be on its way to sleep.
        self._bells: list[threading.Lock] = []

    def reserve_scratch(self, nbytes: int) -> None:
        """Makes sure that each thread has this much private memory."""
        if nbytes > self._scratch_bytes:
            self.join()
            scratch = [allocate(nbytes) for _ in range(self.threads)]
            self._state[_QUEUES + 1 :: _QUEUE_WORDS] = [address for address, _ in scratch]
            self._scratch, self._scratch_bytes = scratch, nbytes

    def wake(self) -> None:
        """Calls the helpers in. Work does not wait for them."""
        while len(self._bells) < self.threads - 1:
            self._bells.append(bell := threading.Lock())
            thread = len(self._bells)
            threading.Thread(target=self._help, args=(thread, bell), name=f"brazier-{thread}", daemon=True).start()
        for bell in self._bells:
            if bell.locked():
                bell.release()

    def run(self, launches: int, table: int, position: int, stop: int) -> None:
        """Runs the launches from the one numbered at address `position` up to `stop`."""
        self.join()
        self._run(self._address, 0, launches, table, position, stop)

    def post(self, launches: int, table: int, position: int, stop: int, borrowed: object) -> None:
        """Like `run`, but leaves the launches to the helpers, and holds on to `borrowed` until `join`."""
        self.join()
        self.borrowed = borrowed
        self.wake()
        self._post(self._address, launches, table, position, stop)

    def join(self) -> None:
        """Helps with what was posted, until it is done."""
        if self.borrowed is not None:
            self._serve(self._address, 0, 1)
            self.borrowed = None

    def _help(self, thread: int, bell: threading.Lock) -> None:
        while bell.acquire():
            self._serve(self._address, thread, _PATIENCE)
