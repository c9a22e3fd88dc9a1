"""Decides which nodes are stored. Every other node is computed again wherever it is used.

To store too much is cheap, because a store that only its own kernel reads is dropped later.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from brazier._core.shapes import numel
from brazier._core.sizes import current
from brazier._fusion.graph import INPUT, RESULT, VIEWS, Node
from brazier._kernels.target import Routine, Target
from brazier._ops.elementwise import CAST, COPY, Elementwise, fence
from brazier._ops.indexing import PUT, TAKE
from brazier._ops.products import CONTRACT
from brazier._ops.reductions import Reduction
from brazier._ops.views import PAD, PASTE
from brazier._ops.windows import UNFOLD

# What may be computed once for each use, and once for each element that it is broadcast to.
_SHARED_COST, _BROADCAST_COST = 8, 3
# These bound the size of an expression, and so the compiler's time and the planner's recursion.
_MAX_COST, _MAX_LOADS, _MAX_DEPTH = 400, 12, 60
#: How often windows must read each element for a padded copy to cost less than masked loads.
_LEAST_READS_TO_PAD = 4


class Storage(NamedTuple):
    #: The nodes that the outputs depend on, each after its inputs.
    nodes: list[Node]
    stored: set[Node]
    uses: Counter[Node]


class _Expression(NamedTuple):
    """What it takes to compute a node from stored ones."""

    cost: int
    depth: int
    loads: frozenset[Node]


def _live(nodes: Sequence[Node], outputs: Sequence[Node]) -> list[Node]:
    live = set(outputs)
    for node in reversed(nodes):
        if node in live:
            live.update(node.inputs)
    # A routine writes all its results, wanted or not.
    return [node for node in nodes if node in live or (node.op is RESULT and node.inputs[0] in live)]


def _size(node: Node) -> int:
    return current(numel(node.shape))


def _needs_memory(node: Node) -> bool:
    if node.op is fence:  # After a product, `groups` honours it.
        return node.inputs[0].op is TAKE or (node.inputs[0].op is CAST and node.inputs[0].inputs[0].op is TAKE)
    return node.op in (INPUT, RESULT, CONTRACT, PASTE, PUT) or isinstance(node.op, Reduction)


def _windowed_images(nodes: Sequence[Node]) -> set[Node]:
    """The images under overlapping windows that would otherwise be padded or gathered again for each tap."""
    images = set()
    for node in nodes:
        if node.op is UNFOLD and (image := node.base).op in (COPY, PAD):
            least_reads = _LEAST_READS_TO_PAD if image.op is PAD else 1
            if _size(node) > least_reads * _size(image):
                images.add(image)
    return images


def choose_stored(nodes: Sequence[Node], outputs: Sequence[Node], target: Target) -> Storage:
    nodes = _live(nodes, outputs)
    stored, uses, repeated = set(outputs), Counter(outputs), set()
    if target.stores_windowed_images:
        stored |= _windowed_images(nodes)
    for node in reversed(nodes):
        if _needs_memory(node):
            stored.add(node)
        is_view = node.op in VIEWS and node not in stored
        for position, x in enumerate(node.inputs):
            uses[x] += uses[node] if is_view else 1
            if (
                node.op is CONTRACT or isinstance(node.op, Routine) or (node.op is TAKE and not position)
            ) and not x.weak:
                stored.add(x.base)
            stretches = node.op not in (PAD, PASTE, PUT) and _size(node) > _size(x)
            if stretches or (node in repeated and is_view):
                repeated.add(x)

    shared: set[Node] = set()  # Stored only because they have several uses.
    expressions: dict[Node, _Expression] = {}
    for node in nodes:
        if node.op in (PASTE, PUT):
            # What is written is computed first, so that the base can be updated where it lies.
            base = node.inputs[0].base
            stored.update(x.base for x in node.inputs[1:] if base in expressions[x].loads and x.base is not base)
        parts = [expressions[x] for x in node.inputs]
        cost = sum(part.cost for part in parts) + (node.op.cost if isinstance(node.op, Elementwise) else node.op is PAD)
        depth = 1 + max([part.depth for part in parts], default=0)
        whole = _Expression(0 if node.weak else cost, depth, frozenset().union(*[part.loads for part in parts]))
        if node not in stored and not node.weak and node.root is None and not isinstance(node.op, Routine):
            if _is_too_much(node, whole) or (node in repeated and cost > _BROADCAST_COST and _size(node) > 1):
                stored.add(node)
            elif uses[node] > 1 and _is_worth_sharing(node, whole):
                kept = node.inputs[0] if _widens_a_formula(node) else node
                stored.add(kept)
                shared.add(kept)
                expressions[kept] = whole = _Expression(0, 0, frozenset([kept]))
        elif node.root is not None and depth > 2 * _MAX_DEPTH:  # A view of what is stored is one load, however deep.
            stored.add(node.root)
        expressions[node] = _Expression(0, 0, frozenset([node])) if node in stored else whole
    return Storage(nodes, stored - _used_in_one_place(nodes, stored, shared), uses)


def _large_loads(node: Node, expression: _Expression) -> list[Node]:
    return [x for x in expression.loads if _size(x) >= _size(node)]


def _narrows(node: Node) -> bool:
    return node.op is CAST and node.dtype.is_half and not node.inputs[0].weak


def _widens_a_formula(node: Node) -> bool:
    """Then the formula's own result holds the same values in fewer bytes."""
    x = node.inputs[0] if node.op is CAST else None
    return x is not None and isinstance(x.op, Elementwise) and x.dtype.is_half and node.dtype.itemsize > 2


def _is_too_much(node: Node, expression: _Expression) -> bool:
    if expression.cost > _MAX_COST or expression.depth > _MAX_DEPTH or len(expression.loads) > _MAX_LOADS:
        return True
    # In the product's own kernel, this leaves fewer bytes to keep.
    large = _large_loads(node, expression)
    return any(x.op is CONTRACT for x in large) and (len(large) > 1 or _narrows(node))


def _is_worth_sharing(node: Node, expression: _Expression) -> bool:
    large = _large_loads(node, expression)
    return expression.cost > _SHARED_COST or sum(x.dtype.itemsize for x in large) > node.dtype.itemsize


def _used_in_one_place(nodes: Sequence[Node], stored: set[Node], shared: set[Node]) -> set[Node]:
    """The shared nodes whose every use is at the same position of one stored node's expression."""
    owners: dict[Node, tuple[Node, int] | None] = {}
    private = set()
    for node in reversed(nodes):
        owner = owners.get(node)
        if node in shared and owner is not None and owner[1] < _MAX_DEPTH:
            private.add(node)
        elif node in stored:
            owner = (node, 0)
        for x in node.inputs:
            is_aligned = isinstance(node.op, Reduction) or (isinstance(node.op, Elementwise) and x.shape == node.shape)
            earlier = owners.get(x, owner)
            if is_aligned and owner is not None and earlier is not None and earlier[0] is owner[0]:
                owners[x] = (owner[0], max(earlier[1], owner[1] + 1))
            else:
                owners[x] = None
    return private
