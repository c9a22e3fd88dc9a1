"""Functions that change a tensor's shape: views, and the copies that join and repeat."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from brazier._core import dtypes
from brazier._core.dtypes import DType
from brazier._core.errors import ShapeError
from brazier._core.memo import Memo
from brazier._core.native import native
from brazier._core.shapes import (
    Shape,
    Size,
    broadcast_shapes,
    dense_strides,
    whole_sizes,
    with_size,
    wrap_dim,
    wrap_dims,
)
from brazier._ops import views
from brazier._ops.chains import CAT, Chain
from brazier._ops.signature import Spec
from brazier._ops.views import EXPAND, PERMUTE, RESHAPE, SLICE
from brazier._tensor.aliases import Move, derive, find_move, follow, strides_of
from brazier._tensor.base import TensorBase, apply, require_tensor
from brazier._tensor.conversion import MemoryFormat, as_dtype, clone, converted, reinterpreted
from brazier._tensor.keywords import common_keywords, written_to

if TYPE_CHECKING:
    from brazier._tensor.tensor import Tensor


@native
def spread(sizes: tuple[Any, ...], by_keyword: Sequence[int] | None = None) -> tuple[Any, ...]:
    """Integers that were passed one by one, or as one sequence."""
    if by_keyword is not None:
        return tuple(by_keyword)
    return tuple(sizes[0]) if len(sizes) == 1 and isinstance(sizes[0], tuple | list) else sizes


def reshaping(shape: Sequence[int]) -> Chain:
    return ((RESHAPE, (Size(shape),)),)


def slicing(dim: int, start: int, length: int, step: int = 1) -> Chain:
    if length <= 1 and step >= 1 << 31:  # It is never taken, and would overflow a stride.
        step = 1
    return ((SLICE, (dim, Size((start if length else 0, length)), step)),)


def _reshape(shape: Shape, op: str, *sizes: int) -> Chain:
    target = whole_sizes(op, sizes)
    if target.count(-1) > 1 or min(target, default=0) < -1:
        raise ShapeError(f"{op}: {tuple(target)} is not a shape. Sizes cannot be negative, but for one -1.")
    if -1 in target:
        known = -math.prod(target)
        if known == 0 or math.prod(shape) % known:
            raise ShapeError(
                f"{op}: {tuple(shape)} has {math.prod(shape)} elements, so no size in place of -1 gives "
                f"{tuple(target)}. Choose sizes whose product divides that number."
            )
        target[target.index(-1)] = math.prod(shape) // known
    views.require_same_numel(op, shape, tuple(target))
    return reshaping(target)


@native
def view(self: Tensor, *shape: Any, size: Sequence[int] | None = None, dtype: DType | None = None) -> Tensor:
    """The same elements in another shape, always as a view. Unlike PyTorch's, it works whatever the strides.

    Given a dtype of the same width instead, it copies the bits to a tensor of that dtype.
    """
    if shape and type(shape[0]) is int and size is None and dtype is None:
        return derive(self, _reshape, "view", *shape)
    if dtype or (shape and type(shape[0]) in (DType, type)):
        return reinterpreted(self, as_dtype(dtype or shape[0]))
    return derive(self, _reshape, "view", *spread(shape, size))


@native
def _reshaped(x: Tensor, build: Any, *args: Any) -> Tensor:
    move = find_move(x, build, args)
    return follow(x, move) if move.strided else apply(RESHAPE, (move.view.spec.shape,), x)


@native
def reshape(input: Tensor, *sizes: Any, shape: Sequence[int] | None = None) -> Tensor:
    """The same elements in another shape: a view where PyTorch gives one, and otherwise a copy."""
    return _reshaped(input, _reshape, "reshape", *spread(sizes, shape))


def _flatten(shape: Shape, start_dim: int, end_dim: int) -> Chain:
    first, last = (wrap_dim("flatten", dim, len(shape)) for dim in (start_dim, end_dim))
    if first > last:
        raise ShapeError(f"flatten: start_dim {start_dim} comes after end_dim {end_dim} in {tuple(shape)}. Swap them.")
    return reshaping((*shape[:first], math.prod(shape[first : last + 1]), *shape[last + 1 :]))


@native
def flatten(input: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    move = find_move(input, _flatten, (start_dim, end_dim))
    return input if move.view.spec is input._spec else _reshaped(input, _flatten, start_dim, end_dim)


def _unflatten(shape: Shape, dim: int, *sizes: int) -> Chain:
    dim = wrap_dim("unflatten", dim, len(shape))
    ((_, (parts,)),) = _reshape(shape[dim : dim + 1], f"unflatten of dimension {dim} of {tuple(shape)}", *sizes)
    return reshaping((*shape[:dim], *parts, *shape[dim + 1 :]))


def unflatten(input: Tensor, dim: int, sizes: Sequence[int]) -> Tensor:
    return derive(input, _unflatten, dim, *sizes)


def _squeeze(shape: Shape, dims: tuple[int, ...] | None) -> Chain:
    chosen = () if dims == () else wrap_dims("squeeze", dims, len(shape))
    return reshaping([size for dim, size in enumerate(shape) if size != 1 or dim not in chosen])


def squeeze(input: Tensor, dim: int | Sequence[int] | None = None, *, axis: int | None = None) -> Tensor:
    dim = dim if axis is None else axis
    return derive(input, _squeeze, None if dim is None else spread((dim,)))


def _unsqueeze(shape: Shape, dim: int | None) -> Chain:
    if dim is None:
        raise TypeError("unsqueeze: give the place of the new dimension.")
    dim = wrap_dim("unsqueeze", dim, len(shape) + 1)
    return reshaping((*shape[:dim], 1, *shape[dim:]))


def unsqueeze(input: Tensor, dim: int | None = None, *, axis: int | None = None) -> Tensor:
    return derive(input, _unsqueeze, dim if axis is None else axis)


def _permute(shape: Shape, *dims: int) -> Chain:
    return ((PERMUTE, (tuple(wrap_dim("permute", dim, len(shape)) for dim in dims),)),)


def permute(input: Tensor, *order: Any, dims: Sequence[int] | None = None) -> Tensor:
    return derive(input, _permute, *spread(order, dims))


def _transpose(shape: Shape, dim0: int, dim1: int) -> Chain:
    first, second = (wrap_dim("transpose", dim, len(shape)) for dim in (dim0, dim1))
    return _permute(shape, *[{first: second, second: first}.get(dim, dim) for dim in range(len(shape))])


@native
def transpose(input: Tensor, dim0: int, dim1: int) -> Tensor:
    return derive(input, _transpose, dim0, dim1)


def t(input: Tensor) -> Tensor:
    if len(input.shape) > 2:
        raise ShapeError(f"t: {tuple(input.shape)} has more than two dimensions. Use `transpose` or `mT`.")
    return transpose(input, 0, -1)


def _expand(shape: Shape, *sizes: int) -> Chain:
    old = (*[-1] * (len(sizes) - len(shape)), *shape)
    target = [before if size == -1 else operator.index(size) for before, size in zip(old, sizes, strict=False)]
    if min(target, default=0) < 0:
        raise ShapeError(f"expand: cannot stretch {tuple(shape)} to {sizes}. A new dimension needs a size, not -1.")
    return reshaping(shape) if tuple(target) == shape else ((EXPAND, (Size(target),)),)


def expand(self: Tensor, *sizes: Any, size: Sequence[int] | None = None) -> Tensor:
    """A view that repeats dimensions of size 1. A size of -1 keeps a dimension as it is."""
    return derive(self, _expand, *spread(sizes, size))


def broadcast_to(input: Tensor, size: Sequence[int]) -> Tensor:
    return derive(input, _expand, *size)


def broadcast_tensors(*tensors: Tensor) -> tuple[Tensor, ...]:
    shape = broadcast_shapes("broadcast_tensors", *[x.shape for x in tensors])
    return tuple(broadcast_to(x, shape) for x in tensors)


def _sized_dim(op: str, shape: Shape, dim: int) -> tuple[int, int]:
    if not shape:
        raise IndexError(f"{op}: a tensor of rank 0 has no dimension {dim}. Use `unsqueeze` first.")
    dim = wrap_dim(op, dim, len(shape))
    return dim, shape[dim]


def _narrow(shape: Shape, dim: int, start: int, length: int) -> Chain:
    dim, size = _sized_dim("narrow", shape, dim)
    start, length = operator.index(start), operator.index(length)
    first = start + size if start < 0 else start
    if first < 0 or length < 0 or first + length > size:
        raise ShapeError(f"narrow: {length} elements from {start} do not fit in dimension {dim} of {tuple(shape)}.")
    return slicing(dim, first, length)


def narrow(input: Tensor, dim: int, start: int, length: int) -> Tensor:
    return derive(input, _narrow, dim, start, length)


def _select(shape: Shape, dim: int, index: int) -> Chain:
    dim, size = _sized_dim("select", shape, dim)
    if not -size <= (index := operator.index(index)) < size:
        raise IndexError(f"select: index {index} is out of range for dimension {dim} of {tuple(shape)}.")
    return slicing(dim, index % size, 1) + reshaping((*shape[:dim], *shape[dim + 1 :]))


def select(input: Tensor, dim: int, index: int) -> Tensor:
    return derive(input, _select, dim, index)


@common_keywords
@native
def unbind(input: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
    return tuple([derive(input, _select, dim, index) for index in range(_sized_dim("unbind", input.shape, dim)[1])])


_CUTS: Memo[tuple[Any, ...], list[Move]] = Memo(1 << 10)


@native
def _cut(x: Tensor, lengths_of: Callable[[Shape, int, Any], Sequence[int]], dim: int, how: Any) -> tuple[Tensor, ...]:
    key = (x._view or x._spec, lengths_of, dim, how)
    moves = _CUTS.get(key)
    if moves is None:
        lengths = lengths_of(x.shape, dim, how)
        pieces = zip(itertools.accumulate(lengths, initial=0), lengths, strict=False)
        moves = _CUTS.keep(key, [find_move(x, _narrow, (dim, *piece)) for piece in pieces])
    return tuple([follow(x, move) for move in moves])


def _split(shape: Shape, dim: int, piece: Any) -> Sequence[int]:
    size = _sized_dim("split", shape, dim)[1]
    if isinstance(piece, tuple):
        lengths = list(piece)
    else:
        lengths = [min(piece, size - start) for start in range(0, size, piece)] if piece > 0 and size else [0]
    if sum(lengths) != size:
        raise ShapeError(f"split: pieces of {piece} do not add up to {size}, dimension {dim} of {tuple(shape)}.")
    return lengths


def split(
    tensor: Tensor, split_size: Any = None, dim: int = 0, *, split_size_or_sections: Any = None
) -> tuple[Tensor, ...]:
    """Views of consecutive pieces along `dim`: of one size (the last may be smaller), or of the listed sizes."""
    split_size = split_size_or_sections if split_size is None else split_size
    listed = isinstance(split_size, tuple | list)
    how = tuple(map(operator.index, split_size)) if listed else operator.index(split_size)
    return _cut(tensor, _split, operator.index(dim), how)


def _chunk(shape: Shape, dim: int, chunks: int) -> Sequence[int]:
    if chunks < 1:
        raise ShapeError(f"chunk: cannot cut {tuple(shape)} into {chunks} chunks. Ask for at least one.")
    size = _sized_dim("chunk", shape, dim)[1]
    return _split(shape, dim, -(-size // chunks)) if size else [0] * chunks


@native
def chunk(input: Tensor, chunks: int, dim: int = 0, *, axis: int | None = None) -> tuple[Tensor, ...]:
    return _cut(input, _chunk, operator.index(dim if axis is None else axis), operator.index(chunks))


def is_contiguous(self: Tensor, memory_format: MemoryFormat | None = None) -> bool:
    if self._view is None or 0 in self.shape:
        return True
    strides = zip(self.shape, strides_of(self), dense_strides(self.shape), strict=True)
    return all(size == 1 or stride == dense for size, stride, dense in strides)


def contiguous(self: Tensor, memory_format: MemoryFormat | None = None) -> Tensor:
    """This tensor if PyTorch would call it contiguous, and otherwise a copy. It is never needed for speed."""
    return self if is_contiguous(self) else clone(self)


@functools.lru_cache(1 << 10)
def _joining(dim: int, *specs: Spec) -> tuple[int, DType, list[int] | None]:
    """The dimension, the dtype, and the tensors that take part; None if all of them do, as they are."""
    dtype = functools.reduce(dtypes.promote_types, [spec.dtype for spec in specs])
    chosen = [position for position, spec in enumerate(specs) if spec.shape != (0,)] or [0]
    first = specs[chosen[0]].shape
    dim = _sized_dim("cat", first, dim)[0]
    for shape in [specs[position].shape for position in chosen]:
        if len(shape) != len(first) or with_size(shape, dim, first[dim]) != first:
            raise ShapeError(
                f"cat: cannot join {tuple(first)} and {tuple(shape)} along dimension {dim}. "
                "Make their sizes equal in all other dimensions."
            )
    return dim, dtype, None if len(chosen) == len(specs) and all(spec.dtype is dtype for spec in specs) else chosen


@native
def cat(tensors: Sequence[Tensor], dim: int = 0, *, axis: int | None = None, out: Tensor | None = None) -> Tensor:
    """Joins tensors along a dimension that they have."""
    if isinstance(tensors, TensorBase) or not tensors:
        raise ValueError("cat: expected a list or tuple of at least one tensor.")
    for x in tensors:
        if not isinstance(x, TensorBase):
            require_tensor("cat", x)
    dim, dtype, chosen = _joining(operator.index(dim if axis is None else axis), *[x._spec for x in tensors])
    parts = tensors if chosen is None else [converted(tensors[n], dtype) for n in chosen]
    result = apply(CAT, (dim,), *parts)
    return result if out is None else written_to(out, result, "cat")


@common_keywords
def stack(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Joins tensors of one shape along a new dimension."""
    for x in tensors:
        require_tensor("stack", x)
        if x.shape != tensors[0].shape:
            raise ShapeError(f"stack: {tuple(tensors[0].shape)} and {tuple(x.shape)} differ. Pad them to one shape.")
    return cat([unsqueeze(x, dim) for x in tensors], dim)


def repeat(self: Tensor, *times: Any, repeats: Sequence[int] | None = None) -> Tensor:
    """A copy with each dimension tiled as often as `repeats` says."""
    counts = tuple(whole_sizes("repeat", spread(times, repeats)))
    if len(counts) < len(self.shape):
        raise ShapeError(f"repeat: {tuple(self.shape)} needs a count for each dimension, but {counts} has fewer.")
    pairs = list(zip(counts, (*[1] * (len(counts) - len(self.shape)), *self.shape), strict=True))
    tiles = expand(view(self, [n for _, size in pairs for n in (1, size)]), [n for pair in pairs for n in pair])
    return apply(RESHAPE, (Size(count * size for count, size in pairs),), tiles)


def flip(input: Tensor, *order: Any, dims: Sequence[int] | None = None) -> Tensor:
    """A copy with the elements reversed along `dims`."""
    listed = spread(order, dims)
    return clone(functools.reduce(views.flip, wrap_dims("flip", listed, len(input.shape)) if listed else (), input))
