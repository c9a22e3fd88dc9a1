"""One open adapter as a device."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from brazier import _lang as lang
from brazier._backends.plans import Table
from brazier._backends.queued import MAX_CHECKS, QueuedBackend
from brazier._backends.webgpu.adapters import features_of, processors_of
from brazier._backends.webgpu.bindings import ALIGNMENT, Arrangement
from brazier._backends.webgpu.runs import Binding, Code, Executable
from brazier._backends.webgpu.sources import Sources
from brazier._codegen import wgsl
from brazier._core import dtypes, settings
from brazier._core.counters import COUNTERS
from brazier._core.device import Device
from brazier._core.memo import Memo
from brazier._core.shapes import inverse_permutation
from brazier._fusion.planner import Plan
from brazier._kernels.gpu.hardware import Gpu
from brazier._kernels.gpu.target import GpuTarget
from brazier._kernels.launch import Kernel, Launch
from brazier._ops.op import Array
from brazier._ops.signature import Signature, Spec
from brazier._runtime.pool import Allocation, Block, Pool, size_class
from brazier._runtime.webgpu.context import Context

_DIALECT = lang.Dialect(dtypes.int32, has_math=True)
#: All that decides a kernel's source.
_Variant = tuple[Kernel, tuple[wgsl.Binding, ...]]


class WebGpuBackend(QueuedBackend):
    def __init__(self, device: Device, adapter: Any) -> None:
        self.context = context = Context(adapter, is_portable=settings.WGPU_PORTABLE)
        self.features = features = features_of(context)
        kind = ", which runs on the CPU" * (context.info["adapter_type"] == "CPU")
        self.hardware = f"{context.info['device']} through {context.info['backend_type']}{kind}"
        self.lacks = frozenset([] if features.has_float64 else [dtypes.float64])
        self._processors = processors_of(context)
        limits = (features.shared_bytes, features.threads, features.bindings)
        gpu = Gpu(
            self.hardware, 0, self._processors, *limits, adds_float64=not features.has_float64, has_addresses=False
        )
        super().__init__(device, GpuTarget(gpu), Pool(str(device), context.allocate))
        self._codes: Memo[_Variant, Code] = Memo(1 << 12)
        self.flags = context.allocate(4 * MAX_CHECKS)
        #: The temporaries of all plans, and where buffers are gathered if a launch has too many.
        self.arena, self.gathering = context.allocate(0), context.allocate(0)
        self.sources = Sources(self)

    def _shader(self, kernel: Kernel, bindings: tuple[wgsl.Binding, ...]) -> wgsl.Shader:
        function = kernel.build(_DIALECT)
        shader = wgsl.print_wgsl(function, bindings, self.features)
        for stage, report in (("ir", function), ("code", shader.text)):
            if stage in settings.DEBUG:
                settings.show(stage, str(report))
        return shader

    def _compiled(self, shader: wgsl.Shader, bindings: tuple[wgsl.Binding, ...]) -> Code:
        kinds = ["uniform"]
        for binding, is_writable in zip(bindings, shader.writable, strict=True):
            kinds += ["storage" if is_writable else "read-only-storage"] * binding.windows
        return Code(shader, self.context.compile(shader.text, wgsl.ENTRY, kinds))

    def codes(self, launches: Sequence[Launch], arrangements: Sequence[Arrangement]) -> list[Code]:
        variants = [(launch.kernel, each.bindings) for launch, each in zip(launches, arrangements, strict=True)]
        known = {variant: self._codes[variant] for variant in variants if variant in self._codes}
        for variant in variants:
            if variant not in known:
                known[variant] = self._codes.keep(variant, self._compiled(self._shader(*variant), variant[1]))
        return [known[variant] for variant in variants]

    def compile(self, plan: Plan, table: Table) -> Executable:
        return Executable(plan, table, self)

    def _at_least(self, memory: Allocation, nbytes: int) -> Allocation:
        return memory if nbytes <= memory[1].raw.size else self.pool.reserve(size_class(nbytes))

    def start(self, binding: Binding, addresses: list[int], numbers: list[Any]) -> Binding:
        self.arena = self._at_least(self.arena, binding.sizes.arena_bytes + ALIGNMENT)
        self.gathering = self._at_least(self.gathering, binding.gathered_bytes)
        binding.start(addresses, numbers)
        COUNTERS.launched += len(binding.plan.launches)
        return binding

    def write(self, block: Block, array: Array) -> None:
        self.context.write(block.owner, array)

    def clear(self, block: Block) -> None:
        self.context.clear(block.owner)

    def read(self, block: Block, spec: Spec) -> Array:
        order = block.order or range(len(spec.shape))
        data = self.context.read(block.owner.raw, 0, spec.shape.numel() * spec.dtype.itemsize)
        stored = data.view(spec.dtype.numpy).reshape([spec.shape[dim] for dim in order])
        return stored if block.order is None else stored.transpose(inverse_permutation(block.order)).copy()

    def wait(self) -> None:
        self.context.wait()

    def failed_checks(self, count: int) -> list[int]:
        failed = self.context.read(self.flags[1].raw, 0, 4 * count).view(np.int32).nonzero()[0].tolist()
        if failed:
            self.context.clear(self.flags[1])
        return failed

    def estimate(self, signature: Signature) -> float:
        return signature.seconds_at(self._processors * 5e10, self._processors * 4e9, 1 << 24)
