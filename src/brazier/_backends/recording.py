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
from brazier._core.mode import MODE
from brazier._core.native import hottest, is_atomic, native
from brazier._native import INSTALLER
from brazier._ops.op import Array
from brazier._ops.signature import NUMBERS, Signature, Spec
from brazier._ops.value import Backend, Value

# In entries of the log. A long trace is cut before an op like its first.
_LONG, _TOO_LONG = 8192, 16384
_SECONDS_PER_ENTRY, _SECONDS_WORTH_A_CUT = 1.2e-6, 120e-6
_MAX_BOUNDED_ELEMENTS = 1 << 22
_REENTERED = (
    "A signal handler or a finalizer used a tensor while its thread was in the middle of a tensor op. "
    "Set a flag there instead, and act on it in the loop."
)
_NEVER_HELD = ref(Value(NUMBERS[int]))
_new = object.__new__


def bounds_of(array: Array, spec: Spec) -> tuple[int, int] | None:
    """The least and the greatest element of an upload, if they may serve as indices and are quick to find."""
    if spec.dtype.is_integer and 0 < array.size <= _MAX_BOUNDED_ELEMENTS:
        return int(array.min()), int(array.max())
    return None


@hottest
def _can_read(trace: Trace, inputs: Sequence[Any], buffer_type: type) -> bool:
    """Whether each value is either the trace's own or stored."""
    for x in inputs:
        value = x[1] if type(x) is tuple else x
        if type(value) is Value and value.trace is not trace and type(value.buffer) is not buffer_type:
            return False
    return True


class _Current(threading.local):
    def __init__(self) -> None:
        self.trace: Trace | None = None


class RecordingBackend(Backend):
    __slots__ = ("_buffer_type", "_current", "_is_busy", "_lock", "_pending")
    #: On a device that works while Python records, a trace may be cut after so many heavy ops. The choices are few, so
    #: that changing sizes make few new traces.
    early_cuts: tuple[int, ...] = (4, 16, 64)
    #: A trace is not cut early if the device needs more than so many times as long for it as Python did.
    most_work_per_cut = math.inf
    #: Nor if the work that is queued before it lasts so many times as long as Python needs to reach the next choice.
    #: The second figure holds while gradients are enabled.
    enough_lead = (0.75, 0.75)

    def __init__(self, device: Device, buffer_type: type) -> None:
        super().__init__(device)
        #: Of what a stored value has.
        self._buffer_type = buffer_type
        self._current = _Current()
        #: An estimate of the device's time for the work that is queued before the next trace.
        self._lead = 0.0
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

    @hottest
    def _record(self, trace: Any, signature: Signature, inputs: Sequence[Any], has_lock: bool) -> Any:
        """Adds an op to a trace. Without the lock, it gives None unless that is all there is to do, and is safe."""
        if not has_lock and not (
            is_atomic()
            and trace is not None
            and trace.run is None
            and len(trace.log) < trace.limit
            and not self._is_busy
            and not (signature.seconds and trace.heavy_ops in self.early_cuts)
            and _can_read(trace, inputs, self._buffer_type)
        ):
            return None
        log, results, blocks = trace.log, trace.results, trace.inputs
        length, view_slot = len(log), len(results)
        try:
            for x in inputs:
                if type(x) is tuple:
                    value = x[1]
                    log.append(x[0])
                    log.append(value.slot if value.trace is trace else blocks.setdefault(value.buffer, ~len(blocks)))
                    results.append(_NEVER_HELD)
            log.append(signature)
            for x in inputs:
                if type(x) is Value:
                    log.append(x.slot if x.trace is trace else blocks.setdefault(x.buffer, ~len(blocks)))
                elif type(x) is tuple:
                    log.append(view_slot)
                    view_slot += 1
                else:
                    trace.numbers.append(x)
            values: Any = [] if signature.returns_list else None
            for spec in signature.outputs:
                value = _new(Value)
                value.spec = spec
                value.buffer = None
                value.trace = trace
                value.slot = len(results)
                value.overwritten = 0
                results.append(ref(value))
                if values is not None:
                    values.append(value)
        except BaseException:
            trace.roll_back(length)
            raise
        if signature.seconds:
            trace.seconds += signature.seconds
            trace.heavy_ops += 1
        return value if values is None else values

    @hottest
    def run(self, signature: Signature, inputs: Sequence[Any]) -> Any:
        # Named through the class, it is called directly. It always gives None while it is interpreted.
        result = RecordingBackend._record(self, self._current.trace, signature, inputs, False)
        return self._run_with_lock(signature, inputs) if result is None else result

    @native
    def _run_with_lock(self, signature: Signature, inputs: Sequence[Any]) -> Any:
        with self._lock:
            if self._is_busy:
                raise RuntimeError(_REENTERED)
            self._is_busy = True
            try:
                trace = self._trace_for(signature)
                if not _can_read(trace, inputs, self._buffer_type):
                    self._compute_inputs(trace, inputs)
                return self._record(trace, signature, inputs, True)
            finally:
                self._is_busy = False

    def _compute_inputs(self, trace: Trace, inputs: Sequence[Any]) -> None:
        bases = [x[1] if type(x) is tuple else x for x in inputs]
        values = [x for x in bases if type(x) is Value and x.trace is not trace]
        for value in values:
            if value.buffer is None:
                self._advance(value.trace)
        for value in values:  # Only now, as running one trace can show that another's results are errors.
            self._computed(value)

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

    @native
    def _trace_for(self, signature: Signature) -> Trace:
        """The trace that an op goes into. No cut depends on a clock, so a loop is cut alike each time round."""
        trace = self._current.trace
        if trace is not None and trace.run is None:
            length = len(trace.log)
            if length >= _LONG and (length >= _TOO_LONG or signature.form is trace.log[0].form):
                self._advance(trace)
            elif signature.seconds and trace.heavy_ops in self.early_cuts and self._is_worth_cutting(trace, signature):
                self._advance(trace, is_early=True)
                self._lead = max(trace.lead - length * _SECONDS_PER_ENTRY, 0) + trace.seconds
        if trace is None or trace.run is not None:
            if self._pending:
                self._drop_abandoned()
            INSTALLER.note_work(0 if trace is None else len(trace.log))
            trace = Trace()
            trace.lead, self._lead = self._lead, 0.0
            self._pending[trace] = threading.current_thread()
            self._current.trace = trace
        trace.limit = 0 if profiling.OPEN else _LONG
        if profiling.OPEN:
            trace.lines.append((len(trace.results), profiling.users_line()))
        return trace

    @native
    def _is_worth_cutting(self, trace: Trace, signature: Signature) -> bool:
        """Whether the trace is worth a launch of its own, and the device would otherwise soon have nothing to do."""
        recording = len(trace.log) * _SECONDS_PER_ENTRY
        if trace.seconds < _SECONDS_WORTH_A_CUT or trace.seconds > self.most_work_per_cut * recording:
            return False
        later = [ops for ops in self.early_cuts if ops > trace.heavy_ops]
        next_cut = later[0] if later else 4 * trace.heavy_ops
        return trace.lead <= self.enough_lead[MODE.enabled] * recording * next_cut / trace.heavy_ops

    def _drop_abandoned(self) -> None:
        """Frees the inputs of the traces that ended threads left behind and that nobody can read."""
        living = set(threading.enumerate())
        for trace, thread in list(self._pending.items()):
            if thread not in living and trace.run is None and all(held() is None for held in trace.results):
                del self._pending[trace]

    @native
    def _computed(self, value: Value) -> Value:
        if value.buffer is None:
            self._execute(value.trace)
            if value.buffer is None:
                value.trace.compute(value)
        if isinstance(value.buffer, Exception):
            raise copy.copy(value.buffer).with_traceback(value.buffer.__traceback__)
        return value

    @native
    def flush(self) -> None:
        with self._lock:
            if self._current.trace is not None:
                self._execute(self._current.trace)

    @native
    def synchronize(self) -> None:
        with self._lock:
            if self._pending and (failures := [e for trace in list(self._pending) for e in self._execute(trace)]):
                raise copy.copy(failures[0])

    @native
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

    @native
    def _retire(self, trace: Trace) -> None:
        self._pending.pop(trace)
        # Its own thread may still point at it, and will see that it has run. What goes now goes while the device works.
        trace.run, trace.inputs, trace.results = (), {}, []
