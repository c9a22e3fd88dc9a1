"""Ops that only rearrange elements, and their inverses. To the planner they are index arithmetic."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from brazier._core.dtypes import Number
from brazier._core.errors import ShapeError
from brazier._core.shapes import Order, Shape, Size, inverse_permutation, numel, with_size
from brazier._core.sizes import Extent
from brazier._ops.elementwise import Gradients
from brazier._ops.op import OPS, Array, Call, Op, Operand, Result


def require_same_numel(op: str, shape: Shape, target: Shape) -> None:
    if numel(target) != numel(shape):
        raise ShapeError(
            f"{op}: {tuple(shape)} has {numel(shape)} elements, but {tuple(target)} has {numel(target)}. "
            "Choose sizes with the same product, or write -1 for one of them."
        )


class Reshape(Op):
    def infer(self, x: Any, shape: Size) -> Result:
        require_same_numel("reshape", x.shape, shape)
        return shape, x.dtype

    def reference(self, x: Array, shape: Size) -> Array:
        return x.reshape(shape)

    def gradient(self, call: Call, grad: Operand, shape: Size) -> Gradients:
        return (reshape(grad, call.inputs[0].shape),)


class Permute(Op):
    def infer(self, x: Any, order: Order) -> Result:
        if sorted(order) != list(range(len(x.shape))):
            raise ShapeError(f"permute: {order} must name each of the dimensions of {tuple(x.shape)} once.")
        return tuple(x.shape[dim] for dim in order), x.dtype

    def reference(self, x: Array, order: Order) -> Array:
        return x.transpose(order)

    def gradient(self, call: Call, grad: Operand, order: Order) -> Gradients:
        return (permute(grad, inverse_permutation(order)),)


class Expand(Op):
    """Broadcasts to a shape."""

    def infer(self, x: Any, shape: Size) -> Result:
        added = len(shape) - len(x.shape)
        if added < 0 or any(old != 1 and old != new for old, new in zip(x.shape, shape[added:], strict=True)):
            raise ShapeError(f"expand: cannot stretch {tuple(x.shape)} to {tuple(shape)}. Only sizes of 1 can grow.")
        return shape, x.dtype

    def reference(self, x: Array, shape: Size) -> Array:
        return np.broadcast_to(x, shape)

    def gradient(self, call: Call, grad: Operand, shape: Size) -> Gradients:
        return (sum_to(grad, call.inputs[0].shape),)


#: Evenly spaced positions of one dimension: (dim, Size((start, length)), step). The step may be negative.
Span = tuple[int, Size, int]


def _key(spans: Sequence[Span], rank: int) -> tuple[slice, ...]:
    key = [slice(None)] * rank
    for dim, (start, length), step in spans:
        stop = start + length * step
        key[dim] = slice(start, None if stop < 0 else stop, step) if length else slice(0)
    return tuple(key)


class Slice(Op):
    """Keeps a `Span` of one dimension."""

    def infer(self, x: Any, dim: int, bounds: Size, step: int) -> Result:
        return with_size(x.shape, dim, bounds[1]), x.dtype

    def reference(self, x: Array, *span: Any) -> Array:
        return x[_key([span], x.ndim)]

    def gradient(self, call: Call, grad: Operand, *span: Any) -> Gradients:
        return (embed(call.inputs[0].shape, [(grad, (span,))]),)


class Pad(Op):
    """Adds a margin of one constant. `margins` holds the width before and after each dimension."""

    def infer(self, x: Any, margins: Size, fill: Number) -> Result:
        return tuple(size + margins[2 * dim] + margins[2 * dim + 1] for dim, size in enumerate(x.shape)), x.dtype

    def reference(self, x: Array, margins: Size, fill: Number) -> Array:
        return np.pad(x, list(zip(margins[::2], margins[1::2], strict=True)), constant_values=x.dtype.type(fill))

    def gradient(self, call: Call, grad: Operand, margins: Size, fill: Number) -> Gradients:
        for dim, size in enumerate(call.inputs[0].shape):
            grad = narrow(grad, dim, margins[2 * dim], size)
        return (grad,)


class Paste(Op):
    """`paste(base, *pieces)`: the base with disjoint regions replaced. A region is a tuple of `Span`s."""

    def infer(self, base: Any, *args: Any) -> Result:
        return base.shape, base.dtype

    def reference(self, base: Array, *args: Any) -> Array:
        *pieces, regions = args
        result = base.copy()
        for piece, region in zip(pieces, regions, strict=True):
            result[(*_key(region, base.ndim), ...)] = piece
        return result

    def gradient(self, call: Call, grad: Operand, regions: Sequence[Sequence[Span]]) -> Gradients:
        parts = [select_region(grad, region) for region in regions]
        holes = [full(grad, part.shape, 0) for part in parts] if call.needs[0] else []
        return [PASTE(grad, *holes, attrs=(regions,)) if holes else None, *parts]


RESHAPE = Reshape("reshape")
PERMUTE = Permute("permute")
EXPAND = Expand("expand")
SLICE = Slice("slice")
PAD = Pad("pad")
PASTE = Paste("paste")


def full(like: Operand, shape: Shape, fill: Any, dtype: Any = None) -> Any:
    """A constant on the device of `like`, and of its dtype unless another is given."""
    return like._apply(OPS["full"], (Size(shape), dtype or like.dtype, like.device), fill)


def reshape(x: Operand, shape: Sequence[Extent]) -> Any:
    return x if x.shape == tuple(shape) else RESHAPE(x, attrs=(Size(shape),))


def permute(x: Operand, order: Sequence[int]) -> Any:
    return x if list(order) == sorted(order) else PERMUTE(x, attrs=(tuple(order),))


def transpose(x: Operand) -> Any:
    """Swaps the last two dimensions."""
    rank = len(x.shape)
    return permute(x, (*range(rank - 2), rank - 1, rank - 2))


def unsqueeze(x: Operand, dim: int) -> Any:
    dim %= len(x.shape) + 1
    return reshape(x, (*x.shape[:dim], 1, *x.shape[dim:]))


def expand(x: Operand, shape: Sequence[Extent]) -> Any:
    return x if x.shape == tuple(shape) else EXPAND(x, attrs=(Size(shape),))


def narrow(x: Operand, dim: int, start: Extent, length: Extent, step: int = 1) -> Any:
    if start == 0 and step == 1 and length == x.shape[dim]:
        return x
    return SLICE(x, attrs=(dim, Size((start, length)), step))


def flip(x: Operand, dim: int) -> Any:
    return x if x.shape[dim] in (0, 1) else narrow(x, dim, x.shape[dim] - 1, x.shape[dim], -1)


def pad(x: Operand, margins: dict[int, tuple[Extent, Extent]], fill: Number = 0) -> Any:
    """Pads the named dimensions. A negative margin crops."""
    widths: list[Extent] = [0] * (2 * len(x.shape))
    for dim, (before, after) in margins.items():
        cut_before, cut_after = (-width if width < 0 else 0 for width in (before, after))
        x = narrow(x, dim, cut_before, x.shape[dim] - cut_before - cut_after)
        widths[2 * dim : 2 * dim + 2] = before + cut_before, after + cut_after
    return x if all(width == 0 for width in widths) else PAD(x, attrs=(Size(widths), fill))


def select_region(x: Operand, region: Sequence[Span]) -> Any:
    for dim, bounds, step in region:
        x = narrow(x, dim, bounds[0], bounds[1], step)
    return x


def embed(shape: Shape, pieces: Sequence[tuple[Operand, tuple[Span, ...]]]) -> Any:
    """Zeros, except for pieces in disjoint regions."""
    values, regions = zip(*pieces, strict=True)
    return PASTE(full(values[0], shape, 0), *values, attrs=(regions,))


def sum_to(x: Operand, shape: Shape) -> Any:
    """Undoes a broadcast from `shape`."""
    added = len(x.shape) - len(shape)
    dims = [dim for dim, size in enumerate(x.shape) if size != 1 and (dim < added or shape[dim - added] == 1)]
    return reshape(OPS["sum"](x, attrs=(tuple(dims), True)) if dims else x, shape)


def total(terms: Sequence[Operand]) -> Any:
    return terms[0]._total(terms[1:])
