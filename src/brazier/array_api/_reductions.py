"""Reductions and scans."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from brazier._core import dtypes
from brazier._core.dtypes import DType
from brazier._core.errors import ShapeError
from brazier._core.shapes import with_size, wrap_dim
from brazier._tensor import reductions, scans, shaping
from brazier._tensor.base import require_tensor
from brazier._tensor.tensor import Tensor
from brazier.array_api._manipulation import Axes


def reduced(function: Callable[..., Tensor], x: Tensor, axis: Axes | None, keepdims: bool, **options: Any) -> Tensor:
    """An empty tuple names no axis, where PyTorch would take it for all of them."""
    require_tensor(function.__name__, x)
    if axis == ():
        return function(x.unsqueeze(-1), dim=-1, **options)
    return function(x, dim=axis, keepdim=keepdims, **options)


def _total_dtype(x: Tensor, dtype: DType | None) -> DType | None:
    return dtype or (dtypes.uint64 if x.dtype.kind == "unsigned" else None)


def only_axis(op: str, x: Tensor, axis: int | None) -> int:
    """The axis of a function that may go without one only for a vector."""
    require_tensor(op, x)
    if not x.ndim or (axis is None and x.ndim > 1):
        raise ShapeError(f"{op}: needs a vector, or an `axis` of {tuple(x.shape)} to work along.")
    return wrap_dim(op, axis or 0, x.ndim)


def sum(x: Tensor, /, *, axis: Axes | None = None, dtype: DType | None = None, keepdims: bool = False) -> Tensor:
    return reduced(reductions.sum, x, axis, keepdims, dtype=_total_dtype(x, dtype))


def prod(x: Tensor, /, *, axis: Axes | None = None, dtype: DType | None = None, keepdims: bool = False) -> Tensor:
    return reduced(reductions.prod, x, axis, keepdims, dtype=_total_dtype(x, dtype))


def mean(x: Tensor, /, *, axis: Axes | None = None, keepdims: bool = False) -> Tensor:
    return reduced(reductions.mean, x, axis, keepdims)


def var(x: Tensor, /, *, axis: Axes | None = None, correction: float = 0.0, keepdims: bool = False) -> Tensor:
    return reduced(reductions.var, x, axis, keepdims, correction=correction)


def std(x: Tensor, /, *, axis: Axes | None = None, correction: float = 0.0, keepdims: bool = False) -> Tensor:
    return reduced(reductions.std, x, axis, keepdims, correction=correction)


def max(x: Tensor, /, *, axis: Axes | None = None, keepdims: bool = False) -> Tensor:
    return reduced(reductions.amax, x, axis, keepdims)


def min(x: Tensor, /, *, axis: Axes | None = None, keepdims: bool = False) -> Tensor:
    return reduced(reductions.amin, x, axis, keepdims)


def argmax(x: Tensor, /, *, axis: int | None = None, keepdims: bool = False) -> Tensor:
    return reduced(reductions.argmax, x, axis, keepdims)


def argmin(x: Tensor, /, *, axis: int | None = None, keepdims: bool = False) -> Tensor:
    return reduced(reductions.argmin, x, axis, keepdims)


def all(x: Tensor, /, *, axis: Axes | None = None, keepdims: bool = False) -> Tensor:
    return reduced(reductions.all, x, axis, keepdims).bool()


def any(x: Tensor, /, *, axis: Axes | None = None, keepdims: bool = False) -> Tensor:
    return reduced(reductions.any, x, axis, keepdims).bool()


def count_nonzero(x: Tensor, /, *, axis: Axes | None = None, keepdims: bool = False) -> Tensor:
    require_tensor("count_nonzero", x)
    return reduced(reductions.sum, x != 0, axis, keepdims)


def _after(initial: int, totals: Tensor, axis: int) -> Tensor:
    return shaping.cat([totals.new_full(with_size(totals.shape, axis, 1), initial), totals], axis)


def cumulative_sum(
    x: Tensor, /, *, axis: int | None = None, dtype: DType | None = None, include_initial: bool = False
) -> Tensor:
    axis = only_axis("cumulative_sum", x, axis)
    totals = reductions.cumsum(x, axis, dtype=_total_dtype(x, dtype))
    return _after(0, totals, axis) if include_initial else totals


def cumulative_prod(
    x: Tensor, /, *, axis: int | None = None, dtype: DType | None = None, include_initial: bool = False
) -> Tensor:
    axis = only_axis("cumulative_prod", x, axis)
    totals = scans.cumprod(x, axis, dtype=_total_dtype(x, dtype))
    return _after(1, totals, axis) if include_initial else totals


def diff(
    x: Tensor, /, *, axis: int = -1, n: int = 1, prepend: Tensor | None = None, append: Tensor | None = None
) -> Tensor:
    return scans.diff(x, n, axis, prepend, append)
