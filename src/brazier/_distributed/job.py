"""This process as one rank of an MPI job: how it joins, takes its share of the machine, and ends."""

from __future__ import annotations

import atexit
import concurrent.futures
import contextlib
import functools
import io
import os
import sys
import time
from collections.abc import Callable
from typing import Any, NoReturn

from brazier._backends import registry
from brazier._core import settings
from brazier._core.device import Device
from brazier._core.extras import from_extra
from brazier._distributed.channel import Channel, DistError
from brazier._tensor.control import get_num_threads, set_num_threads

#: Where MPICH, Open MPI, Slurm and torchrun say how many ranks they started.
_SIZE_VARIABLES = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS", "WORLD_SIZE")
# The launcher's time to pass a traceback on, before an abort ends it too.
_OUTPUT_SECONDS = 0.2


class Job:
    def __init__(self) -> None:
        # At exit, mpi4py would finalize, and so make a rank that has failed wait for the others for ever.
        from_extra("distributed", "mpi4py").rc.finalize = False
        try:
            self.mpi = mpi = from_extra("distributed", "mpi4py.MPI")
        except (ImportError, RuntimeError) as error:
            raise ImportError(
                'mpi4py finds no MPI library. Run `pip install "brazier-ml[distributed]"`, which brings MPICH.'
            ) from error
        if mpi.Query_thread() < mpi.THREAD_MULTIPLE:
            raise DistError("init_process_group: MPI must support MPI_THREAD_MULTIPLE, and be started with it.")
        self.rank: int = mpi.COMM_WORLD.Get_rank()
        self.size: int = mpi.COMM_WORLD.Get_size()
        self._require_launchers_size()
        self._share_machine()
        self._channels: list[Channel] = []
        self._process = os.getpid()
        #: The job's status, should this rank leave while others wait for it.
        self._status = 1
        atexit.register(self._finish)
        if self.size > 1:
            sys.excepthook = functools.partial(self._report, sys.excepthook)
            sys.exit = functools.partial(self._exit, sys.exit)

    def _require_launchers_size(self) -> None:
        """MPI takes a launcher that it does not understand for none, and each rank would then train alone."""
        name = next((name for name in _SIZE_VARIABLES if name in os.environ), None)
        if self.size == 1 and name is not None and os.environ[name] != "1":
            raise DistError(
                f"init_process_group: {name} is {os.environ[name]}, but {self.mpi.get_vendor()[0]} finds only this "
                "process. Start the ranks with `brazier run`, that library's own `mpirun`, or `srun --mpi=pmi2`."
            )

    def _share_machine(self) -> None:
        local = self.mpi.COMM_WORLD.Split_type(self.mpi.COMM_TYPE_SHARED)
        cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
        sharers = local.allgather(cores).count(cores)  # A launcher may have given each rank cores of its own.
        self.local_rank: int = local.Get_rank()
        places = {"RANK": self.rank, "WORLD_SIZE": self.size}
        places |= {"LOCAL_RANK": self.local_rank, "LOCAL_WORLD_SIZE": local.Get_size()}
        os.environ.update({name: str(number) for name, number in places.items()})
        local.Free()
        if sharers > 1 and settings.NUM_THREADS is None and Device("cpu")._backend is None:
            set_num_threads(max(1, get_num_threads() // sharers))
        if self.size > 1 and "cuda" not in registry.CURRENT:
            registry.set_current("cuda", self.local_rank)

    def channel(self, comm: Any, ranks: list[int], seconds: float) -> Channel:
        self._channels.append(Channel(self.mpi, comm, ranks, seconds))
        return self._channels[-1]

    def _exit(self, leave: Callable[[Any], NoReturn], status: Any = None) -> NoReturn:
        """Python does not tell an exit handler the status."""
        self._status = (status % 256 or 1) if isinstance(status, int) else 1
        leave(status)

    def _finish(self) -> None:
        """Without MPI's finalization, the launcher takes the exit for a failure and ends the other ranks."""
        if os.getpid() != self._process or self.mpi.Is_finalized():
            return
        for closed in concurrent.futures.as_completed([channel.close() for channel in self._channels]):
            if (error := closed.exception()) is not None:
                self._abort(f"Rank {self.rank} left the job early. {error}\n", self._status)
        self.mpi.Finalize()

    def _report(self, report: Any, kind: type[BaseException], *details: Any) -> None:
        if os.getpid() != self._process:
            report(kind, *details)
            return
        text = io.StringIO()
        try:
            with contextlib.redirect_stderr(text):
                report(kind, *details)
        finally:
            self._abort(f"Rank {self.rank} failed:\n{text.getvalue()}", 130 if kind is KeyboardInterrupt else 1)

    def _abort(self, message: str, status: int) -> None:
        """Ends every rank."""
        try:
            sys.stderr.write(message)  # In one write, so that the reports of several ranks do not mix.
            sys.stderr.flush()
            sys.stdout.flush()
            time.sleep(_OUTPUT_SECONDS)
        finally:
            self.mpi.COMM_WORLD.Abort(status)


#: MPI can be started only once in a process.
joined = functools.cache(Job)
