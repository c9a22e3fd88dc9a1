"""The tape: one node for each op whose result needs a gradient. Nodes hold values, never tensors, so no cycle forms."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from brazier._core.native import hottest, native
from brazier._ops.signature import Signature
from brazier._ops.value import Value

#: Orders nodes and writes among themselves.
_CLOCK = itertools.count(1)
tick: Callable[[], int] = _CLOCK.__next__
_new = object.__new__


class Watch:
    """What a user has attached to a node."""

    __slots__ = ("accumulation_hooks", "grad", "hooks", "keeps_grad")

    def __init__(self, keeps_grad: bool) -> None:
        self.keeps_grad = keeps_grad
        self.grad: Any = None
        self.hooks: dict[int, Callable[[Any], Any]] = {}
        #: Called without arguments, once `grad` has been added to.
        self.accumulation_hooks: dict[int, Callable[[], Any]] = {}


class Recipe:
    """Saved in place of a value that is cheaper to compute again than to keep."""

    __slots__ = ("operands", "signature")

    def __init__(self, signature: Signature, operands: Sequence[Any]) -> None:
        self.signature, self.operands = signature, operands

    def value(self) -> Value:
        return self.signature.run(self.signature, [x.value() if type(x) is Recipe else x for x in self.operands])


class Node:
    """One op on the tape or, without a signature, a leaf."""

    __slots__ = ("kept", "origin", "saved", "signature", "sources", "time", "watch")
    #: The user's line that made it. It is set only in anomaly mode.
    origin: Any

    @hottest
    def __init__(
        self, signature: Any, sources: Sequence[Node | None], kept: tuple[int, ...] = (), saved: Any = ()
    ) -> None:
        self.signature: Signature = signature
        #: For each input, the node that made it, or None if it needs no gradient.
        self.sources = sources
        #: Which operands are saved, numbered as in `Op.saves`.
        self.kept = kept
        #: Each is a value, a recipe, a number, or a view as (its signature, its base). None once they are freed.
        self.saved: Sequence[Any] | None = saved
        self.time = next(_CLOCK)
        self.watch: Watch | None = None

    def name(self) -> str:
        """The op that this node undoes."""
        return "AccumulateGrad" if self.signature is None else f"{self.signature.op.name.title()}Backward"

    def __repr__(self) -> str:
        return f"<{self.name()}>"


@native
def new_node(signature: Signature, sources: Sequence[Node | None], kept: tuple[int, ...], saved: Any) -> Node:
    """`Node(...)`, without the tuple and the look-ups of a call of the class."""
    node = _new(Node)
    Node.__init__(node, signature, sources, kept, saved)
    return node


def new_leaf() -> Node:
    leaf = Node(None, ())
    leaf.watch = Watch(keeps_grad=True)
    return leaf


def operands_to_keep(signature: Signature, needs: int) -> tuple[int, ...]:
    """What to save when the inputs in the bit mask `needs` want gradients. Python numbers cost nothing to keep."""
    count = len(signature.inputs)
    needed = (position for position in range(count) if needs >> position & 1)
    kept = {operand for position in needed for operand in signature.op.saved_for(position, count)}
    return signature.kept.setdefault(needs, tuple(sorted(kept.union(signature.numbers))))


@hottest
def saved_values(*nodes: Node) -> list[Any]:
    """The nodes' saved operands, as values and numbers. Raises if one is gone, as PyTorch does."""
    values = []
    for node in nodes:
        if node.saved is None:
            raise RuntimeError(
                f"backward: the tensors that {node.signature.op} saved were freed by an earlier backward pass. "
                "Pass `retain_graph=True` to that pass, or `detach()` what is carried from one step to the next."
            )
        for item in node.saved:
            values.append(item if type(item) is Value and not item.overwritten else _restored(item, node))
    return values


@native
def _restored(item: Any, node: Node) -> Any:
    view, value = item if type(item) is tuple else (None, item)
    if type(value) is not Value:
        value = value.value() if type(value) is Recipe else value
    elif value.overwritten > node.time and node.signature.op.minds_writes(node.signature.inputs):
        raise RuntimeError(
            f"backward: a tensor {value.spec} that {node.signature.op} needs for its gradient has been modified "
            "by an inplace operation. Use the out-of-place op, or write to a `clone()`."
        )
    return value if view is None else view.run(view, (value,))
