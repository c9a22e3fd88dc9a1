"""Turns a trace into a plan."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from brazier._core import dtypes
from brazier._core.device import Device
from brazier._core.shapes import Order, dense_strides, numel
from brazier._core.sizes import Extent, settle_shapes
from brazier._fusion import memory
from brazier._fusion.graph import CONSTANT, INPUT, RESULT, SCALAR, Graph, Node
from brazier._fusion.groups import Group, form_groups
from brazier._fusion.nesting import Nest, nest_of
from brazier._fusion.notes import Note, joined, note_on
from brazier._fusion.programs import loop_program, product_program
from brazier._fusion.rewrites import REWRITES
from brazier._fusion.stages import Stage
from brazier._fusion.storing import Storage, choose_stored
from brazier._kernels.launch import Buffer, Launch, Runtime, Scalar, Strided, address
from brazier._kernels.target import Target
from brazier._ops.signature import Signature, Spec, with_sizes


class Source(NamedTuple):
    """A value that a trace reads from outside."""

    spec: Spec
    order: Order | None
    #: Whether nothing else will read it, so that its memory may be reused.
    is_dead: bool


class Request(NamedTuple):
    """A trace, as the planner needs it. Inputs have the slots -1, -2, ..., and results 0, 1, ..."""

    device: Device
    #: Each op, with the slots of its tensor operands.
    ops: Sequence[tuple[Signature, Sequence[int]]]
    sources: Sequence[Source]
    #: The slots of the results that the program still holds.
    wanted: Sequence[int]


class Output(NamedTuple):
    buffer: Buffer
    order: Order | None
    #: The index checks that it depends on, as a bit mask.
    checks: int


@dataclass
class Plan:
    #: A buffer for each source.
    inputs: list[Buffer]
    launches: list[Launch] = field(default_factory=list)
    #: One for each wanted slot. Its buffer is a dead input's, or has to be allocated.
    outputs: list[Output] = field(default_factory=list)
    #: Where each temporary lies in the arena.
    offsets: dict[Buffer, Extent] = field(default_factory=dict)
    arena_bytes: Extent = 0
    #: The other temporaries, each with the output in whose memory it lies until that is written.
    lodgings: dict[Buffer, Buffer] = field(default_factory=dict)
    #: For each index check: the public op, and the size that the index must stay below.
    checks: list[tuple[str, Extent]] = field(default_factory=list)
    #: One int32 for each check, which a kernel sets if it fails.
    flags: Buffer = field(default_factory=lambda: Buffer(dtypes.int32, 0))
    notes: list[Note] = field(default_factory=list)

    def launches_to_check(self) -> int:
        """How many launches it takes to make all the checks of indices."""
        return max([n for n, each in enumerate(self.launches, 1) if self.flags in each.parameters], default=0)


def sizes_in(specs: Sequence[Spec], signatures: Sequence[Signature]) -> list[int]:
    """Every size that a trace's plan may take as an argument."""
    return [size for spec in specs for size in spec.shape] + [size for each in signatures for size in each.sizes]


def plan(request: Request, target: Target, sizes: Sequence[Extent]) -> Plan:
    """The plan for a trace whose `sizes_in` are `sizes`."""
    graph = Graph(request.device, target, REWRITES)
    inputs, results = _replay(request, graph, iter(sizes))
    claimed = set(inputs)
    outputs = []
    for slot in request.wanted:
        graph.origin = slot
        outputs.append(claim(graph, results[slot], claimed))
    settle_shapes(sizes)
    alive = {node for node, source in zip(inputs, request.sources, strict=True) if not source.is_dead}
    return plan_graph(graph, inputs, outputs, alive)


def plan_graph(graph: Graph, inputs: Sequence[Node], outputs: Sequence[Node], alive: set[Node]) -> Plan:
    """The plan that computes outputs from `claim`, and overwrites none of the `alive` inputs. It uses the graph up."""
    storage = choose_stored(graph.nodes, [node.base for node in outputs], graph.target)
    result = _Emitter(graph.target, storage, inputs, alive | {node.base for node in outputs}).emit(outputs)
    graph.nodes.clear()  # Nodes point back at the graph.
    return result


def _replay(request: Request, graph: Graph, sizes: Iterator[Extent]) -> tuple[list[Node], list[Node]]:
    inputs = [
        graph.laid_out(INPUT, (), (), tuple(next(sizes) for _ in spec.shape), spec.dtype, order)
        for spec, order, _ in request.sources
    ]
    results: list[Node] = []
    numbers = 0
    for signature, slots in request.ops:
        operands = [results[slot] if slot >= 0 else inputs[-1 - slot] for slot in slots]
        for position in signature.numbers:
            dtype = signature.inputs[position].dtype
            operands.insert(position, graph.number(SCALAR, Scalar(numbers, dtype), dtype))
            numbers += 1
        attrs = with_sizes(signature.attrs, sizes) if signature.sizes else signature.attrs
        graph.origin = len(results)
        result = graph.apply(signature.op, attrs, operands)
        results += result if signature.op.returns_list else [result]
    return inputs, results


def claim(graph: Graph, node: Node, claimed: set[Node]) -> Node:
    """A node with these elements that shows all of a buffer, which no other tensor owns."""
    strides = zip(node.shape, node.strides, dense_strides(node.shape, node.order), strict=True)
    is_dense = all(size == 1 or stride == dense for size, stride, dense in strides)
    if node.base in claimed or not is_dense or numel(node.shape) != numel(node.base.shape) or node.weak:
        node = graph.copy(node)
    claimed.add(node.base)
    return node


class _Emitter:
    def __init__(self, target: Target, storage: Storage, inputs: Sequence[Node], lasting: set[Node]) -> None:
        self._target = target
        self._storage = storage
        self._lasting, self._replaced = lasting, set(inputs) - lasting
        self._buffers = {node: Buffer(node.dtype, numel(node.shape)) for node in (*inputs, *storage.stored)}
        for node in inputs:
            self._buffers[node].data = node.attrs[0] if node.attrs else None
        #: The buffers that lie in the memory of an earlier one.
        self._heirs: dict[Buffer, Buffer] = {}
        self._nests: dict[Node, Nest] = {}
        self._checks: dict[tuple[Node, Extent], tuple[Any, ...]] = {}
        #: Each routine's results.
        self._results: defaultdict[Node, list[Node]] = defaultdict(list)
        for node in storage.nodes:
            if node.op is RESULT:
                self._results[node.inputs[0]].append(node)
        self._plan = Plan([self._buffers[node] for node in inputs])

    def emit(self, outputs: Sequence[Node]) -> Plan:
        plan, groups = self._plan, form_groups(self._storage, self._target, self._replaced)
        reads = [group.reads() for group in groups]
        readers = Counter(node for nodes in reads for node in nodes)
        needed = self._lasting | set(readers)
        for group in groups:
            if len(group.stages) == 1 and (nest := nest_of(group.stages[0], readers, self._lasting)) is not None:
                self._nests[group.stages[0].value.attr], group.stages = nest, []
        for group, nodes in zip(groups, reads, strict=True):
            readers.subtract(nodes)
            dying = sorted((x for x in nodes if not readers[x] and x not in self._lasting), key=lambda x: x.number)
            launches = self._call(group.call) if group.call else self._fused(group, needed, dying)
            plan.launches += map(self._with_real_buffers, launches)
            if launches:
                written = self._results[group.call] if group.call else {stage.node for stage in group.stages} & needed
                plan.notes += [note_on(group, [*nodes, *written], len(launches))] * len(launches)
        checks = self._checks_behind()
        for node in outputs:
            order = node.order
            is_plain = [dim for dim in order if node.shape[dim] != 1] == [d for d, n in enumerate(node.shape) if n != 1]
            plan.outputs.append(
                Output(self._real(self._buffers[node.base]), None if is_plain else order, checks[node.base])
            )
        given, wanted = {plan.flags, *plan.inputs}, {output.buffer for output in plan.outputs}
        bundles = self._target.bundled(plan.launches, given | wanted)
        plan.launches = [launch for launch, _ in bundles]
        plan.notes = [joined([plan.notes[position] for position in positions]) for _, positions in bundles]
        self._place_temporaries(given, wanted)
        return plan

    def _place_temporaries(self, given: set[Buffer], wanted: set[Buffer]) -> None:
        plan = self._plan
        lifetimes = memory.lifetimes_of(launch.parameters for launch in plan.launches)
        own = {buffer: span for buffer, span in lifetimes.items() if buffer not in given}
        fresh = {buffer: own.pop(buffer)[0] for buffer in list(own) if buffer in wanted}
        if self._target.lends_outputs:
            plan.lodgings = memory.lodgings(own, fresh)
        plan.offsets, plan.arena_bytes = memory.pack({x: span for x, span in own.items() if x not in plan.lodgings})

    def _real(self, x: Any) -> Any:
        return self._heirs.get(x, x) if isinstance(x, Buffer) else x

    def _with_real_buffers(self, launch: Launch) -> Launch:
        rivals = tuple(map(self._with_real_buffers, launch.rivals))
        return launch._replace(parameters=tuple(map(self._real, launch.parameters)), rivals=rivals)

    def _fused(self, group: Group, needed: set[Node], dying: list[Node]) -> list[Launch]:
        kept: list[Stage] = []
        overwrites = False
        for stage in group.stages:
            if stage.node in needed:
                donor = memory.donor(group, stage, dying)
                if donor is not None:
                    dying.remove(donor)
                    self._heirs[self._buffers[stage.node]] = self._real(self._buffers[donor])
                    overwrites = True
                if not (stage.is_plain_copy and stage.value.attr is donor):
                    kept.append(stage)
        if not kept:
            return []
        if group.kind == "product":
            launch = self._target.contraction(*product_program(group, kept, self._buffers, self._check))
        else:
            launch = self._target.loops(loop_program(group, kept, self._buffers, self._check))
        # Autotune runs a launch many times, which must not change its inputs.
        results = tuple(self._real(self._buffers[stage.node]) for stage in kept)
        return [launch._replace(rivals=(), offer=None) if overwrites else launch._replace(results=results)]

    def _call(self, call: Node) -> list[Launch]:
        def placed(x: Node) -> Any:
            if x.weak:
                assert x.op in (SCALAR, CONSTANT)
                return x.attrs[0]
            if x in self._nests:
                host, offset, strides = self._nests[x]
                return Strided(self._buffers[host], address(offset), strides)
            return Strided(self._buffers[x.base], address(x.offset), x.strides)

        results = self._results[call]
        for result, position in zip(results, call.op.overwrites(*call.attrs), strict=False):
            self._heirs[self._buffers[result]] = self._real(self._buffers[call.inputs[position]])
        extra = {}
        if (checks := call.op.checks(call.inputs, *call.attrs)) is not None:
            extra["flags"] = Strided(self._plan.flags, Runtime(len(self._checks)), (1,))
            self._checks.update({(call, number): () for number in range(len(checks))})
            self._plan.checks += checks
        operands = list(map(placed, call.inputs))
        return call.op.launches(call.inputs, operands, list(map(placed, results)), *call.attrs, **extra)

    def _check(self, node: Node, size: Extent) -> tuple[Any, ...]:
        if (node, size) not in self._checks:
            lookup = node.attrs[0]
            self._checks[node, size] = (size, lookup.wraps, self._plan.flags, Runtime(len(self._checks)))
            self._plan.checks.append((lookup.name, size))
        return self._checks[node, size]

    def _checks_behind(self) -> Counter[Node]:
        masks: Counter[Node] = Counter()
        for bit, (node, _) in enumerate(self._checks):
            masks[node] |= 1 << bit
        for node in self._storage.nodes if self._checks else ():
            for x in node.inputs:
                masks[node] |= masks[x]
        return masks
