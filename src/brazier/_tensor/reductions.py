"""Reductions, scans and softmax."""

from __future__ import annotations

import builtins
import functools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from brazier._core import dtypes
from brazier._core.dtypes import DType
from brazier._core.native import native
from brazier._core.shapes import wrap_dim, wrap_dims
from brazier._ops import arithmetic, transcendental
from brazier._ops import reductions as ops
from brazier._ops.elementwise import where
from brazier._ops.indexing import take_along
from brazier._ops.op import Op
from brazier._ops.promotion import require_floating
from brazier._tensor import shaping
from brazier._tensor.base import TensorBase, apply
from brazier._tensor.conversion import clone, converted, floating
from brazier._tensor.keywords import common_keywords

if TYPE_CHECKING:
    from brazier._tensor.tensor import Tensor

Dims = int | Sequence[int] | None


class ValuesAndIndices(NamedTuple):
    values: Tensor
    indices: Tensor


_known_dims = functools.lru_cache(1 << 10)(wrap_dims)


@native
def _dims(op: Op, x: Tensor, dim: Dims) -> tuple[int, ...]:
    find = _known_dims if dim is None or type(dim) is int else wrap_dims
    return find(op.name, dim, len(x.shape))


@native
def _reduce(op: Op, x: Tensor, dim: Dims, keepdim: bool) -> Tensor:
    return apply(op, (_dims(op, x, dim), bool(keepdim)), x)


@native
def for_totals(x: Tensor, dtype: DType | None) -> Tensor:
    return converted(x, dtype or (x._spec.dtype if x._spec.dtype.is_inexact else dtypes.int64))


@common_keywords
def sum(input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None) -> Tensor:
    return _reduce(ops.SUM, for_totals(input, dtype), dim, keepdim)


@common_keywords
def prod(input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None) -> Tensor:
    return _reduce(ops.PROD, for_totals(input, dtype), dim, keepdim)


@common_keywords
def mean(input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None) -> Tensor:
    return _reduce(ops.MEAN, converted(input, dtype), dim, keepdim)


@common_keywords
def amax(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    return _reduce(ops.AMAX, input, dim, keepdim)


@common_keywords
def amin(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    return _reduce(ops.AMIN, input, dim, keepdim)


@common_keywords
def logsumexp(input: Tensor, dim: Dims, keepdim: bool = False) -> Tensor:
    return _reduce(ops.LOGSUMEXP, floating(input), dim, keepdim)


def _truth(op: Op, x: Tensor, dim: Dims, keepdim: bool) -> Tensor:
    """For bools, a sum is `or` and a product is `and`."""
    truths = converted(x, dtypes.bool_)
    result = clone(truths) if isinstance(dim, Sequence) and not dim else _reduce(op, truths, dim, keepdim)
    return converted(result, x.dtype) if x.dtype is dtypes.uint8 else result


@common_keywords
def any(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    return _truth(ops.SUM, input, dim, keepdim)


@common_keywords
def all(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    return _truth(ops.PROD, input, dim, keepdim)


def _position(op: Op, x: Tensor, dim: int | None, keepdim: bool) -> Tensor:
    rank = len(x.shape)
    if dim is not None and rank:
        return apply(op, (wrap_dim(op.name, dim, rank), bool(keepdim)), x)
    wrap_dim(op.name, dim or 0, rank)
    result = apply(op, (0, False), shaping.view(x, x.shape.numel()))
    return shaping.view(result, [1] * rank) if keepdim else result


@common_keywords
def argmax(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    return _position(ops.ARGMAX, input, dim, keepdim)


@common_keywords
def argmin(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    return _position(ops.ARGMIN, input, dim, keepdim)


def _with_positions(op: Op, x: Tensor, dim: int, keepdim: bool) -> ValuesAndIndices:
    indices = _position(op, x, dim, keepdim=True)
    if not x.shape:
        return ValuesAndIndices(clone(x), indices)
    both = take_along(x, indices, wrap_dim(op.name, dim, len(x.shape)), op.name), indices
    return ValuesAndIndices(*(both if keepdim else [shaping.squeeze(each, dim) for each in both]))


def _dim_and_other(op: str, positional: Any, dim: Any, other: Tensor | None) -> tuple[Any, Tensor | None]:
    """A tensor in the second place is `other`, while one that is named `dim` stands for an integer."""
    if (positional is not None) + (dim is not None) + (other is not None) > 1:
        raise TypeError(f"{op}: give either one `dim` or one other tensor.")
    if isinstance(positional, TensorBase):
        return None, positional  # type: ignore[return-value]
    return dim if positional is None else positional, other


@common_keywords
def max(
    input: Tensor, dim_or_other: Any = None, keepdim: bool = False, *, dim: Any = None, other: Tensor | None = None
) -> Any:
    """The largest element; with `dim`, the largest along it and their indices; with a tensor, the larger of two."""
    dim, other = _dim_and_other("max", dim_or_other, dim, other)
    if other is not None:
        return apply(arithmetic.maximum, (), input, other)
    return _reduce(ops.AMAX, input, None, keepdim) if dim is None else _with_positions(ops.ARGMAX, input, dim, keepdim)


@common_keywords
def min(
    input: Tensor, dim_or_other: Any = None, keepdim: bool = False, *, dim: Any = None, other: Tensor | None = None
) -> Any:
    """The counterpart of `max`."""
    dim, other = _dim_and_other("min", dim_or_other, dim, other)
    if other is not None:
        return apply(arithmetic.minimum, (), input, other)
    return _reduce(ops.AMIN, input, None, keepdim) if dim is None else _with_positions(ops.ARGMIN, input, dim, keepdim)


def _variance(op: str, x: Tensor, dim: Any, unbiased: bool | None, keepdim: bool, correction: float | None) -> Tensor:
    require_floating(op, x.real)
    if isinstance(dim, bool):  # `var(x, unbiased)`
        dim, unbiased = None, dim
    dims, wide = wrap_dims(op, dim, len(x.shape)), converted(x, x.dtype.widened)
    centred = wide - mean(wide, dims, keepdim=True)
    lost = correction if correction is not None else 0 if unbiased is False else 1
    return sum((centred * centred.conj()).real, dims, keepdim) / builtins.max(
        math.prod(x.shape[d] for d in dims) - lost, 0
    )


@common_keywords
def var(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    return converted(_variance("var", input, dim, unbiased, keepdim, correction), input.dtype.real)


@common_keywords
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
    return converted(transcendental.sqrt(where(variance == 0, 0, variance)), input.dtype.real)


@common_keywords
def cumsum(input: Tensor, dim: int, *, dtype: DType | None = None) -> Tensor:
    x, dim = for_totals(input, dtype), wrap_dim("cumsum", dim, len(input.shape))
    return apply(ops.CUMSUM, (dim,), x) if x.shape else clone(x)


@common_keywords
def softmax(input: Tensor, dim: int, dtype: DType | None = None) -> Tensor:
    return apply(ops.SOFTMAX, (_dims(ops.SOFTMAX, input, dim),), converted(input, dtype))


@common_keywords
def log_softmax(input: Tensor, dim: int, dtype: DType | None = None) -> Tensor:
    return apply(ops.LOG_SOFTMAX, (_dims(ops.LOG_SOFTMAX, input, dim),), converted(input, dtype))
