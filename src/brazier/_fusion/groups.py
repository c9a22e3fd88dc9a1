"""Joins stages into groups, each of which becomes one kernel, and puts the groups in order.

A stage joins a group if it can run in the group's loops and reads the group's results only where they were just
computed. That one rule gives elementwise chains, row-wise fusions such as softmax, and a product's epilogue.
"""

from __future__ import annotations

import heapq
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from brazier._core.shapes import numel
from brazier._core.sizes import current
from brazier._fusion.graph import INPUT, RESULT, Node
from brazier._fusion.indices import Axis, Index, Term, flat, leaves, unify
from brazier._fusion.stages import Stage, stages_of
from brazier._fusion.storing import Storage
from brazier._kernels.target import Routine, Target

# Bounds on one kernel, for the sake of registers, prefetchers and the compiler's time.
_MAX_TERMS = 300
# How many groups back a stage looks for one that reads the same memory.
_NEIGHBOURS = 8


class Group:
    def __init__(self, number: int, first: Stage | None = None, call: Node | None = None) -> None:
        self.bit = 1 << number
        #: A routine's node, for a group that has no stages.
        self.call = call
        self.stages: list[Stage] = []
        self.kind = "routine" if first is None else first.kind
        self.outer: list[Index] = first.outer if first else []
        self.inner: list[Index] = first.inner if first else []
        self.points = current(numel(axis.size for axis in leaves(first.position))) if first else 0
        self.needs: dict[Group, None] = {}
        #: The bits of all the groups that have to run first.
        self.ancestors = 0
        self.is_needed = False

    def loads(self) -> list[Term]:
        return [load for stage in self.stages for load in stage.loads]

    def reads(self) -> set[Node]:
        """The stored nodes that it reads from memory."""
        if self.call is not None:
            return {x.base for x in self.call.inputs if not x.weak}
        return {load.attr for load in self.loads()} - {stage.node for stage in self.stages}


def _axes_of(group: Group) -> list[Index]:
    return group.outer if group.kind == "product" else [*group.outer, *group.inner]


def _align(group: Group, stage: Stage, bound: list[Axis]) -> bool:
    """Defines the stage's axes as the group's, if some such choice is valid and saves memory traffic."""
    theirs = _axes_of(group)
    written = {other.node: other for other in group.stages}
    anchors = [load for load in stage.loads if load.attr in written]
    for load in anchors:
        source = written[load.attr]
        if (
            len(load.args) > 1
            or not source.is_whole
            or not unify(load.args[0], source.index, stage.position, bound, theirs)
        ):
            return False
    shares_memory = bool(anchors)
    points = current(numel(axis.size for axis in leaves(stage.position)))
    for load in stage.loads if group.kind != "product" else ():
        for other in group.loads():
            if other.attr is load.attr and len(load.args[0].parts()) and load.attr not in written:
                mark = len(bound)
                if unify(load.args[0], other.args[0], stage.position, bound, theirs):
                    shares_memory |= current(numel(getattr(axis, "size", 1) for axis in load.args[0].parts())) == points
                else:
                    _undo(bound, mark)
    own, foreign = leaves(stage.position), leaves(theirs)
    loose, spare = [axis for axis in own if axis not in foreign], [axis for axis in foreign if axis not in own]
    return shares_memory and (not loose or unify(flat(loose), flat(spare), stage.position, bound, theirs))


def _overlay(group: Group, stage: Stage, bound: list[Axis]) -> bool:
    """The same for a stage of equal sizes that reads nothing of the group's."""
    return all(
        unify(flat(leaves(own)), flat(leaves(theirs)), stage.position, bound, _axes_of(group))
        for own, theirs in ((stage.outer, group.outer), (stage.inner, group.inner))
    )


def _undo(bound: list[Axis], mark: int = 0) -> None:
    while len(bound) > mark:
        bound.pop().definition = None


def _fits_loops(group: Group, stage: Stage) -> bool:
    own, outer, inner = set(leaves(stage.position)), set(leaves(group.outer)), set(leaves(group.inner))
    if group.kind == "product":
        return own == outer and _keeps_columns_together(leaves(group.outer[-1:]), stage)
    if stage.kind == "reduce":
        return own == outer | inner and (group.kind == "map" or set(leaves(stage.inner)) == inner)
    return own in (outer, outer | inner)


def _keeps_columns_together(columns: Sequence[Axis], stage: Stage) -> bool:
    """A matrix kernel has one axis of columns, and writes runs of them."""
    along = flat(columns).parts()
    for index in indices_in([stage.value, stage.index]):
        parts = index.parts()
        if any(parts.get(axis, 0) != step * parts.get(columns[-1], 0) for axis, step in along.items()):
            return False
    return stage.index.parts().get(columns[-1]) == 1


def indices_in(roots: Iterable[Term | Index]) -> list[Index]:
    """Every index that some terms and indices are computed from."""
    found = dict.fromkeys(roots)
    pending = list(found)
    for item in pending:
        for arg in item.parts() if isinstance(item, Index) else item.args:
            if arg not in found and not isinstance(arg, Axis):
                found[arg] = None
                pending.append(arg)
    return [item for item in pending if isinstance(item, Index)]


def _may_join(group: Group, stage: Stage, needs: Iterable[Group], most_loads: int) -> bool:
    if group.kind == "product":
        kinds_fit = stage.kind == "map" and not stage.is_fenced
    else:
        kinds_fit = stage.kind in ("map", "reduce") and group.kind in ("map", "reduce")
    return (
        kinds_fit
        and stage.after not in group.stages
        and not (len(group.stages) == 1 and group.stages[0].is_plain_copy)
        and not any(other.ancestors & group.bit for other in needs)
        # Tied to far larger work, a small group's results would come too late to be used inside that work.
        and _has_all(group, [other for other in needs if other.points > 64 * group.points and other.kind == "reduce"])
        and sum(each.size for each in group.stages) + stage.size <= _MAX_TERMS
        and len({load.attr for load in group.loads() + stage.loads}) <= most_loads
    )


def _join(group: Group, stage: Stage, *, is_stranger: bool = False) -> bool:
    bound: list[Axis] = []
    if not ((_overlay if is_stranger else _align)(group, stage, bound) and _fits_loops(group, stage)):
        _undo(bound)
        return False
    if stage.kind == "reduce" and group.kind == "map":
        group.kind, group.outer, group.inner = "reduce", stage.outer, stage.inner
    return True


def _has_all(group: Group, needs: Iterable[Group]) -> bool:
    return all(group.ancestors & other.bit for other in needs)


def _outline(stage: Stage) -> tuple[Any, ...]:
    return (stage.kind, *[numel(axis.size for axis in leaves(part)) for part in (stage.outer, stage.inner)])


class _Grouping:
    def __init__(self, target: Target, replaced: Collection[Node]) -> None:
        self.replaced = replaced if len(replaced) >= target.fewest_updates else ()
        self.small_stage, self.most_loads = target.small_stage, target.most_loads
        self.gathers_pieces, self.postpones_sums = target.gathers_pieces, target.postpones_sums
        #: By the kind and the sizes of its first stage, the latest small group.
        self.small: dict[tuple[Any, ...], Group] = {}
        self.groups: list[Group] = []
        self.writers: dict[Node, list[Group]] = {}
        self.homes: dict[Stage, Group] = {}

    def _writers_of(self, nodes: Iterable[Node]) -> list[Group]:
        return list(dict.fromkeys(group for node in nodes for group in self.writers.get(node, ())))

    def _new(self, first: Stage | None = None, call: Node | None = None) -> Group:
        self.groups.append(Group(len(self.groups), first, call))
        return self.groups[-1]

    def _depend(self, group: Group, needs: Iterable[Group]) -> None:
        before = group.ancestors
        for other in needs:
            if other is not group:
                group.needs[other] = None
                group.ancestors |= other.ancestors | other.bit
                other.is_needed = True
        if group.is_needed and group.ancestors != before:
            for later in self.groups:
                if later.ancestors & group.bit:
                    later.ancestors |= group.ancestors

    def add_call(self, call: Node) -> None:
        group = self._new(call=call)
        self.writers[call] = [group]
        self._depend(group, self._writers_of(x.base for x in call.inputs))

    def add_stage(self, stage: Stage) -> None:
        needs = self._writers_of(load.attr for load in stage.loads)
        candidates = sorted(needs, key=lambda group: -group.bit)
        if not stage.is_plain_copy:  # On its own, a copy may cost nothing.
            candidates += [group for group in self.groups[: -_NEIGHBOURS - 1 : -1] if group not in needs]
        if stage.after is not None:
            needs.append(self.homes[stage.after])
        joined = (
            group for group in candidates if _may_join(group, stage, needs, self.most_loads) and _join(group, stage)
        )
        keeps_apart = self._is_update(stage)
        home = next(joined, None) or (None if keeps_apart else self._beside_a_stranger(stage, needs))
        self.homes[stage] = home = home or self._new(stage)
        if not (home.stages or keeps_apart) and stage.kind in ("map", "reduce") and home.points <= self.small_stage:
            self.small[_outline(stage)] = home
        home.stages.append(stage)
        self.writers.setdefault(stage.node, []).append(home)
        self._depend(home, needs)

    def _is_update(self, stage: Stage) -> bool:
        """Whether it is one of many that each replace an input, element by element, from inputs and single numbers.

        Kept apart, they have one formula whatever their sizes, so the target can bundle them.
        """
        moving = [load for load in stage.loads if load.args[0].parts()]
        return (
            any(load.attr in self.replaced for load in moving)
            and stage.kind == "map"
            and all(isinstance(size, int) for size in stage.node.shape)
            and all(x.attr.op is INPUT and len(x.args) == 1 and x.args[0].equals(stage.index) for x in moving)
        )

    def _beside_a_stranger(self, stage: Stage, needs: list[Group]) -> Group | None:
        group = self.small.get(_outline(stage))
        if (
            group is None
            or group in needs
            or stage.is_plain_copy
            or (not stage.is_whole and not self.gathers_pieces)
            or not (_has_all(group, needs) or (self.postpones_sums and stage.kind == "reduce" and not group.is_needed))
            or not _may_join(group, stage, needs, self.most_loads)
        ):
            return None
        return group if _join(group, stage, is_stranger=True) else None

    def in_order(self) -> list[Group]:
        """As they were made, except that each waits for those it needs."""
        missing = {group: len(group.needs) for group in self.groups}
        waiting: dict[Group, list[int]] = {group: [] for group in self.groups}
        for number, group in enumerate(self.groups):
            for other in group.needs:
                waiting[other].append(number)
        ready, done = [number for number, group in enumerate(self.groups) if not group.needs], []
        while ready:
            done.append(self.groups[heapq.heappop(ready)])
            for number in waiting[done[-1]]:
                missing[self.groups[number]] -= 1
                if not missing[self.groups[number]]:
                    heapq.heappush(ready, number)
        return done


def form_groups(storage: Storage, target: Target, replaced: Collection[Node]) -> list[Group]:
    """`replaced` has the inputs that nothing will read after the plan."""
    grouping = _Grouping(target, replaced)
    for node in storage.nodes:
        if isinstance(node.op, Routine):
            grouping.add_call(node)
        elif node.op is RESULT:
            grouping.writers[node] = grouping.writers[node.inputs[0]]
        elif node in storage.stored and node.op is not INPUT and 0 not in node.shape:
            for stage in stages_of(node, storage):
                grouping.add_stage(stage)
    return grouping.in_order()
