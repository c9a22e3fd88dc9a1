"""The `cpu` device: plans compiled by LLVM, and run by a team of threads in one native call."""

from __future__ import annotations

import atexit
import ctypes
import functools
import itertools
import struct
import time
from typing import Any, NamedTuple

import numpy as np

from brazier import _lang as lang
from brazier._backends.plans import Sizes, Table
from brazier._backends.rivals import HOT_RUN, fastest, require_same_bits
from brazier._backends.stream import StreamBackend
from brazier._codegen.llvm import SYMBOL, Assembly, print_llvm
from brazier._core import dtypes, settings
from brazier._core.counters import COUNTERS
from brazier._core.device import Device
from brazier._core.memo import Memo
from brazier._core.shapes import inverse_permutation
from brazier._core.sizes import evaluated
from brazier._fusion.planner import Plan
from brazier._kernels.cpu.target import CpuTarget
from brazier._kernels.launch import Kernel, Launch
from brazier._ops.op import Array
from brazier._ops.signature import Signature, Spec
from brazier._ops.value import Backend, Value
from brazier._runtime.cpu import cores, host, jit
from brazier._runtime.cpu.copying import copy_into
from brazier._runtime.cpu.team import Team, allocate
from brazier._runtime.pool import Block, Pool, size_class

_DIALECT = lang.Dialect(dtypes.int64, has_math=False)
# About 50 ms of arithmetic. Between such stretches Python runs, and can raise KeyboardInterrupt.
_WORK_PER_CALL = 5_000_000_000
# A plan spends about so long on tuning at most.
_TUNING_SECONDS = 0.15


def _address(array: Array) -> int:
    return array.__array_interface__["data"][0]


class _Code(NamedTuple):
    address: int
    scratch_bytes: int
    library: Any


def _printed(kernel: Kernel) -> Assembly:
    function = kernel.build(_DIALECT)
    if "ir" in settings.DEBUG:
        settings.show("ir", str(function))
    return print_llvm(function, converts_half=host.processor().converts_half)


class _Executable:
    def __init__(self, plan: Plan, table: Table, codes: list[_Code]) -> None:
        self.plan = plan
        self.table = table
        self.codes = codes
        places = [table.places(launch) for launch in plan.launches]
        self.places = np.array([place for each in places for place in each], np.int32)
        self.starts = list(itertools.accumulate(map(len, places), initial=0))
        #: As `scheduler.ll` reads them: kernel, places, tasks.
        rows = [
            (code.address, _address(self.places) + 4 * start, 0)
            for code, start in zip(codes, self.starts, strict=False)
        ]
        self.launches = np.array(rows, np.int64).reshape(-1, 3)
        self.pack = struct.Struct(table.format).pack_into
        self._work = list(itertools.accumulate(launch.work for launch in plan.launches))
        self._planned_bytes = 0
        self.checking = plan.launches_to_check()

    def stops(self, sizes: Sizes) -> list[int]:
        """Where native calls end. The work of larger sizes is guessed from their memory, as if for square products."""
        nbytes = 1 + sizes.arena_bytes + sum(sizes.allocations)
        self._planned_bytes = self._planned_bytes or nbytes
        most = _WORK_PER_CALL / max(1, nbytes / self._planned_bytes) ** 1.5
        calls = [work // most for work in self._work] if self._work and self._work[-1] >= most else []
        return [n for n in range(1, len(calls)) if calls[n] != calls[n - 1]] + [len(self._work)]

    def bind(self, sizes: Sizes) -> _Binding:
        return _Binding(self, sizes)


class _Binding:
    """An executable with its sizes filled in. It is also its own run, as one plan runs at a time."""

    def __init__(self, executable: _Executable, sizes: Sizes) -> None:
        self.executable = executable
        self.plan, self.table, self.sizes = executable.plan, executable.table, sizes
        self.team: Team
        self.runs = 0
        self.arena = -1
        self.flags = np.zeros(len(sizes.limits), np.int32)
        self.words = np.array([*[0] * self.table.flags_at, _address(self.flags), *sizes.extents], np.int64)
        self.launches, self.places = executable.launches.copy(), executable.places.copy()
        self.launches[:, 1] += _address(self.places) - _address(executable.places)
        self.launches[:, 2] = sizes.tasks
        self.stops = executable.stops(sizes)
        self.is_parallel = max(sizes.tasks, default=0) > 1
        # Memory views are several times quicker to touch than arrays.
        position = np.zeros(1, np.int64)
        self.position, self.flag_words, self.table_words = position.data, self.flags.data, self.words.data
        self.addresses = _address(self.launches), _address(self.words), _address(position)

    def move_to(self, arena: int) -> None:
        first, count = self.table.flags_at + 1, self.table.arena_words
        self.words[first : first + count] = np.array(self.sizes.extents[:count], np.int64) + arena
        self.arena = arena

    @property
    def is_reentrant(self) -> bool:
        return self.runs != HOT_RUN  # Native code keeps the position, but tuning steps back.

    def measure(self) -> list[float]:
        self.team.wake()
        return [self._timed(position) for position in range(self.position[0], len(self.launches))]

    def finish(self) -> int:
        if self.is_parallel:
            self.team.wake()
        if self.runs == HOT_RUN:
            self._tune()
        for stop in self.stops:
            self.team.run(*self.addresses, stop)
        return sum(1 << n for n, flag in enumerate(self.flag_words) if flag) if any(self.flag_words) else 0

    def dispatch(self, blocks: list[Block]) -> int:
        if self.runs <= HOT_RUN or len(self.stops) > 1:
            return self.finish()
        if self.executable.checking:  # They decide which results are errors, and usually come first.
            self.team.wake()
            self.team.run(*self.addresses, self.executable.checking)
            if any(self.flag_words):
                return self.finish()
        self.team.post(*self.addresses, len(self.launches), (self, blocks))
        return 0

    def _timed(self, position: int) -> float:
        self.position[0], started = position, time.perf_counter()
        self.team.run(*self.addresses, position + 1)
        return time.perf_counter() - started

    def _use(self, position: int, launch: Launch) -> None:
        start = self.executable.starts[position]
        self.places[start : start + len(launch.parameters)] = self.table.places(launch)
        self.launches[position, 2] = launch.tasks

    def _tune(self) -> None:
        """Races each launch against its rivals, on the real data, as the run reaches it."""
        spent = 0.0
        for position in range(self.position[0], len(self.launches)):
            launch = self.plan.launches[position]
            if launch.rivals and (spent < _TUNING_SECONDS or settings.CHECK_TUNING):
                self.team.run(*self.addresses, position)
                started = time.perf_counter()
                if settings.CHECK_TUNING:
                    self._compare(position, launch)
                self._use(position, fastest(launch, functools.partial(self._trial, position)))
                spent += time.perf_counter() - started

    def _compare(self, position: int, launch: Launch) -> None:
        """Each starts from spoiled results, so that an element which it skips shows too."""
        addresses = dict(zip(launch.parameters, self.words[self.table.places(launch)].tolist(), strict=True))
        results = [
            np.ctypeslib.as_array((ctypes.c_uint8 * evaluated(x.nbytes, self.sizes.given)).from_address(addresses[x]))
            for x in launch.results
        ]
        originals = [x.copy() for x in results]

        def run(choice: Launch) -> list[Array]:
            for x, original in zip(results, originals, strict=True):
                x[:] = ~original
            self._trial(position, choice)
            return [x.copy() for x in results]

        try:
            require_same_bits(launch, run)
        finally:
            for x, original in zip(results, originals, strict=True):
                x[:] = original
            self._use(position, launch)
            self.position[0], self.runs = position, self.runs + 1

    def _trial(self, position: int, launch: Launch) -> float:
        self._use(position, launch)
        return self._timed(position)


class CpuBackend(StreamBackend):
    # A cut costs some fusion, and gains only a part of the time that Python takes.
    most_work_per_cut = 30.0
    # The helpers are slower than the estimates say, as they lack the main thread.
    enough_lead = (0.25, 0.25)

    def __init__(self, device: Device) -> None:
        self._threads = cores.thread_count()
        super().__init__(device, CpuTarget(host.processor(), self._threads), Pool(str(device), allocate))
        self.hardware = f"{host.processor().name} with {self._threads} threads"
        self._codes: Memo[Kernel, _Code] = Memo(1 << 13)
        self._arena: tuple[int, Any] = allocate(0)

    @functools.cached_property
    def _team(self) -> Team:
        atexit.register(self._wait)
        return Team(self._threads)

    def _wait(self) -> None:
        if "_team" in self.__dict__ and self._team.borrowed is not None:
            with self._lock:
                self._team.join()

    def before_fork(self) -> None:
        super().before_fork()
        self._wait()

    def synchronize(self) -> None:
        super().synchronize()
        self._wait()

    def estimate(self, signature: Signature) -> float:
        threads = self._threads
        return signature.seconds_at(threads * 7e10, 1.4e10 * min(threads, 8), 1 << 18) if threads > 1 else 0

    def compile(self, plan: Plan, table: Table) -> _Executable:
        kernels = [launch.kernel for launch in plan.launches]
        known = {kernel: self._codes[kernel] for kernel in kernels if kernel in self._codes}
        missing = [kernel for kernel in dict.fromkeys(kernels) if kernel not in known]
        assemblies, texts = itertools.tee(map(_printed, missing))
        libraries = jit.load_all((each.text for each in texts), SYMBOL)
        for kernel, assembly, library in zip(missing, assemblies, libraries, strict=True):
            known[kernel] = self._codes.keep(kernel, _Code(library[SYMBOL], assembly.scratch_bytes, library))
        codes = [known[kernel] for kernel in kernels]
        self._team.reserve_scratch(max([code.scratch_bytes for code in codes], default=0))
        return _Executable(plan, table, codes)

    def start(self, binding: _Binding, addresses: list[int], numbers: list[Any]) -> _Binding:
        self._team.join()
        if binding.sizes.arena_bytes > len(self._arena[1]):
            self._arena = allocate(0)
            self._arena = self.pool.reserve(size_class(binding.sizes.arena_bytes))
        if binding.arena != self._arena[0]:
            binding.move_to(self._arena[0])
        binding.executable.pack(binding.table_words, 0, *addresses, *numbers)
        binding.team, binding.position[0] = self._team, 0
        if any(binding.flag_words):
            binding.flags.fill(0)
        binding.runs += 1
        COUNTERS.launched += len(binding.launches)
        return binding

    def write(self, block: Block, array: Array) -> None:
        copy_into(np.ndarray(array.shape, array.dtype, block.owner), array)

    def clear(self, block: Block) -> None:
        block.owner.fill(0)

    def lend(self, value: Value, result: Spec) -> tuple[Block, Block]:
        """For another library: a value's block, with every write to it done, and a new block for a result."""
        with self._lock:
            source = self._computed(value).buffer
            self._wait()
            target = self.pool.take(size_class(result.shape.numel() * result.dtype.itemsize))
            self.pool.note_peak()
            return source, target

    def read(self, block: Block, spec: Spec) -> Array:
        self._wait()
        if block.order is None:
            return np.ndarray(spec.shape, spec.dtype.numpy, block.owner).copy()
        stored = np.ndarray([spec.shape[dim] for dim in block.order], spec.dtype.numpy, block.owner)
        return stored.transpose(inverse_permutation(block.order)).copy()


def available(type: str) -> list[Device]:
    return [Device("cpu")]


def open_backend(device: Device) -> Backend:
    return CpuBackend(device)
