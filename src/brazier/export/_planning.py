"""Plans a whole program, with the planner that serves the devices."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from brazier._capture import ExportedProgram, Variable
from brazier._core.device import Device
from brazier._fusion import memory, rewrites
from brazier._fusion.graph import INPUT, Graph
from brazier._fusion.planner import Plan, claim, plan_graph
from brazier._kernels.launch import Buffer
from brazier._kernels.target import Target
from brazier._ops.elementwise import arrange
from brazier.export._folding import constant, fold_constants

_FIRST = rewrites.REWRITES.index(rewrites.skip_copies) + 1
_REWRITES = (*rewrites.REWRITES[:_FIRST], fold_constants, *rewrites.REWRITES[_FIRST:])


class Planned(NamedTuple):
    plan: Plan
    #: The caller's memory, row-major.
    inputs: Sequence[tuple[Variable, Buffer]]
    outputs: Sequence[tuple[Variable, Buffer]]
    #: The buffers that have data, in the order of their first use.
    weights: Sequence[Buffer]
    #: For every other buffer, the first and the last launch that uses it.
    lifetimes: Mapping[Buffer, tuple[int, int]]

    @property
    def failures(self) -> list[str]:
        """What each index check says when it fails."""
        return [f"{op}: an index is out of range for a dimension of size {size}." for op, size in self.plan.checks]


def planned(program: ExportedProgram, target: Target) -> Planned:
    graph = Graph(Device("numpy"), target, _REWRITES)
    inputs = [graph.laid_out(INPUT, (), (), x.shape, x.dtype, None) for x in program.inputs]
    distinct = {id(array): array for array in program.weights.values()}
    constants = {key: constant(graph, array) for key, array in distinct.items()}
    results = program._replay(inputs, lambda array: constants[id(array)], graph.apply)
    results = [arrange(x, tuple(range(len(x.shape)))) for x in results]
    sources = [node for node in graph.nodes if node.op is INPUT]
    claimed = set(sources)
    plan = plan_graph(graph, sources, [claim(graph, x, claimed) for x in results], set(sources))
    assert all(output.order is None for output in plan.outputs)
    given = list(zip(program.inputs, plan.inputs, strict=False))
    taken = list(zip(program.outputs, [output.buffer for output in plan.outputs], strict=True))
    lifetimes = memory.lifetimes_of(launch.parameters for launch in plan.launches)
    for buffer in (plan.flags, *[buffer for _, buffer in (*given, *taken)]):
        lifetimes.pop(buffer, None)
    weights = [buffer for buffer in lifetimes if buffer.data is not None]
    return Planned(plan, given, taken, weights, {x: span for x, span in lifetimes.items() if x.data is None})
