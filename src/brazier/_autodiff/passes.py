"""Turns the part of a tape that one backward pass covers into steps. A tape that repeats is converted once."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from brazier._autodiff.tape import Node
from brazier._core.memo import Memo
from brazier._core.native import hottest
from brazier._ops.backward import Step
from brazier._ops.signature import Boxed, Signature, Spec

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


class _Expected:
    """One node of a known tape."""

    __slots__ = ("is_wanted", "kept", "place", "signature", "sources")

    def __init__(self, node: Node, places: dict[Node, int], is_wanted: bool) -> None:
        self.place, self.signature, self.kept, self.is_wanted = places[node], node.signature, node.kept, is_wanted
        #: Each input's position, and the place of its source. That of None follows the last node's.
        self.sources = tuple(enumerate(len(places) if each is None else places[each] for each in node.sources))


class _Known(NamedTuple):
    """What the structure of a tape decides. Nodes are given by their places in its outline."""

    steps: Boxed
    #: For each step, its node, or else None for an end.
    nodes: list[int | None]
    seeded: tuple[int | None, ...]
    wanted: list[int]
    saving: list[int]
    is_ordinary: bool
    #: For a whole pass from one root: all its nodes, the latest first.
    expected: Sequence[_Expected]


_KNOWN: Memo[tuple[Any, ...], _Known] = Memo(256)
#: Tapes that differ only outside the pass share its steps, and so its plan.
_STEPS: Memo[tuple[Any, ...], Boxed] = Memo(256)
#: By its root's signature and spec, the latest whole pass. A loop nearly always repeats it, which is quick to check.
_LATEST: Memo[tuple[Any, Spec], _Known] = Memo(16)


@hottest
def _outline(roots: Sequence[Node], ends: Collection[Node]) -> tuple[dict[Node, int], list[Any]]:
    """Numbers the nodes as they are found, and lists all that decides their steps, but for their times."""
    nodes = [*dict.fromkeys(roots)]
    places: dict[Node, int] = {}
    links: list[Any] = []
    for node in nodes:
        places[node] = len(places)
    for node in nodes:
        if len(ends) and node in ends:
            links.append(None)
            continue
        links.append(node.signature)  # It tells how many sources follow, so they need no separator.
        links.append(node.kept)
        for source in node.sources:
            links.append(None if source is None else places.setdefault(source, len(nodes)))
            if len(places) > len(nodes):
                nodes.append(source)  # type: ignore[arg-type]
    return places, links


@hottest
def _matched(root: Node, tape: Sequence[_Expected]) -> list[Any] | None:
    """The nodes behind `root` in the order of their outline, if they are just as expected."""
    found: list[Any] = [_END] * len(tape) + [None]
    found[0], later = root, root.time + 1
    for expected in tape:
        node = found[expected.place]
        if (
            node is None
            or node.signature is not expected.signature
            or node.kept is not expected.kept
            or (node.watch is not None and node.watch.keeps_grad) is not expected.is_wanted
            or node.time >= later  # This also tells if one node has two places.
        ):
            return None
        later = node.time
        for position, place in expected.sources:
            source, seen = node.sources[position], found[place]
            if seen is _END:
                found[place] = source
            elif seen is not source:
                return None
    return found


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


@hottest
def _looked_up(
    roots: Sequence[Node], specs: Sequence[Spec], targets: Collection[Node] | None, stops: bool
) -> tuple[_Known, list[Node]]:
    places, links = _outline(roots, targets or () if stops else ())
    found = list(places)
    if targets is None:
        chosen = [places[node] for node in found if node.watch is not None and node.watch.keeps_grad]
    else:
        chosen = [places[node] for node in (targets if stops else found) if node in places and node in targets]
    times = [node.time for node in found]
    order = sorted(range(len(found)), key=times.__getitem__, reverse=True)
    key = (*links, tuple(order), tuple(chosen), tuple([places[root] for root in roots]), stops, targets is None, *specs)
    if (known := _KNOWN.get(key)) is None:
        nodes = [found[n] for n in order]
        known = _converted(nodes, places, roots, specs, [found[n] for n in chosen], targets, stops)
        if 2 * len(known.nodes) >= len(found):  # Otherwise the key is mostly history, which may grow without end.
            _KNOWN.keep(key, known)
    return known, found


@hottest
def plan_pass(
    roots: Sequence[Node], specs: Sequence[Spec], targets: Collection[Node] | None, stops: bool = False
) -> Pass:
    """The pass from `roots`, whose results have `specs`, back to `targets` or else to all that keep a gradient.

    With `stops`, it is part of a larger pass, and leaves the targets and all behind them to that.
    """
    start = (roots[0].signature, specs[0]) if targets is None and len(roots) == 1 else None
    known = None if start is None else _LATEST.get(start)
    if known is None or (found := _matched(roots[0], known.expected)) is None:
        known, found = _looked_up(roots, specs, targets, stops)
        if start is not None:
            _LATEST.keep(start, known)
    return Pass(
        [_END if n is None else found[n] for n in known.nodes],
        known.steps,
        known.seeded,
        [found[n] for n in known.wanted],
        [found[n] for n in known.saving],
        known.is_ordinary,
    )


def _converted(
    nodes: list[Node],
    places: dict[Node, int],
    roots: Sequence[Node],
    specs: Sequence[Spec],
    wanted: list[Node],
    targets: Collection[Node] | None,
    stops: bool,
) -> _Known:
    """`nodes` are all that were found, the latest first."""
    ends = wanted if stops else []
    if targets is not None:
        nodes = _leading_to(targets, [node for node in nodes if not (stops and node in targets)] + ends)
    wanted = ends or sorted(wanted, key=lambda node: -node.time)
    step_of: Callable[[Any], int | None] = dict(zip(nodes, itertools.count())).get
    inner = nodes[: len(nodes) - len(ends)]
    links = [(node.signature, node.kept, *map(step_of, node.sources)) for node in inner + [_END] * len(ends)]
    seeded = tuple(map(step_of, roots))
    key = (tuple(links), seeded, chosen := tuple(map(step_of, wanted)), *specs)
    steps = _STEPS.get(key) or _STEPS.keep(key, Boxed(_steps(links, dict(zip(seeded, specs, strict=True)), chosen)))
    return _Known(
        steps,
        [*[places[node] for node in inner], *[None] * len(ends)],
        seeded,
        [places[node] for node in wanted],
        [places[node] for node, step in zip(nodes, steps.content, strict=True) if step.saved],
        all(each is None or (type(each) is Signature and not each.is_complex) for each, *_ in links),
        [_Expected(node, places, step.wanted) for node, step in zip(nodes, steps.content, strict=True)]
        if targets is None and len(roots) == 1
        else (),
    )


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
