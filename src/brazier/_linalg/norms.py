"""Norms of vectors and matrices, and condition numbers."""

# ruff: noqa: N803  (PyTorch names matrices with capitals, and callers may pass them by keyword.)

from __future__ import annotations

import math
from collections.abc import Sequence

from brazier._core import dtypes
from brazier._core.dtypes import DType
from brazier._core.errors import DTypeError, ShapeError
from brazier._core.shapes import wrap_dim, wrap_dims
from brazier._linalg.matrices import require_inexact, require_matrices
from brazier._linalg.solving import inv_ex
from brazier._linalg.spectral import svdvals
from brazier._tensor import statistics
from brazier._tensor.conversion import as_dtype
from brazier._tensor.keywords import common_keywords
from brazier._tensor.reductions import Dims
from brazier._tensor.tensor import Tensor

_MATRIX_ORDERS = ("fro", "nuc", 1, -1, 2, -2, math.inf, -math.inf)


def _prepared(op: str, x: Tensor, dtype: DType | None) -> Tensor:
    require_inexact(op, x)
    if dtype is None:
        return x
    dtype = as_dtype(dtype)
    if dtype.is_complex != x.is_complex() or dtypes.promote_types(x.dtype, dtype) is not dtype:
        raise DTypeError(f"{op}: dtype must be {x.dtype} or a wider one of its kind, not {dtype}. Convert with `to`.")
    return x.to(dtype)


@common_keywords
def vector_norm(
    x: Tensor, ord: float = 2, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    """`sum(abs(x) ** ord) ** (1 / ord)` over `dim`, or over all. Order 0 counts the elements that are not zero."""
    op = "linalg.vector_norm"
    x = _prepared(op, x, dtype)
    if isinstance(ord, str):
        raise ValueError(f"{op}: the order of a vector norm is a number, not {ord!r}. Use `linalg.matrix_norm`.")
    dims = wrap_dims(op, dim, x.ndim)
    if (ord < 0 or ord == math.inf) and any(x.shape[each] == 0 for each in dims):
        raise ShapeError(f"{op}: order {ord} has no value for an empty dimension of {tuple(x.shape)}.")
    return statistics.vector_norm(x, ord, dims, keepdim).to(x.dtype.real)


def _extreme(op: str, x: Tensor, order: float) -> Tensor:
    """The largest along the last dimension for a positive order, and otherwise the smallest."""
    if x.shape[-1]:
        return x.amax(-1) if order > 0 else x.amin(-1)
    if order < 0:
        raise ShapeError(f"{op}: order {order} has no value for an empty matrix.")
    return x.sum(-1)


@common_keywords
def matrix_norm(
    A: Tensor,
    ord: float | str = "fro",
    dim: Sequence[int] = (-2, -1),
    keepdim: bool = False,
    *,
    dtype: DType | None = None,
) -> Tensor:
    """The Frobenius or nuclear norm, or the operator norm of order 1, 2 or inf. A negative order takes the least."""
    op = "linalg.matrix_norm"
    require_matrices(op, A)
    if ord not in _MATRIX_ORDERS:
        raise ValueError(f"{op}: the order must be one of {_MATRIX_ORDERS}, not {ord!r}.")
    if not isinstance(dim, Sequence) or len(wrap_dims(op, dim, A.ndim)) != 2 or len(dim) != 2:
        raise ShapeError(f"{op}: dim must name two dimensions of {tuple(A.shape)}, not {dim}.")
    if ord == "fro":
        return vector_norm(A, 2, dim, keepdim, dtype=dtype)
    dims = [wrap_dim(op, each, A.ndim) for each in dim]
    x = _prepared(op, A, dtype).permute([each for each in range(A.ndim) if each not in dims] + dims)
    if isinstance(ord, str):
        result = svdvals(x).sum(-1)
    else:
        result = _extreme(op, svdvals(x) if abs(ord) == 2 else x.abs().sum(-2 if abs(ord) == 1 else -1), ord)
    return result.reshape([1 if each in dims else size for each, size in enumerate(A.shape)]) if keepdim else result


@common_keywords
def norm(
    A: Tensor, ord: float | str | None = None, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    """A vector norm over one dimension, or a matrix norm over two. With no order, the 2-norm of all their elements."""
    require_inexact("linalg.norm", A)
    if ord is None:
        return vector_norm(A, 2, dim, keepdim, dtype=dtype)
    dims = tuple(range(A.ndim)) if dim is None else dim if isinstance(dim, Sequence) else (dim,)
    if len(dims) == 2:
        return matrix_norm(A, ord, dims, keepdim, dtype=dtype)
    if len(dims) != 1 or isinstance(ord, str):
        raise ShapeError(
            f"linalg.norm: order {ord!r} cannot reduce {len(dims)} dimensions of {tuple(A.shape)}. "
            "Name one or two in `dim`, or use `linalg.vector_norm`."
        )
    return vector_norm(A, ord, dims, keepdim, dtype=dtype)


@common_keywords
def cond(A: Tensor, p: float | str | None = None) -> Tensor:
    """`matrix_norm(A, p) * matrix_norm(inv(A), p)`. For the default order 2, and -2, `A` need not be square."""
    order = 2 if p is None else p
    require_matrices("linalg.cond", A, square=order not in (2, -2))
    if 0 in A.shape:
        return A.new_zeros(A.shape[:-2], dtype=A.dtype.real)
    if order in (2, -2):
        values = svdvals(A)
        return values[..., 0] / values[..., -1] if order == 2 else values[..., -1] / values[..., 0]
    inverse, info = inv_ex(A)
    regular = info == 0
    sizes = matrix_norm(A, order) * matrix_norm(inverse.where(regular[..., None, None], 0), order)
    return sizes.where(regular, math.inf)
