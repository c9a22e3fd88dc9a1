"""The kernel of every program that has no matrix product.

A team of threads takes one outer position, or one vector of them, and shares out the inner positions. Elementwise work
has teams of one. A row that fits in the team's registers or its shared memory is read once, however many passes go
over it.
"""

from typing import Any, NamedTuple

from brazier import _lang as lang
from brazier._core.shapes import Shape, numel
from brazier._kernels.evaluation import Point, roots, split_stores
from brazier._kernels.gpu.hardware import all_multiples
from brazier._kernels.program import Program, is_multiple
from brazier._lang import WARP, Expr, Value, unroll


class Layout(NamedTuple):
    """How a block's threads are used."""

    axis: int | None
    lanes: int
    teams: int
    members: int
    #: How many inner positions each member keeps in registers, or 0 if it reads them again in each pass.
    held: int
    #: The loads that the first pass leaves in shared memory for the later ones.
    staged: tuple[int, ...] = ()


def widest_vector(program: Program, axis: int | None) -> int:
    """The most lanes at which every access along `axis` is whole and aligned, up to 16 bytes of the narrowest."""
    if axis is None or program.scatters:
        return 1
    accesses: list[tuple[Any, ...]] = [(step.args[0], *step.attr) for step in program.steps if step.kind == "load"]
    accesses += [(store.index_step, store.buffer, store.offset) for store in program.stores]
    sizes, itemsizes = [(*program.outer, *program.inner)[axis]], []
    for index, buffer, offset in accesses:
        if program.stride(index, axis) == 1:
            coefficients = list(program.steps[index].attr[1])
            coefficients.remove(1)
            sizes += [offset, *coefficients]
            itemsizes.append(buffer.dtype.itemsize)
    widest = 16 // max(2, min(itemsizes, default=4))
    return next(lanes for lanes in (8, 4, 2, 1) if lanes <= widest and all_multiples(sizes, lanes))


def rereads(program: Program) -> tuple[int, ...]:
    """The loads of a row's own elements that both its first pass and a later one need."""
    first, *later = [roots(program, reductions=group) for group in program.passes()] or [[]]
    later.append(roots(program, split_stores(program)[0]))
    twice = set(program.needed_for(first)) & set(program.needed_for([n for each in later for n in each]))
    variation, rank, axis = program.variation(), len(program.outer), program.vector_axis()
    loads = [(n, program.steps[n].args) for n in sorted(twice) if program.steps[n].kind == "load"]
    is_one_row = axis is not None and rank == axis == len(program.outer) + len(program.inner) - 1
    return tuple(
        n
        for n, (index, *mask) in loads
        if is_one_row and not mask and program.stride(index, rank) == 1 and variation[n] & ~(1 << rank)
    )


def units(sizes: Shape, first_axis: int, layout: Layout) -> dict[int, Any]:
    """The steps along some axes, with the vector axis last so that neighbouring threads touch neighbouring memory."""
    steps = dict(enumerate(sizes, first_axis))
    if layout.axis in steps:
        size = steps.pop(layout.axis)
        steps[layout.axis] = size if layout.lanes == 1 else size // layout.lanes
    return steps


def _place(point: Point, steps: dict[int, Any], layout: Layout, position: Expr) -> Point:
    coordinates = dict(zip(steps, lang.unravel(position, list(steps.values())), strict=True))
    if layout.axis not in coordinates:
        return point.at(coordinates)
    first = coordinates.pop(layout.axis) * layout.lanes
    return point.at(coordinates).across(layout.axis, first, layout.lanes)


@lang.function
def _team_total(
    point: Point, reduction: int, total: Value, layout: Layout, team: Expr, member: Expr, by_rows: bool
) -> Value:
    """Combines the members' results, in the same order for each of them."""
    count = layout.members
    if by_rows:
        total = lang.fold_lanes(total, lambda a, b: point.combine(reduction, a, b))
        for distance in [d for d in (16, 8, 4, 2, 1) if d < layout.members]:
            other = lang.exchange(total, distance)
            is_first = (member & distance) == 0
            total = point.combine(reduction, lang.where(is_first, total, other), lang.where(is_first, other, total))
        count, member = layout.members // WARP, member >> 5
    if count > 4 and not by_rows:  # As a tree, since each member reading every other's vector takes microseconds.
        shared = lang.allocate(total.dtype, count * layout.teams * total.lanes)
        for distance in [count >> n for n in unroll(1, count.bit_length())]:
            if (member >= distance) & (member < 2 * distance):
                shared.store((member * layout.teams + team) * total.lanes, total)
            lang.barrier()
            if member < distance:
                other = shared.load(((member + distance) * layout.teams + team) * total.lanes, total.lanes)
                total = point.combine(reduction, total, other)
        if member == 0:
            shared.store(team * total.lanes, total)
        lang.barrier()
        total = shared.load(team * total.lanes, total.lanes)
    elif count > 1:
        shared = lang.allocate(total.dtype, count * layout.teams * total.lanes)
        shared.store((member * layout.teams + team) * total.lanes, total)
        lang.barrier()
        total = shared.load(team * total.lanes, total.lanes)
        for other_member in range(1, count):
            total = point.combine(
                reduction, total, shared.load((other_member * layout.teams + team) * total.lanes, total.lanes)
            )
    return total


@lang.kernel
def long_map(program: Program, layout: Layout, turns: int) -> None:
    """Elementwise work in which a thread takes several positions, so that it converts the scalars once for all."""
    outer, start = units(program.outer, 0, layout), Point(program)
    start.hoist(unroll(len(program.steps)))
    for turn in range(turns):
        unit = (lang.special("task") * turns + turn) * layout.teams + lang.special("thread")
        if unit < numel(outer.values()):
            _place(start, outer, layout, unit).store(program.stores)


@lang.kernel
def loops(program: Program, layout: Layout) -> None:
    rank, thread = len(program.outer), lang.special("thread")
    by_rows = layout.axis is not None and layout.axis >= rank
    outer, inner = units(program.outer, 0, layout), units(program.inner, rank, layout)
    count, length = numel(outer.values()), numel(inner.values())
    team, member = lang.split(thread, layout.members) if by_rows else lang.split(thread, layout.teams)[::-1]
    # Threads past the edge repeat the last position and store nothing, as they must still meet every barrier.
    unit = lang.special("task") * layout.teams + team
    is_real = is_multiple(count, layout.teams) or unit < count
    start = Point(program, atomic=True)
    start.is_real = is_real
    point = _place(start, outer, layout, unit if is_real is True else min(unit, count - 1))
    everywhere, once = split_stores(program)
    point.hoist(unroll(len(program.steps)))

    is_full = lang.is_static(length, layout.held * layout.members)
    spots = [member + n * layout.members for n in unroll(layout.held)]
    held = [_place(point, inner, layout, spot if is_full else min(spot, length - 1)) for spot in spots]
    for here in held:
        here.hoist(program.needed_for([n for n, step in enumerate(program.steps) if step.kind == "load"]))
    staged = {n: lang.allocate(program.steps[n].attr[0].dtype, length * layout.lanes) for n in layout.staged}
    lang.share_processor(2 if staged else 0)

    def visit(position: Expr, *, is_first: bool = False) -> Point:
        """A member reads back only what it has staged itself, so that needs no barrier."""
        there = _place(point, inner, layout, position)
        for n, shared in staged.items():
            if is_first:
                shared.store(position * layout.lanes, there.unwidened(n))
            there.values[n] = shared.load(position * layout.lanes, layout.lanes).to(program.steps[n].dtype.widened)
        return there

    for number, reductions in enumerate(program.passes()):
        point.hoist(program.needed_for(roots(program, reductions=reductions), point.values))
        totals = [point.across(None, 0, layout.lanes).identity(each) for each in reductions]
        for spot, here in zip(spots, held, strict=True):
            grown = [here.accumulate(each, totals[n]) for n, each in enumerate(reductions)]
            totals = [lang.where(is_full or spot < length, new, totals[n]) for n, new in enumerate(grown)]
        if not held:
            for position in range(member, length, layout.members):
                there = visit(position, is_first=number == 0)
                totals = [there.accumulate(each, totals[n]) for n, each in enumerate(reductions)]
        results = [
            _team_total(point, each, totals[n], layout, team, member, by_rows) for n, each in enumerate(reductions)
        ]
        for each in [point, *held]:
            each.values.update(zip(reductions, results, strict=True))

    if is_real:
        for spot, here in zip(spots, held, strict=True):
            if is_full or spot < length:
                here.store(everywhere)
        if everywhere and not held:
            point.hoist(program.needed_for(roots(program, everywhere), point.values))
            for position in range(member, length, layout.members):
                visit(position).store(everywhere)
        if layout.members == 1 or member == 0:
            point.store(once)
