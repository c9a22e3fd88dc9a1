"""Rearrangements that are made of those in `shaping`: moving, rolling, tiling, splitting and stacking."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from brazier._core import dtypes, shapes
from brazier._core.errors import ShapeError
from brazier._core.shapes import Shape, Size, whole_sizes, with_size, wrap_dim
from brazier._ops import views
from brazier._ops.chains import Chain
from brazier._ops.promotion import require_index
from brazier._ops.views import EXPAND, PERMUTE
from brazier._ops.windows import UNFOLD, Window
from brazier._tensor import creation, shaping
from brazier._tensor.aliases import derive
from brazier._tensor.base import TensorBase, apply
from brazier._tensor.keywords import common_keywords
from brazier._tensor.naming import named
from brazier._tensor.shaping import cat, reshaping, slicing, spread, stack
from brazier._tensor.sorting import searchsorted

if TYPE_CHECKING:
    from brazier._tensor.tensor import Tensor

Ints = int | Sequence[int]
#: The gradient of `UNFOLD` has a term for each tap, so longer windows are gathered.
_MOST_TAPS = 16


def _movedim(shape: Shape, source: tuple[int, ...], destination: tuple[int, ...]) -> Chain:
    moved, places = ([wrap_dim("movedim", dim, len(shape)) for dim in dims] for dims in (source, destination))
    if not len(moved) == len(places) == len(set(moved)) == len(set(places)):
        raise ShapeError(f"movedim: cannot move {source} to {destination}. Name as many in each, and none twice.")
    chosen, others = dict(zip(places, moved, strict=True)), (dim for dim in range(len(shape)) if dim not in moved)
    return ((PERMUTE, (tuple(chosen[place] if place in chosen else next(others) for place in range(len(shape))),)),)


def movedim(input: Tensor, source: Ints, destination: Ints) -> Tensor:
    return derive(input, _movedim, spread((source,)), spread((destination,)))


def swapaxes(input: Tensor, axis0: int, axis1: int) -> Tensor:
    return input.transpose(axis0, axis1)


def adjoint(input: Tensor) -> Tensor:
    """The conjugate, with the last two dimensions swapped."""
    return input.transpose(-2, -1).conj() if input.shape else input.conj()


def ravel(input: Tensor) -> Tensor:
    return input.contiguous().view(-1)


def broadcast_shapes(*sizes: Ints) -> Size:
    return Size(shapes.broadcast_shapes("broadcast_shapes", (), *[spread((size,)) for size in sizes]))


def sum_to_size(self: Tensor, *size: Any) -> Tensor:
    """The sum that undoes a broadcast from `size`."""
    shape = spread(size)
    if not shapes.broadcasts_to(shape, self.shape):
        raise ShapeError(f"sum_to_size: {shape} does not broadcast to {tuple(self.shape)}.")
    return self if shape == self.shape else views.sum_to(self if self.dtype.is_inexact else self.long(), shape)


def _require_rank(op: str, x: Tensor, least: int) -> None:
    if x.ndim < least:
        raise ShapeError(f"{op}: {tuple(x.shape)} has too few dimensions. Give it at least {least}.")


def flipud(input: Tensor) -> Tensor:
    _require_rank("flipud", input, 1)
    return input.flip(0)


def fliplr(input: Tensor) -> Tensor:
    _require_rank("fliplr", input, 2)
    return input.flip(1)


def rot90(input: Tensor, k: int = 1, dims: Sequence[int] = (0, 1)) -> Tensor:
    """Turned `k` times by a quarter, from the first of `dims` towards the second."""
    if len(dims) != 2 or len(shapes.wrap_dims("rot90", dims, input.ndim)) != 2:
        raise ShapeError(f"rot90: {dims} must name two dimensions of {tuple(input.shape)}.")
    flipped = input.flip([(), dims[1:], dims, dims[:1]][k % 4])
    return flipped.transpose(*dims) if k % 2 else flipped


def roll(input: Tensor, shifts: Ints, dims: Ints | None = None) -> Tensor:
    """Shifted along `dims`, with what leaves one end entering at the other. Without `dims`, as if it were flat."""
    amounts, axes = spread((shifts,)), () if dims is None else spread((dims,))
    if not axes and len(amounts) == 1:
        return roll(input.flatten(), amounts, 0).view(input.shape)
    if len(amounts) != len(axes):
        raise ShapeError(f"roll: the shifts {shifts} and the dims {dims} differ in number. Give one shift for each.")
    if input.numel() == 0:
        return input.clone()
    for amount, dim in zip(amounts, axes, strict=True):
        size = input.size(dim)
        cut = -operator.index(amount) % size
        input = cat([input.narrow(dim, cut, size - cut), input.narrow(dim, 0, cut)], dim)
    return input


def tile(input: Tensor, *repeats: Any, dims: Sequence[int] | None = None) -> Tensor:
    """`repeat`, where missing leading counts are 1."""
    counts = spread(repeats, dims)
    return input.repeat((*[1] * (input.ndim - len(counts)), *counts))


@common_keywords
def repeat_interleave(
    input: Tensor, repeats: Tensor | int | None = None, dim: int | None = None, *, output_size: int | None = None
) -> Tensor:
    """Each slice along `dim`, as often as `repeats` says. Alone, a tensor of counts repeats its own positions.

    With a tensor of counts it waits for the device, unless `output_size` gives their sum.
    """
    if repeats is None:
        input, repeats = creation.arange(input.numel(), dtype=input.dtype, device=input.device), input
    x = input.flatten() if dim is None else input
    axis = wrap_dim("repeat_interleave", dim or 0, x.ndim)
    size = x.size(axis)
    if not isinstance(repeats, TensorBase):
        (repeats,) = whole_sizes("repeat_interleave", [repeats])
        if repeats < 0 or output_size not in (None, size * repeats):
            raise ValueError(f"repeat_interleave: {repeats} repeats must not be negative, and must fit `output_size`.")
        copies = x.unsqueeze(axis + 1).expand(*x.shape[: axis + 1], repeats, *x.shape[axis + 1 :])
        return apply(views.RESHAPE, (Size(with_size(x.shape, axis, size * repeats)),), copies)
    require_index("repeat_interleave", repeats)
    if repeats.shape not in ((), (1,), (size,)):
        raise ShapeError(f"repeat_interleave: repeats is {tuple(repeats.shape)}. Give one count, or {size} of them.")
    counts = repeats.to(x.device).expand(size)
    if output_size is None:
        output_size = int(counts.sum().masked_fill((counts < 0).any(), -1))
        if output_size < 0:
            raise ValueError("repeat_interleave: the counts cannot be negative.")
    places = creation.arange(output_size, device=x.device)
    return x.index_select(axis, searchsorted(counts.cumsum(0), places, right=True))


def _disjoint_windows(shape: Shape, dim: int, size: int, step: int, count: int) -> Chain:
    before, length, after = shape[:dim], shape[dim], shape[dim + 1 :]
    chain: Chain = ()
    if count * step > length:  # The gap after the last window is cut short, so a second copy stands in for it.
        twice = ((EXPAND, (Size((*before, 2, length, *after)),)),)
        chain = reshaping((*before, 1, length, *after)) + twice + reshaping((*before, 2 * length, *after))
    chain += slicing(dim, 0, count * step) + reshaping((*before, count, step, *after)) + slicing(dim + 1, 0, size)
    return chain + _movedim((*before, count, size, *after), (dim + 1,), (-1,))


def unfold(self: Tensor, dimension: int, size: int, step: int) -> Tensor:
    """Windows of `size` elements, `step` apart, in a new last dimension. It is a view unless they overlap."""
    dim = wrap_dim("unfold", dimension, self.ndim)
    size, step = whole_sizes("unfold", [size, step])
    length = self.shape[dim] if self.shape else 1
    if not 0 <= size <= length or step < 1:
        raise ShapeError(
            f"unfold: windows of {size}, {step} apart, do not fit dimension {dim} of {tuple(self.shape)}. "
            "Use a size within it and a positive step."
        )
    count = (length - size) // step + 1
    if not self.shape:
        return self.unsqueeze(0)[:size]
    if count == 1:
        return movedim(self.narrow(dim, 0, size), dim, -1).unsqueeze(dim)
    if step >= size:
        return derive(self, _disjoint_windows, dim, size, step, count)
    if size <= _MOST_TAPS or not self.requires_grad:
        return apply(UNFOLD, (dim, Window(size, step), Size((count,))), self)
    starts, taps = (creation.arange(n, device=self.device) for n in (count, size))
    return movedim(self[(*[slice(None)] * dim, starts.unsqueeze(1) * step + taps)], dim + 1, -1)


def split_with_sizes(input: Tensor, split_sizes: Sequence[int], dim: int = 0) -> tuple[Tensor, ...]:
    return input.split(list(split_sizes), dim)


@common_keywords
def tensor_split(input: Tensor, indices_or_sections: Ints | Tensor, dim: int = 0) -> tuple[Tensor, ...]:
    """Views of that many nearly equal pieces, or of the pieces between the listed indices."""
    _require_rank("tensor_split", input, 1)
    how: Any = indices_or_sections.tolist() if isinstance(indices_or_sections, TensorBase) else indices_or_sections
    dim = wrap_dim("tensor_split", dim, input.ndim)
    if not isinstance(how, Sequence):
        if how < 1:
            raise ShapeError(f"tensor_split: cannot cut {tuple(input.shape)} into {how} pieces. Ask for at least one.")
        least, longer = divmod(input.shape[dim], how)
        how = [n * least + min(n, longer) for n in range(1, how)]
    return tuple(input[(*[slice(None)] * dim, slice(*ends))] for ends in itertools.pairwise([0, *how, None]))


def _even_split(op: str, x: Tensor, how: Ints, dim: int, rank: int) -> tuple[Tensor, ...]:
    _require_rank(op, x, rank)
    if isinstance(how, int) and how > 0 and x.shape[dim] % how:
        raise ShapeError(f"{op}: {how} does not divide dimension {dim} of {tuple(x.shape)}. Use `tensor_split`.")
    return tensor_split(x, how, dim)


def hsplit(input: Tensor, indices_or_sections: Ints) -> tuple[Tensor, ...]:
    return _even_split("hsplit", input, indices_or_sections, int(input.ndim > 1), 1)


def vsplit(input: Tensor, indices_or_sections: Ints) -> tuple[Tensor, ...]:
    return _even_split("vsplit", input, indices_or_sections, 0, 2)


def dsplit(input: Tensor, indices_or_sections: Ints) -> tuple[Tensor, ...]:
    return _even_split("dsplit", input, indices_or_sections, 2, 3)


def _with_rank(x: Tensor, rank: int) -> Tensor:
    """NumPy's rule: a vector becomes a row, and a third dimension goes last."""
    if x.ndim >= rank:
        return x
    return x.view((*[1] * (min(rank, 2) - x.ndim), *x.shape, *[1] * (rank == 3)))


def _at_least(rank: int, tensors: tuple[Any, ...]) -> Any:
    if len(tensors) == 1 and isinstance(tensors[0], TensorBase):
        return _with_rank(tensors[0], rank)  # type: ignore[arg-type]
    return tuple(_with_rank(x, rank) for x in spread(tensors))


def atleast_1d(*tensors: Any) -> Any:
    return _at_least(1, tensors)


def atleast_2d(*tensors: Any) -> Any:
    return _at_least(2, tensors)


def atleast_3d(*tensors: Any) -> Any:
    return _at_least(3, tensors)


@common_keywords
def hstack(tensors: Sequence[Tensor]) -> Tensor:
    return cat(atleast_1d(tensors), int(bool(tensors) and tensors[0].ndim > 1))


@common_keywords
def vstack(tensors: Sequence[Tensor]) -> Tensor:
    return cat(atleast_2d(tensors))


@common_keywords
def dstack(tensors: Sequence[Tensor]) -> Tensor:
    return cat(atleast_3d(tensors), 2)


@common_keywords
def column_stack(tensors: Sequence[Tensor]) -> Tensor:
    return cat([x if x.ndim > 1 else x.view(x.numel(), 1) for x in tensors], 1)


def meshgrid(*tensors: Any, indexing: str | None = None) -> tuple[Tensor, ...]:
    """Each vector stretched along a dimension of its own. `indexing="xy"` swaps the first two of those."""
    vectors = spread(tensors)
    if indexing not in (None, "ij", "xy"):
        raise ValueError(f'meshgrid: indexing must be "ij" or "xy", not {indexing!r}.')
    if not vectors or any(x.ndim > 1 for x in vectors):
        raise ShapeError(f"meshgrid: takes one or more vectors, not {[tuple(x.shape) for x in vectors]}.")
    shape = [x.numel() for x in vectors]
    grids = [x.view(x.numel(), *[1] * (len(shape) - n - 1)).expand(shape) for n, x in enumerate(vectors)]
    return tuple(grid.transpose(0, 1) if indexing == "xy" and len(grids) > 1 else grid for grid in grids)


def cartesian_prod(*tensors: Tensor) -> Tensor:
    """A row for each way to take one element of every vector."""
    grids = meshgrid(*tensors)
    return stack(grids, -1).flatten(0, -2) if len(grids) > 1 else tensors[0]


def combinations(input: Tensor, r: int = 2, with_replacement: bool = False) -> Tensor:
    """A row for each choice of `r` of a vector's elements."""
    if input.ndim != 1 or r < 0:
        raise ShapeError(f"combinations: cannot choose {r} from {tuple(input.shape)}. Give a vector and r >= 0.")
    if r == 0:
        return input.new_empty(0)
    choose = itertools.combinations_with_replacement if with_replacement else itertools.combinations
    choices = creation.tensor(list(choose(range(len(input)), r)), dtype=dtypes.int64, device=input.device)
    return input[choices.view(len(choices), r)]


def unravel_index(indices: Tensor, shape: Ints) -> tuple[Tensor, ...]:
    """The coordinates in `shape` of row-major positions."""
    require_index("unravel_index", indices)
    sizes = spread((shape,))
    return tuple(indices.long() // math.prod(sizes[dim + 1 :]) % size for dim, size in enumerate(sizes))


def copying(view: Callable[..., Any]) -> Callable[..., Any]:
    """The function `name_copy`, whose results share nothing with its input."""

    @functools.wraps(view)
    def function(*args: Any, **kwargs: Any) -> Any:
        result = view(*args, **kwargs)
        return tuple(x.clone() for x in result) if isinstance(result, tuple) else result.clone()

    function.__name__ = name = f"{view.__name__}_copy"
    return named(common_keywords(function), name)


expand_copy = copying(shaping.expand)
narrow_copy = copying(shaping.narrow)
permute_copy = copying(shaping.permute)
select_copy = copying(shaping.select)
split_with_sizes_copy = copying(split_with_sizes)
squeeze_copy = copying(shaping.squeeze)
t_copy = copying(shaping.t)
transpose_copy = copying(shaping.transpose)
unbind_copy = copying(shaping.unbind)
unfold_copy = copying(unfold)
unsqueeze_copy = copying(shaping.unsqueeze)
view_copy = copying(shaping.view)
