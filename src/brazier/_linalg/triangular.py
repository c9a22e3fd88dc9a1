"""Factorisations into triangles: Cholesky, LU and LDL."""

# ruff: noqa: N803  (PyTorch names matrices with capitals, and callers may pass them by keyword.)

from __future__ import annotations

import functools
from typing import Any, NamedTuple

from brazier._core.errors import ShapeError
from brazier._core.shapes import Shape
from brazier._linalg import routines
from brazier._linalg.host import on_host, raise_on_failure
from brazier._linalg.matrices import adjoint, halve_diagonal, identity, require_matrices, system_batch
from brazier._linalg.solving import SINGULAR, solve_triangular
from brazier._ops.op import Array
from brazier._ops.promotion import require_index
from brazier._tensor import creation, shaping
from brazier._tensor.autocasting import exempt
from brazier._tensor.base import require_tensor
from brazier._tensor.custom_gradients import Function
from brazier._tensor.keywords import common_keywords
from brazier._tensor.tensor import Tensor

_NOT_POSITIVE = "is not positive-definite: its leading minor of order {} is not. Try adding to its diagonal."


class FactorAndInfo(NamedTuple):
    L: Tensor
    info: Tensor


class LUFactors(NamedTuple):
    P: Tensor
    L: Tensor
    U: Tensor


class PackedLU(NamedTuple):
    LU: Tensor
    pivots: Tensor


class PackedLUAndInfo(NamedTuple):
    LU: Tensor
    pivots: Tensor
    info: Tensor


class PackedLDL(NamedTuple):
    LD: Tensor
    pivots: Tensor


class PackedLDLAndInfo(NamedTuple):
    LD: Tensor
    pivots: Tensor
    info: Tensor


class Cholesky(Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor) -> Any:
        lower, info = on_host("linalg.cholesky", routines.cholesky, a)
        ctx.save_for_backward(lower)
        return lower, info

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> Any:
        (lower,) = ctx.saved_tensors
        half = halve_diagonal((adjoint(lower) @ grads[0]).tril())
        inner = solve_triangular(adjoint(lower), (half + adjoint(half)) / 2, upper=True)
        return solve_triangular(lower, inner, upper=False, left=False)


@common_keywords
@exempt()
def cholesky_ex(A: Tensor, *, upper: bool = False, check_errors: bool = False) -> FactorAndInfo:
    """`cholesky`, where `info` is the order of the first minor that is not positive-definite, or 0."""
    require_matrices("linalg.cholesky", A, square=True)
    lower, info = Cholesky.apply(adjoint(A) if upper else A)
    if check_errors:
        raise_on_failure("linalg.cholesky", info, _NOT_POSITIVE)
    return FactorAndInfo(adjoint(lower) if upper else lower, info)


@common_keywords
def cholesky(A: Tensor, *, upper: bool = False) -> Tensor:
    """The lower triangle `L` of `A = L @ L.mH`, or its adjoint if `upper`. Only that triangle of `A` is read."""
    return cholesky_ex(A, upper=upper, check_errors=True).L


def _require_pivots(op: str, pivots: Tensor, factors: Tensor) -> None:
    require_tensor(op, pivots)
    require_index(op, pivots)
    expected = (*factors.shape[:-2], min(factors.shape[-2:]))
    if pivots.shape != expected:
        raise ShapeError(f"{op}: the pivots are {tuple(pivots.shape)}, but {tuple(factors.shape)} needs {expected}.")


def _require_rows(op: str, pivots: Array, rows: int) -> None:
    if ((pivots < 1) | (pivots > rows)).any():
        raise IndexError(f"{op}: each pivot must name a row from 1 to {rows}. Pass those that the factorisation gave.")


def _row_order(op: str, pivots: Tensor, rows: int, *, inverse: bool = False) -> Tensor:
    """The rows that `P.mT @ x` takes from `x`; if `inverse`, those that `P @ x` takes."""

    def routine(swaps: Array) -> Array:
        _require_rows(op, swaps, rows)
        order = routines.row_order(swaps, rows)
        return order.argsort(-1) if inverse else order

    return on_host(op, routine, pivots)


def _take_rows(x: Tensor, order: Tensor) -> Tensor:
    x, index = shaping.broadcast_tensors(x, order.unsqueeze(-1))
    return x.gather(-2, index)


class FactorLU(Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor, pivot: bool) -> Any:
        packed, pivots, info = on_host("linalg.lu_factor", functools.partial(routines.lu_factor, pivot=pivot), a)
        ctx.save_for_backward(packed, pivots)
        return packed, pivots, info

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> Any:
        (packed, pivots), grad = ctx.saved_tensors, grads[0]
        rows, k = packed.shape[-2], min(packed.shape[-2:])
        # The factors are a square, and beside it more of U or below it more of L. One of those two is empty.
        square, beside, below = (
            (..., slice(k), slice(k)),
            (..., slice(k), slice(k, None)),
            (..., slice(k, None), slice(k)),
        )
        _, lower, upper = lu_unpack(packed[square], pivots, unpack_pivots=False)
        by_lower = adjoint(lower) @ grad[square].tril(-1) - grad[beside] @ adjoint(packed[beside])
        by_upper = grad[square].triu() @ adjoint(upper) - adjoint(packed[below]) @ grad[below]
        columns = shaping.cat([by_lower.tril(-1) + by_upper.triu(), grad[below]], -2)
        columns = solve_triangular(adjoint(upper), columns, upper=False, left=False)
        top = solve_triangular(adjoint(lower), shaping.cat([columns[square], grad[beside]], -1), upper=True)
        permuted = shaping.cat([top, columns[below]], -2) if rows > k else top
        return _take_rows(permuted, _row_order("linalg.lu_factor", pivots, rows, inverse=True)), None


@common_keywords
def lu_factor_ex(A: Tensor, *, pivot: bool = True, check_errors: bool = False) -> PackedLUAndInfo:
    """`lu_factor`, where `info` is the position of the first zero on the diagonal of `U`, or 0."""
    require_matrices("linalg.lu_factor", A)
    result = PackedLUAndInfo(*FactorLU.apply(A, pivot))
    if check_errors:
        raise_on_failure("linalg.lu_factor", result.info, SINGULAR)
    return result


@common_keywords
def lu_factor(A: Tensor, *, pivot: bool = True) -> PackedLU:
    """`L` and `U` in one matrix, and for each row the one that it was swapped with, counted from 1."""
    return PackedLU(*lu_factor_ex(A, pivot=pivot, check_errors=True)[:2])


@common_keywords
def lu_unpack(LU_data: Tensor, LU_pivots: Tensor, unpack_data: bool = True, unpack_pivots: bool = True) -> LUFactors:
    """The matrices that `linalg.lu_factor` packed. Those that are not asked for are empty."""
    require_matrices("lu_unpack", LU_data)
    rows, k = LU_data.shape[-2], min(LU_data.shape[-2:])
    permutation, lower, upper = (LU_data.new_empty(0) for _ in range(3))
    if unpack_pivots:
        _require_pivots("lu_unpack", LU_pivots, LU_data)
        order = _row_order("lu_unpack", LU_pivots, rows)
        permutation = (creation.arange(rows, device=LU_data.device).unsqueeze(1) == order.unsqueeze(-2)).to(LU_data)
    if unpack_data:
        lower, upper = LU_data[..., :k].tril(-1) + identity(LU_data, rows, k), LU_data[..., :k, :].triu()
    return LUFactors(permutation, lower, upper)


@common_keywords
def lu(A: Tensor, *, pivot: bool = True) -> LUFactors:
    """`A = P @ L @ U`. Without `pivot`, `P` is empty."""
    return lu_unpack(*lu_factor_ex(A, pivot=pivot)[:2], unpack_pivots=pivot)


@common_keywords
def lu_solve(LU: Tensor, pivots: Tensor, B: Tensor, *, left: bool = True, adjoint: bool = False) -> Tensor:
    """`solve` with the result of `lu_factor`. With `adjoint`, the system's matrix is `A.mH`."""
    op = "linalg.lu_solve"
    system_batch(op, LU, B, left=left)
    _require_pivots(op, pivots, LU)
    if not left:
        return lu_solve(LU, pivots, B.mT.conj(), adjoint=not adjoint).mT.conj()
    order = _row_order(op, pivots, LU.shape[-1], inverse=adjoint)
    factors, b = (LU.mT.conj(), B) if adjoint else (LU, _take_rows(B, order))
    halfway = solve_triangular(factors, b, upper=False, unitriangular=not adjoint)
    x = solve_triangular(factors, halfway, upper=True, unitriangular=adjoint)
    return _take_rows(x, order) if adjoint else x


class WithoutGradient(Function):
    """A host routine whose results refuse a backward pass, rather than silently cut it."""

    @staticmethod
    def forward(ctx: Any, op: str, routine: Any, *operands: Tensor) -> Any:
        ctx.op = op
        return on_host(op, routine, *operands)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> Any:
        raise NotImplementedError(f"{ctx.op}: has no gradient. Use `linalg.solve`, `linalg.lu` or `linalg.qr`.")


@common_keywords
def ldl_factor_ex(A: Tensor, *, hermitian: bool = False, check_errors: bool = False) -> PackedLDLAndInfo:
    """`ldl_factor`, where `info` is the position of the first zero on the diagonal of `D`, or 0."""
    op = "linalg.ldl_factor"
    require_matrices(op, A, square=True)
    result = PackedLDLAndInfo(
        *WithoutGradient.apply(op, functools.partial(routines.ldl_factor, hermitian=hermitian), A)
    )
    if check_errors:
        raise_on_failure(op, result.info, SINGULAR)
    return result


@common_keywords
def ldl_factor(A: Tensor, *, hermitian: bool = False) -> PackedLDL:
    """`A = L @ D @ L.mT` (`L.mH` if `hermitian`) from the lower triangle of `A`, packed as by LAPACK's `sytrf`."""
    return PackedLDL(*ldl_factor_ex(A, hermitian=hermitian, check_errors=True)[:2])


@common_keywords
def ldl_solve(LD: Tensor, pivots: Tensor, B: Tensor, *, hermitian: bool = False) -> Tensor:
    """`solve` with the result of `ldl_factor`."""
    op = "linalg.ldl_solve"
    batch: Shape = system_batch(op, LD, B)
    _require_pivots(op, pivots, LD)

    def routine(packed: Array, swaps: Array, b: Array) -> Array:
        _require_rows(op, abs(swaps), b.shape[-2])
        return routines.ldl_solve(packed, swaps, b, hermitian=hermitian)

    operands = LD.expand(*batch, -1, -1), pivots.expand(*batch, -1), B.expand(*batch, -1, -1)
    return WithoutGradient.apply(op, routine, *operands)
