"""Uploads through pinned memory. From ordinary memory, a large copy would make Python wait for the GPU's queue."""

from __future__ import annotations

import collections
import ctypes
from typing import Any

from brazier._runtime.driver.context import Context

_PIECE, _MOST_PIECES = 4 << 20, 32


class Staging:
    def __init__(self, context: Context) -> None:
        self._context = context
        #: Each piece's address, and the mark that follows its last copy. The oldest is first.
        self._pieces: collections.deque[tuple[int, Any]] = collections.deque()

    def send(self, address: int, host: int, nbytes: int) -> None:
        """Queues a copy to the GPU. The host's memory may change as soon as this returns."""
        if nbytes <= self._context.pageable_bytes:
            self._context.send(address, host, nbytes)
            return
        for at in range(0, nbytes, _PIECE):
            (pinned, mark), count = self._free_piece(), min(_PIECE, nbytes - at)
            ctypes.memmove(pinned, host + at, count)
            self._context.send(address + at, pinned, count)
            self._context.place(mark)

    def _free_piece(self) -> tuple[int, Any]:
        context, pieces = self._context, self._pieces
        if len(pieces) == _MOST_PIECES or (pieces and context.has_passed(pieces[0][1])):
            context.wait_for(pieces[0][1])
            pieces.rotate(-1)
        else:
            pieces.append((context.pin(_PIECE, for_kernels=False), context.new_mark()))
        return pieces[-1]
