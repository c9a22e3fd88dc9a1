"""A file that is mapped into memory, and resident only where it is being read."""

from __future__ import annotations

import mmap
import weakref
from pathlib import Path

import numpy as np

from brazier._ops.op import Array
from brazier._store.errors import damaged


class MappedFile:
    """It stays readable after its path is replaced or deleted, and is closed when nothing refers to it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with path.open("rb") as file:
            #: Also a stream, whose `read` never allocates more than the file holds.
            self.memory = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        self.size = len(self.memory)

    def require(self, start: int, nbytes: int) -> None:
        if start < 0 or nbytes < 0:
            raise damaged("it gives a negative offset or size")
        if start + nbytes > self.size:
            raise damaged(f"it is truncated at {self.size:,} bytes, and claims {start + nbytes:,}")

    def view(self, start: int, nbytes: int) -> Array:
        """Read-only bytes. Their pages leave the process when the last array over them is dropped."""
        self.require(start, nbytes)
        if self.memory.size() < self.size:  # To touch a page beyond the file's end would kill the process.
            raise damaged("it was truncated while it was open")
        array = np.frombuffer(self.memory, np.uint8, nbytes, start)
        if nbytes and hasattr(mmap, "MADV_DONTNEED"):
            lead = start % mmap.PAGESIZE
            weakref.finalize(array, self.memory.madvise, mmap.MADV_DONTNEED, start - lead, lead + nbytes)
        return array
