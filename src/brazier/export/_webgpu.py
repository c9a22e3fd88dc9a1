"""The `webgpu` target: a plan's shaders, with only the features and limits that every adapter has.

All tensors lie in a few buffers, and a kernel is told where. So no launch has too many bindings.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from brazier import _lang as lang
from brazier._capture import ExportedProgram, ExportError
from brazier._codegen import wgsl
from brazier._core import dtypes
from brazier._core.sizes import round_up
from brazier._kernels.gpu.hardware import Gpu
from brazier._kernels.gpu.target import GpuTarget
from brazier._kernels.launch import Buffer, Kernel, Launch
from brazier.export import _javascript
from brazier.export._arena import arena_for, joined, most_alive
from brazier.export._planning import Planned, planned
from brazier.export._report import Report

_FEATURES = wgsl.PORTABLE._replace(estimates_quotients=True)
#: A laptop's GPU. The number of its processors only decides how finely work is divided.
_GPU = Gpu("WebGPU", 0, 16, _FEATURES.shared_bytes, _FEATURES.threads, 40, adds_float64=True, has_addresses=False)
_DIALECT = lang.Dialect(dtypes.int32, has_math=True)
_ALIGNMENT = 256


def _groups(weights: Sequence[Buffer]) -> Iterator[list[Buffer]]:
    """Neighbours that one binding can show."""
    group: list[Buffer] = []
    room = _FEATURES.window_bytes
    for buffer in weights:
        if group and round_up(buffer.nbytes, _ALIGNMENT) > room:
            yield group
            group, room = [], _FEATURES.window_bytes
        group.append(buffer)
        room -= round_up(buffer.nbytes, _ALIGNMENT)
    if group:
        yield group


class _Memory:
    """The buffers: the inputs, outputs and flags, then the arena, then the weights."""

    def __init__(self, model: Planned) -> None:
        self.buffers: list[dict[str, int]] = []
        #: Each tensor's buffer and its offset there.
        self.places: dict[Buffer, tuple[int, int]] = {}
        self.weights = bytearray()
        offsets, end = {}, 0
        for _, buffer in (*model.inputs, *model.outputs):
            offsets[buffer], end = end, end + round_up(buffer.nbytes, _ALIGNMENT)
        self._add(offsets | {model.plan.flags: end}, end + round_up(4 * len(model.plan.checks) + 1, _ALIGNMENT))
        self._add(*arena_for(model.lifetimes, _ALIGNMENT))
        for group in _groups(model.weights):
            offsets, data = joined(group, _ALIGNMENT)
            self._add(offsets, len(data), start=len(self.weights))
            self.weights += data

    def _add(self, offsets: dict[Buffer, int], size: int, **more: int) -> None:
        if size > _FEATURES.window_bytes:
            raise ExportError(
                f"webgpu: the model needs a buffer of {size >> 20} MiB, and browsers promise "
                f"{_FEATURES.window_bytes >> 20}. Quantize its largest weight, or use a smaller input."
            )
        self.places |= {buffer: (len(self.buffers), offset) for buffer, offset in offsets.items()}
        self.buffers.append({"size": size, **more})


class _Shaders:
    def __init__(self, memory: _Memory) -> None:
        self._memory = memory
        self._known: dict[tuple[Kernel, tuple[wgsl.Binding, ...]], tuple[int, wgsl.Shader]] = {}
        self.listed: list[dict[str, Any]] = []

    def _shader(self, kernel: Kernel, bindings: tuple[wgsl.Binding, ...]) -> tuple[int, wgsl.Shader]:
        if (kernel, bindings) not in self._known:
            shader = wgsl.print_wgsl(kernel.build(_DIALECT), bindings, _FEATURES)
            kinds = ["uniform", *["storage" if each else "read-only-storage" for each in shader.writable]]
            self._known[kernel, bindings] = len(self.listed), shader
            self.listed.append({"code": shader.text, "kinds": kinds})
        return self._known[kernel, bindings]

    def described(self, launch: Launch) -> dict[str, Any]:
        pointers: dict[int, tuple[int, ...]] = {}
        words = [launch.tasks]
        for position, x in enumerate(launch.parameters):
            if isinstance(x, Buffer):
                buffer, x = self._memory.places[x]
                pointers[buffer] = (*pointers.get(buffer, ()), position)
            words.append(x)
        bindings = tuple(wgsl.Binding(each, n, has_offsets=True) for n, each in enumerate(pointers.values()))
        number, shader = self._shader(launch.kernel, bindings)
        padded = np.array([*words, *[0] * (shader.argument_bytes // 8 - len(words))], "<i8")
        side = _FEATURES.blocks_per_axis
        grid = (min(launch.tasks, side), -(-launch.tasks // side))
        return {"shader": number, "words": padded.view("<u4").tolist(), "bound": list(pointers), "grid": grid}


def compiled(program: ExportedProgram, target: str, name: str) -> tuple[dict[str, bytes], Report]:
    variables = [*program.inputs, *[x for node in program.nodes for x in node.results]]
    if any(x.dtype is dtypes.float64 for x in variables) or any(x.dtype == float for x in program.weights.values()):
        raise ExportError("webgpu: browsers have no float64. Convert the model and its inputs with `.float()`.")
    model = planned(program, GpuTarget(_GPU))
    memory = _Memory(model)
    shaders = _Shaders(memory)
    launches = [shaders.described(launch) for launch in model.plan.launches if launch.tasks]
    files = _javascript.for_webgpu(
        name,
        model,
        bytes(memory.weights),
        buffers=memory.buffers,
        inputsAt=[memory.places[buffer][1] for _, buffer in model.inputs],
        outputsAt=[memory.places[buffer][1] for _, buffer in model.outputs],
        flagsAt=memory.places[model.plan.flags][1],
        launches=launches,
        shaders=shaders.listed,
    )
    report = Report(
        target=target,
        code_bytes=len(files[".mjs"]),
        weight_bytes=len(memory.weights),
        arena_bytes=memory.buffers[1]["size"],
        live_bytes=most_alive(model.lifetimes),
        io_bytes=memory.buffers[0]["size"],
    )
    return files, report
