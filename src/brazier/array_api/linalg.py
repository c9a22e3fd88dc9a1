"""The standard's `linalg` extension. What `brazier.linalg` runs on the host runs there here too."""

from __future__ import annotations

from brazier import linalg
from brazier._core.dtypes import DType
from brazier._tensor import products
from brazier._tensor.tensor import Tensor
from brazier.array_api import _reductions
from brazier.array_api._dtypes import promoted_tensors
from brazier.array_api._manipulation import Axes
from brazier.array_api._products import matmul, matrix_transpose, tensordot, vecdot
from brazier.linalg import (
    cholesky,
    det,
    diagonal,
    eig,
    eigh,
    eigvals,
    eigvalsh,
    inv,
    matrix_power,
    matrix_rank,
    pinv,
    qr,
    slogdet,
    svd,
    svdvals,
)

__all__ = [
    "cholesky",
    "cross",
    "det",
    "diagonal",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "inv",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "matrix_transpose",
    "outer",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "svd",
    "svdvals",
    "tensordot",
    "trace",
    "vecdot",
    "vector_norm",
]


def cross(x1: Tensor, x2: Tensor, /, *, axis: int = -1) -> Tensor:
    a, b = promoted_tensors("linalg.cross", x1, x2)
    return linalg.cross(a[(None,) * (b.ndim - a.ndim)], b[(None,) * (a.ndim - b.ndim)], dim=axis)


def matrix_norm(x: Tensor, /, *, keepdims: bool = False, ord: float | str = "fro") -> Tensor:
    return linalg.matrix_norm(x, ord, keepdim=keepdims)


def outer(x1: Tensor, x2: Tensor, /) -> Tensor:
    return products.outer(*promoted_tensors("linalg.outer", x1, x2))


def solve(x1: Tensor, x2: Tensor, /) -> Tensor:
    """`x2` is a vector only if it has one dimension. PyTorch also takes a batch of vectors, by its shape."""
    a, b = promoted_tensors("linalg.solve", x1, x2)
    return linalg.solve(a, b.unsqueeze(0) if b.ndim > 1 and b.shape == a.shape[:-1] else b)


def trace(x: Tensor, /, *, offset: int = 0, dtype: DType | None = None) -> Tensor:
    return _reductions.sum(diagonal(x, offset=offset), axis=-1, dtype=dtype)


def vector_norm(x: Tensor, /, *, axis: Axes | None = None, keepdims: bool = False, ord: float = 2) -> Tensor:
    return _reductions.reduced(linalg.vector_norm, x, axis, keepdims, ord=ord)
