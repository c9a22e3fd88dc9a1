"""Processes that make batches ahead of the training loop. Batches come back pickled, through one pipe a worker."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import pickle
import queue
import random
import signal
import threading
import traceback
import weakref
from collections.abc import Callable, Iterable
from multiprocessing.connection import wait
from typing import Any, NamedTuple

import numpy as np

from brazier._backends.registry import get_default_device, set_default_device
from brazier._tensor.random import manual_seed
from brazier._tensor.trees import map_leaves
from brazier.data._fetching import Fetcher, cut_trace

# A worker is sent this, or a task as a tuple of one, or the seed of a new epoch.
_STOP = None
_EXIT_SECONDS = 2
_UNPICKLABLE = (
    "DataLoader: these workers are not forked, so the data set, `collate_fn` and `worker_init_fn` are pickled. Define "
    "their classes and functions at the top level of a module, or use `num_workers=0`."
)


class WorkerInfo(NamedTuple):
    id: int
    num_workers: int
    #: What `brazier`, `random` and `numpy.random` were seeded with.
    seed: int
    #: This worker's own copy.
    dataset: Any


_info: WorkerInfo | None = None


def get_worker_info() -> WorkerInfo | None:
    """Which worker of a `DataLoader` this process is, or None if it is none."""
    return _info


def _failure(error: Exception, worker: int) -> bytes:
    details = f"It was raised in DataLoader worker {worker}:\n{''.join(traceback.format_exception(error)).rstrip()}"
    try:
        error = pickle.loads(pickle.dumps(error))
    except Exception:
        error = RuntimeError(f"{type(error).__name__}: {error}")
    error.add_note(details)
    return pickle.dumps((None, error))


def _send_all(answers: queue.SimpleQueue[bytes], pipe: Any) -> None:
    with contextlib.suppress(OSError):
        while True:
            pipe.send_bytes(answers.get())


def _seed(seed: int) -> None:
    manual_seed(seed)
    random.seed(seed)
    np.random.seed(divmod(seed, 1 << 32))


def _serve(pipe: Any, fetcher: Fetcher, info: WorkerInfo, setup: Callable[[int], Any] | None, device: str) -> None:
    global _info
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the loader's to handle.
    # With a thread to send, the worker never waits for the loader to read, nor the loader to write.
    answers: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_send_all, args=(answers, pipe), daemon=True).start()
    _info, broken = info, None
    try:
        set_default_device(device)
        _seed(info.seed)
        if setup is not None:
            setup(info.id)
    except Exception as error:
        broken = _failure(error, info.id)
    parent: Any = multiprocessing.parent_process()
    with contextlib.suppress(EOFError, OSError):
        while parent.sentinel not in wait([pipe, parent.sentinel]) and (message := pipe.recv()) is not _STOP:
            if isinstance(message, int):
                if setup is None:  # So an epoch does not depend on those before it, and can be resumed.
                    _info = info._replace(seed=message)
                    _seed(message)
                fetcher.restart()
                continue
            try:
                answers.put(broken or pickle.dumps((fetcher.fetch(*message), None), pickle.HIGHEST_PROTOCOL))
            except Exception as error:
                answers.put(_failure(error, info.id))


def _stop(owner: int, processes: list[Any], pipes: list[Any], owed: list[int]) -> None:
    if os.getpid() != owner:  # A later fork has a copy of the pool.
        return
    for worker, pipe in enumerate(pipes):
        with contextlib.suppress(OSError), pipe:
            if worker not in owed:
                pipe.send(_STOP)
    for worker, process in enumerate(processes):
        process.join(0 if worker in owed else _EXIT_SECONDS)
        process.kill()
        process.join()


class Pool:
    """The workers end when it is closed or dropped, and when their parent dies."""

    def __init__(
        self, context: Any, fetcher: Fetcher, count: int, seed: int, setup: Callable[[int], Any] | None
    ) -> None:
        self.count = count
        #: The worker of each task that has not been answered, oldest first.
        self.owed: list[int] = []
        self._processes: list[Any] = []
        self._pipes: list[Any] = []
        self.close = weakref.finalize(self, _stop, os.getpid(), self._processes, self._pipes, self.owed)
        # A forked process cannot use its parent's GPU, and a spawned one would take much of its memory.
        self._device = get_default_device()
        self._stand_in = "numpy" if self._device.type == "numpy" else "cpu"
        cut_trace()  # Or each worker would run it.
        try:
            for worker in range(count):
                ours, theirs = context.Pipe()
                self._pipes.append(ours)
                info = WorkerInfo(worker, count, seed + worker, fetcher.dataset)
                with theirs:
                    process = context.Process(
                        target=_serve, args=(theirs, fetcher, info, setup, self._stand_in), daemon=True
                    )
                    process.start()
                self._processes.append(process)
        except BaseException as error:
            self.close()
            if (
                isinstance(error, pickle.PicklingError | AttributeError | TypeError)
                and context.get_start_method() != "fork"
            ):
                error.add_note(_UNPICKLABLE)
            raise

    def _send(self, worker: int, message: Any) -> None:
        with contextlib.suppress(OSError):  # `receive` reports the death.
            self._pipes[worker].send(message)

    def submit(self, worker: int, task: Any) -> None:
        self._send(worker, (task,))
        self.owed.append(worker)

    def restart(self, seed: int) -> None:
        """Drops what an unfinished epoch left, and starts every stream again."""
        while self.owed:
            self.receive(self.owed[:1], None)
        for worker in range(self.count):
            self._send(worker, seed + worker)

    def receive(self, workers: Iterable[int], timeout: float | None) -> tuple[int, Any, Exception | None]:
        """The first of `workers` to answer, with its batch or its error."""
        ends = {end: worker for worker in workers for end in (self._pipes[worker], self._processes[worker].sentinel)}
        ready = wait(list(ends), timeout)
        if not ready:
            self.close()
            raise RuntimeError(f"DataLoader timed out after {timeout} seconds. Raise `timeout`, or set it to 0.")
        worker = ends[ready[0]]
        try:
            if not self._pipes[worker].poll():
                raise EOFError
            answer = self._pipes[worker].recv_bytes()
        except BaseException as cause:  # After half a message, the pipe is of no more use.
            self._processes[worker].join(_EXIT_SECONDS if isinstance(cause, EOFError | OSError) else 0)
            self.close()
            if not isinstance(cause, EOFError | OSError):
                raise
            raise RuntimeError(
                f"DataLoader worker {worker} exited unexpectedly, with code {self._processes[worker].exitcode}. It "
                "may have run out of memory. With `num_workers=0`, a fault in the data set shows in this process."
            ) from None
        self.owed.remove(worker)
        batch, error = pickle.loads(answer)
        if self._device.type != self._stand_in:
            batch = map_leaves(lambda x: x.to(self._device), batch)
        return worker, batch, error
