"""Uploads through pinned memory. From ordinary memory, a large copy would make Python wait for the GPU's queue."""

from __future__ import annotations

import collections
import ctypes
from typing import Any

from cuda.bindings import driver

from brazier._runtime.cuda.context import Context, checked

#: The driver queues a copy of up to so many bytes without waiting.
_SMALL = 64 << 10
_PIECE, _MOST_PIECES = 4 << 20, 32


class Staging:
    def __init__(self, context: Context) -> None:
        self._context = context
        #: Each piece's address, and the event that follows its last copy. The oldest is first.
        self._pieces: collections.deque[tuple[int, Any]] = collections.deque()

    def send(self, address: int, host: int, nbytes: int) -> None:
        """Queues a copy to the GPU. The host's memory may change as soon as this returns."""
        if nbytes <= _SMALL:
            self._context.send(address, host, nbytes)
            return
        for at in range(0, nbytes, _PIECE):
            (pinned, event), count = self._free_piece(), min(_PIECE, nbytes - at)
            ctypes.memmove(pinned, host + at, count)
            self._context.send(address + at, pinned, count)
            checked(driver.cuEventRecord(event, self._context.stream))

    def _free_piece(self) -> tuple[int, Any]:
        pieces = self._pieces
        if len(pieces) == _MOST_PIECES or (pieces and not driver.cuEventQuery(pieces[0][1])[0]):
            checked(driver.cuEventSynchronize(pieces[0][1]))
            pieces.rotate(-1)
        else:
            event = checked(driver.cuEventCreate(driver.CUevent_flags.CU_EVENT_DISABLE_TIMING))
            pieces.append((int(checked(driver.cuMemHostAlloc(_PIECE, 0))), event))
        return pieces[-1]
