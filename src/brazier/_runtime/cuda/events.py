"""Orders Brazier's stream with another, on the GPU and without making Python wait."""

from __future__ import annotations

import weakref

from cuda.bindings import driver

from brazier._runtime.cuda.calls import checked


class Event:
    """The moment at which a stream has done all that it now holds."""

    def __init__(self, stream: int) -> None:
        self._raw = checked(driver.cuEventCreate(driver.CUevent_flags.CU_EVENT_DISABLE_TIMING))
        weakref.finalize(self, driver.cuEventDestroy, self._raw).atexit = False  # Waits that are queued still hold.
        checked(driver.cuEventRecord(self._raw, stream))

    def hold_up(self, stream: int) -> None:
        checked(driver.cuStreamWaitEvent(stream, self._raw, 0))

    def has_passed(self) -> bool:
        result = driver.cuEventQuery(self._raw)
        if result[0] == driver.CUresult.CUDA_ERROR_NOT_READY:
            return False
        checked(result)
        return True
