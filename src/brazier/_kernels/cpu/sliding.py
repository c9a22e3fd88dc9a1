"""Reductions over a small window that slides, such as a depthwise convolution.

Neighbouring results read the same filter and mostly the same inputs. So the kernel makes a run of them at once, and
loads each such element once for the run. Every result adds its terms in the order that `loops.columns` does.
"""

from functools import partial
from typing import NamedTuple

from brazier import _lang as lang
from brazier._core.shapes import numel, with_size
from brazier._core.sizes import ceil_div, larger
from brazier._kernels.cpu.loops import sweep
from brazier._kernels.evaluation import Point, roots, split_stores
from brazier._kernels.launch import Launch, Runtime, launch
from brazier._kernels.program import Program
from brazier._lang import Expr, unravel, unroll

#: A row of the window and the rest of the program are written out for each result of a run, so both must be short.
_MOST_TAPS, _MOST_COST = 11, 40
#: The lengths of a run. With a filter's row and the inputs under it, the longest fills 16 registers.
_RUNS = (7, 6, 5, 4)


class Sliding(NamedTuple):
    #: The outer axis that the window slides along, and how many of its positions make a run.
    axis: int
    run: int
    #: For each load that is shared: its step, and how far it moves with a position and with a tap.
    loads: tuple[tuple[int, int, int], ...]


def sliding_of(program: Program, vector_axis: int) -> Sliding | None:
    """How to make a program's results in runs, if that saves a third of its loads."""
    rank = len(program.outer)
    axis = max((each for each in range(rank) if each != vector_axis), default=None)
    if axis is None or list(map(len, program.passes())) != [1] or split_stores(program)[0]:
        return None
    length, taps, variation = program.outer[axis], program.inner[-1], program.variation()
    if not (isinstance(length, int) and isinstance(taps, int) and length >= min(_RUNS) and taps <= _MOST_TAPS):
        return None
    steps = [n for n in program.needed_for(roots(program, reductions=program.passes()[0])) if variation[n] >> rank]
    loads = []
    for n in (n for n in steps if program.steps[n].kind == "load"):
        index, *mask = program.steps[n].args
        by_position, by_tap = (program.stride(index, each) for each in (axis, rank + len(program.inner) - 1))
        if mask or not isinstance(by_position, int) or not isinstance(by_tap, int):
            return None
        loads.append((n, by_position, by_tap))
    run = min((each for each in _RUNS if each <= length), key=lambda each: ceil_div(length, each) + length % each)
    distinct = {(n, at * a + tap * b) for n, a, b in loads for at in range(run) for tap in range(taps)}
    is_worth_it = 0 < 3 * len(distinct) <= 2 * run * taps * len(loads)
    is_short = program.cost() <= _MOST_COST
    return Sliding(axis, run, tuple(loads)) if is_worth_it and is_short else None


@lang.function
def _fold_run(sliding: Sliding, first: Expr, run: int, vectors: list[Point]) -> None:
    """The results from `first` on, for one vector."""
    (point,) = vectors
    program, rank = point.program, len(point.program.outer)
    ((reduction,),), last = program.passes(), rank + len(program.inner) - 1
    point.hoist(unroll(len(program.steps)))
    points = [point.at({sliding.axis: first + n}) for n in unroll(run)]
    totals = [point.identity(reduction)] * run
    for row in range(numel(program.inner[:-1])):
        place = dict(enumerate(unravel(row, program.inner[:-1]), rank))
        corner, loaded = points[0].at({**place, last: 0}), {}
        for n in unroll(run):
            for tap in unroll(program.inner[-1]):
                here = points[n].at({**place, last: tap})
                for step, by_position, by_tap in sliding.loads:
                    key = (step, n * by_position + tap * by_tap)
                    if key not in loaded:
                        loaded[key] = corner.load_beyond(*key)
                    here.values[step] = loaded[key]
                totals[n] = here.accumulate(reduction, totals[n])
    for here, total in zip(points, totals, strict=True):
        here.values[reduction] = total
        here.store(program.stores)


@lang.kernel
def windows(program: Program, axis: int, lanes: int, sliding: Sliding, runs_per_task: Expr) -> None:
    start = Point(program)
    start.hoist(unroll(len(program.steps)))
    others = [each for each in unroll(len(program.outer)) if each not in (axis, sliding.axis)]
    size = program.outer[axis]
    whole, rest = divmod(program.outer[sliding.axis], sliding.run)
    grid = (*[program.outer[each] for each in others], whole + (rest > 0))
    first_unit = lang.special("task") * runs_per_task
    for unit in range(first_unit, min(first_unit + runs_per_task, numel(grid))):
        *place, piece = unravel(unit, grid)
        point = start.at(dict(zip(others, place, strict=True)))
        point.hoist(unroll(len(program.steps)))
        if not rest or piece < whole:
            sweep(point, axis, lanes, 1, 0, size, partial(_fold_run, sliding, piece * sliding.run, sliding.run))
        else:
            for position in range(whole * sliding.run, program.outer[sliding.axis]):
                sweep(point, axis, lanes, 1, 0, size, partial(_fold_run, sliding, position, 1))


def launch_windows(program: Program, axis: int, lanes: int, sliding: Sliding, tasks: int) -> Launch:
    sizes = with_size(program.outer, sliding.axis, ceil_div(program.outer[sliding.axis], sliding.run))
    runs = numel(with_size(sizes, axis, 1))
    per_task = larger(1, ceil_div(runs, tasks))
    arguments = (program, axis, lanes, sliding, Runtime(per_task))
    return launch(windows, *arguments, tasks=ceil_div(runs, per_task), work=program.work())
