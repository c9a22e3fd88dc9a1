"""The kernel of every program that has no matrix product.

If the adjacent axis is one that is reduced, the kernel takes a row at a time and sweeps it once for each pass.
Otherwise each lane has its own results, and elementwise work is the case with no pass at all.
"""

from collections.abc import Callable, Sequence
from typing import Any

from brazier import _lang as lang
from brazier._core.shapes import numel
from brazier._kernels.evaluation import Point, roots, split_stores, worth_keeping
from brazier._kernels.program import Program, is_multiple
from brazier._lang import Expr, first_lanes, is_static, unravel, unroll

_LONGEST_KEPT_ROW = 1 << 14
_AHEAD_BYTES = 4096
_STREAMS = 4


def is_long(program: Program) -> bool:
    """Whether its formula is bound by latency, which two registers at a time hide."""
    return program.cost() > 20


def interleaved_axis(program: Program, vector_axis: int) -> int | None:
    """A short axis to write out in scalars, where a copy's vectors would be scattered, as into an image's pixels."""
    if program.inner or program.scatters or program.cost() > 8:
        return None
    places = [store.index_step for store in program.stores]
    if any(program.stride(place, vector_axis) == 1 for place in places):
        return None
    short = [axis for axis, size in enumerate(program.outer) if isinstance(size, int) and size <= 4]
    return next((axis for axis in short if all(program.stride(place, axis) == 1 for place in places)), None)


def _place(point: Point, axes: Sequence[int], position: Expr) -> Point:
    sizes = (*point.program.outer, *point.program.inner)
    return point.at(dict(zip(axes, unravel(position, [sizes[axis] for axis in axes]), strict=True)))


def _fetch_ahead(point: Point, axis: int, count: int, distance: int = _AHEAD_BYTES) -> None:
    """For a processor whose own prefetching stops at the end of each page."""
    for buffer, offset, index, _ in point.program.streams(axis):
        size = buffer.dtype.itemsize
        for at in range(0, count, 64 // size):
            (buffer + offset).prefetch(point[index] + (at + distance // size))


@lang.function
def _fold_rows(
    point: Point, axis: int, lanes: int, reductions: list[int], stores: Any, visit: Callable[..., Point], fetches: bool
) -> Any:
    """One pass over the inner axes, with vectors along `axis`. Returns the result of each reduction."""
    program = point.program
    rank, size = len(program.outer), program.inner[axis - len(program.outer)]
    others = [rank + n for n in unroll(len(program.inner)) if rank + n != axis]
    steps = program.needed_for(roots(program, stores, reductions), point.values)
    # Several running totals hide the latency of the addition.
    ways = 1 if not reductions or program.cost(steps) > 30 else 4 if len(reductions) <= 2 else 2
    ways = 1 if is_static(size) and size < 2 * ways * lanes else ways
    point.hoist(steps)
    totals = [[point.across(None, 0, lanes).identity(each) for each in reductions] for _ in unroll(ways)]

    def advance(row: Point, first: Expr, mask: Any, running: Any) -> Any:
        here = visit(row.across(axis, first, lanes, mask), first)
        result = [here.accumulate(each, total) for each, total in zip(reductions, running, strict=True)]
        here.store(stores)
        return result

    for other in range(numel(program.inner[each - rank] for each in others)):
        row = _place(point, others, other)
        row.hoist(steps)
        whole = lang.split(size, ways * lanes)[0] * (ways * lanes)
        for first in range(0, whole, ways * lanes):
            if fetches:
                _fetch_ahead(row.at({axis: first}), axis, ways * lanes)
            totals = [advance(row, first + way * lanes, None, totals[way]) for way in unroll(ways)]
        for first in range(whole, size, lanes):
            totals[0] = advance(
                row, first, None if is_multiple(size, lanes) else first_lanes(size - first, lanes), totals[0]
            )
    results = []
    for n, each in enumerate(reductions):
        total = totals[0][n]
        for way in unroll(1, ways):
            total = point.combine(each, total, totals[way][n])
        results.append(lang.fold_lanes(total, lambda a, b: point.combine(each, a, b)))  # noqa: B023
    return results


@lang.kernel
def rows(program: Program, axis: int, lanes: int, fetches: bool, rows_per_task: Expr) -> None:
    everywhere, once = split_stores(program)
    start, count = Point(program), numel(program.outer)
    start.hoist(unroll(len(program.steps)))
    length = program.inner[0]
    can_keep = len(program.inner) == 1 and is_static(length) and length <= _LONGEST_KEPT_ROW
    kept = worth_keeping(program, least_cost=12) if can_keep else []
    scratch = {step: lang.allocate(program.steps[step].dtype.widened, length + lanes) for step in kept}
    first_row = lang.special("task") * rows_per_task
    for row in range(first_row, min(first_row + rows_per_task, count)):
        point = _place(start, unroll(len(program.outer)), row)
        saved: list[int] = []
        for reductions in [*program.passes(), []]:
            stores = [] if reductions else everywhere
            fresh = [
                s for s in program.needed_for(roots(program, stores, reductions), saved) if s in kept and s not in saved
            ]

            def visit(here: Point, first: Expr) -> Point:
                here.values.update({step: scratch[step].load(first, lanes) for step in saved})  # noqa: B023
                for step in fresh:  # noqa: B023
                    scratch[step].store(first, lang.convert(here[step], lanes=lanes))
                return here

            if reductions or stores:
                is_first = [reductions] == program.passes()[:1]
                results = _fold_rows(point, axis, lanes, reductions, stores, visit, fetches and is_first)
                point.values.update(zip(reductions, results, strict=True))
            saved.extend(fresh)
        point.store(once)


@lang.kernel
def streamed_rows(program: Program, lanes: int, fetches: bool, rows_per_task: Expr) -> None:
    """`rows` for one sum over rows that come from memory, as a matrix times a vector is.

    A core gets more bandwidth from several streams than from one, so it takes rows from distant parts of its task.
    """
    ((reduction,),), (length,), axis = program.passes(), program.inner, len(program.outer)
    start, outer = Point(program), unroll(axis)
    start.hoist(unroll(len(program.steps)))
    first_row = lang.special("task") * rows_per_task
    end = min(first_row + rows_per_task, numel(program.outer))
    gap = lang.pieces(end - first_row, _STREAMS)
    sums = lang.allocate(program.steps[reduction].dtype.widened, _STREAMS)
    for row in range(first_row, first_row + gap):
        points = [_place(start, outer, min(row + n * gap, end - 1)) for n in unroll(_STREAMS)]
        for point in points:
            point.hoist(program.needed_for(roots(program, reductions=[reduction]), point.values))
        totals = [start.across(None, 0, lanes).identity(reduction)] * _STREAMS
        for first in range(0, length, lanes):
            for point in points if fetches else ():
                _fetch_ahead(point.at({axis: first}), axis, lanes, _AHEAD_BYTES // _STREAMS)
            totals = [
                p.across(axis, first, lanes).accumulate(reduction, x) for p, x in zip(points, totals, strict=True)
            ]
        for n in unroll(_STREAMS):
            sums[n] = lang.fold_lanes(totals[n], lambda a, b: start.combine(reduction, a, b))
        for n in range(lang.pieces(end - row, gap)):
            here = _place(start, outer, row + n * gap)
            here.values[reduction] = sums[n]
            here.store(program.stores)


def can_stream(program: Program, lanes: int) -> bool:
    """Whether `streamed_rows` takes a program. Its spare streams repeat a row, so it must check no index."""
    return (
        len(program.inner) == 1
        and isinstance(program.inner[0], int)
        and program.inner[0] % lanes == 0
        and list(map(len, program.passes())) == [1]
        and not split_stores(program)[0]
        and all(step.kind != "checked" for step in program.steps)
        and program.cost(program.needed_for(roots(program, reductions=program.passes()[0]))) <= 12
    )


@lang.function
def _fold_columns(points: list[Point]) -> None:
    """All the passes and stores for some vectors of outer positions."""
    program = points[0].program
    everywhere, once = split_stores(program)
    inner = unroll(len(program.outer), len(program.outer) + len(program.inner))
    for reductions in [*program.passes(), []]:
        stores = [] if reductions else everywhere
        if reductions or stores:
            for point in points:
                point.hoist(program.needed_for(roots(program, stores, reductions), point.values))
            totals = [[point.identity(each) for each in reductions] for point in points]
            for slow in range(numel(program.inner[:-1])):
                for fast in range(program.inner[-1]):
                    for way, point in enumerate(points):
                        here = _place(point, inner[:-1], slow).at({inner[-1]: fast})
                        totals[way] = [here.accumulate(each, totals[way][n]) for n, each in enumerate(reductions)]
                        here.store(stores)
            for way, point in enumerate(points):
                point.values.update(zip(reductions, totals[way], strict=True))
    for point in points:
        point.store(once)


@lang.function
def sweep(
    point: Point,
    axis: int | None,
    lanes: int,
    ways: int,
    begin: Expr,
    end: Expr,
    fold: Callable[[list[Point]], None] = _fold_columns,
) -> None:
    """Folds a span of an outer axis, `ways` vectors at a time, and then the rest one by one."""
    size = 1 if axis is None else point.program.outer[axis]
    point.hoist(unroll(len(point.program.steps)))
    whole = begin + lang.split(end - begin, ways * lanes)[0] * (ways * lanes)
    if not is_static(size) or size >= ways * lanes:
        for first in range(begin, whole, ways * lanes):
            fold([point.across(axis, first + way * lanes, lanes) for way in unroll(ways)])
    if not is_multiple(size, ways * lanes):
        for first in range(whole, end, lanes):
            mask = None if is_multiple(size, lanes) else first_lanes(end - first, lanes)
            fold([point.across(axis, first, lanes, mask)])


@lang.kernel
def columns(program: Program, axis: int | None, lanes: int, ways: int, span: Expr, spans_per_task: Expr) -> None:
    """The vector axis is cut into spans, and a task takes some consecutive spans of consecutive rows."""
    start = Point(program)
    start.hoist(unroll(len(program.steps)))
    others = [each for each in unroll(len(program.outer)) if each != axis]
    size = 1 if axis is None else program.outer[axis]
    spans = lang.pieces(size, span)
    first_unit = lang.special("task") * spans_per_task
    last_unit = min(first_unit + spans_per_task, spans * numel(program.outer[each] for each in others))
    if len(others) > 1 and is_static(spans, 1):
        # Finding a row's place takes divisions, which cost more than a short row does. A line of rows shares them.
        length = program.outer[others[-1]]
        for line in range(lang.split(first_unit, length)[0], lang.pieces(last_unit, length)):
            point = _place(start, others[:-1], line)
            point.hoist(unroll(len(program.steps)))
            for row in range(max(first_unit - line * length, 0), min(last_unit - line * length, length)):
                sweep(point.at({others[-1]: row}), axis, lanes, ways, 0, size)
    else:
        for unit in range(first_unit, last_unit):
            row, piece = lang.split(unit, spans)
            sweep(_place(start, others, row), axis, lanes, ways, piece * span, min(piece * span + span, size))
