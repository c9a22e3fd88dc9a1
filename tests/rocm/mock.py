"""Stands in for HIP's runtime, with two GPUs. It is called through the bindings' own prototypes.

Queued work runs as late as it may, so a wait that is missing gives a wrong result. A call that breaks one of HIP's
rules fails, and is kept in `faults`.
"""

# ruff: noqa: N802

import collections
import ctypes
import functools
import hashlib
import itertools
import subprocess
import threading
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from brazier._runtime.hip.bindings import RUNTIME, Constant

ILLEGAL_ADDRESS, UNKNOWN = 700, 999
ERROR_NAMES = {ILLEGAL_ADDRESS: b"hipErrorIllegalAddress", UNKNOWN: b"hipErrorUnknown"}
MEMORY_BYTES = 256 << 20


@dataclass
class Stream:
    device: int
    queue: collections.deque = field(default_factory=collections.deque)
    captured: list | None = None

    def run_while(self, condition):
        assert self.captured is None, "a stream cannot be waited for during a capture"
        while condition():
            self.queue.popleft()()


@dataclass
class Event:
    is_timed: bool
    stream: Stream | None = None
    pending: int = 0
    milliseconds: int = 0


def compile_for_host(text, folder):
    """Stands in for hipRTC. A kernel's "machine code" is the path of a shared library."""
    path = folder / f"{hashlib.sha256(text.encode()).hexdigest()}.so"
    if not path.exists():
        options = ["-std=c++20", "-w", "-fwrapv", "-fno-strict-aliasing", "-shared", "-fPIC", "-fno-gnu-unique"]
        command = ["g++", *options, "-include", Path(__file__).with_name("emulation.h"), "-xc++", "-", "-o", path]
        result = subprocess.run(command, input=f"{text}\nDEFINE_CALLER", capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
    return bytes(path)


class MockHip:
    def __init__(self):
        self.calls, self.faults = collections.Counter(), []
        #: For a function's name, the status that its next call returns without doing anything.
        self.failures = {}
        self.last_error = 0
        #: Memory by address, and everything else by handle.
        self.memory, self.pinned, self.objects = {}, {}, {}
        self.grids = []
        self._handles, self._thread, self._clock = itertools.count(1), threading.local(), 0
        self.library = SimpleNamespace(**{name: self._export(name, *types) for name, types in RUNTIME.items()})

    def _export(self, name, result, *parameters):
        def call(*args):
            self.calls[name] += 1
            try:
                status = self.failures.pop(name, 0) or getattr(self, name)(*args) or 0
            except Exception as error:
                self.faults.append(f"{name}: {error!r}")
                status = UNKNOWN
            if status and name not in ("hipGetErrorName", "hipGetLastError", "hipEventQuery"):
                self.last_error = status
            return status

        # ctypes would leak a string that a callback returns, so the callback returns its address.
        callback = ctypes.CFUNCTYPE(ctypes.c_void_p if result is ctypes.c_char_p else result, *parameters)(call)
        return ctypes.cast(callback, ctypes.CFUNCTYPE(result, *parameters))

    def _new(self, out, thing):
        out[0] = handle = next(self._handles)
        self.objects[handle] = thing

    def _queue(self, handle, work):
        stream = self.objects[handle]
        assert stream.device == self._device, "the stream belongs to another GPU than this thread's"
        (stream.queue if stream.captured is None else stream.captured).append(work)

    def _destroy(self, table, key):
        streams = [each for each in self.objects.values() if isinstance(each, Stream) and each.device == self._device]
        assert not any(each.queue or each.captured is not None for each in streams), "queued work may still use it"
        del table[key]

    # Devices and errors

    @property
    def _device(self):
        return getattr(self._thread, "device", 0)

    def hipGetDeviceCount(self, out):
        out[0] = 2

    def hipSetDevice(self, index):
        self._thread.device = index

    def hipGetDevicePropertiesR0600(self, out, index):
        out[0].name, out[0].gcnArchName = b"Mock", (b"gfx1100", b"gfx90a:sramecc+:xnack-")[index]
        out[0].multiProcessorCount, out[0].sharedMemPerBlock = 4, 64 << 10

    def hipGetErrorName(self, status):
        return ctypes.cast(ERROR_NAMES[status], ctypes.c_void_p).value

    def hipGetLastError(self):
        status, self.last_error = self.last_error, 0
        return status

    # Memory

    @staticmethod
    def _allocate(table, out, nbytes):
        spare = np.full(nbytes + 256, 0xFF, np.uint8)
        array = spare[-spare.ctypes.data % 256 :][:nbytes]
        out[0], table[array.ctypes.data] = array.ctypes.data, array

    @staticmethod
    def _view(table, address, nbytes):
        (view,) = [x[address - at :][:nbytes] for at, x in table.items() if at <= address <= at + x.size - nbytes]
        return view

    def hipMalloc(self, out, nbytes):
        if nbytes + sum(x.size for x in self.memory.values()) > MEMORY_BYTES:
            return Constant.hipErrorOutOfMemory
        return self._allocate(self.memory, out, nbytes)

    def hipFree(self, address):
        self._destroy(self.memory, address)

    def hipHostMalloc(self, out, nbytes, flags):
        self._allocate(self.pinned, out, nbytes)

    def hipMemcpyHtoDAsync(self, address, host, nbytes, stream):
        target, source = self._view(self.memory, address, nbytes), self._view(self.pinned, host, nbytes)
        self._queue(stream, lambda: np.copyto(target, source))

    def hipMemcpyDtoHAsync(self, host, address, nbytes, stream):
        source = self._view(self.memory, address, nbytes)
        self._queue(stream, lambda: ctypes.memmove(host, source.ctypes.data, nbytes))

    def hipMemsetD8Async(self, address, byte, nbytes, stream):
        self._queue(stream, functools.partial(self._view(self.memory, address, nbytes).fill, byte))

    # Streams and events

    def hipStreamCreateWithFlags(self, out, flags):
        self._new(out, Stream(self._device))

    def hipStreamSynchronize(self, handle):
        stream = self.objects[handle]
        stream.run_while(lambda: stream.queue)

    def hipEventCreateWithFlags(self, out, flags):
        self._new(out, Event(is_timed=not flags & Constant.hipEventDisableTiming))

    def hipEventRecord(self, handle, stream):
        def happen():
            event.pending, event.milliseconds = event.pending - 1, self._clock

        event = self.objects[handle]
        event.stream, event.pending = self.objects[stream], event.pending + 1
        self._queue(stream, happen)

    def hipEventQuery(self, handle):
        return Constant.hipErrorNotReady if self.objects[handle].pending else 0

    def hipEventSynchronize(self, handle):
        event = self.objects[handle]
        event.stream.run_while(lambda: event.pending)

    def hipEventElapsedTime(self, out, *handles):
        start, end = events = [self.objects[each] for each in handles]
        assert all(each.is_timed and not each.pending for each in events)
        out[0] = end.milliseconds - start.milliseconds

    def hipEventDestroy(self, handle):
        self._destroy(self.objects, handle)

    # Kernels, which each take a millisecond, and graphs

    def hipModuleLoadData(self, out, code):
        self._new(out, ctypes.CDLL(ctypes.string_at(code).decode()))

    def hipModuleGetFunction(self, out, module, symbol):
        assert hasattr(self.objects[module], symbol.decode())
        self._new(out, (module, self._device))

    def hipModuleUnload(self, handle):
        self._destroy(self.objects, handle)

    def hipModuleLaunchKernel(self, function, blocks, y, z, threads, thread_y, thread_z, shared_bytes, *rest):
        def run():
            run_grid = self.objects[module].run_grid
            run_grid.restype = ctypes.c_bool
            assert run_grid(blocks, threads, shared_bytes, words), "a deadlock, or too little shared memory"
            self._clock += 1

        (stream, arguments, extra), (module, device) = rest, self.objects[function]
        assert (device, y, z, thread_y, thread_z, extra) == (self._device, 1, 1, 1, 1, None)
        assert 0 < threads <= 1024 and 0 < blocks * threads < 1 << 32
        words = ctypes.string_at(ctypes.c_void_p.from_address(arguments).value, self.objects[module].argument_bytes())
        self.grids.append(blocks)
        self._queue(stream, run)

    def hipStreamBeginCapture(self, handle, mode):
        assert self.objects[handle].captured is None
        self.objects[handle].captured = []

    def hipStreamEndCapture(self, handle, out):
        stream = self.objects[handle]
        self._new(out, stream.captured)
        stream.captured = None

    def hipGraphInstantiateWithFlags(self, out, graph, flags):
        self._new(out, tuple(self.objects[graph]))

    def hipGraphLaunch(self, graph, stream):
        for work in self.objects[graph]:
            self._queue(stream, work)

    def hipGraphDestroy(self, handle):
        assert isinstance(self.objects.pop(handle), list)

    def hipGraphExecDestroy(self, handle):
        assert isinstance(self.objects[handle], tuple)
        self._destroy(self.objects, handle)
