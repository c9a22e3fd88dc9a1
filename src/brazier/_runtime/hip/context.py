"""One open AMD GPU."""

from __future__ import annotations

import ctypes
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

from brazier._core.errors import DeviceError, KernelError
from brazier._runtime.driver.context import Code, Context, Handle, Progress, queue
from brazier._runtime.hip.bindings import Constant, check, library, result_of
from brazier._runtime.pool import Allocation

#: HIP's limit on the threads of all blocks of a launch.
_MAX_GRID_THREADS = (1 << 32) - 1


@functools.cache
def device_count() -> int:
    hip = library()
    try:
        return result_of(hip.hipGetDeviceCount)
    except DeviceError as error:
        raise DeviceError(
            f"rocm: no AMD GPU was found. It needs the amdgpu driver, and access to /dev/kfd and /dev/dri. {error}"
        ) from None


class HipContext(Context):
    pageable_bytes = 0

    def __init__(self, index: int) -> None:
        super().__init__()
        self._hip, self._index = library(), index
        properties = result_of(self._hip.hipGetDevicePropertiesR0600, index)
        #: With the features that machine code has to match, as in `gfx90a:sramecc+:xnack-`.
        self.architecture: str = properties.gcnArchName.decode()
        self.name = f"{properties.name.decode()} ({self.architecture.partition(':')[0]})"
        self.processors: int = properties.multiProcessorCount
        self.shared_bytes: int = properties.sharedMemPerBlock
        self.enter()
        self.stream = result_of(self._hip.hipStreamCreateWithFlags, Constant.hipStreamNonBlocking)

    def enter(self) -> None:
        if self._is_forked:
            raise DeviceError('rocm: a forked process cannot use its parent\'s GPU. Start it with "spawn".')
        check(self._hip.hipSetDevice(self._index))

    def _synchronize(self) -> None:
        check(self._hip.hipStreamSynchronize(self.stream))

    def _check(self, result: int) -> None:
        check(result)

    def _allocate(self, nbytes: int) -> Allocation:
        address = result_of(self._hip.hipMalloc, nbytes)
        return address, Handle(self, address, self._hip.hipFree)

    def pin(self, nbytes: int, *, for_kernels: bool) -> int:
        # The GPU's cache could hold back writes to memory that is not coherent.
        shared = Constant.hipHostMallocMapped | Constant.hipHostMallocCoherent
        return result_of(self._hip.hipHostMalloc, nbytes, shared if for_kernels else Constant.hipHostMallocDefault)

    def send(self, address: int, host: int, nbytes: int) -> None:
        if nbytes:
            check(self._hip.hipMemcpyHtoDAsync(address, host, nbytes, self.stream))

    def clear(self, address: int, nbytes: int) -> None:
        check(self._hip.hipMemsetD8Async(address, 0, nbytes, self.stream))

    def receive(self, host: int, address: int, nbytes: int) -> None:
        if nbytes:
            check(self._hip.hipMemcpyDtoHAsync(host, address, nbytes, self.stream))
        self.wait()

    def new_mark(self) -> int:
        return result_of(self._hip.hipEventCreateWithFlags, Constant.hipEventDisableTiming)

    def place(self, mark: int) -> None:
        check(self._hip.hipEventRecord(mark, self.stream))

    def has_passed(self, mark: int) -> bool:
        status = self._hip.hipEventQuery(mark)
        if status == Constant.hipErrorNotReady:
            return False
        check(status)
        return True

    def wait_for(self, mark: int) -> None:
        check(self._hip.hipEventSynchronize(mark))

    def load(self, code: bytes, symbol: str, shared_bytes: int) -> tuple[int, Handle]:
        if shared_bytes > self.shared_bytes:
            raise KernelError(
                f"A kernel needs {shared_bytes} bytes of shared memory, but {self.name} has {self.shared_bytes}."
            )
        # HIP may read the code later than this call, so that is kept for as long as the module.
        raw = result_of(self._hip.hipModuleLoadData, code)
        module = Handle(self, (raw, code), lambda held: self._hip.hipModuleUnload(held[0]))
        return result_of(self._hip.hipModuleGetFunction, raw, symbol.encode()), module

    def launch(self, code: Code, blocks: int, arguments: int, receipts: list[Any]) -> None:
        """Blocks beyond `_MAX_GRID_THREADS` are left out, so a kernel with that many must run on any grid."""
        sizes = (min(blocks, _MAX_GRID_THREADS // code.threads), 1, 1, code.threads, 1, 1, code.shared_bytes)
        queue(receipts, check, self._hip.hipModuleLaunchKernel, code.function, *sizes, self.stream, arguments, None)

    def capture(self, launch_all: Callable[[], None]) -> Handle:
        hip, graph = self._hip, ctypes.c_void_p()
        check(hip.hipStreamBeginCapture(self.stream, Constant.hipStreamCaptureModeRelaxed))
        try:
            try:
                launch_all()
            finally:
                check(hip.hipStreamEndCapture(self.stream, graph))
            return Handle(self, result_of(hip.hipGraphInstantiateWithFlags, graph, 0), hip.hipGraphExecDestroy)
        finally:
            if graph:
                hip.hipGraphDestroy(graph)

    def replay(self, graph: Handle, receipts: list[Any]) -> None:
        queue(receipts, check, self._hip.hipGraphLaunch, graph.raw, self.stream)

    def time(self, launches: Sequence[Callable[[list[Any]], None]], progress: Progress) -> list[float]:
        """HIP cannot time the events of a graph. So a short kernel's figure includes the wait for Python."""
        hip = self._hip
        events = [
            Handle(self, result_of(hip.hipEventCreateWithFlags, Constant.hipEventDefault), hip.hipEventDestroy)
            for _ in range(len(launches) + 1)
        ]
        self.place(events[0].raw)
        for launch, event in zip(launches, events[1:], strict=True):
            launch(progress.launched)
            self.place(event.raw)
        self.wait()
        return [result_of(hip.hipEventElapsedTime, a.raw, b.raw) / 1e3 for a, b in itertools.pairwise(events)]
