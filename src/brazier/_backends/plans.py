"""Finds a trace's plan: by its exact sizes, else among the plans that take sizes as arguments, else by planning."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from brazier._backends.trace import Trace
from brazier._core import settings
from brazier._core.counters import COUNTERS
from brazier._core.device import Device
from brazier._core.errors import ShapeError
from brazier._core.memo import Memo
from brazier._core.native import native
from brazier._core.sizes import Extent, Formulas, Varying
from brazier._fusion import planner
from brazier._fusion.planner import Plan, Request, Source
from brazier._kernels.launch import Buffer, Launch, Scalar
from brazier._kernels.target import Target
from brazier._ops.signature import Signature, Spec
from brazier._runtime.pool import Block, size_class

_LOG = logging.getLogger("brazier.plan")
_HISTORY, _GENERAL_PLANS, _BINDINGS, _FAMILIES = 6, 16, 1024, 512
_RUNS_TO_SETTLE = 8


class Table:
    """A plan's argument table: one 64-bit word for each thing that any of its launches reads.

    In order: the inputs' addresses, those of the outputs that need memory, the trace's numbers, the address of the
    flags, the addresses in the arena, and sizes. Only the first three kinds change from run to run.
    """

    def __init__(self, plan: Plan, signatures: Sequence[Signature]) -> None:
        inputs = set(plan.inputs)
        self.fresh = [output.buffer for output in plan.outputs if output.buffer not in inputs]
        numbers = [signature.inputs[position].dtype for signature in signatures for position in signature.numbers]
        words = [*plan.inputs, *self.fresh, *map(Scalar, range(len(numbers)), numbers), plan.flags, *plan.offsets]
        self._places: dict[Any, int] = {word: place for place, word in enumerate(words)}
        self._hosts = plan.lodgings
        #: For `struct`, the words that change.
        self.format = f"={len(inputs) + len(self.fresh)}q" + "".join(
            "d" if t.is_floating_point else "q" for t in numbers
        )
        self.flags_at = self._places[plan.flags]
        #: What follows the flags: offsets into the arena, then sizes.
        self.extents: list[Extent] = list(plan.offsets.values())
        self.arena_words = len(self.extents)
        for launch in plan.launches:
            for rival in (launch, *launch.rivals):
                self.places(rival)
        #: Where each output's block is, among the inputs' and the fresh ones.
        self.homes = [self._places[output.buffer] for output in plan.outputs]
        self.orders = [output.order for output in plan.outputs]

    def places(self, launch: Launch) -> list[int]:
        """Where each of a launch's parameters is."""
        words = [self._hosts.get(word, word) for word in launch.parameters]
        for word in words:
            if word not in self._places:
                assert not isinstance(word, Buffer | Scalar)
                self._places[word] = len(self._places)
                self.extents.append(word)
        return [self._places[word] for word in words]


class Sizes(NamedTuple):
    """A plan's sizes in one run."""

    extents: Sequence[int]
    tasks: Sequence[int]
    #: The bytes of each fresh output.
    allocations: Sequence[int]
    #: The limit of each index check.
    limits: Sequence[int]
    arena_bytes: int
    #: The trace's own sizes, which all of these are computed from.
    given: Sequence[int]


class Executable(Protocol):
    """A plan whose kernels a device has compiled."""

    plan: Plan
    table: Table

    def bind(self, sizes: Sizes) -> Any:
        """The executable, ready to run with these sizes."""


class _General(NamedTuple):
    executable: Executable
    evaluate: Callable[[Sequence[int]], tuple[int, ...] | None]


def _extents(plan: Plan, table: Table) -> list[list[Extent]]:
    tasks, limits = [launch.tasks for launch in plan.launches], [size for _, size in plan.checks]
    return [table.extents, tasks, [buffer.nbytes for buffer in table.fresh], limits, [plan.arena_bytes]]


def _bound(executable: Executable, sizes: Sequence[int], values: Sequence[int]) -> Any:
    given = iter(values)
    groups = _extents(executable.plan, executable.table)
    extents, tasks, nbytes, limits, (arena,) = ([next(given) if type(n) is Varying else n for n in g] for g in groups)
    return executable.bind(Sizes(extents, tasks, list(map(size_class, nbytes)), limits, arena, sizes))


def _forms(log: Sequence[Any]) -> tuple[Any, ...]:
    return tuple([entry if type(entry) is int else entry.form for entry in log])


class PlanCache:
    def __init__(self, device: Device, target: Target, compile: Callable[[Plan, Table], Executable]) -> None:
        self._device, self.target, self._compile = device, target, compile
        self._bindings: Memo[tuple[Any, ...], Any] = Memo(_BINDINGS)
        self._families: Memo[tuple[Any, ...], _Family] = Memo(_FAMILIES)
        #: The forms of the traces that ran with new sizes in the latest runs, and how many more runs that counts for.
        self._resized: Memo[tuple[Any, ...], None] = Memo(_RUNS_TO_SETTLE)
        self._unsettled = 0

    def is_changing(self, trace: Trace) -> bool:
        """Whether it begins like a trace whose sizes have just changed."""
        forms = _forms(trace.log) if self._unsettled else None
        return forms is not None and any(each[: len(forms)] == forms for each in self._resized)

    @native
    def binding(self, trace: Trace, blocks: Sequence[Block], dead: bytes, wanted: tuple[int, ...]) -> Any:
        """What runs a trace. `dead` marks the inputs that nothing else holds, and `wanted` the results still held."""
        if self._unsettled:
            self._unsettled -= 1
        key = (tuple(trace.log), wanted, dead, tuple([block.order for block in blocks]))
        return self._bindings.get(key) or self._bindings.keep(key, self._bind(trace, blocks, key))

    def _bind(self, trace: Trace, blocks: Sequence[Block], key: tuple[Any, ...]) -> Any:
        log, wanted, dead, orders = key
        outline = (_forms(log), *key[1:])
        if outline in self._families:
            if not self._unsettled:
                self._resized.clear()
            self._resized.keep(outline[0], None)
            self._unsettled = _RUNS_TO_SETTLE
        family = self._families.get(outline) or self._families.keep(outline, _Family())
        specs = [block.spec for block in blocks]
        return family.bind(
            specs,
            [entry for entry in log if type(entry) is not int],
            lambda: Request(self._device, trace.ops(), list(map(Source, specs, orders, map(bool, dead))), wanted),
            self.target,
            self._compile,
        )


class _Family:
    """The plans of traces that differ only in their sizes."""

    def __init__(self) -> None:
        self._history: list[list[int]] = []
        self._general: list[_General] = []

    def bind(
        self,
        specs: Sequence[Spec],
        signatures: Sequence[Signature],
        request: Callable[[], Request],
        target: Target,
        compile: Callable[[Plan, Table], Executable],
    ) -> Any:
        sizes = planner.sizes_in(specs, signatures)
        for general in reversed(self._general):
            if (values := general.evaluate(sizes)) is not None:
                return _bound(general.executable, sizes, values)
        self._history = [*self._history[:1], *self._history[1:][2 - _HISTORY :], sizes]
        started = time.perf_counter()
        try:
            formulas = Formulas(self._history)
            plan = planner.plan(request(), target, formulas.sizes)
        except ShapeError:
            # Two sizes are equal now for a reason that their history does not show. Plan for these sizes alone.
            formulas = Formulas([sizes])
            plan = planner.plan(request(), target, formulas.sizes)
        COUNTERS.planned += 1
        if "plan" in settings.DEBUG:
            settings.show("plan", _described(plan))
        planned, table = time.perf_counter(), Table(plan, signatures)
        varying = [n for group in _extents(plan, table) for n in group if type(n) is Varying]
        general = _General(compile(plan, table), formulas.evaluator(varying))
        spent = f"planned in {planned - started:.3f} s, compiled or loaded in {time.perf_counter() - planned:.3f} s"
        message = f"{len(signatures)} ops, {len(plan.launches)} launches: {spent}"
        _LOG.info(message)
        if "timings" in settings.DEBUG:
            settings.show("timings", message)
        self._general = [*self._general[1 - _GENERAL_PLANS :], general]
        return _bound(general.executable, sizes, [n.history[-1] for n in varying])


def _described(plan: Plan) -> str:
    lines = [f"{len(plan.launches)} launches, {plan.arena_bytes} bytes of temporaries"]
    lines += [f"  {note.name}: {each.tasks} tasks" for each, note in zip(plan.launches, plan.notes, strict=True)]
    return "\n".join(lines)
