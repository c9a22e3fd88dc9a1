"""Device memory, kept for reuse: fresh pages cost ten times as much to write as used ones."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from brazier._core.counters import COUNTERS
from brazier._core.errors import OutOfMemoryError
from brazier._core.native import native

#: An address, and an object that frees the memory when it is dropped.
Allocation = tuple[int, Any]

_MIN_IDLE_BYTES = 64 << 20


def size_class(nbytes: int) -> int:
    """The size that a request is rounded up to. It lets a growing tensor reuse memory.

    It wastes at most an eighth or, from 16 MiB, a sixty-fourth.
    """
    step = 1 << max(8, nbytes.bit_length() - (4 if nbytes < 1 << 24 else 7))
    return max(step, -(-nbytes // step) * step)


class Block:
    """Memory that goes back to its pool when the last reference to it does."""

    __slots__ = ("__weakref__", "_pool", "address", "bounds", "holder", "nbytes", "order", "owner", "spec")

    # `Pool.take` fills it in, since a call of `__init__` would double the cost of that.
    _pool: Pool
    nbytes: int
    address: int
    owner: Any
    #: How the dimensions of the tensor in it are laid out; None means row-major.
    order: tuple[int, ...] | None
    #: The least and the greatest element, where they are known.
    bounds: tuple[int, int] | None
    #: A weak reference to the value that it stores, and that value's spec.
    holder: Callable[[], Any]
    spec: Any

    @native
    def __del__(self) -> None:
        pool, nbytes = self._pool, self.nbytes
        pool.in_use -= nbytes
        pool.counters.bytes_in_use -= nbytes
        pool.idle[nbytes].append((self.address, self.owner))


class Pool:
    """Hands out blocks by size class. It never holds more than twice the most that was in use at once."""

    __slots__ = ("_allocate", "_device", "_owners", "counters", "idle", "in_use", "limit", "peak", "reserved")

    def __init__(self, device: str, allocate: Callable[[int], Allocation]) -> None:
        self._device = device
        self._allocate = allocate
        self.idle: defaultdict[int, list[Allocation]] = defaultdict(list)
        #: Held here too, so that a block which dies in a reference cycle does not take its memory with it.
        self._owners: dict[int, Any] = {}
        self.counters = COUNTERS  # Blocks may outlive this module's globals at exit.
        self.reserved = 0
        self.in_use = 0
        self.peak = 0
        #: It asks the device for nothing that would take the bytes in use past this.
        self.limit = math.inf

    @native
    def take(self, nbytes: int) -> Block:
        """A block of `nbytes`, which must be a size class."""
        idle = self.idle[nbytes]
        address, owner = idle.pop() if idle else self._grow(nbytes)
        block = object.__new__(Block)
        block.address, block.owner = address, owner
        block.nbytes, block._pool = nbytes, self
        block.order = block.bounds = None
        self.in_use += nbytes
        self.counters.bytes_in_use += nbytes
        return block

    @native
    def note_peak(self, temporary_bytes: int = 0) -> None:
        """Records what is in use now, together with a plan's temporaries."""
        if self.in_use + temporary_bytes > self.peak:
            self.peak = self.in_use + temporary_bytes
        if self.counters.bytes_in_use + temporary_bytes > self.counters.peak_bytes:
            self.counters.peak_bytes = self.counters.bytes_in_use + temporary_bytes

    def release(self) -> None:
        """Returns all idle memory to the system."""
        for nbytes, idle in list(self.idle.items()):
            while idle:
                del self._owners[idle.pop()[0]]
                self.reserved -= nbytes

    def reserve(self, nbytes: int) -> Allocation:
        """Memory outside the pool. If the device is full, idle memory is freed and it is asked again."""
        for last_try in (False, True) if self.in_use + nbytes <= self.limit else ():
            try:
                return self._allocate(nbytes)
            except MemoryError:
                if not last_try:
                    self.release()
        raise OutOfMemoryError(
            f"{self._device} is out of memory: {nbytes / 2**20:,.1f} MiB more were needed, with "
            f"{self.in_use / 2**20:,.1f} MiB held by tensors. Use smaller tensors or batches, or keep fewer alive."
        )

    def _grow(self, nbytes: int) -> Allocation:
        if self.reserved - self.in_use > max(_MIN_IDLE_BYTES, self.peak - self.in_use // 2):
            self.release()
        allocation = self.reserve(nbytes)
        self._owners[allocation[0]] = allocation[1]
        self.reserved += nbytes
        return allocation
