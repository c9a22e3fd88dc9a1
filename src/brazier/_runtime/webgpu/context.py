"""One open adapter: its buffers, its pipelines, and the queue that all of Brazier's work goes through."""

from __future__ import annotations

import contextlib
import functools
import itertools
import logging
import os
import time
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import wgpu
from wgpu.backends.wgpu_native.extras import set_instance_extras

from brazier._core.counters import COUNTERS
from brazier._core.errors import DeviceError, KernelError
from brazier._runtime.pool import Allocation

_LOG = logging.getLogger("brazier.compile")
_KINDS = ("DiscreteGPU", "IntegratedGPU", "Unknown", "CPU")
_WANTED = {"shader-f16", "shader-f64", "shader-int64", "subgroup"}
_USAGE = wgpu.BufferUsage.STORAGE | wgpu.BufferUsage.UNIFORM | wgpu.BufferUsage.COPY_SRC | wgpu.BufferUsage.COPY_DST
#: Copies to and from the host go through a buffer of their own size, so large ones are made in pieces.
_PIECE = 64 << 20


@functools.cache
def adapters() -> list[Any]:
    """The fastest kinds first. OpenGL shows the same hardware again, with less."""
    # Mesa's OpenGL driver makes its LLVM global, which crashes a later import of another, such as PyTorch's Triton.
    with contextlib.suppress(RuntimeError):  # The program has started wgpu itself.
        set_instance_extras(backends=["Primary"])
    found = [each for each in wgpu.gpu.enumerate_adapters_sync() if "GL" not in each.info["backend_type"]]
    return sorted(found, key=lambda each: _KINDS.index(each.info["adapter_type"]))


class Buffer:
    """Memory that is freed when this is dropped, even if bind groups still name it."""

    def __init__(self, raw: Any) -> None:
        self.raw = raw
        weakref.finalize(self, raw.destroy).atexit = False


#: A buffer of wgpu's, an offset and a size.
Span = tuple[Any, int, int]


class Pipeline(NamedTuple):
    raw: Any
    layout: Any


class Context:
    def __init__(self, adapter: Any, *, is_portable: bool) -> None:
        """With `is_portable`, it asks for no optional feature."""
        self.info = adapter.info
        self.features = set() if is_portable else _WANTED & adapter.features
        self._device = adapter.request_device_sync(required_features=sorted(self.features))
        self.limits = self._device.limits
        self._queue = self._device.queue
        self._process = os.getpid()
        self._numbers = itertools.count(1)
        #: By the numbers that stand for their addresses. No number is used twice.
        self.buffers: weakref.WeakValueDictionary[int, Buffer] = weakref.WeakValueDictionary()

    def enter(self) -> None:
        if os.getpid() != self._process:
            raise DeviceError('wgpu: a forked process cannot use its parent\'s GPU. Start it with "spawn".')

    def allocate(self, nbytes: int) -> Allocation:
        self.enter()
        if nbytes > self.limits["max-buffer-size"]:
            raise MemoryError
        try:
            buffer = Buffer(self._device.create_buffer(size=max(256, -(-nbytes // 16) * 16), usage=_USAGE))
        except wgpu.GPUError as error:
            raise MemoryError from error
        self.buffers[number := next(self._numbers)] = buffer
        return number, buffer

    def write(self, buffer: Buffer, array: np.ndarray[Any, Any]) -> None:
        """Queues a copy to the start of a buffer. The array may change at once."""
        self.enter()
        data = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        for at in range(0, len(data), _PIECE):
            piece = data[at : at + _PIECE]
            self._queue.write_buffer(buffer.raw, at, np.pad(piece, (0, -len(piece) % 4)) if len(piece) % 4 else piece)
            if len(piece) >= 1 << 20:  # Until a submission, wgpu keeps its copy.
                self._queue.submit([])

    def read(self, buffer: Any, offset: int, nbytes: int) -> np.ndarray[Any, Any]:
        """The bytes of a `Span`."""
        self.enter()
        data = np.empty(-(-nbytes // 4) * 4, np.uint8)
        for at in range(0, len(data), _PIECE):
            data[at : at + _PIECE] = self._queue.read_buffer(buffer, offset + at, min(_PIECE, len(data) - at))
        return data[:nbytes]

    def encoder(self) -> Any:
        self.enter()
        return self._device.create_command_encoder()

    def submit(self, encoder: Any) -> None:
        self._queue.submit([encoder.finish()])

    def dispatch(self, pipeline: Pipeline, spans: Sequence[Span], grid: Sequence[int]) -> None:
        """Submits one launch that nothing has checked yet."""
        try:
            commands = (encoder := self.encoder()).begin_compute_pass()
            commands.set_pipeline(pipeline.raw)
            commands.set_bind_group(0, self.bind(pipeline, spans))
            commands.dispatch_workgroups(*grid)
            commands.end()
            self.submit(encoder)
        except wgpu.GPUError as error:
            raise KernelError(f"wgpu refused a launch:\n{str(error)[:2000]}") from None

    def clear(self, buffer: Buffer) -> None:
        encoder = self.encoder()
        encoder.clear_buffer(buffer.raw)
        self.submit(encoder)

    def wait(self) -> None:
        self.enter()
        self._queue.on_submitted_work_done_sync()

    def compile(self, text: str, entry: str, kinds: Sequence[str]) -> Pipeline:
        """`kinds` has the type of each binding of group 0. Drivers keep their own caches of machine code."""
        self.enter()
        started, stage = time.perf_counter(), wgpu.ShaderStage.COMPUTE
        entries = [{"binding": n, "visibility": stage, "buffer": {"type": kind}} for n, kind in enumerate(kinds)]
        try:
            layout = self._device.create_bind_group_layout(entries=entries)
            raw = self._device.create_compute_pipeline(
                layout=self._device.create_pipeline_layout(bind_group_layouts=[layout]),
                compute={"module": self._device.create_shader_module(code=text), "entry_point": entry},
            )
        except wgpu.GPUError as error:
            raise KernelError(f"wgpu could not compile a kernel:\n{str(error)[:2000]}") from None
        COUNTERS.compiled += 1
        _LOG.info("wgpu compiled %d bytes of WGSL in %.3f s", len(text), time.perf_counter() - started)
        return Pipeline(raw, layout)

    def bind(self, pipeline: Pipeline, spans: Sequence[Span]) -> Any:
        entries = [
            {"binding": n, "resource": {"buffer": buffer, "offset": offset, "size": size}}
            for n, (buffer, offset, size) in enumerate(spans)
        ]
        return self._device.create_bind_group(layout=pipeline.layout, entries=entries)
