"""The linear algebra that PyTorch has outside `linalg`, often with older conventions. Each is also a method."""

# ruff: noqa: N803  (PyTorch names matrices with capitals, and callers may pass them by keyword.)

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from brazier._core.dtypes import DType
from brazier._core.errors import ShapeError
from brazier._linalg import determinants, least_squares, norms, orthogonal, products, solving, spectral, triangular
from brazier._linalg.determinants import SignAndLogarithm, logdet
from brazier._linalg.matrices import adjoint
from brazier._linalg.orthogonal import QRFactors, geqrf, ormqr
from brazier._linalg.products import matrix_exp, matrix_power
from brazier._linalg.solving import cholesky_inverse, cholesky_solve
from brazier._linalg.triangular import lu_unpack
from brazier._tensor.base import require_tensor
from brazier._tensor.keywords import common_keywords
from brazier._tensor.reductions import Dims
from brazier._tensor.tensor import Tensor

__all__ = [
    "cholesky",
    "cholesky_inverse",
    "cholesky_solve",
    "cross",
    "det",
    "geqrf",
    "inverse",
    "logdet",
    "lu",
    "lu_solve",
    "lu_unpack",
    "matrix_exp",
    "matrix_power",
    "norm",
    "orgqr",
    "ormqr",
    "pinverse",
    "qr",
    "slogdet",
    "svd",
    "triangular_solve",
]


class SVDFactorsWithV(NamedTuple):
    U: Tensor
    S: Tensor
    V: Tensor


class SolutionAndMatrix(NamedTuple):
    solution: Tensor
    cloned_coefficient: Tensor


def det(input: Tensor) -> Tensor:
    return determinants.det(input)


@common_keywords
def slogdet(input: Tensor) -> SignAndLogarithm:
    return determinants.slogdet(input)


@common_keywords
def inverse(input: Tensor) -> Tensor:
    return solving.inv(input)


def pinverse(input: Tensor, rcond: float = 1e-15) -> Tensor:
    return least_squares.pinv(input, rcond)


@common_keywords
def cholesky(input: Tensor, upper: bool = False) -> Tensor:
    return triangular.cholesky(input, upper=upper)


@common_keywords
def lu(A: Tensor, pivot: bool = True, get_infos: bool = False) -> tuple[Tensor, ...]:
    """`linalg.lu_factor_ex`, with its `info` only if `get_infos`."""
    return triangular.lu_factor_ex(A, pivot=pivot)[: 3 if get_infos else 2]


@common_keywords
def lu_solve(input: Tensor, LU_data: Tensor, LU_pivots: Tensor) -> Tensor:
    return triangular.lu_solve(LU_data, LU_pivots, input)


@common_keywords
def qr(input: Tensor, some: bool = True) -> QRFactors:
    return orthogonal.qr(input, "reduced" if some else "complete")


@common_keywords
def orgqr(input: Tensor, input2: Tensor) -> Tensor:
    return orthogonal.householder_product(input, input2)


@common_keywords
def svd(input: Tensor, some: bool = True, compute_uv: bool = True) -> SVDFactorsWithV:
    """`input = U @ diag(S) @ V.mH`. Without `compute_uv`, `U` and `V` are square matrices of zeros."""
    if compute_uv:
        u, s, vh = spectral.svd(input, not some)
        return SVDFactorsWithV(u, s, adjoint(vh))
    s = spectral.svdvals(input)
    u, v = (input.new_zeros(*input.shape[:-2], size, size) for size in input.shape[-2:])
    return SVDFactorsWithV(u, s, v)


@common_keywords
def triangular_solve(
    input: Tensor, A: Tensor, upper: bool = True, transpose: bool = False, unitriangular: bool = False
) -> SolutionAndMatrix:
    """The `X` of `A @ X = input`, or of `A.mT @ X = input` if `transpose`, and a copy of `A`."""
    x = solving.solve_triangular(A.mT if transpose else A, input, upper=upper != transpose, unitriangular=unitriangular)
    return SolutionAndMatrix(x, A.expand(*x.shape[:-2], -1, -1).clone())


@common_keywords
def cross(input: Tensor, other: Tensor, dim: int | None = None) -> Tensor:
    """`linalg.cross`, by default along the first dimension of size 3."""
    require_tensor("cross", input)
    if dim is None and 3 not in input.shape:
        raise ShapeError(f"cross: {tuple(input.shape)} has no dimension of size 3. Give it vectors of that length.")
    return products.cross(input, other, dim=input.shape.index(3) if dim is None else dim)


@common_keywords
def norm(
    input: Tensor, p: float | str | None = "fro", dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    """`linalg.vector_norm` over any dimensions, where "fro" is order 2; or with "nuc", the nuclear norm."""
    if p == "nuc":
        dims = range(input.ndim) if dim is None else dim if isinstance(dim, Sequence) else (dim,)
        return norms.matrix_norm(input, p, tuple(dims), keepdim, dtype=dtype)
    if isinstance(p, str) and p != "fro":
        raise ValueError(f'norm: p must be a number, "fro" or "nuc", not {p!r}.')
    return norms.vector_norm(input, 2 if p is None or isinstance(p, str) else p, dim, keepdim, dtype=dtype)
