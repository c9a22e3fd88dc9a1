"""What `cuda` and `rocm` share: plans are compiled from C++, and replayed as graphs once they repeat.

Kernels read all their arguments from a table in device memory, and those whose number of tasks varies run on any
grid. So one graph serves every run of a plan: a run copies the table and launches the graph. A plan that is
too short for a graph saves that copy, by passing the arguments with its launches.
"""

from __future__ import annotations

import functools
import itertools
import struct
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from brazier import _lang as lang
from brazier._backends.plans import Sizes, Table
from brazier._backends.queued import MAX_CHECKS, QueuedBackend
from brazier._backends.rivals import HOT_RUN
from brazier._backends.vendors import Addresses, Handover, Libraries
from brazier._codegen.cpp import SYMBOL, Printer, Source
from brazier._core import dtypes, settings
from brazier._core.counters import COUNTERS
from brazier._core.device import Device
from brazier._core.memo import Memo
from brazier._core.native import native
from brazier._core.shapes import inverse_permutation
from brazier._core.sizes import Varying, current
from brazier._fusion.planner import Plan
from brazier._kernels.gpu.hardware import Gpu
from brazier._kernels.gpu.target import GpuTarget
from brazier._kernels.launch import Buffer, Kernel, Launch, TensorMap
from brazier._ops.op import Array
from brazier._ops.signature import Spec
from brazier._runtime.driver.context import Code, Context, Handle
from brazier._runtime.driver.staging import Staging
from brazier._runtime.pool import Allocation, Block, Pool, size_class

#: The words in a tensor map. The first is the tensor's address, so a run can set that without the driver.
_MAP_WORDS = 16
#: If so few launches make all of a plan's index checks, they run before its graph, and only they are waited for.
_MOST_LEADING = 3
#: An early start saves a launch about a microsecond, but its blocks then start at a lower rate.
_MOST_OVERLAPPING = 4096
#: A graph of so few launches would save nothing.
_TOO_FEW_FOR_A_GRAPH = 2
_MOST_GIVEN_WORDS = 256


def _address(array: Array) -> int:
    return array.__array_interface__["data"][0]


class Variant(NamedTuple):
    """All that decides a kernel's source."""

    kernel: Kernel
    needs_long_indices: bool
    any_grid: bool
    overlaps: bool
    given_words: int = 0

    @classmethod
    def of(cls, launch: Launch) -> Variant:
        reaches = [x.nbytes // x.dtype.itemsize for x in launch.parameters if isinstance(x, Buffer)]
        is_long = any(reach >= 1 << 30 for reach in [*reaches, launch.tasks * launch.kernel.threads * 4])
        overlaps = current(launch.tasks) <= _MOST_OVERLAPPING
        return cls(launch.kernel, is_long, isinstance(launch.tasks, Varying), overlaps)

    def source(self, printer: type[Printer]) -> Source:
        function = self.kernel.build(lang.Dialect(dtypes.int64 if self.needs_long_indices else dtypes.int32, True))
        source = printer(function, overlaps=self.overlaps, given_words=self.given_words).source(any_grid=self.any_grid)
        for stage, report in (("ir", function), ("code", source.text)):
            if stage in settings.DEBUG:
                settings.show(stage, str(report))
        return source


def _is_short(plan: Plan) -> bool:
    """Whether its launches carry their words themselves."""
    are_small = all(not each.maps and len(each.parameters) < _MOST_GIVEN_WORDS for each in plan.launches)
    return len(plan.launches) <= _TOO_FEW_FOR_A_GRAPH and are_small


class _Executable:
    def __init__(self, plan: Plan, table: Table, codes: list[Code], backend: DriverBackend) -> None:
        self.plan, self.table, self.codes, self.context = plan, table, codes, backend.context
        # On the device, each launch has its own words: its maps, last first, then its tasks, then its parameters.
        tasks_at = table.flags_at + 1 + len(table.extents)
        zero = tasks_at + len(plan.launches)
        places: list[int] = []
        starts = []
        #: Each map's first word, and the table's places of its launch's parameters.
        self.maps: list[tuple[int, TensorMap, list[int]]] = []
        for number, launch in enumerate(plan.launches):
            own = table.places(launch)
            for each in reversed(launch.maps):
                places += [zero] * (-len(places) % _MAP_WORDS)
                self.maps.append((len(places), each, own))
                places += [own[each.buffer], *[zero] * (_MAP_WORDS - 1)]
            starts.append(len(places))
            places += [tasks_at + number, *own]
        self.places = np.array(places, np.intp)
        self.staged = np.zeros(len(self.places), np.int64)
        self.staged_at = _address(self.staged)
        self.is_short = _is_short(plan)
        self._words: Allocation = (self.staged_at, None) if self.is_short else backend.pool.reserve(self.staged.nbytes)
        self.words_at = self._words[0]
        self._pointers = self.words_at + 8 * np.array(starts, np.int64)
        self._arguments = self._pointers if self.is_short else _address(self._pointers) + 8 * np.arange(len(starts))
        self._arguments_at = _address(self._arguments)
        self.pack = struct.Struct(table.format).pack
        #: What the words on the device were made from.
        self.sent: tuple[Any, ...] = ()
        checking = plan.launches_to_check()
        #: The launches that stay out of the graph. The context's `checked` marks their end in the stream.
        self.leading = checking if checking <= _MOST_LEADING else 0
        self.handover: Handover | None = None
        if backend.libraries is not None and any(launch.offer for launch in plan.launches):
            self.handover = Handover(backend.libraries, self.context, plan, self.staged, starts)
        #: By the addresses that a graph holds. Without a vendor's library it holds none, and there is one.
        self.graphs: dict[Addresses, Handle] = {}
        self.grids: list[int] = []
        self.runs = 0

    def bind(self, sizes: Sizes) -> _Binding:
        return _Binding(self, sizes)

    @native
    def launch(self, position: int, blocks: int, receipts: list[Any]) -> None:
        if self.handover is not None and position in self.handover.winners:
            self.handover.winners[position](receipts)
        else:
            self.context.launch(self.codes[position], max(blocks, 1), self._arguments_at + 8 * position, receipts)

    @native
    def graph(self, tasks: Sequence[int]) -> Handle:
        """Of all launches but the leading ones."""
        held = () if self.handover is None else self.handover.addresses(self.graphs)
        if held not in self.graphs:
            self._capture(held, tasks)
        return self.graphs[held]

    def _capture(self, held: Addresses, tasks: Sequence[int]) -> None:
        self.grids = list(tasks)
        self.graphs = {each: graph for each, graph in self.graphs.items() if len(each) == len(held)}
        self.graphs[held] = self.context.capture(self._launch_rest)

    def _launch_rest(self) -> None:
        for position in range(self.leading, len(self.grids)):
            self.launch(position, self.grids[position], [])


class _Binding:
    """An executable with its sizes filled in. It is also its own run, as one plan is started at a time."""

    is_reentrant = False

    def __init__(self, executable: _Executable, sizes: Sizes) -> None:
        self.executable = executable
        self.plan, self.table, self.sizes = executable.plan, executable.table, sizes
        self.words = np.array([*[0] * (self.table.flags_at + 1), *sizes.extents, *sizes.tasks, 0], np.int64)
        self.word_bytes = self.words.data.cast("B")
        #: What is added to the gathered words to make the maps.
        self.addends = np.zeros(len(executable.places), np.int64) if executable.maps else None
        executable.context.enter()
        for first, each, own in executable.maps:
            offset, *values = self.words[[own[n] for n in (each.offset, *each.sizes, *each.strides)]].tolist()
            rank = len(each.sizes)
            rest = executable.context.encode_map(tuple(values[:rank]), tuple(values[rank:]), each.box)
            self.addends[first : first + _MAP_WORDS] = [2 * offset, *rest]  # type: ignore[index]
        self.arena = -1
        #: Receipts of the present run: for each launch queued by itself, and for a graph of all the others.
        self.launched: list[Any] = []
        self.replayed: list[Any] = []

    def move_to(self, arena: int, flags: int) -> None:
        first, count = self.table.flags_at + 1, self.table.arena_words
        self.words[first - 1] = flags
        self.words[first : first + count] = np.array(self.sizes.extents[:count], np.int64) + arena
        self.arena = arena
        executable = self.executable
        if executable.graphs and any(n > 2 * grid for n, grid in zip(self.sizes.tasks, executable.grids, strict=True)):
            executable.graphs = {}  # They would be right, but on too few blocks.

    @native
    def _left(self) -> range:
        return range(0) if self.replayed else range(len(self.launched), len(self.sizes.tasks))

    def measure(self) -> list[float]:
        launch, tasks = self.executable.launch, self.sizes.tasks
        launches = [functools.partial(launch, position, tasks[position]) for position in self._left()]
        return self.executable.context.time(launches, self)

    @native
    def finish(self) -> int:
        """Queues the launches. Index checks are looked at later, so that Python need not wait now."""
        executable, tasks = self.executable, self.sizes.tasks
        if executable.handover is not None and executable.runs >= HOT_RUN and executable.handover.unraced:
            self._race(executable.handover)
        if executable.leading:
            for position in self._left()[: max(executable.leading - len(self.launched), 0)]:
                executable.launch(position, tasks[position], self.launched)
            executable.context.place(executable.context.checked)
        following = len(tasks) - executable.leading
        if following > _TOO_FEW_FOR_A_GRAPH and following == len(self._left()) and executable.runs > 1:
            executable.context.replay(executable.graph(tasks), self.replayed)
        for position in self._left():
            executable.launch(position, tasks[position], self.launched)
        return 0

    def _race(self, handover: Handover) -> None:
        for position in self._left():
            launch = functools.partial(self.executable.launch, position, self.sizes.tasks[position])
            handover.race(position, launch)
            launch(self.launched)

    def dispatch(self, blocks: list[Block]) -> int:
        return self.finish()  # The stream's order protects the blocks.


class DriverBackend(QueuedBackend):
    #: The vendor's, if the user has asked for them.
    libraries: Libraries | None = None

    def __init__(self, device: Device, context: Context, gpu: Gpu) -> None:
        super().__init__(device, GpuTarget(gpu), Pool(str(device), context.allocate))
        self.context = context
        self.hardware = gpu.name
        self._codes: Memo[Variant, Code] = Memo(1 << 13)
        self._arena, self._arena_bytes = context.allocate(0), 0
        self._staging = Staging(context)
        self._send_table = context.send if context.pageable_bytes else self._staging.send
        self._flags = context.host_words(MAX_CHECKS)
        self._flags[:] = 0
        #: Whether the latest run made its checks in its leading launches.
        self._has_led = False

    @abstractmethod
    def source(self, variant: Variant) -> Source: ...

    @abstractmethod
    def machine_code(self, texts: Iterable[str]) -> list[bytes]: ...

    def compile(self, plan: Plan, table: Table) -> _Executable:
        self.context.enter()
        variants = [Variant.of(launch) for launch in plan.launches]
        if _is_short(plan):
            pairs = zip(variants, plan.launches, strict=True)
            variants = [variant._replace(given_words=1 + len(launch.parameters)) for variant, launch in pairs]
        codes = {variant: self._codes[variant] for variant in variants if variant in self._codes}
        missing = [variant for variant in dict.fromkeys(variants) if variant not in codes]
        missing.sort(key=lambda variant: -variant.kernel.threads)  # The products take longest, so they start first.
        sources, texts = itertools.tee(map(self.source, missing))
        binaries = self.machine_code(source.text for source in texts)
        for variant, source, binary in zip(missing, sources, binaries, strict=True):
            loaded = self.context.load(binary, SYMBOL, source.shared_bytes)
            code = Code(*loaded, variant.kernel.threads, source.shared_bytes, variant.overlaps)
            codes[variant] = self._codes.keep(variant, code)
        return _Executable(plan, table, [codes[variant] for variant in variants], self)

    @native
    def start(self, binding: _Binding, addresses: list[int], numbers: list[Any]) -> _Binding:
        self.context.enter()
        if binding.sizes.arena_bytes > self._arena_bytes:
            self._arena, self._arena_bytes = (0, None), 0
            self._arena = self.pool.reserve(size_class(binding.sizes.arena_bytes))
            self._arena_bytes = size_class(binding.sizes.arena_bytes)
        if binding.arena != self._arena[0]:
            binding.move_to(self._arena[0], _address(self._flags))
        executable = binding.executable
        changing = executable.pack(*addresses, *numbers)
        if executable.sent != (sent := (binding.sizes, binding.arena, changing)):  # A steady loop often repeats them.
            executable.sent = ()
            binding.word_bytes[: len(changing)] = changing
            binding.words.take(executable.places, None, executable.staged, "clip")
            if binding.addends is not None:
                executable.staged += binding.addends
            if not executable.is_short:
                self._send_table(executable.words_at, executable.staged_at, executable.staged.nbytes)
            executable.sent = sent
        self._has_led = executable.leading > 0
        binding.launched, binding.replayed = [], []
        executable.runs += 1
        COUNTERS.launched += len(executable.codes)
        return binding

    def release_memory(self) -> None:
        with self._lock:
            if self._unfinished is not None:
                self._execute(self._unfinished)
            self._arena, self._arena_bytes = (0, None), 0
            self.context.wait()  # Blocks that other libraries have dropped come back here.
            self.pool.release()
            self.context.wait()

    def write(self, block: Block, array: Array) -> None:
        self.context.enter()
        dense = np.ascontiguousarray(array)
        self._staging.send(block.address, _address(dense), dense.nbytes)

    def clear(self, block: Block) -> None:
        self.context.enter()
        self.context.clear(block.address, block.nbytes)

    def read(self, block: Block, spec: Spec) -> Array:
        self.context.enter()
        order = block.order or range(len(spec.shape))
        stored = np.empty([spec.shape[dim] for dim in order], spec.dtype.numpy)
        self.context.receive(_address(stored), block.address, stored.nbytes)
        return stored if block.order is None else stored.transpose(inverse_permutation(block.order)).copy()

    def wait(self) -> None:
        self.context.wait()

    def failed_checks(self, count: int) -> list[int]:
        if self._has_led:
            self.context.enter()
            self.context.wait_for(self.context.checked)
        else:
            self.context.wait()
        failed = self._flags[:count].nonzero()[0].tolist()
        if failed:
            self._flags[failed] = 0
        return failed
