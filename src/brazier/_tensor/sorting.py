"""Sorting, searching, and the statistics of order. Every sort is stable, and NaN counts as the largest number."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from brazier._core import dtypes
from brazier._core.errors import DTypeError, ShapeError
from brazier._core.shapes import wrap_dim
from brazier._ops.elementwise import where
from brazier._ops.promotion import require_floating
from brazier._ops.sorting import ARGSORT, SEARCHSORTED
from brazier._tensor import creation
from brazier._tensor.autocasting import exempt
from brazier._tensor.base import TensorBase, TensorOrNumber, apply
from brazier._tensor.conversion import converted, promoted
from brazier._tensor.keywords import common_keywords
from brazier._tensor.pointwise import with_gradient_of
from brazier._tensor.reductions import ValuesAndIndices

if TYPE_CHECKING:
    from brazier._tensor.tensor import Tensor


def _order(op: str, x: Tensor, dim: int, descending: bool) -> Tensor:
    if x.dtype.is_complex:
        raise DTypeError(f"{op}: complex numbers have no order. Use `abs` or `real`.")
    dim = wrap_dim(op, dim, x.ndim)
    return apply(ARGSORT, (dim, bool(descending)), x) if x.shape else x.new_zeros((), dtype=dtypes.int64)


@common_keywords
def argsort(input: Tensor, dim: int = -1, descending: bool = False, stable: bool | None = False) -> Tensor:
    return _order("argsort", input, dim, descending)


@common_keywords
def sort(input: Tensor, dim: int = -1, descending: bool = False, stable: bool | None = False) -> ValuesAndIndices:
    indices = _order("sort", input, dim, descending)
    return ValuesAndIndices(input.gather(dim, indices), indices)


@common_keywords
def msort(input: Tensor) -> Tensor:
    return sort(input, 0).values


def _length(op: str, x: Tensor, dim: int) -> int:
    return (x.shape or (1,))[wrap_dim(op, dim, x.ndim)]


@common_keywords
def topk(input: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> ValuesAndIndices:
    """The `k` largest or smallest elements along `dim`, always in order."""
    if not 0 <= k <= _length("topk", input, dim):
        raise ShapeError(f"topk: dimension {dim} of {tuple(input.shape)} does not have {k} elements. Lower k.")
    if k == 1 and largest:
        return input.max(dim, keepdim=True)
    indices = _order("topk", input, dim, largest)
    indices = indices.narrow(dim, 0, k).clone() if input.shape else indices
    return ValuesAndIndices(input.gather(dim, indices), indices)


def _rows(op: str, x: Tensor, dim: int) -> Tensor:
    """`x` with `dim` last."""
    if _length(op, x, dim) == 0:
        raise IndexError(f"{op}: {tuple(x.shape)} has no elements along {dim}. Reduce a dimension that has some.")
    return x.movedim(dim, -1) if x.shape else x.unsqueeze(0)


def _picked(x: Tensor, dim: int, keepdim: bool, positions: Tensor) -> ValuesAndIndices:
    """The elements at one position in each of `_rows`."""
    indices = positions.movedim(-1, dim) if x.shape else positions.view(())
    both = x.gather(dim, indices), indices
    return ValuesAndIndices(*(both if keepdim else [each.squeeze(dim) for each in both]))


@common_keywords
def kthvalue(input: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> ValuesAndIndices:
    """The `k`-th smallest element, counted from 1."""
    rows = _rows("kthvalue", input, dim)
    if not 1 <= k <= rows.shape[-1]:
        raise ShapeError(f"kthvalue: k must lie from 1 to the size of dimension {dim} of {tuple(input.shape)}.")
    return _picked(input, dim, keepdim, argsort(rows).narrow(-1, k - 1, 1))


def _median(op: str, x: Tensor, dim: int | None, keepdim: bool, *, skips_nan: bool) -> Any:
    if dim is None:
        if x.numel() == 0:
            return x.sum(dtype=x.dtype) + (math.nan if x.dtype.is_floating_point else 0)
        middle = _median(op, x.detach().flatten(), 0, False, skips_nan=skips_nan).values
        if not x.requires_grad:
            return middle
        hits = (x == middle) | (x.isnan() & middle.isnan())  # Equal elements share the gradient.
        return with_gradient_of((where(hits, x, 0) / hits.sum()).sum(), middle)
    rows = _rows(op, x, dim)
    count, size = (~rows.isnan()).sum(-1, keepdim=True), rows.shape[-1]
    rank = (count - 1).clamp_min(0) // 2 if skips_nan else where(count < size, count, (size - 1) // 2)
    return _picked(x, dim, keepdim, argsort(rows).gather(-1, rank))


@common_keywords
def median(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    """The middle element, or the lower of the two. With `dim`, those along it and their indices."""
    return _median("median", input, dim, keepdim, skips_nan=False)


@common_keywords
def nanmedian(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    return _median("nanmedian", input, dim, keepdim, skips_nan=True)


@common_keywords
def mode(input: Tensor, dim: int = -1, keepdim: bool = False) -> ValuesAndIndices:
    """The most frequent element, or the smallest of them, and the last index that holds it."""
    ordered, order = sort(_rows("mode", input.detach(), dim))
    earlier_equals = creation.arange(ordered.shape[-1], device=input.device) - searchsorted(ordered, ordered)
    return _picked(input, dim, keepdim, order.gather(-1, earlier_equals.argmax(-1, keepdim=True)))


_INTERPOLATIONS = ("linear", "lower", "higher", "midpoint", "nearest")


def _quantile(op: str, x: Tensor, q: TensorOrNumber, dim: int | None, keepdim: bool, how: str) -> Tensor:
    require_floating(op, x)
    if how not in _INTERPOLATIONS:
        raise ValueError(f"{op}: interpolation must be one of {_INTERPOLATIONS}, not {how!r}.")
    if not isinstance(q, TensorBase) and not 0 <= q <= 1:
        raise ValueError(f"{op}: q must lie from 0 to 1, not at {q}.")
    levels = creation.as_tensor(q, x.dtype.widened, x.device)
    if levels.ndim > 1:
        raise ShapeError(f"{op}: q is {tuple(levels.shape)}, but may have one dimension at most. Use `flatten`.")
    ordered = sort(_rows(op, x.flatten() if dim is None else x, dim or 0)).values
    count, last = (~ordered.isnan()).sum(-1, keepdim=True), ordered.shape[-1] - 1
    ranks = levels * (count - 1).clamp_min(0)
    if op == "quantile":
        ranks = where(count <= last, last, ranks)
    below = (ranks.ceil() if how == "higher" else ranks.round() if how == "nearest" else ranks.floor()).long()
    result = ordered.gather(-1, below)
    if how in ("linear", "midpoint"):
        weight = converted(ranks - below, x.dtype) if how == "linear" else 0.5
        result = result.lerp(ordered.gather(-1, ranks.ceil().long()), weight)
    shape = ordered.shape[:-1]
    if keepdim:
        shape = tuple(1 if dim is None or d == dim % x.ndim else size for d, size in enumerate(x.shape))
    return result.movedim(-1, 0).reshape((*levels.shape, *shape))


@common_keywords
@exempt()
def quantile(
    input: Tensor, q: TensorOrNumber, dim: int | None = None, keepdim: bool = False, *, interpolation: str = "linear"
) -> Tensor:
    """The values that the fractions `q` of the elements lie below. Several fractions give a first dimension."""
    return _quantile("quantile", input, q, dim, keepdim, interpolation)


@common_keywords
@exempt()
def nanquantile(
    input: Tensor, q: TensorOrNumber, dim: int | None = None, keepdim: bool = False, *, interpolation: str = "linear"
) -> Tensor:
    return _quantile("nanquantile", input, q, dim, keepdim, interpolation)


@common_keywords
def searchsorted(
    sorted_sequence: Tensor,
    input: TensorOrNumber,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: Tensor | None = None,
) -> Tensor:
    """Where each value would go in the last dimension, to keep it sorted: before its equals, or `right` of them."""
    if side not in (None, "left", "right") or (right and side == "left"):
        raise ValueError(f'searchsorted: side must be "left" or "right" and agree with `right`, but is {side!r}.')
    ordered, values = promoted(sorted_sequence if sorter is None else sorted_sequence.gather(-1, sorter), input)
    if ordered.ndim != 1 and (ordered.ndim == 0 or ordered.shape[:-1] != values.shape[:-1]):
        raise ShapeError(
            f"searchsorted: cannot search {tuple(ordered.shape)} for {tuple(values.shape)}. Give the sequence one "
            "dimension, or the same sizes as the values in all but the last."
        )
    rows = values.flatten() if ordered.ndim == 1 else values
    found = apply(SEARCHSORTED, (bool(right) or side == "right",), ordered, rows)
    return converted(found.view(values.shape), dtypes.int32 if out_int32 else None)


@common_keywords
def bucketize(input: TensorOrNumber, boundaries: Tensor, *, out_int32: bool = False, right: bool = False) -> Tensor:
    if boundaries.ndim != 1:
        raise ShapeError(f"bucketize: the boundaries are {tuple(boundaries.shape)}, but must have one dimension.")
    return searchsorted(boundaries, input, out_int32=out_int32, right=right)
