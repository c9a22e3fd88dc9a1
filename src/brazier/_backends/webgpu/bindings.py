"""Fits a launch's buffers into an adapter's bindings.

A buffer that is larger than one binding may show takes several. If there are too few bindings, the smallest buffers
are copied into one that they share, and those that the kernel writes to are copied back.
"""

from __future__ import annotations

from typing import NamedTuple

from brazier._backends.queued import MAX_CHECKS
from brazier._codegen.wgsl import Binding, Features
from brazier._core.errors import OutOfMemoryError
from brazier._core.sizes import Extent, current, round_up
from brazier._fusion.planner import Plan
from brazier._kernels.launch import Buffer, Launch

#: Every adapter can start a binding at a multiple of this.
ALIGNMENT = 256
#: Kernels count elements in 32 bits.
_MOST_ELEMENTS = 1 << 30
_ARENA = -1


class Arrangement(NamedTuple):
    bindings: tuple[Binding, ...]
    #: The buffers with a binding of their own, and those that share the last one.
    direct: list[Buffer]
    gathered: list[Buffer]


def bytes_of(buffer: Buffer, plan: Plan) -> Extent:
    return 4 * MAX_CHECKS if buffer is plan.flags else buffer.nbytes


def _windows(nbytes: Extent, features: Features) -> int:
    count = 1
    while nbytes > count * features.window_bytes:
        count += 1
    return count


def arrange(launch: Launch, plan: Plan, features: Features) -> Arrangement:
    pointers: dict[Buffer, tuple[int, ...]] = {}
    for position, x in enumerate(launch.parameters):
        if isinstance(x, Buffer):
            pointers[x] = (*pointers.get(x, ()), position)
            if x.nbytes > _MOST_ELEMENTS * x.dtype.itemsize:
                raise OutOfMemoryError("wgpu: a tensor has at most 2**30 elements. Split it, or use another device.")
    windows = {x: _windows(bytes_of(x, plan), features) for x in pointers}
    direct, gathered, shared = list(pointers), list[Buffer](), 0
    while sum(windows[x] for x in direct) + shared > features.bindings:
        if not direct:
            most = features.bindings * features.window_bytes >> 20
            raise OutOfMemoryError(f"wgpu: on this adapter one kernel reaches {most} MiB at most. Use smaller tensors.")
        gathered.append(min(direct, key=lambda x: current(bytes_of(x, plan))))
        direct.remove(gathered[-1])
        shared = _windows(sum(round_up(bytes_of(x, plan), ALIGNMENT) for x in gathered), features)
    bindings = [Binding(pointers[x], _ARENA if x in plan.offsets else n, windows[x]) for n, x in enumerate(direct)]
    if gathered:
        bindings.append(Binding(tuple(n for x in gathered for n in pointers[x]), len(direct), shared, has_offsets=True))
    return Arrangement(tuple(bindings), direct, gathered)
