"""The `cuda` device: NVIDIA's GPUs, through their driver and NVRTC."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

from brazier._backends.driver import DriverBackend, Variant
from brazier._backends.stream import hold
from brazier._codegen.cpp import Source
from brazier._codegen.cuda import CudaPrinter
from brazier._core import settings
from brazier._core.device import Device
from brazier._core.threads import submitted
from brazier._kernels.gpu.hardware import Gpu
from brazier._native import INSTALLER
from brazier._ops.elementwise import COPY
from brazier._ops.signature import Signature, Spec, signature_of
from brazier._ops.value import Backend, Value
from brazier._runtime.cuda import compiler, exchange
from brazier._runtime.cuda.context import CudaContext, device_count
from brazier._runtime.cuda.vendors import Vendors
from brazier._runtime.driver.context import Handle
from brazier._runtime.pool import size_class


class CudaBackend(DriverBackend):
    context: CudaContext

    def __init__(self, device: Device) -> None:
        context = CudaContext(device.index or 0)
        gpu = Gpu(context.name, context.capability, context.processors, context.shared_bytes)
        super().__init__(device, context, gpu._replace(has_libraries=settings.VENDOR_LIBRARIES))
        if settings.VENDOR_LIBRARIES:
            self.libraries = Vendors(context.stream, self.pool)

    def source(self, variant: Variant) -> Source:
        return variant.source(CudaPrinter)

    def machine_code(self, texts: Iterable[str]) -> list[bytes]:
        return compiler.compile_all(texts, self.context.capability)

    def copy_out(self, value: Value, stream: int | None) -> tuple[int, Handle]:
        """A row-major copy for another library's stream: its address, and what keeps it there."""
        with self._lock:
            spec = value.spec
            if self._computed(value).buffer.order is not None:
                value = self._computed(self.run(signature_of(COPY, (tuple(range(len(spec.shape))),), spec), (value,)))
            self._verify()
            source, nbytes = self._computed(value).buffer, spec.shape.numel() * spec.dtype.itemsize
            block = self.pool.take(size_class(nbytes))
            self.pool.note_peak()
            return block.address, exchange.copy_out(self.context, block, source.address, nbytes, stream)

    def copy_in(self, address: int, spec: Spec, *, is_ordered: bool) -> Value:
        """A copy of another library's memory. `is_ordered` says that our stream already waits for its work."""
        nbytes = spec.shape.numel() * spec.dtype.itemsize
        with self._lock:
            block = self._block_for_input(nbytes)
            exchange.copy_in(self.context, block, address, nbytes, is_ordered=is_ordered)
            return hold(Value(spec), block)

    def estimate(self, signature: Signature) -> float:
        per_processor = 4e12 if any(spec.dtype.is_half for spec in signature.outputs) else 2e11
        return signature.seconds_at(self.context.processors * per_processor, 2e12)


@functools.cache
def available(type: str) -> list[Device]:
    return [Device("cuda", index) for index in range(device_count())]


def open_backend(device: Device) -> Backend:
    """Nearly any program keeps a GPU waiting for Python. So the recorder is compiled while the driver starts."""
    with ThreadPoolExecutor(1) as driver:
        opening = submitted(driver, CudaBackend, device)
        INSTALLER.hurry()
        return opening.result()
