"""Views: tensors that share a cell and show it through a chain of reshapes, permutes, expands and slices."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from brazier._autodiff.tape import new_node
from brazier._core.memo import Memo
from brazier._core.mode import MODE
from brazier._core.native import hottest, native
from brazier._core.shapes import Shape, Size, dense_strides, reshaped_strides, with_size
from brazier._ops.chains import VIEW, Chain
from brazier._ops.op import Op
from brazier._ops.signature import Boxed, Spec, signature_of
from brazier._ops.views import EXPAND, PERMUTE, RESHAPE, SLICE
from brazier._tensor.base import alias, node_of
from brazier._tensor.keys import is_key

if TYPE_CHECKING:
    from brazier._tensor.tensor import Tensor

#: Gives the steps of one public call, from the shape that it starts with and its arguments.
Builder = Callable[..., Chain]
# Only a loop makes a chain this long. Each further step would cost as much as all before it.
_LONG_CHAIN = 16


class View:
    """A chain applied to a spec. There is one object for each, so that it can key a memo."""

    __slots__ = ("base", "boxed", "chain", "signature", "spec", "strides")

    def __init__(self, base: Spec, chain: Chain) -> None:
        self.base = base
        self.chain = chain
        self.boxed = Boxed(chain)
        self.signature = signature_of(VIEW, (self.boxed,), base)
        self.spec = self.signature.outputs[0]
        #: What PyTorch's strides would be. They decide when `reshape` and `contiguous` alias, and nothing else.
        self.strides = dense_strides(base.shape)
        shape: Shape = base.shape
        for op, attrs in chain:
            shape, self.strides = _step(shape, self.strides, op, attrs)

    @property
    def overlaps(self) -> bool:
        """Whether it shows one element in several places."""
        return 0 not in self.spec.shape and any(
            n > 1 and s == 0 for n, s in zip(self.spec.shape, self.strides, strict=True)
        )


def _step(shape: Shape, strides: Shape, op: Op, attrs: tuple[Any, ...]) -> tuple[Shape, Shape]:
    if op is PERMUTE:
        return tuple(shape[dim] for dim in attrs[0]), tuple(strides[dim] for dim in attrs[0])
    if op is SLICE:
        dim, (_, length), step = attrs
        return with_size(shape, dim, length), with_size(strides, dim, strides[dim] * step)
    (target,) = attrs
    if op is EXPAND:
        added = len(target) - len(shape)
        kept = (stride * (old == new) for old, new, stride in zip(shape, target[added:], strides, strict=True))
        return target, (*[0] * added, *kept)
    return target, reshaped_strides(shape, strides, target) or dense_strides(target)


def _without_round_trips(shape: Shape, chain: Chain) -> Chain:
    """The chain less each run of steps that ends on the view that it began with."""
    strides, offset = dense_strides(shape), 0
    kept: list[tuple[Op, tuple[Any, ...]]] = []
    #: The views that the last steps of `kept` lead to.
    places: list[tuple[Shape, Shape, int]] = []
    for op, attrs in chain:
        if op is SLICE:
            offset += attrs[1][0] * strides[attrs[0]]
        elif op is RESHAPE and reshaped_strides(shape, strides, attrs[0]) is None:
            places, offset = [], 0  # From here on, strides describe a copy.
        shape, strides = _step(shape, strides, op, attrs)
        kept.append((op, attrs))
        places.append((shape, strides, offset))
        for _ in range(len(places) - 1 - places.index(places[-1])):
            del kept[-1], places[-1]
    return tuple(kept)


_VIEWS: Memo[tuple[Spec, Chain], View] = Memo(1 << 13)


def extended(start: View | Spec, steps: Chain) -> View:
    """The view after more steps. Steps of one kind merge, so that a loop such as `x = x[1:]` builds no long chain."""
    base, chain = (start.base, list(start.chain)) if isinstance(start, View) else (start, [])
    for op, attrs in steps:
        last, earlier = chain[-1] if chain else (None, ())
        if op is last and op is PERMUTE:
            chain[-1] = (op, (tuple(earlier[0][dim] for dim in attrs[0]),))
        elif op is last and op in (RESHAPE, EXPAND):
            chain[-1] = (op, attrs)
        elif op is last and attrs[0] == earlier[0]:
            dim, (first, length), step = attrs
            chain[-1] = (op, (dim, Size((earlier[1][0] + first * earlier[2], length)), step * earlier[2]))
        else:
            chain.append((op, attrs))
    key = (base, tuple(chain) if len(chain) < _LONG_CHAIN else _without_round_trips(base.shape, tuple(chain)))
    return _VIEWS.get(key) or _VIEWS.keep(key, View(*key))


@dataclass(frozen=True, slots=True)
class Move:
    """One public call's way from a tensor to a view of it."""

    #: From the cell's value.
    view: View
    #: From the tensor.
    steps: View
    #: Whether PyTorch could express it with strides. Where it cannot, its `reshape` copies.
    strided: bool


_MOVES: Memo[tuple[Any, ...] | None, Move] = Memo(1 << 14)


@native
def find_move(x: Tensor, build: Builder, args: tuple[Any, ...]) -> Move:
    start = x._view or x._spec
    key = (start, build, args) if is_key(args) else None
    move = _MOVES.get(key)
    if move is None:
        steps = build(x._spec.shape, *args)
        relative = extended(x._spec, steps)  # First, so that an error names the shape that the user has.
        reshapes = x._view is not None and len(steps) == 1 and steps[0][0] is RESHAPE
        strided = not reshapes or reshaped_strides(x.shape, strides_of(x), steps[0][1][0]) is not None
        move = Move(extended(start, steps), relative, strided)
        if key is not None:
            _MOVES.keep(key, move)
    return move


@hottest
def follow(x: Tensor, move: Move) -> Tensor:
    """The view of `x` that a move leads to."""
    result, link = alias(x), x._link
    result._view = view = move.view
    result._spec = view.spec
    source = x._node if link is None else node_of(x)
    if source is None or MODE.enabled:
        root = x if link is None else link[0]
        relative = view if root._view is None else extended(x._spec if link is None else link[1], move.steps.chain)
        result._link = (root, relative, root._node)
        if source is not None:
            result._node = new_node(move.steps.signature, (source,), (), ())
    return result


@native
def derive(x: Tensor, build: Builder, *args: Any) -> Tensor:
    """The view of `x` with the steps `build(x.shape, *args)`."""
    move = _MOVES.get((x._view or x._spec, build, args)) if is_key(args) else None
    return follow(x, move or find_move(x, build, args))


def strides_of(x: Tensor) -> Shape:
    return dense_strides(x.shape) if x._view is None else x._view.strides
