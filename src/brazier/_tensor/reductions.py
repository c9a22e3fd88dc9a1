"""Reductions, scans and softmax."""

from __future__ import annotations

import builtins
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from brazier._core import dtypes
from brazier._core.dtypes import DType
from brazier._core.shapes import wrap_dim, wrap_dims
from brazier._ops import arithmetic, transcendental
from brazier._ops import reductions as ops
from brazier._ops.elementwise import where
from brazier._ops.indexing import take_along
from brazier._ops.op import Op
from brazier._ops.promotion import require_floating
from brazier._tensor import shaping
from brazier._tensor.base import TensorBase, apply
from brazier._tensor.conversion import clone, converted

if TYPE_CHECKING:
    from brazier._tensor.tensor import Tensor

Dims = int | Sequence[int] | None


class ValuesAndIndices(NamedTuple):
    values: Tensor
    indices: Tensor


def _reduce(op: Op, x: Tensor, dim: Dims, keepdim: bool) -> Tensor:
    return apply(op, (wrap_dims(op.name, dim, len(x.shape)), bool(keepdim)), x)


def _for_totals(x: Tensor, dtype: DType | None) -> Tensor:
    return converted(x, dtype or (x.dtype if x.dtype.is_inexact else dtypes.int64))


def sum(input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None) -> Tensor:
    return _reduce(ops.SUM, _for_totals(input, dtype), dim, keepdim)


def prod(input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None) -> Tensor:
    return _reduce(ops.PROD, _for_totals(input, dtype), dim, keepdim)


def mean(input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None) -> Tensor:
    return _reduce(ops.MEAN, converted(input, dtype), dim, keepdim)


def amax(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    return _reduce(ops.AMAX, input, dim, keepdim)


def amin(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    return _reduce(ops.AMIN, input, dim, keepdim)


def logsumexp(input: Tensor, dim: Dims, keepdim: bool = False) -> Tensor:
    x = input if input.dtype.is_floating_point else converted(input, dtypes.float32)
    return _reduce(ops.LOGSUMEXP, x, dim, keepdim)


def _truth(op: Op, x: Tensor, dim: Dims, keepdim: bool) -> Tensor:
    """For bools, a sum is `or` and a product is `and`."""
    result = _reduce(op, converted(x, dtypes.bool_), dim, keepdim)
    return converted(result, x.dtype) if x.dtype is dtypes.uint8 else result


def any(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    return _truth(ops.SUM, input, dim, keepdim)


def all(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    return _truth(ops.PROD, input, dim, keepdim)


def _position(op: Op, x: Tensor, dim: int | None, keepdim: bool) -> Tensor:
    rank = len(x.shape)
    if dim is not None and rank:
        return apply(op, (wrap_dim(op.name, dim, rank), bool(keepdim)), x)
    wrap_dim(op.name, dim or 0, rank)
    result = apply(op, (0, False), shaping.view(x, x.shape.numel()))
    return shaping.view(result, [1] * rank) if keepdim else result


def argmax(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    return _position(ops.ARGMAX, input, dim, keepdim)


def argmin(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    return _position(ops.ARGMIN, input, dim, keepdim)


def _with_positions(op: Op, x: Tensor, dim: int, keepdim: bool) -> ValuesAndIndices:
    indices = _position(op, x, dim, keepdim=True)
    if not x.shape:
        return ValuesAndIndices(clone(x), indices)
    both = take_along(x, indices, wrap_dim(op.name, dim, len(x.shape)), op.name), indices
    return ValuesAndIndices(*(both if keepdim else [shaping.squeeze(each, dim) for each in both]))


def max(input: Tensor, dim: int | Tensor | None = None, keepdim: bool = False) -> Any:
    """The largest element; with `dim`, the largest along it and their indices; with a tensor, the larger of two."""
    if isinstance(dim, TensorBase):
        return apply(arithmetic.maximum, (), input, dim)
    return amax(input, None, keepdim) if dim is None else _with_positions(ops.ARGMAX, input, dim, keepdim)


def min(input: Tensor, dim: int | Tensor | None = None, keepdim: bool = False) -> Any:
    """The counterpart of `max`."""
    if isinstance(dim, TensorBase):
        return apply(arithmetic.minimum, (), input, dim)
    return amin(input, None, keepdim) if dim is None else _with_positions(ops.ARGMIN, input, dim, keepdim)


def _variance(op: str, x: Tensor, dim: Any, unbiased: bool | None, keepdim: bool, correction: float | None) -> Tensor:
    require_floating(op, x)
    if isinstance(dim, bool):  # `var(x, unbiased)`
        dim, unbiased = None, dim
    dims, wide = wrap_dims(op, dim, len(x.shape)), converted(x, x.dtype.widened)
    centred = wide - mean(wide, dims, keepdim=True)
    lost = correction if correction is not None else 0 if unbiased is False else 1
    return sum(centred * centred, dims, keepdim) / builtins.max(math.prod(x.shape[d] for d in dims) - lost, 0)


def var(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    return converted(_variance("var", input, dim, unbiased, keepdim, correction), input.dtype)


def std(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    variance = _variance("std", input, dim, unbiased, keepdim, correction)
    # The selection stops the root's infinite slope at zero, so that equal elements get a gradient of zero, not NaN.
    return converted(transcendental.sqrt(where(variance == 0, 0, variance)), input.dtype)


def cumsum(input: Tensor, dim: int, *, dtype: DType | None = None) -> Tensor:
    x, dim = _for_totals(input, dtype), wrap_dim("cumsum", dim, len(input.shape))
    return apply(ops.CUMSUM, (dim,), x) if x.shape else clone(x)


def softmax(input: Tensor, dim: int, dtype: DType | None = None) -> Tensor:
    return apply(ops.SOFTMAX, (wrap_dims("softmax", dim, len(input.shape)),), converted(input, dtype))


def log_softmax(input: Tensor, dim: int, dtype: DType | None = None) -> Tensor:
    return apply(ops.LOG_SOFTMAX, (wrap_dims("log_softmax", dim, len(input.shape)),), converted(input, dtype))
