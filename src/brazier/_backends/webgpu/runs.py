"""Encodes a plan's launches. WebGPU cannot replay commands, so what repeats is kept: pipelines and bind groups."""

from __future__ import annotations

import functools
import struct
import time
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from brazier._backends.plans import Sizes, Table
from brazier._backends.rivals import HOT_RUN, fastest, require_same_bits
from brazier._backends.webgpu.bindings import ALIGNMENT, arrange, bytes_of
from brazier._codegen.wgsl import Shader
from brazier._core import settings
from brazier._core.interrupts import uninterrupted
from brazier._core.memo import Memo
from brazier._core.sizes import evaluated, round_up
from brazier._fusion.planner import Plan
from brazier._kernels.launch import Buffer, Launch
from brazier._runtime.pool import Block
from brazier._runtime.webgpu.context import Pipeline, Span

if TYPE_CHECKING:
    from brazier._backends.webgpu.backend import WebGpuBackend

# A plan spends about so long on tuning at most, compiling included.
_TUNING_SECONDS = 2.0


class Code(NamedTuple):
    shader: Shader
    pipeline: Pipeline


class Executable:
    def __init__(self, plan: Plan, table: Table, backend: WebGpuBackend) -> None:
        self.plan, self.table, self.backend = plan, table, backend
        #: Each launch as it runs now, which autotune may change, with its buffers and its code.
        self.launches = list(plan.launches)
        self.arrangements = [arrange(launch, plan, backend.features) for launch in plan.launches]
        self.codes = backend.codes(plan.launches, self.arrangements)
        # Each launch has its own words: its tasks, then its parameters.
        sizes = [round_up(8 * (2 + len(launch.parameters)), ALIGNMENT) for launch in plan.launches]
        self.starts = np.cumsum([0, *sizes]).tolist()
        self.arguments = backend.pool.reserve(self.starts[-1])[1]
        self.pack = struct.Struct(table.format).pack_into
        self.runs = 0

    def bind(self, sizes: Sizes) -> Binding:
        return Binding(self, sizes)

    def use(self, position: int, launch: Launch) -> None:
        self.arrangements[position] = arrange(launch, self.plan, self.backend.features)
        (self.codes[position],) = self.backend.codes([launch], [self.arrangements[position]])
        self.launches[position] = launch


class _Step:
    """One launch, with its sizes filled in."""

    def __init__(self, binding: Binding, position: int) -> None:
        executable, plan = binding.executable, binding.plan
        self.launch, self.code = executable.launches[position], executable.codes[position]
        self.start, arrangement = executable.starts[position], executable.arrangements[position]
        places = dict(zip(self.launch.parameters, binding.table.places(self.launch), strict=True))

        def located(buffer: Buffer) -> tuple[int, int, bool]:
            nbytes = evaluated(bytes_of(buffer, plan), binding.sizes.given)
            return places[buffer], max(16, round_up(nbytes, 16)), buffer in plan.offsets

        #: For each buffer: its word in the table, its size, and whether that word is an offset into the arena.
        self.direct, self.gathered = (list(map(located, each)) for each in arrangement[1:])
        self.offsets = np.cumsum([0, *[round_up(nbytes, ALIGNMENT) for _, nbytes, _ in self.gathered]]).tolist()
        self.windows = [each.windows for each in arrangement.bindings]
        tasks = binding.sizes.tasks[position] if self.launch is plan.launches[position] else self.launch.tasks
        side = executable.backend.features.blocks_per_axis
        self.grid = (min(tasks, side), -(-tasks // side))
        #: Its words are taken from these places in the table, and then have these numbers added.
        zero, offsets = len(binding.words) - 1, dict(zip(arrangement.gathered, self.offsets, strict=False))
        self.places = [zero, *[zero if isinstance(x, Buffer) else places[x] for x in self.launch.parameters]]
        self.addends = [tasks, *[offsets.get(x, 0) if isinstance(x, Buffer) else 0 for x in self.launch.parameters]]
        self.changing = [place for place, _, _ in self.direct if place < binding.table.flags_at]
        self.groups: Memo[tuple[int, ...], Any] = Memo(8)


class Binding:
    """An executable with its sizes filled in. It is also its own run, as one plan is started at a time."""

    is_reentrant = False

    def __init__(self, executable: Executable, sizes: Sizes) -> None:
        self.executable, self.plan, self.table, self.sizes = executable, executable.plan, executable.table, sizes
        self._backend, self._context = executable.backend, executable.backend.context
        self.words = np.array([*[0] * self.table.flags_at, self._backend.flags[0], *sizes.extents, 0], np.int64)
        self._places = np.zeros(executable.starts[-1] // 8, np.intp)
        self._addends = np.zeros(len(self._places), np.int64)
        self._steps = [self._step(position) for position in range(len(executable.launches))]
        self.gathered_bytes = max([step.offsets[-1] for step in self._steps], default=0)
        self._addresses: list[int] = []
        #: How many launches of the present run have been submitted.
        self._done = 0

    def _step(self, position: int) -> _Step:
        step = _Step(self, position)
        own = slice(step.start // 8, step.start // 8 + len(step.places))
        self._places[own], self._addends[own] = step.places, step.addends
        return step

    def start(self, addresses: list[int], numbers: list[Any]) -> None:
        self.executable.pack(self.words.data, 0, *addresses, *numbers)
        self.executable.runs += 1
        self._addresses, self._done = addresses, 0
        self._send_arguments()

    def _send_arguments(self) -> None:
        self._context.write(self.executable.arguments, self.words[self._places] + self._addends)

    def _span(self, place: int, nbytes: int, is_temporary: bool) -> Span:
        word = int(self.words[place])
        return (
            (self._backend.arena[1].raw, word, nbytes) if is_temporary else (self._context.buffers[word].raw, 0, nbytes)
        )

    def _group(self, step: _Step) -> Any:
        backend, addresses = self._backend, self._addresses
        key = (backend.arena[0], backend.gathering[0], *[addresses[place] for place in step.changing])
        if (group := step.groups.get(key)) is not None:
            return group
        whole = [self._span(*each) for each in step.direct]
        whole += [(backend.gathering[1].raw, 0, step.offsets[-1])] * bool(step.gathered)
        spans, window = (
            [(self.executable.arguments.raw, step.start, step.code.shader.argument_bytes)],
            backend.features.window_bytes,
        )
        for (buffer, offset, nbytes), count in zip(whole, step.windows, strict=True):
            spans += [(buffer, offset + at, min(window, nbytes - at)) for at in range(0, count * window, window)]
        return step.groups.keep(key, self._context.bind(step.code.pipeline, spans))

    def _encoded(self, steps: Iterable[_Step]) -> Any:
        encoder, gathering, commands = self._context.encoder(), self._backend.gathering[1].raw, None
        for step in steps:
            copies = [(self._span(*each), at) for each, at in zip(step.gathered, step.offsets, strict=False)]
            if copies and commands is not None:
                commands = commands.end()
            for (buffer, offset, nbytes), at in copies:
                encoder.copy_buffer_to_buffer(buffer, offset, gathering, at, nbytes)
            commands = commands or encoder.begin_compute_pass()
            commands.set_pipeline(step.code.pipeline.raw)
            commands.set_bind_group(0, self._group(step))
            commands.dispatch_workgroups(*step.grid)
            if copies and step.code.shader.writes[-1]:
                commands = commands.end()
                for (buffer, offset, nbytes), at in copies:
                    encoder.copy_buffer_to_buffer(gathering, at, buffer, offset, nbytes)
        if commands is not None:
            commands.end()
        return encoder

    def _run_to(self, stop: int) -> None:
        if self._done < stop:
            encoder = self._encoded(self._steps[self._done : stop])
            with uninterrupted():
                self._context.submit(encoder)
                self._done = stop

    def _seconds_of(self, work: Callable[[], None]) -> float:
        self._context.wait()
        started = time.perf_counter()
        work()
        self._context.wait()
        return time.perf_counter() - started

    def measure(self) -> list[float]:
        left = range(self._done, len(self._steps))
        return [self._seconds_of(functools.partial(self._run_to, position + 1)) for position in left]

    def finish(self) -> int:
        """Submits the launches. Index checks are looked at later, so that Python need not wait now."""
        if self.executable.runs == HOT_RUN:
            self._tune()
        self._run_to(len(self._steps))
        return 0

    def dispatch(self, blocks: list[Block]) -> int:
        return self.finish()  # The queue's order protects the blocks.

    def _tune(self) -> None:
        """Races each launch against its rivals, on the real data, as the run reaches it."""
        deadline = time.perf_counter() + _TUNING_SECONDS
        for position in range(self._done, len(self._steps)):
            launch = self.plan.launches[position]
            if launch.rivals and (time.perf_counter() < deadline or settings.CHECK_TUNING):
                self._run_to(position)
                if settings.CHECK_TUNING:
                    require_same_bits(launch, functools.partial(self._results, position))
                self._use(position, fastest(launch, functools.partial(self._trial, position)))

    def _use(self, position: int, launch: Launch) -> None:
        self.executable.use(position, launch)
        self._steps[position] = self._step(position)
        self._send_arguments()

    def _trial(self, position: int, launch: Launch) -> float:
        self._use(position, launch)
        return self._seconds_of(functools.partial(self._context.submit, self._encoded([self._steps[position]] * 2)))

    def _results(self, position: int, launch: Launch) -> list[Any]:
        """The bytes of all that a candidate's buffers hold afterwards."""
        self._trial(position, launch)
        step = self._steps[position]
        return [self._context.read(*self._span(*each)) for each in (*step.direct, *step.gathered)]
