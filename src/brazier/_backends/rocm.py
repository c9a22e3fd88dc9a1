"""The `rocm` device: AMD's GPUs, through HIP and hipRTC. Compiled, not run on hardware."""

from __future__ import annotations

import functools
from collections.abc import Iterable

from brazier._backends.driver import DriverBackend, Variant
from brazier._codegen.cpp import Source
from brazier._codegen.hip import HipPrinter
from brazier._core.device import Device
from brazier._kernels.gpu.hardware import Gpu
from brazier._ops.signature import Signature
from brazier._ops.value import Backend
from brazier._runtime.hip import compiler
from brazier._runtime.hip.context import HipContext, device_count


class RocmBackend(DriverBackend):
    context: HipContext

    def __init__(self, device: Device) -> None:
        context = HipContext(device.index or 0)
        gpu = Gpu(context.name, capability=0, processors=context.processors, shared_bytes=context.shared_bytes)
        super().__init__(device, context, gpu)

    def source(self, variant: Variant) -> Source:
        # A launch with long indices may have more tasks than one of HIP's grids has blocks.
        return variant._replace(any_grid=variant.any_grid or variant.needs_long_indices).source(HipPrinter)

    def machine_code(self, texts: Iterable[str]) -> list[bytes]:
        return compiler.compile_all(texts, self.context.architecture)

    def estimate(self, signature: Signature) -> float:
        return signature.seconds_at(self.context.processors * 2e11, 1e12)


@functools.cache
def available(type: str) -> list[Device]:
    return [Device("rocm", index) for index in range(device_count())]


def open_backend(device: Device) -> Backend:
    return RocmBackend(device)
