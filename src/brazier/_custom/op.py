"""The launch of a user's kernel as an op, and as the routine that the op becomes in a plan."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

from brazier._core.shapes import Shape, numel
from brazier._core.sizes import Extent, current
from brazier._custom.specialisation import Specialisation
from brazier._kernels.gpu.target import GpuTarget
from brazier._kernels.launch import Kernel, Launch, Runtime, Strided
from brazier._kernels.target import Results, Routine
from brazier._ops.op import Op, Result

# A guess, as nothing is known of the kernel's loops.
_WORK_PER_THREAD = 100


class CustomLaunch(Op):
    """`launch(*arrays and numbers, kernel, blocks)`: the new value of each array that the kernel writes to."""

    returns_list = True
    differentiable = False

    def public_name(self, attrs: tuple[Any, ...]) -> str:
        return attrs[0].name

    def infer(self, *args: Any) -> list[Result]:
        *operands, kernel, _ = args
        return [(operands[position].shape, operands[position].dtype) for position in kernel.written]

    def decompose(self, *args: Any) -> Any:
        *operands, kernel, blocks = args
        graph = operands[0].graph
        for position in kernel.written:  # Values never change. The planner drops the copy of one that dies here.
            operands[position] = graph.copy(operands[position])
        return _ROUTINE(*operands, attrs=(kernel, blocks, isinstance(graph.target, GpuTarget)))


def _words(blocks: Shape, nodes: Sequence[Any], operands: Sequence[Any], flags: Strided) -> list[Any]:
    """The parameters of the kernel, in the order that `specialisation` describes."""
    words = [flags.buffer, flags.offset, *blocks]
    for node, x in zip(nodes, operands, strict=True):
        words += [x.buffer, x.offset, *node.shape, *x.strides] if isinstance(x, Strided) else [x]
    return [word.value if isinstance(word, Runtime) else word for word in words]


class _CustomRoutine(Routine):
    def results(self, *args: Any) -> Results:
        *operands, kernel, _, _ = args
        return [(x.shape, x.dtype, x.order) for x in (operands[position] for position in kernel.written)]

    def overwrites(self, *attrs: Any) -> Sequence[int]:
        return attrs[0].written

    def checks(self, nodes: Sequence[Any], *attrs: Any) -> Sequence[tuple[str, Extent]]:
        kernel, blocks, _ = attrs
        unplaced = Strided(None, 0, ())
        words = _words(blocks, nodes, [x if x.weak else Strided(None, 0, x.strides) for x in nodes], unplaced)
        return [
            (f"{kernel.name}, {label}", size if word is None else words[word]) for label, word, size in kernel.checks
        ]

    def launches(
        self,
        nodes: Sequence[Any],
        operands: Sequence[Any],
        results: Sequence[Any],
        kernel: Specialisation,
        blocks: Shape,
        has_blocks: bool,
        flags: Strided,
    ) -> list[Launch]:
        tasks = numel(blocks)
        if has_blocks and kernel.meets_after_return:
            # On a grid of any size, a thread that returns starts on another task, and would join the wrong meetings.
            tasks = operator.index(tasks)
        code = Kernel(kernel.with_parallel_threads, (), kernel.threads)
        if not has_blocks:
            code = Kernel(kernel.with_serial_threads, ())
        work = current(tasks) * kernel.threads * _WORK_PER_THREAD
        return [Launch(code, tuple(_words(blocks, nodes, operands, flags)), tasks, work)]


LAUNCH = CustomLaunch("custom_kernel")
_ROUTINE = _CustomRoutine()
