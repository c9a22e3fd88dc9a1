"""Writes a program's steps in the kernel language. Kernels supply the loops, and this supplies their bodies."""

from __future__ import annotations

import copy
import operator
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from brazier import _lang as lang
from brazier._core import dtypes
from brazier._kernels.program import Program, Step, Store
from brazier._lang import Expr, Value, is_static
from brazier._lang.logic import choose


class _Run(NamedTuple):
    """An index that grows evenly from lane to lane."""

    first: Expr
    stride: Expr


@lang.function
def _raise_flag(flags: lang.Pointer, flag: Expr, bad: Value) -> None:
    if lang.fold_lanes(bad, operator.or_):
        flags[flag] = 1


class Point:
    """A place in a program's loops, with some axes fixed, and the values that are known there."""

    def __init__(self, program: Program, *, atomic: bool = False) -> None:
        self.program = program
        #: Whether points that accumulate into one element may run at the same time.
        self.atomic = atomic
        self.variation = program.variation()
        self.values: dict[int, Any] = {}
        self.coordinates: dict[int, Any] = {}
        self.lanes = 1
        #: The lanes that lie inside the vector axis, or None for all of them.
        self.mask: Value | None = None
        #: False where a spare thread repeats a point. What it reads may be overwritten already, so it reports nothing.
        self.is_real: Expr = True

    def at(self, coordinates: Mapping[int, Expr]) -> Point:
        """The point with more axes fixed."""
        point = copy.copy(self)
        point.values, point.coordinates = dict(self.values), {**self.coordinates, **coordinates}
        return point

    def across(self, axis: int | None, first: Expr, lanes: int, mask: Value | None = None) -> Point:
        """The point that spans `lanes` positions of an axis."""
        point = self.at({} if axis is None else {axis: first if lanes == 1 else _Run(first, 1)})
        point.lanes, point.mask = lanes, mask
        return point

    def hoist(self, steps: Iterable[int]) -> None:
        """Evaluates those of `steps` that no further axis changes, so that loops inside need not."""
        fixed = sum(1 << axis for axis in self.coordinates)
        for position in steps:
            step = self.program.steps[position]
            is_ready = step.kind not in ("reduce", "product") and all(arg in self.values for arg in step.args)
            if is_ready and not self.variation[position] & ~fixed:
                self._known(position)

    def _known(self, position: int) -> Any:
        if position not in self.values:
            for needed in self.program.needed_for([position], self.values):
                if needed not in self.values:
                    self.values[needed] = self._evaluate(self.program.steps[needed])
        return self.values[position]

    def __getitem__(self, position: int) -> Value:
        return self._spread(self._known(position))

    def _spread(self, x: Any) -> Value:
        return x.first + lang.ramp(self.lanes) * x.stride if isinstance(x, _Run) else lang.convert(x)

    def _evaluate(self, step: Step) -> Any:
        args = [self.values[arg] for arg in step.args]
        match step.kind:
            case "axis":
                return self.coordinates[step.attr]
            case "constant":
                number = float(step.attr) if step.dtype.is_floating_point else int(step.attr)
                return lang.constant(number, step.dtype.widened)
            case "scalar":
                return lang.convert(step.attr, step.dtype)
            case "index":
                return self._index(args, *step.attr)
            case "quotient" | "remainder":
                return lang.split(self._spread(args[0]), step.attr)[step.kind == "remainder"]
            case "within":
                return lang.within(self._spread(args[0]), step.attr)
            case "checked":
                return self._checked(*step.attr, *args)
            case "load":
                return self._load(step.attr[0] + step.attr[1], *args).to(step.dtype.widened)
            case "fma":
                a, b, c = args
                return lang.fma(-a if step.attr[0] else a, b, -c if step.attr[1] else c)
        op, attrs = step.attr
        return lang.convert(op.lower(*map(self._spread, args), *attrs), step.dtype.widened)

    def _index(self, terms: list[Any], constant: Expr, coefficients: tuple[Expr, ...]) -> Any:
        firsts = [term.first if isinstance(term, _Run) else term for term in terms]
        first = lang.dot(firsts, coefficients) + constant
        stride = lang.dot([term.stride if isinstance(term, _Run) else 0 for term in terms], coefficients)
        if is_static(stride, 0):
            return first
        return _Run(first, stride) if is_static(first) or first.lanes == 1 else self._spread(_Run(first, stride))

    def _checked(self, size: Expr, wraps: bool, flags: lang.Pointer, flag: Expr, index: Any, mask: Any = None) -> Value:
        index = self._spread(index).to(dtypes.int64)
        if wraps:
            index = lang.where(index < 0, index + size, index)
        inside = lang.within(index, size)
        active = lang.both(mask, self.mask if index.lanes > 1 else None)
        active = lang.both(active, None if self.is_real is True else self.is_real)
        _raise_flag(flags, flag, ~inside if active is None else ~inside & active)
        return lang.where(inside, index, 0).to(lang.ramp(1).dtype)

    def _place(self, index: Any) -> tuple[Expr, int]:
        """An index as `Pointer.load` takes it, and the number of lanes that it has."""
        if isinstance(index, _Run) and is_static(index.stride, 1):
            return index.first, self.lanes
        spread = self._spread(index)
        return spread, spread.lanes

    def _load(self, pointer: lang.Pointer, index: Any, mask: Value | None = None) -> Value:
        place, lanes = self._place(index)
        tail = self.mask if lanes > 1 else None
        if mask is None:
            return pointer.load(place, lanes, tail)
        if mask.lanes > 1 and lanes > 1:
            return pointer.load(place, lanes, lang.both(mask, tail))
        wanted = lang.fold_lanes(mask, operator.or_)
        return choose(wanted, lambda: pointer.load(place, lanes, tail), lambda: False)

    def unwidened(self, position: int, distance: int = 0) -> Value:
        """What a load without a mask reads so many elements further on, in the buffer's own dtype."""
        step = self.program.steps[position]
        return self._load(step.attr[0] + step.attr[1] + distance, self._known(step.args[0]))

    def load_beyond(self, position: int, distance: int) -> Value:
        """What a load without a mask would give so many elements further on."""
        return self.unwidened(position, distance).to(self.program.steps[position].dtype.widened)

    def store(self, stores: Iterable[Store]) -> None:
        """Everything is read before anything is written, because an output may lie where an input does."""
        for store, value, index in [(each, self[each.value], self._known(each.index_step)) for each in stores]:
            pointer = store.buffer + store.offset
            place, lanes = self._place(index)
            value, mask = lang.convert(value, lanes=lanes), self.mask if lanes > 1 else None
            if store.accumulates and self.atomic:
                pointer.atomic_add(place, value, mask)
                continue
            pointer.store(place, value + pointer.load(place, lanes, mask) if store.accumulates else value, mask)

    def identity(self, reduction: int) -> Value:
        """What a reduction starts from, in each lane."""
        step = self.program.steps[reduction]
        return lang.constant(step.attr.identity(step.dtype), step.dtype.widened, self.lanes)

    def accumulate(self, reduction: int, total: Value) -> Value:
        """A reduction's running result, after this point."""
        step = self.program.steps[reduction]
        term = self.program.steps[step.args[0]]
        multiplies = term.kind == "apply" and term.attr[0].name == "mul" and step.args[0] not in self.values
        if multiplies and step.attr.name == "sum" and step.dtype.is_floating_point:
            result = lang.fma(self[term.args[0]], self[term.args[1]], total)
        else:
            result = self.combine(reduction, total, self[step.args[0]])
        return result if self.mask is None else lang.where(self.mask, result, total)

    def combine(self, reduction: int, a: Value, b: Value) -> Value:
        return self.program.steps[reduction].attr.combine.lower(a, b)


def roots(program: Program, stores: Iterable[Store] = (), reductions: Iterable[int] = ()) -> list[int]:
    """The steps that some stores and reductions read."""
    read = [step for store in stores for step in (store.value, store.index_step)]
    return read + [program.steps[reduction].args[0] for reduction in reductions]


def split_stores(program: Program) -> tuple[list[Store], list[Store]]:
    """The stores that happen at every point, and those that happen once for all the inner axes."""
    variation = program.variation()
    everywhere = [
        bool((program.scatters and program.inner) or variation[s.index_step] >> len(program.outer))
        for s in program.stores
    ]
    pairs = list(zip(program.stores, everywhere, strict=True))
    return [store for store, inside in pairs if inside], [store for store, inside in pairs if not inside]


def worth_keeping(program: Program, least_cost: int) -> list[int]:
    """The steps that one pass over the inner axes should keep for a later one, as they cost at least so much."""
    variation, rank = program.variation(), len(program.outer)
    sweeps = [roots(program, reductions=group) for group in program.passes()]
    computed: set[int] = set()
    kept: list[int] = []
    for sweep in [*sweeps, roots(program, split_stores(program)[0])]:
        needed = set(sweep)
        for position in reversed(range(len(program.steps))):
            step = program.steps[position]
            if position not in needed or position in kept or not variation[position] >> rank:
                continue
            if position in computed and step.dtype is not None:
                behind = [each for each in program.needed_for([position], kept) if variation[each] >> rank]
                if program.cost(behind) >= least_cost:
                    kept.append(position)
                    continue
            needed.update(step.args)
        computed |= needed
    return sorted(kept)
