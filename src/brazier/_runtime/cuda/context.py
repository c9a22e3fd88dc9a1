"""One open NVIDIA GPU."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

from cuda.bindings import driver

from brazier._core.errors import DeviceError
from brazier._core.native import native
from brazier._runtime.cuda import tensor_maps
from brazier._runtime.cuda.calls import checked, plain, require_success
from brazier._runtime.driver.context import Code, Context, Handle, Progress, queue
from brazier._runtime.pool import Allocation

_ATTRIBUTE = driver.CUdevice_attribute


@functools.cache
def device_count() -> int:
    try:
        checked(driver.cuInit(0))
    except Exception as error:  # The bindings raise their own kinds when the driver's library is missing.
        raise DeviceError(f"cuda: no NVIDIA GPU with a working driver was found ({error}).") from None
    return checked(driver.cuDeviceGetCount())


class CudaContext(Context):
    pageable_bytes = 64 << 10

    def __init__(self, index: int) -> None:
        super().__init__()
        device = checked(driver.cuDeviceGet(index))

        def attribute(name: str) -> int:
            return checked(driver.cuDeviceGetAttribute(getattr(_ATTRIBUTE, f"CU_DEVICE_ATTRIBUTE_{name}"), device))

        self.name = checked(driver.cuDeviceGetName(128, device)).split(b"\0")[0].decode()
        self.capability = 10 * attribute("COMPUTE_CAPABILITY_MAJOR") + attribute("COMPUTE_CAPABILITY_MINOR")
        if self.capability < 75:
            raise DeviceError(f"cuda: {self.name} has compute capability {self.capability / 10}, and 7.5 is needed.")
        self.processors = attribute("MULTIPROCESSOR_COUNT")
        self.shared_bytes = attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")
        self._raw = int(checked(driver.cuDevicePrimaryCtxRetain(device)))
        self._set_current, self._await_stream = plain("cuCtxSetCurrent", 1), plain("cuStreamSynchronize", 1)
        self._launch, self._launch_graph = plain("cuLaunchKernelEx", 4), plain("cuGraphLaunch", 2)
        self._send, self._receive = plain("cuMemcpyHtoDAsync_v2", 4), plain("cuMemcpyDtoHAsync_v2", 4)
        self._place, self._await_mark = plain("cuEventRecord", 2), plain("cuEventSynchronize", 1)
        self.enter()
        self.stream = int(checked(driver.cuStreamCreate(driver.CUstream_flags.CU_STREAM_NON_BLOCKING)))

    @native
    def enter(self) -> None:
        if self._is_forked:
            raise DeviceError('cuda: a forked process cannot use its parent\'s GPU. Start it with "spawn".')
        require_success(self._set_current(self._raw))

    @native
    def _synchronize(self) -> None:
        require_success(self._await_stream(self.stream))

    def _check(self, result: Any) -> None:
        checked(result)

    def _allocate(self, nbytes: int) -> Allocation:
        address = checked(driver.cuMemAlloc(nbytes))
        return int(address), Handle(self, address, driver.cuMemFree)

    def pin(self, nbytes: int, *, for_kernels: bool) -> int:
        return int(checked(driver.cuMemHostAlloc(nbytes, driver.CU_MEMHOSTALLOC_DEVICEMAP if for_kernels else 0)))

    def send(self, address: int, host: int, nbytes: int) -> None:
        if nbytes:
            require_success(self._send(address, host, nbytes, self.stream))

    def clear(self, address: int, nbytes: int) -> None:
        checked(driver.cuMemsetD8Async(address, 0, nbytes, self.stream))

    def receive(self, host: int, address: int, nbytes: int) -> None:
        if nbytes:
            require_success(self._receive(host, address, nbytes, self.stream))
        self.wait()

    def new_mark(self) -> int:
        return int(checked(driver.cuEventCreate(driver.CUevent_flags.CU_EVENT_DISABLE_TIMING)))

    def place(self, mark: int) -> None:
        require_success(self._place(mark, self.stream))

    def has_passed(self, mark: int) -> bool:
        return not driver.cuEventQuery(mark)[0]

    def wait_for(self, mark: int) -> None:
        require_success(self._await_mark(mark))

    def encode_map(self, sizes: tuple[int, ...], strides: tuple[int, ...], box: tuple[int, ...]) -> list[int]:
        return tensor_maps.encode(sizes, strides, box)

    def load(self, code: bytes, symbol: str, shared_bytes: int) -> tuple[Any, Handle]:
        module = checked(driver.cuModuleLoadData(code))
        function = checked(driver.cuModuleGetFunction(module, symbol.encode()))
        limit = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        checked(driver.cuFuncSetAttribute(function, limit, shared_bytes))
        return int(function), Handle(self, module, driver.cuModuleUnload)

    @native
    def launch(self, code: Code, blocks: int, arguments: int, receipts: list[Any]) -> None:
        config = self._config
        config.gridDimX, config.blockDimX, config.sharedMemBytes = blocks, code.threads, code.shared_bytes
        config.numAttrs = int(code.overlaps and self.capability >= 90)
        queue(receipts, require_success, self._launch, config.getPtr(), code.function, arguments, 0)

    @functools.cached_property
    def _config(self) -> Any:
        config = driver.CUlaunchConfig()
        config.gridDimY = config.gridDimZ = config.blockDimY = config.blockDimZ = 1
        config.hStream = self.stream
        overlap = driver.CUlaunchAttribute()  # See `await_earlier_kernels` in cuda.cuh.
        overlap.id = driver.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
        overlap.value.programmaticStreamSerializationAllowed = 1
        config.attrs = [overlap]
        return config

    def capture(self, launch_all: Callable[[], None]) -> Handle:
        checked(driver.cuStreamBeginCapture(self.stream, driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED))
        graph = None
        try:
            try:
                launch_all()
            finally:
                graph = checked(driver.cuStreamEndCapture(self.stream))
            return Handle(self, checked(driver.cuGraphInstantiate(graph, 0)), driver.cuGraphExecDestroy)
        finally:
            if graph is not None:
                driver.cuGraphDestroy(graph)

    def replay(self, graph: Handle, receipts: list[Any]) -> None:
        queue(receipts, require_success, self._launch_graph, int(graph.raw), self.stream)

    def time(self, launches: Sequence[Callable[[list[Any]], None]], progress: Progress) -> list[float]:
        """They run as a graph, so that none waits for Python."""
        events = [
            Handle(self, checked(driver.cuEventCreate(0)), driver.cuEventDestroy) for _ in range(len(launches) + 1)
        ]

        def launch_all() -> None:
            for event, launch in itertools.zip_longest(events, launches):
                visible = driver.CUevent_record_flags.CU_EVENT_RECORD_EXTERNAL
                checked(driver.cuEventRecordWithFlags(event.raw, self.stream, visible))
                if launch is not None:
                    launch([])

        graph = self.capture(launch_all)
        self.replay(graph, progress.replayed)
        self.wait()
        return [checked(driver.cuEventElapsedTime(a.raw, b.raw)) / 1e3 for a, b in itertools.pairwise(events)]
