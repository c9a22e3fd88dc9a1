"""Flattens a group into a `Program`: axes are ordered and merged, and terms become numbered steps."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from brazier._core.dtypes import float16
from brazier._core.shapes import Shape, numel
from brazier._core.sizes import current
from brazier._fusion.graph import Node
from brazier._fusion.groups import Group, indices_in
from brazier._fusion.indices import Axis, Index, Term, leaves
from brazier._fusion.stages import Stage
from brazier._kernels.launch import Buffer, Strided, address
from brazier._kernels.program import Product, Program, Step, Store
from brazier._ops.arithmetic import Fmod, Stepped
from brazier._ops.elementwise import CAST

#: Adjacent axes that run as one loop.
Run = list[Axis]
#: Gives the attribute of a `checked` step, for a take or a put and the size that it indexes.
Checker = Callable[[Node, Any], tuple[Any, ...]]


def _merged(axes: Sequence[Axis], indices: Sequence[Mapping[Any, Any]]) -> list[Run]:
    runs: list[Run] = []
    for axis in axes:
        if runs and all(parts.get(runs[-1][-1], 0) == parts.get(axis, 0) * axis.size for parts in indices):
            runs[-1].append(axis)
        else:
            runs.append([axis])
    return runs


def _by_stride(axes: Sequence[Axis], accesses: Sequence[Mapping[Any, Any]]) -> list[Axis]:
    """In the order of the first access that moves along the most of them."""
    guide = max(accesses, key=lambda parts: sum(axis in parts for axis in axes))
    return sorted(axes, key=lambda axis: -abs(current(guide[axis])) if axis in guide else -float("inf"))


def _sizes(runs: Sequence[Run]) -> Shape:
    return tuple(numel(axis.size for axis in run) for run in runs)


class _Flattener:
    def __init__(self, group: Group, runs: Sequence[Run], buffers: Mapping[Node, Buffer], checker: Checker) -> None:
        self.steps: dict[Step, int] = {}
        self._listed: list[Step] = []
        self._numbers: dict[Any, int] = {}
        self._computed = {stage.node: stage.value for stage in group.stages if stage.is_whole}
        self._axes = {run[-1]: number for number, run in enumerate(runs)}
        self._buffers = buffers
        self._checker = checker
        for stage in group.stages:  # In order, so that the recursion never goes deeper than one stage.
            self.number(stage.value)

    def _add(self, step: Step) -> int:
        if step not in self.steps:
            self.steps[step] = len(self._listed)
            self._listed.append(step)
        return self.steps[step]

    def index(self, index: Index, constant: Any) -> int:
        terms = sorted(
            (
                self._add(Step("axis", None, attr=self._axes[part])) if type(part) is Axis else self.number(part),
                position,
            )
            for position, part in enumerate(index.parts())
            if type(part) is not Axis or part in self._axes
        )
        coefficients = list(index.parts().values())
        return self._add(
            Step("index", None, tuple(n for n, _ in terms), (constant, tuple(coefficients[p] for _, p in terms)))
        )

    def number(self, item: Term | Index) -> int:
        if item not in self._numbers:
            self._numbers[item] = self.index(item, item.constant) if isinstance(item, Index) else self._term(item)
        return self._numbers[item]

    def _term(self, term: Term) -> int:
        if term.kind == "load":
            if term.attr in self._computed:
                return self.number(self._computed[term.attr])
            index, *mask = term.args
            args = (self.index(index, 0), *map(self.number, mask))
            return self._add(Step("load", term.dtype, args, (self._buffers[term.attr], index.constant)))
        args = tuple(map(self.number, term.args))
        if term.kind == "apply" and _notices_rounding(term.attr[0]):
            args = tuple(map(self._rounded, args))
        attr = self._checker(*term.attr) if term.kind == "checked" else None if term.kind == "product" else term.attr
        number = self._add(Step(term.kind, term.dtype, args, attr))
        # float16 overflows long before float32 does, and that must not depend on what is fused.
        return self._rounded(number) if term.dtype is float16 else number

    def _rounded(self, number: int) -> int:
        """A half-precision value as memory would hold it."""
        step = self._listed[number]
        rounding = (CAST, (step.dtype,))
        if step.dtype is None or not step.dtype.is_half or step.kind == "load" or step.attr == rounding:
            return number
        return self._add(Step("apply", step.dtype, (number,), rounding))

    def program(self, outer: Shape, inner: Shape, stages: Sequence[Stage]) -> Program:
        stores = tuple(
            Store(
                self._buffers[stage.node],
                address(stage.index.constant),
                self.index(stage.index, 0),
                self.number(stage.value),
                accumulates=stage.kind == "scatter" and stage.node.attrs[1],
            )
            for stage in stages
        )
        steps = [s._replace(attr=(s.attr[0], address(s.attr[1]))) if s.kind == "load" else s for s in self._listed]
        return Program(outer, inner, tuple(steps), stores, stages[0].kind == "scatter")


def _notices_rounding(op: Any) -> bool:
    return op is CAST or op.is_predicate or isinstance(op, Stepped | Fmod)


def _indices(group: Group, kept: Sequence[Stage]) -> list[dict[Any, Any]]:
    """The coefficients of all that the kernel will compute: the stores' first, then the loads', then the rest."""
    internal = {stage.node for stage in group.stages}
    first = [stage.index for stage in kept] + [load.args[0] for load in group.loads() if load.attr not in internal]
    dropped = {load.args[0] for load in group.loads() if load.attr in internal}
    every = indices_in([*first, *[stage.value for stage in group.stages]])
    return [index.parts() for index in every if index not in dropped]


def loop_program(group: Group, kept: Sequence[Stage], buffers: Mapping[Node, Buffer], checker: Checker) -> Program:
    """The program of a group. Only the `kept` stages store their results."""
    indices = _indices(group, kept)
    outer = _merged(_by_stride(leaves(group.outer), indices), indices)
    # A scatter keeps its order, so that the last of several writes to one place wins.
    inner = _merged(
        leaves(group.inner) if group.kind == "scatter" else _by_stride(leaves(group.inner), indices), indices
    )
    return _Flattener(group, [*outer, *inner], buffers, checker).program(_sizes(outer), _sizes(inner), kept)


def product_program(
    group: Group, kept: Sequence[Stage], buffers: Mapping[Node, Buffer], checker: Checker
) -> tuple[Product, Program]:
    first = group.stages[0]
    indices, count = _indices(group, kept), first.node.attrs[0].batch
    batch, rows, inner = (
        _merged(leaves(part), indices) for part in (group.outer[:count], group.outer[count:-1], group.inner)
    )
    column = leaves(group.outer[-1:])

    def placed(load: Term, runs: Sequence[Run]) -> Strided:
        index = load.args[0]
        return Strided(
            buffers[load.attr], address(index.constant), tuple(index.parts().get(run[-1], 0) for run in runs)
        )

    a, b = first.value.attr
    product = Product(
        *(_sizes(batch), _sizes(rows), first.node.shape[-1], _sizes(inner)),
        *(placed(a, [*batch, *rows, *inner]), placed(b, [*batch, column, *inner]), first.node.dtype),
    )
    outer = [*batch, *rows, column]
    return product, _Flattener(group, outer, buffers, checker).program(_sizes(outer), (), kept)
