"""One open GPU: its memory, its loaded kernels, and the stream that all of Brazier's work goes through."""

from __future__ import annotations

import ctypes
import functools
import itertools
import os
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from cuda.bindings import driver

from brazier._core.errors import DeviceError
from brazier._runtime.pool import Allocation

_ATTRIBUTE = driver.CUdevice_attribute


def checked(result: tuple[Any, ...]) -> Any:
    """What a driver call returned. Raises if it failed."""
    if result[0]:
        if result[0] == driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
            raise MemoryError("The GPU is out of memory.")
        raise DeviceError(f"The CUDA driver failed with {result[0].name}.")
    return result[1] if len(result) == 2 else result[1:]


@functools.cache
def _native(name: str, arguments: int) -> Any:
    """A driver function as plain C. The bindings run Python code after a call, in which Ctrl-C could land."""
    library = ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    return ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * arguments)((name, library))


def _queue(receipts: list[Any], name: str, *args: int) -> None:
    """Makes a driver call and appends to `receipts` in one step, which Ctrl-C cannot split."""
    receipts.extend(itertools.starmap(_native(name, len(args)), (args,)))
    if receipts[-1]:
        checked((driver.CUresult(receipts.pop()),))


@functools.cache
def device_count() -> int:
    try:
        checked(driver.cuInit(0))
    except Exception as error:  # The bindings raise their own kinds when the driver's library is missing.
        raise DeviceError(f"cuda: no NVIDIA GPU with a working driver was found ({error}).") from None
    return checked(driver.cuDeviceGetCount())


class Handle:
    """Something of the driver's that is released when nothing refers to it any more."""

    def __init__(self, context: Context, raw: Any, release: Callable[[Any], Any]) -> None:
        self.raw = raw
        # Not at once: work in flight may still use it, and the collector may run in the middle of a capture.
        weakref.finalize(self, context.unused.append, (release, raw)).atexit = False


class Context:
    def __init__(self, index: int) -> None:
        device = checked(driver.cuDeviceGet(index))

        def attribute(name: str) -> int:
            return checked(driver.cuDeviceGetAttribute(getattr(_ATTRIBUTE, f"CU_DEVICE_ATTRIBUTE_{name}"), device))

        self.name = checked(driver.cuDeviceGetName(128, device)).split(b"\0")[0].decode()
        self.capability = 10 * attribute("COMPUTE_CAPABILITY_MAJOR") + attribute("COMPUTE_CAPABILITY_MINOR")
        if self.capability < 75:
            raise DeviceError(f"cuda: {self.name} has compute capability {self.capability / 10}, and 7.5 is needed.")
        self.processors = attribute("MULTIPROCESSOR_COUNT")
        self.shared_bytes = attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")
        self._raw = checked(driver.cuDevicePrimaryCtxRetain(device))
        self.unused: list[tuple[Callable[[Any], Any], Any]] = []
        self._process = os.getpid()
        self.enter()
        self.stream = checked(driver.cuStreamCreate(driver.CUstream_flags.CU_STREAM_NON_BLOCKING))

    def enter(self) -> None:
        """Makes this the calling thread's GPU."""
        if os.getpid() != self._process:
            raise DeviceError('cuda: a forked process cannot use its parent\'s GPU. Start it with "spawn".')
        checked(driver.cuCtxSetCurrent(self._raw))

    def wait(self) -> None:
        """Waits for the stream, and releases what was dropped before that."""
        self.enter()
        dropped = len(self.unused)
        checked(driver.cuStreamSynchronize(self.stream))
        for _ in range(min(dropped, len(self.unused))):  # A signal handler may have waited too.
            release, raw = self.unused.pop(0)
            checked(release(raw))

    def allocate(self, nbytes: int) -> Allocation:
        if nbytes >= 1 << 62:
            raise MemoryError
        self.enter()
        if self.unused:
            self.wait()
        address = checked(driver.cuMemAlloc(max(nbytes, 1)))
        return int(address), Handle(self, address, driver.cuMemFree)

    def host_words(self, count: int) -> np.ndarray[Any, Any]:
        """int32s in host memory that kernels can write at the same address. They last as long as the process."""
        address = checked(driver.cuMemHostAlloc(4 * count, driver.CU_MEMHOSTALLOC_DEVICEMAP))
        return np.ctypeslib.as_array((ctypes.c_int32 * count).from_address(int(address)))

    def send(self, address: int, host: int, nbytes: int) -> None:
        """Queues a copy. The driver stages pageable memory before it returns, so the host's may change at once."""
        if nbytes:
            checked(driver.cuMemcpyHtoDAsync(address, host, nbytes, self.stream))

    def clear(self, address: int, nbytes: int) -> None:
        checked(driver.cuMemsetD8Async(address, 0, nbytes, self.stream))

    def receive(self, host: int, address: int, nbytes: int) -> None:
        if nbytes:
            checked(driver.cuMemcpyDtoHAsync(host, address, nbytes, self.stream))
        self.wait()

    def load(self, code: bytes, symbol: str, shared_bytes: int) -> tuple[Any, Handle]:
        """A kernel, and the module that has to outlive it."""
        module = checked(driver.cuModuleLoadData(code))
        function = checked(driver.cuModuleGetFunction(module, symbol.encode()))
        limit = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        checked(driver.cuFuncSetAttribute(function, limit, shared_bytes))
        return function, Handle(self, module, driver.cuModuleUnload)

    def launch(
        self, function: Any, blocks: int, threads: int, shared_bytes: int, arguments: int, receipts: list[Any]
    ) -> None:
        """`arguments` is the address of an array with the address of each argument."""
        config = self._config
        config.gridDimX, config.blockDimX, config.sharedMemBytes = blocks, threads, shared_bytes
        _queue(receipts, "cuLaunchKernelEx", config.getPtr(), int(function), arguments, 0)

    @functools.cached_property
    def _config(self) -> Any:
        config = driver.CUlaunchConfig()
        config.gridDimY = config.gridDimZ = config.blockDimY = config.blockDimZ = 1
        config.hStream = self.stream
        if self.capability >= 90:  # See `await_earlier_kernels` in cuda.cuh.
            overlap = driver.CUlaunchAttribute()
            overlap.id = driver.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
            overlap.value.programmaticStreamSerializationAllowed = 1
            config.attrs, config.numAttrs = [overlap], 1
        return config

    def capture(self, launch_all: Callable[[], None]) -> Handle:
        """A graph of the launches that a function makes. They do not run."""
        checked(driver.cuStreamBeginCapture(self.stream, driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED))
        try:
            launch_all()
        finally:
            graph = checked(driver.cuStreamEndCapture(self.stream))
        try:
            return Handle(self, checked(driver.cuGraphInstantiate(graph, 0)), driver.cuGraphExecDestroy)
        finally:
            driver.cuGraphDestroy(graph)

    def replay(self, graph: Handle, receipts: list[Any]) -> None:
        _queue(receipts, "cuGraphLaunch", int(graph.raw), int(self.stream))

    def time(self, launches: Sequence[Callable[[], None]], receipts: list[Any]) -> list[float]:
        """The seconds that each launch takes. They run as a graph, so that none waits for Python."""
        events = [
            Handle(self, checked(driver.cuEventCreate(0)), driver.cuEventDestroy) for _ in range(len(launches) + 1)
        ]

        def launch_all() -> None:
            for event, launch in itertools.zip_longest(events, launches):
                visible = driver.CUevent_record_flags.CU_EVENT_RECORD_EXTERNAL
                checked(driver.cuEventRecordWithFlags(event.raw, self.stream, visible))
                if launch is not None:
                    launch()

        graph = self.capture(launch_all)
        self.replay(graph, receipts)
        self.wait()
        return [checked(driver.cuEventElapsedTime(a.raw, b.raw)) / 1e3 for a, b in itertools.pairwise(events)]
