"""Turns the part of a tape that one backward pass covers into steps. A tape that repeats is converted once."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from brazier._autodiff.tape import Node
from brazier._core.memo import Memo
from brazier._core.native import native
from brazier._ops.backward import Step
from brazier._ops.signature import Boxed, Signature, Spec

_time = operator.attrgetter("time")
#: Takes the place of a node at which a pass stops, and whose hooks and rule must not run.
_END = Node(None, ())


class Pass(NamedTuple):
    #: From the last op to the first, one for each step.
    nodes: list[Node]
    steps: Boxed
    #: The step of each root, or None if nothing wanted lies behind it.
    seeded: tuple[int | None, ...]
    wanted: list[Node]
    #: The nodes whose saved operands the steps read.
    saving: list[Node]
    #: Whether all its ops are Brazier's own, on real numbers and on one device.
    is_ordinary: bool


class _Known(NamedTuple):
    """What the structure of a tape decides."""

    steps: Boxed
    saves: list[bool]
    is_ordinary: bool


_KNOWN: Memo[tuple[Any, ...], _Known] = Memo(256)


@native
def _reachable(roots: Sequence[Node], ends: Collection[Node]) -> list[Node]:
    nodes = [root for root in dict.fromkeys(roots) if root not in ends] if ends or len(roots) > 1 else [*roots]
    seen: set[Node | None] = {None, *nodes, *ends}
    for node in nodes:
        for source in node.sources:
            if source not in seen:
                seen.add(source)
                nodes.append(source)  # type: ignore[arg-type]
    nodes.sort(key=_time, reverse=True)
    return nodes


def boundary(roots: Sequence[Node], since: int) -> dict[Node, Spec]:
    """The leaves and the older nodes that the nodes made after `since` lead to from `roots`, with their results."""
    inner, found = list(dict.fromkeys(roots)), {}
    seen: set[Node | None] = {None, *inner}
    for node in inner:
        for source, spec in zip(node.sources, node.signature.inputs, strict=True):
            if source is not None and source not in seen:
                seen.add(source)
                if source.time < since or source.signature is None:
                    found[source] = spec
                else:
                    inner.append(source)
    return found


def _leading_to(targets: Collection[Node], nodes: list[Node]) -> list[Node]:
    useful: set[Node | None] = set()
    for node in reversed(nodes):
        if node in targets or not useful.isdisjoint(node.sources):
            useful.add(node)
    return [node for node in nodes if node in useful]


@native
def plan_pass(
    roots: Sequence[Node], specs: Sequence[Spec], targets: Collection[Node] | None, stops: bool = False
) -> Pass:
    """The pass from `roots`, whose results have `specs`, back to `targets` or else to all that keep a gradient.

    With `stops`, it is part of a larger pass, and leaves the targets and all behind them to that.
    """
    nodes = _reachable(roots, targets or () if stops else ())
    if stops:
        reached = {*roots, *[source for node in nodes for source in node.sources]}
        wanted = [node for node in targets or () if node in reached]
        nodes = _leading_to(targets or (), nodes + wanted)
    elif targets is None:
        wanted = [node for node in nodes if node.watch is not None and node.watch.keeps_grad]
    else:
        nodes = _leading_to(targets, nodes)
        wanted = [node for node in nodes if node in targets]
    place: Callable[[Any], int | None] = dict(zip(nodes, itertools.count())).get
    if stops:
        nodes[len(nodes) - len(wanted) :] = [_END] * len(wanted)
    seeded, chosen = tuple(map(place, roots)), tuple(map(place, wanted))
    # A signature tells how many sources its node has, so they need no separators.
    sources = [place(source) for node in nodes for source in node.sources]
    key = (*[node.signature for node in nodes], *[node.kept for node in nodes], *sources, seeded, chosen, *specs)
    if (known := _KNOWN.get(key)) is None:
        signatures = key[: len(nodes)]
        links = [(node.signature, node.kept, *map(place, node.sources)) for node in nodes]
        steps = _steps(links, dict(zip(seeded, specs, strict=True)), chosen)
        is_ordinary = all(each is None or (type(each) is Signature and not each.is_complex) for each in signatures)
        known = _KNOWN.keep(key, _Known(Boxed(steps), [bool(step.saved) for step in steps], is_ordinary))
    return Pass(nodes, known.steps, seeded, wanted, list(itertools.compress(nodes, known.saves)), known.is_ordinary)


def _steps(links: Sequence[tuple[Any, ...]], specs: dict[Any, Spec], wanted: Collection[Any]) -> tuple[Step, ...]:
    steps, wanted = [], set(wanted)
    for position, (signature, kept, *sources) in enumerate(links):
        if all(source is None for source in sources):
            spec = specs[position]  # As its consumers saw it: `Module.to` may have changed a leaf since.
            steps.append(Step(None, (), (), ((spec.shape, spec.dtype),), (), (), position in wanted))
            continue
        specs.update(zip(sources, signature.inputs, strict=True))
        inputs = tuple(None if spec.weak else (spec.shape, spec.dtype) for spec in signature.inputs)
        outputs = tuple((spec.shape, spec.dtype) for spec in signature.outputs)
        steps.append(Step(signature.op, signature.attrs, inputs, outputs, tuple(sources), kept, position in wanted))
    return tuple(steps)
