"""Nodes for a call whose gradient rule is a user's code, and which may have several results with gradients.

A node has one gradient, so each result gets a node of its own, and all of those lead to the node of the call.
"""

from __future__ import annotations

import functools
import weakref
from collections.abc import Sequence
from typing import Any

from brazier._autodiff.tape import Node
from brazier._ops.signature import Spec


class _StandIn:
    """Stands for both a signature and its op. Passes are remembered by these, so they hold nothing of one call."""

    def __init__(self, attrs: tuple[Any, ...], inputs: tuple[Spec, ...], result: Spec) -> None:
        self.attrs, self.inputs, self.outputs = attrs, inputs, (result,)

    @property
    def op(self) -> _StandIn:
        return self


_stand_in = functools.lru_cache(1 << 10)(_StandIn)


class CallNode(Node):
    """The call itself."""

    __slots__ = ("__weakref__", "_results", "specs")

    def __init__(self, inputs: tuple[Spec, ...], sources: Sequence[Node | None], specs: dict[int, Spec]) -> None:
        super().__init__(_stand_in((), inputs, next(iter(specs.values()))), sources)
        #: Of the results that have gradients, by position.
        self.specs = specs
        self._results: weakref.WeakValueDictionary[int, Node] = weakref.WeakValueDictionary()

    def result(self, position: int) -> Node:
        """The node of one result. It is made again if nothing has kept it."""
        return self._results.get(position) or self._results.setdefault(position, ResultNode(self, position))

    def rule(self, grads: Sequence[tuple[int, Any]]) -> Sequence[Any]:
        """A gradient or None for each input, from those of some results, each with the result's position."""
        raise NotImplementedError

    def release(self) -> None:
        """Frees what `rule` reads."""
        raise NotImplementedError


class ResultNode(Node):
    __slots__ = ("__weakref__",)

    def __init__(self, call: CallNode, position: int) -> None:
        super().__init__(_stand_in((position,), tuple(call.signature.outputs), call.specs[position]), (call,))

    def name(self) -> str:
        return self.sources[0].name()  # type: ignore[union-attr]
