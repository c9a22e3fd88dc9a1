"""What GPUs share: a run is queued and Python goes on, so its index checks are looked at later."""

from __future__ import annotations

import copy
from abc import abstractmethod
from typing import Any
from weakref import ref

from brazier._backends.recording import RecordingBackend
from brazier._backends.stream import StreamBackend
from brazier._backends.trace import Trace
from brazier._core.device import Device
from brazier._core.errors import index_error
from brazier._core.native import native
from brazier._kernels.target import Target
from brazier._ops.op import Array
from brazier._ops.value import Value
from brazier._runtime.pool import Block, Pool

#: The most index checks in one plan.
MAX_CHECKS = 1 << 16


class QueuedBackend(StreamBackend):
    early_cuts = (4, 16, 40, 100)
    # The tape doubles Python's time, and a late cut would keep its tensors out of the backward pass's arena.
    enough_lead = (0.75, 1.5)

    def __init__(self, device: Device, target: Target, pool: Pool) -> None:
        super().__init__(device, target, pool)
        #: The latest run, if its index checks have not been looked at: its binding, and its results' blocks.
        self._unverified: tuple[Any, list[ref[Block]]] | None = None
        #: The traces that read a result which has since been found to depend on a bad index.
        self._spoiled: dict[Trace, IndexError] = {}

    @abstractmethod
    def wait(self) -> None:
        """Returns when the queue is empty."""

    @abstractmethod
    def failed_checks(self, count: int) -> list[int]:
        """Waits for the latest run's checks, and tells which of the first `count` flags are set. It clears them."""

    def verified(self, value: Value) -> Value:
        """The value, computed. It raises if that failed, or if it depends on a bad index."""
        self._computed(value)
        self._verify()
        return self._computed(value)

    def flush(self) -> None:
        """Until something waits, the next trace need not be cut early. So a steady step of training is one launch."""
        with self._lock:
            trace = self._current.trace
            seconds = 0 if trace is None or trace.run is not None else trace.seconds
            super().flush()
            self._lead += 3 * seconds  # A backward pass, which has no estimate, takes twice as long as the forward one.

    def download(self, value: Value) -> Array:
        with self._lock:
            self._lead = 0.0
            return super().download(self.verified(value))

    @native
    def synchronize(self) -> None:
        with self._lock:
            self._lead = 0.0
            RecordingBackend.synchronize(self)
            self.wait()
            if failures := self._verify():
                raise IndexError(*failures[0].args)

    @native
    def _inputs_of(self, trace: Trace) -> list[Block]:
        if trace in self._spoiled:
            raise self._spoiled[trace]
        return list(trace.inputs)

    @native
    def _before_start(self, trace: Trace) -> None:
        self._verify()
        if trace in self._spoiled:
            raise self._spoiled[trace]

    @native
    def _retire(self, trace: Trace) -> None:
        self._spoiled.pop(trace, None)
        StreamBackend._retire(self, trace)

    @native
    def _begin(self, trace: Trace) -> tuple[Any, ...]:
        values, blocks, binding, _ = run = StreamBackend._begin(self, trace)
        if values and binding.sizes.limits:
            self._unverified = binding, [ref(blocks[home]) for home in binding.table.homes]
        return run

    @native
    def _verify(self) -> list[IndexError]:
        """Waits for the latest run if it checks indices, and spoils whatever depends on a bad one."""
        if self._unverified is None:
            return []
        if self._unfinished is not None:  # Its flags mean nothing until all its launches are queued.
            self._execute(self._unfinished)
        failed = self.failed_checks(len(self._unverified[0].sizes.limits))
        (binding, blocks), self._unverified = self._unverified, None
        return self._spoil(binding, blocks, failed) if failed else []

    def _spoil(self, binding: Any, blocks: list[ref[Block]], failed: list[int]) -> list[IndexError]:
        errors: dict[Block, IndexError] = {}
        for check in failed:
            for held, output in zip(blocks, binding.plan.outputs, strict=True):
                if output.checks >> check & 1 and (block := held()) is not None:
                    errors[block] = index_error(binding.plan.checks[check][0], binding.sizes.limits[check])
                    if (value := block.holder()) is not None:
                        value.buffer = errors[block]
        for trace in self._pending:
            trace.limit = 0
            for block in errors.keys() & trace.inputs.keys():
                self._spoiled[trace] = errors[block]
                trace.inputs[copy.copy(errors[block])] = trace.inputs.pop(block)
        return list(errors.values())
