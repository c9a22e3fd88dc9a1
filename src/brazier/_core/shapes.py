"""Arithmetic on shapes and strides. Everything here also works on `Varying` sizes."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any

from brazier._core.errors import ShapeError
from brazier._core.native import native
from brazier._core.sizes import Extent, exact_quotient

Shape = tuple[Extent, ...]
#: Dimensions from outermost to innermost in memory.
Order = tuple[int, ...]
_item_of = tuple.__getitem__


class Size(tuple[Any, ...]):
    """A tensor's shape. Its slices, sums and repetitions are sizes too."""

    # Among an op's attributes, this very class marks the integers that may change without a new plan.
    __slots__ = ()

    @native
    def __getitem__(self, key: Any) -> Any:
        return _Derived(_item_of(self, key)) if type(key) is slice else _item_of(self, key)

    def __add__(self, other: Any) -> Any:
        return _Derived((*self, *other)) if isinstance(other, tuple) else NotImplemented

    def __radd__(self, other: Any) -> Any:
        return _Derived((*other, *self)) if isinstance(other, tuple) else NotImplemented

    def __mul__(self, times: Any) -> Any:
        product = tuple(self) * times  # An array multiplies the sizes themselves.
        return _Derived(product) if type(product) is tuple else product

    __rmul__ = __mul__

    def numel(self) -> int:
        """The number of elements in a tensor of this shape."""
        return math.prod(self)

    def __repr__(self) -> str:
        return f"brazier.Size({list(self)})"


class _Derived(Size):
    """A size that is no mark, so that a convolution's window, for one, stays fixed."""

    __slots__ = ()

    def __reduce__(self) -> tuple[Any, ...]:
        return Size, (tuple(self),)


def numel(shape: Iterable[Extent]) -> Extent:
    """The product of the sizes."""
    return math.prod(shape)


def whole_sizes(op: str, sizes: Sequence[Any]) -> list[int]:
    """Sizes that a user gave, as plain integers."""
    try:
        return [operator.index(size) for size in sizes]
    except TypeError:
        raise TypeError(f"{op}: sizes must be integers, not {tuple(sizes)}. Divide with `//`, or use `int`.") from None


def broadcasts_to(shape: Shape, target: Shape) -> bool:
    """Whether `shape` stretches to `target`."""
    added = len(target) - len(shape)
    return added >= 0 and all(size == 1 or size == room for size, room in zip(shape, target[added:], strict=True))


def wrap_dim(op: str, dim: int, rank: int) -> int:
    """A dimension counted from the front. A tensor of rank 0 answers to 0 and -1, as in PyTorch."""
    dim, limit = operator.index(dim), max(rank, 1)
    if not -limit <= dim < limit:
        raise IndexError(f"{op}: dimension {dim} is out of range. Use one from {-limit} to {limit - 1}.")
    return dim % limit


def wrap_dims(op: str, dims: int | Sequence[int] | None, rank: int) -> tuple[int, ...]:
    """Distinct dimensions in ascending order. None, or none at all, means every one."""
    if dims is None:
        return tuple(range(rank))
    listed = [wrap_dim(op, dim, rank) for dim in (dims if isinstance(dims, Sequence) else (dims,))]
    if len(set(listed)) != len(listed):
        raise ShapeError(f"{op}: {dims} names a dimension twice.")
    return tuple(sorted(listed)) if listed and rank else tuple(range(rank))


def broadcast_shapes(op: str, *shapes: Shape) -> Shape:
    """The shape that all of `shapes` stretch to."""
    result = [1] * max(map(len, shapes))
    for shape in shapes:
        for dim, size in enumerate(shape, len(result) - len(shape)):
            if result[dim] == 1:
                result[dim] = size
            elif size != 1 and size != result[dim]:
                listed = " and ".join(str(tuple(each)) for each in shapes)
                raise ShapeError(
                    f"{op}: cannot broadcast {listed}: dimension {dim - len(result)} has sizes {result[dim]} and "
                    f"{size}. Make them equal, or make one of them 1 with `unsqueeze` or `reshape`."
                )
    return tuple(result)


def with_size(shape: Shape, dim: int, size: Extent) -> Shape:
    """`shape` with one size replaced."""
    return (*shape[:dim], size, *shape[dim + 1 :])


def inverse_permutation(order: Sequence[int]) -> Order:
    """The permutation that undoes `order`."""
    return tuple(sorted(range(len(order)), key=order.__getitem__))


def dense_strides(shape: Shape, order: Order | None = None) -> Shape:
    """The strides of elements packed without gaps, row-major unless `order` says otherwise."""
    strides: list[Extent] = [0] * len(shape)
    step = 1
    for dim in reversed(range(len(shape)) if order is None else order):
        strides[dim] = step
        step = step * (1 if shape[dim] == 0 else shape[dim])
    return tuple(strides)


def reshaped_strides(shape: Shape, strides: Shape, target: Shape) -> Shape | None:
    """The strides that show the same memory in the shape `target`, or None if none do."""
    if 0 in shape:
        return dense_strides(target)
    runs: list[tuple[Extent, Extent]] = []  # Evenly spaced stretches as (size, stride), outermost first.
    for size, stride in zip(shape, strides, strict=True):
        if size != 1:
            merges = runs and runs[-1][1] == size * stride
            runs.append((runs.pop()[0] * size if merges else size, stride))
    result: list[Extent] = []
    left, step = 1, 1
    for size in reversed(target):
        if left == 1 and size != 1:
            if not runs:
                return None
            left, step = runs.pop()
        result.append(step)
        quotient = exact_quotient(left, size)
        if quotient is None:
            return None
        left, step = quotient, step * size
    return tuple(reversed(result))
