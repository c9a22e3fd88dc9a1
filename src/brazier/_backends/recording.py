"""What the devices that record share: ops go into a trace, which is cut and handed on when a result is needed."""

from __future__ import annotations

import contextlib
import copy
import math
import os
import threading
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any
from weakref import ref

from brazier._backends.trace import Trace
from brazier._core import profiling
from brazier._core.device import Device
from brazier._ops.op import Array
from brazier._ops.signature import NUMBERS, Signature, Spec
from brazier._ops.value import Backend, Value
from brazier._runtime.pool import Block

# In entries of the log. A long trace is cut before an op like its first.
_LONG, _TOO_LONG = 8192, 16384
# On a device that works while Python records, a trace may be cut after so many heavy ops. The choices are few, so that
# changing sizes make few new traces.
EARLY_CUTS = (4, 16, 64)
_SECONDS_PER_ENTRY, _SECONDS_WORTH_A_CUT = 1.2e-6, 120e-6
_MAX_BOUNDED_ELEMENTS = 1 << 22
_REENTERED = (
    "A signal handler or a finalizer used a tensor while its thread was in the middle of a tensor op. "
    "Set a flag there instead, and act on it in the loop."
)
NEVER_HELD = ref(Value(NUMBERS[int]))
_new = object.__new__


def bounds_of(array: Array, spec: Spec) -> tuple[int, int] | None:
    """The least and the greatest element of an upload, if they may serve as indices and are quick to find."""
    if spec.dtype.is_integer and 0 < array.size <= _MAX_BOUNDED_ELEMENTS:
        return int(array.min()), int(array.max())
    return None


class _Current(threading.local):
    trace: Trace | None = None


class RecordingBackend(Backend):
    records = True
    #: A trace is not cut early if the device needs more than so many times as long for it as Python did.
    most_work_per_cut = math.inf
    #: Nor if the work that is queued before it takes more than so many times as long.
    most_lead_per_cut = 3.0

    def __init__(self, device: Device) -> None:
        super().__init__(device)
        self._current = _Current()
        #: Every trace that has ops to run, oldest first, with the thread that records it.
        self._pending: dict[Trace, threading.Thread] = {}
        #: Whether a trace is half changed. The lock keeps other threads out, but not this one's signal handlers.
        self._is_busy = False
        self._lock = threading.RLock()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(
                before=self.before_fork, after_in_parent=self._lock.release, after_in_child=self.after_fork_in_child
            )

    def before_fork(self) -> None:
        """A child must not see a half-made change."""
        self._lock.acquire()

    def after_fork_in_child(self) -> None:
        self._lock._at_fork_reinit()  # type: ignore[attr-defined]

    def run(self, signature: Signature, inputs: Sequence[Any]) -> Any:
        """`_tensor.shortcuts` has the usual case of this written out, and must change with it."""
        with self._lock:
            if self._is_busy:
                raise RuntimeError(_REENTERED)
            self._is_busy, trace = True, self._current.trace
            try:
                if trace is None or trace.run is not None or signature.seconds or len(trace.log) >= trace.limit:
                    trace = self._trace_for(signature)
                entry: list[Any] = [signature]
                results = trace.results
                for x in inputs:
                    if type(x) is not Value:
                        if type(x) is not tuple:
                            trace.numbers.append(x)
                            continue
                        view, x = x
                        slot = x.slot if x.trace is trace else self._slot_of_input(trace, x)
                        entry.append(len(results))
                        results.append(NEVER_HELD)
                        trace.log += [view, slot]
                    elif x.trace is trace:
                        entry.append(x.slot)
                    elif type(x.buffer) is Block:
                        entry.append(trace.inputs.setdefault(x.buffer, ~len(trace.inputs)))
                    else:
                        entry.append(self._slot_of_input(trace, x))
                # `Value.__init__` is written out, since a call would be a sixth of the cost of this method.
                values = []
                for spec in signature.outputs:
                    value = _new(Value)
                    value.spec = spec
                    value.buffer = None
                    value.trace = trace
                    value.slot = len(results)
                    value.overwritten = 0
                    results.append(ref(value))
                    values.append(value)
                trace.log += entry
            except BaseException:
                if trace is not None:
                    trace.roll_back()
                raise
            finally:
                self._is_busy = False
            return values if signature.returns_list else value

    @contextlib.contextmanager
    def recording_into(self, trace: Trace | None) -> Iterator[None]:
        """Sets this thread's trace aside. Ops go into the given one, which never runs by itself, or into a new one."""
        outer, self._current.trace = self._current.trace, trace
        try:
            yield
        finally:
            self._current.trace = outer

    def adopt(self, trace: Trace) -> None:
        """Lets a trace that was given to `recording_into` run like any other. It is dropped if nothing is held."""
        with self._lock:
            if any(held() is not None for held in trace.results):
                self._pending[trace] = threading.current_thread()

    def _slot_of_input(self, trace: Trace, value: Value) -> int:
        if value.buffer is None:
            self._advance(value.trace)
        return trace.inputs.setdefault(self._computed(value).buffer, ~len(trace.inputs))

    def _trace_for(self, signature: Signature) -> Trace:
        """The trace that an op goes into. A cut depends only on the ops, so a loop is cut alike each time round."""
        trace, lead = self._current.trace, 0.0
        if trace is not None and trace.run is None:
            length = len(trace.log)
            if length >= _LONG and (length >= _TOO_LONG or signature.form is trace.log[0].form):
                self._advance(trace)
            elif signature.seconds and trace.heavy_ops in EARLY_CUTS and self._is_worth_cutting(trace):
                lead = max(trace.lead - length * _SECONDS_PER_ENTRY, 0) + trace.seconds
                self._advance(trace, is_early=True)
        if trace is None or trace.run is not None:
            if self._pending:
                self._drop_abandoned()
            trace = Trace()
            trace.lead = lead
            self._pending[trace] = threading.current_thread()
            self._current.trace = trace
        trace.limit = 0 if profiling.OPEN else _LONG
        if profiling.OPEN:
            trace.lines.append((len(trace.results), profiling.users_line()))
        trace.seconds += signature.seconds
        trace.heavy_ops += signature.seconds > 0
        return trace

    def _is_worth_cutting(self, trace: Trace) -> bool:
        """Whether the trace is worth a launch of its own, and the device would otherwise soon have nothing to do."""
        recording = len(trace.log) * _SECONDS_PER_ENTRY
        is_due = trace.lead <= self.most_lead_per_cut * recording
        return is_due and _SECONDS_WORTH_A_CUT <= trace.seconds <= self.most_work_per_cut * recording

    def _drop_abandoned(self) -> None:
        """Frees the inputs of the traces that ended threads left behind and that nobody can read."""
        living = set(threading.enumerate())
        for trace, thread in list(self._pending.items()):
            if thread not in living and trace.run is None and all(held() is None for held in trace.results):
                del self._pending[trace]

    def _computed(self, value: Value) -> Value:
        if value.buffer is None:
            self._execute(value.trace)
            if value.buffer is None:
                value.trace.compute(value)
        if isinstance(value.buffer, Exception):
            raise copy.copy(value.buffer).with_traceback(value.buffer.__traceback__)
        return value

    def flush(self) -> None:
        with self._lock:
            if self._current.trace is not None:
                self._execute(self._current.trace)

    def synchronize(self) -> None:
        with self._lock:
            if self._pending and (failures := [e for trace in list(self._pending) for e in self._execute(trace)]):
                raise copy.copy(failures[0])

    def _execute(self, trace: Trace) -> list[Exception]:
        if self._is_busy:
            raise RuntimeError(_REENTERED)
        try:
            return self._advance(trace)
        finally:
            self._is_busy = False

    @abstractmethod
    def _advance(self, trace: Trace, *, is_early: bool = False) -> list[Exception]:
        """Gives each value that is still held its buffer, or else an error, and retires the trace. Returns the errors.

        With `is_early`, nothing waits for the results yet.
        """

    def _retire(self, trace: Trace) -> None:
        del self._pending[trace]
        # Its own thread may still point at it, and will see that it has run.
        trace.run, trace.inputs = (), {}
