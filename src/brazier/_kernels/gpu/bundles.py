"""One launch for the same elementwise formula on many tensors, as in an optimizer's step."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from brazier import _lang as lang
from brazier._core.sizes import ceil_div
from brazier._kernels.evaluation import Point
from brazier._kernels.gpu.loops import loops, widest_vector
from brazier._kernels.launch import Buffer, Cases, Launch, Runtime, launch
from brazier._kernels.program import Program
from brazier._lang import Value, unroll

_FEWEST, _THREADS, _TURNS = 3, 128, 2


@lang.kernel
def bundle(count: Value, members: Any, lanes: int) -> None:
    """Each of the `members` is its first task and a program with one axis."""
    task, low, high = lang.special("task"), lang.convert(0, count.dtype), count
    while high - low > 1:
        middle = (low + high) >> 1
        has_begun = members(middle)[0] <= task
        low, high = lang.where(has_begun, middle, low), lang.where(has_begun, high, middle)
    first_task, program = members(low)
    start = Point(program)
    start.hoist(unroll(len(program.steps)))
    for turn in range(_TURNS):
        first = (((task - first_task) * _TURNS + turn) * _THREADS + lang.special("thread")) * lanes
        if first < program.outer[0]:
            start.across(0, first, lanes).store(program.stores)


def _member(each: Launch, outside: set[Buffer]) -> Program | None:
    """One that writes a temporary is left alone, since in a bundle that could no longer reuse another's memory."""
    if each.kernel.source is not loops:
        return None
    outer, inner, steps, _, scatters = each.kernel.arguments[0]
    if list(map(type, outer)) != [int] or inner or scatters or any(step.kind == "checked" for step in steps):
        return None
    program = each.arguments()[0]
    return program if all(store.buffer.buffer in outside for store in program.stores) else None


def _rounds(members: dict[int, Program]) -> list[list[int]]:
    """Sets of adjacent launches that have one formula and do not depend on each other, in an order that is valid."""
    written: dict[Buffer, int] = {}
    touched: dict[Buffer, int] = {}
    alike: defaultdict[tuple[Any, ...], list[int]] = defaultdict(list)
    for position, program in members.items():
        writes = [store.buffer.buffer for store in program.stores]
        reads = [step.attr[0].buffer for step in program.steps if step.kind == "load"]
        turn = 1 + max([*[touched.get(x, 0) for x in writes], *[written.get(x, 0) for x in reads]])
        written.update(dict.fromkeys(writes, turn))
        touched.update({x: max(turn, touched.get(x, 0)) for x in (*writes, *reads)})
        formula = launch(bundle, program._replace(outer=()), widest_vector(program, 0), tasks=0, work=0).kernel
        alike[turn, formula].append(position)
    return [alike[key] for key in sorted(alike, key=lambda key: key[0])]


def _bundle_of(programs: Sequence[Program]) -> Launch:
    lanes = widest_vector(programs[0], 0)
    tasks = [ceil_div(program.outer[0], _TURNS * _THREADS * lanes) for program in programs]
    cases = [
        (Runtime(first), program._replace(outer=(Runtime(program.outer[0]),)))
        for first, program in zip(itertools.accumulate(tasks, initial=0), programs, strict=False)
    ]
    work = sum(program.work() for program in programs)
    return launch(bundle, Runtime(len(cases)), Cases(cases), lanes, tasks=sum(tasks), work=work, threads=_THREADS)


def bundled(launches: Sequence[Launch], outside: set[Buffer]) -> list[tuple[Launch, list[int]]]:
    """See `Target.bundled`."""
    result: list[tuple[Launch, list[int]]] = []
    found = enumerate(_member(each, outside) for each in launches)
    for are_members, run in itertools.groupby(found, key=lambda pair: pair[1] is not None):
        members: dict[int, Any] = dict(run)
        may_bundle = are_members and len(members) >= _FEWEST
        for positions in _rounds(members) if may_bundle else [list(members)]:
            if may_bundle and len(positions) >= _FEWEST:
                result.append((_bundle_of([members[position] for position in positions]), positions))
            else:
                result += [(launches[position], [position]) for position in positions]
    return result
