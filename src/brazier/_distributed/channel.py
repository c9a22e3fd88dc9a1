"""An MPI communicator, with the thread that makes all its calls.

MPI moves data only while some thread is inside it, so this thread is what lets a transfer overlap computing.
"""

from __future__ import annotations

import os
import queue
import threading
import time
import zlib
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")

_LEAVING = "destroy_process_group or exit"
_SPIN_SECONDS, _LONGEST_NAP = 2e-4, 2e-3
# A rank that leaves early has usually failed. This is its time to say why, before the others fail for want of it.
_GRACE_SECONDS = 1.0


class DistError(RuntimeError):
    """The ranks of a group made different calls, or one of them did not come in time."""


class Channel:
    """Runs jobs in order, each once all ranks have come to the same call. MPI would hang or mix up unequal ones."""

    def __init__(self, mpi: Any, comm: Any, ranks: Sequence[int], seconds: float) -> None:
        self.mpi, self.comm = mpi, comm
        self.rank: int = comm.Get_rank()
        #: Each member's rank in the whole job.
        self.ranks = list(ranks)
        self.seconds = seconds
        #: Run after the last call, once every rank has made it.
        self.on_close: list[Callable[[], object]] = [comm.Free]
        self._closed: Future[None] | None = None
        #: Set once the ranks can never be in step again.
        self._broken: str | None = None
        self._process = os.getpid()
        self._jobs: queue.SimpleQueue[tuple[str, Callable[[], Any], Future[Any]]] = queue.SimpleQueue()
        # A daemon, so that a rank which fails is not kept alive by a wait for the others.
        threading.Thread(target=self._serve, name="brazier-mpi", daemon=True).start()

    def submit(self, call: str, job: Callable[[], T]) -> Future[T]:
        if self._closed is not None:
            raise ValueError(f"{call}: this group was destroyed.")
        if os.getpid() != self._process:
            raise DistError(f"{call}: a forked process, such as a loader's worker, is no member of its parent's group.")
        future: Future[T] = Future()
        self._jobs.put((call, job, future))
        return future

    def meet(self, call: str) -> Future[None]:
        """Done when all ranks have made this call."""
        return self.submit(call, lambda: None)

    def close(self) -> Future[None]:
        """Leaving is a call like any other, so a rank that still waits for this one gets an error."""

        def release() -> None:
            while self.on_close:
                self.on_close.pop()()

        if self._closed is None:
            self._closed = self.submit(_LEAVING, release)
        return self._closed

    def _serve(self) -> None:
        while self._run(*self._jobs.get()):
            pass

    def _run(self, call: str, job: Callable[[], Any], future: Future[Any]) -> bool:
        try:
            self._agree(call)
            future.set_result(job())
        except Exception as error:
            future.set_exception(error)
        return call != _LEAVING

    def _agree(self, call: str) -> None:
        if self._broken is not None:
            raise DistError(f"{call}: this group has failed. {self._broken}")
        digest = zlib.crc32(call.encode())
        # The greatest and the least digest. They are kept here, as MPI may still write them after a timeout.
        self._extremes = extremes = np.array([digest, -digest], np.int64)
        self._await(call, self.comm.Iallreduce(self.mpi.IN_PLACE, extremes, self.mpi.MAX))
        if extremes[0] == -extremes[1]:
            return
        calls, firsts = self.comm.allgather(call), dict[str, int]()
        for rank, each in zip(self.ranks, calls, strict=True):
            firsts.setdefault(each, rank)
        message = f"The ranks disagree: {'; '.join(f'rank {rank} is at {each}' for each, rank in firsts.items())}."
        if _LEAVING in calls:
            self._broken = message
            time.sleep(0 if call == _LEAVING else _GRACE_SECONDS)
        raise DistError(f"{message} All must make the same calls in the same order, with the same shapes and dtypes.")

    def _await(self, call: str, request: Any) -> None:
        """MPI's own wait spins, and would take a core from the ranks that are late."""
        started = time.monotonic()
        while not request.Test():
            waited = time.monotonic() - started
            if waited > self.seconds and call != _LEAVING:
                self._broken = f"Rank {self.ranks[self.rank]} waited {self.seconds:g} s for the others at {call}."
                raise DistError(f"{self._broken} If they need longer, give the group a larger `timeout`.")
            if waited > _SPIN_SECONDS:
                time.sleep(min(waited / 16, _LONGEST_NAP))
