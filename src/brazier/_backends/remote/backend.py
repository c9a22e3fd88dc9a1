"""Sends traces to a server. Each signature and each trace is defined once, and then named by its number."""

from __future__ import annotations

import itertools
from collections import deque
from typing import Any

import numpy as np

from brazier._backends.recording import RecordingBackend, bounds_of
from brazier._backends.remote import protocol
from brazier._backends.remote.link import Link
from brazier._backends.trace import Trace
from brazier._core import dtypes, settings
from brazier._core.device import Device
from brazier._core.errors import DeviceError
from brazier._core.interrupts import uninterrupted
from brazier._ops.op import Array
from brazier._ops.signature import Signature, Spec
from brazier._ops.value import Value

# Small uploads travel with the trace that reads them.
_BATCH_BYTES = 64 << 10
#: The connections of a parent process. Collecting one would unregister its socket in the parent too.
_INHERITED: list[Link] = []


class _Session:
    """A connection, with the client's copy of what the server remembers for it."""

    def __init__(self, device: Device) -> None:
        self.link = Link(device)
        self.handles = itertools.count()
        #: The handles that died since the server last heard. A finalizer may add to it at any time.
        self.dropped: deque[int] = deque()
        #: How many handles are alive.
        self.held = 0
        self._defined: dict[Any, int] = {}
        self._weight = 0
        self._settings: tuple[Any, ...] = ()

    def take_dropped(self) -> list[int]:
        return [self.dropped.popleft() for _ in range(len(self.dropped))]

    def number_of(self, trace: Trace) -> int:
        """The server's number for a trace. What it does not know yet is queued."""
        if (now := (dtypes.default, settings.MATMUL_PRECISION)) != self._settings:
            self.link.queue("settings", *now)
            self._settings = now
        key = tuple(trace.log)
        if (number := self._defined.get(key)) is not None:
            return number
        if self._weight > protocol.FORGET_WEIGHT:
            self.link.queue("forget")
            self._defined, self._weight = {}, 0
        return self._define(key, "trace", [(self._number_of_op(each), *slots) for each, slots in trace.ops()])

    def _number_of_op(self, signature: Signature) -> int:
        if (number := self._defined.get(signature)) is not None:
            return number
        operands = [(spec.dtype, None if spec.weak else spec.shape) for spec in signature.inputs]
        return self._define(signature, "op", signature.op, signature.attrs, operands, len(signature.outputs))

    def _define(self, key: Any, *parts: Any) -> int:
        definition = protocol.pack(*parts)
        weight = protocol.weight(definition)
        if weight > protocol.MAX_MESSAGE_BYTES or self._weight + weight > protocol.MAX_WEIGHT:
            raise DeviceError(f"These ops take more than {protocol.MAX_MESSAGE_BYTES >> 20} MiB to describe.")
        self.link.queue("define", definition)
        self._weight += weight
        return self._defined.setdefault(key, len(self._defined))


class _Handle:
    """A tensor on the server, which frees it when this dies."""

    __slots__ = ("bounds", "number", "session")

    def __init__(self, session: _Session, bounds: tuple[int, int] | None = None) -> None:
        self.session = session
        self.number = next(session.handles)
        self.bounds = bounds
        session.held += 1

    def __del__(self) -> None:
        self.session.held -= 1
        self.session.dropped.append(self.number)


class RemoteBackend(RecordingBackend):
    def __init__(self, device: Device) -> None:
        self._session = _Session(device)
        super().__init__(device, _Handle)
        self.hardware = self.link.hardware
        self.lacks = frozenset(map(dtypes.named, self.link.lacks))
        #: Whether the server has work that no `synchronize` has waited for.
        self._is_behind = False

    @property
    def link(self) -> Link:
        return self._session.link

    def after_fork_in_child(self) -> None:
        super().after_fork_in_child()
        _INHERITED.append(self.link)
        self.link.failure = f"{self.device}: a forked child cannot use its parent's tensors. Pass it `cpu` tensors."
        self._is_behind = False

    def _connected(self) -> _Session:
        """After a loss, new tensors go on a new connection."""
        if self.link.failure is not None:
            self._session = _Session(self.device)
        self._is_behind = True
        return self._session

    def _computed(self, value: Value) -> Value:
        if (failure := super()._computed(value).buffer.session.link.failure) is not None:
            self._is_behind = self._is_behind and self.link.failure is None
            raise DeviceError(failure)
        return value

    def _advance(self, trace: Trace, *, is_early: bool = False) -> list[Exception]:
        is_recording, self._is_busy = self._is_busy, True
        if trace not in self._pending:
            return []
        values = trace.held()
        try:
            if values:
                self._queue(trace, values)
            else:
                self._retire(trace)
        except (DeviceError, TypeError) as error:
            for value in values:
                value.buffer, value.trace = error, None
            self._retire(trace)
            return [error]
        if is_recording and self.link.failure is None:
            self.link.send()
        return []

    def _queue(self, trace: Trace, values: list[Value]) -> None:
        for origin in {handle.session for handle in trace.inputs}:
            if origin.link.failure is not None:
                raise DeviceError(origin.link.failure)
        session = self._session if trace.inputs else self._connected()
        with uninterrupted():
            number, inputs = session.number_of(trace), [handle.number for handle in trace.inputs]
            for value in values:
                value.buffer, value.trace = _Handle(session), None
            # The inputs that only the trace held die here, so the server learns in time to overwrite them.
            self._retire(trace)
            kept = [value.slot for value in values]
            first = values[0].buffer.number
            session.link.queue("run", number, inputs, trace.numbers, kept, first, session.take_dropped())
            self._is_behind = True

    def _queue_drops(self) -> None:
        with uninterrupted():
            if dropped := self._session.take_dropped():
                self.link.queue("drop", dropped)

    def upload(self, array: Array, spec: Spec) -> Value:
        data = np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
        with self._lock:
            session = self._connected()
            handle = _Handle(session, bounds_of(array, spec))
            self._queue_drops()
            session.link.queue("upload", handle.number, spec.dtype, spec.shape)
            for start in range(0, len(data), protocol.PIECE_BYTES):
                session.link.queue("piece", data[start : start + protocol.PIECE_BYTES])
                if session.link.queued_bytes > _BATCH_BYTES:
                    session.link.send()
            return Value(spec, handle)

    def download(self, value: Value) -> Array:
        shape, dtype = value.spec.shape, value.spec.dtype
        with self._lock:
            handle = self._computed(value).buffer
            self._queue_drops()
            reply = self.link.request(shape.numel() * dtype.itemsize, "read", handle.number)
        return reply.result().view(dtype.numpy).reshape(shape)

    def bounds(self, value: Value) -> tuple[int, int] | None:
        return value.buffer.bounds if type(value.buffer) is _Handle else None

    def flush(self) -> None:
        with self._lock:
            super().flush()
            if self.link.failure is None and self.link.queued_bytes:
                self._queue_drops()
                self.link.queue("flush")
                self.link.send()

    def synchronize(self) -> None:
        with self._lock:
            super().synchronize()
            # A loss is reported once, if it took tensors. It must not stop a program that has moved to another device.
            if self.link.failure is not None and not self._session.held:
                return
            if not (self._is_behind or (self._session.dropped and self.link.failure is None)):
                return
            self._is_behind = False
            self._queue_drops()
            reply = self.link.request(0, "synchronize")
        reply.result()
