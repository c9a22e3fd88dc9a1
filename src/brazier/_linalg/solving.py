"""Square systems of equations, and inverses."""

# ruff: noqa: N803  (PyTorch names matrices with capitals, and callers may pass them by keyword.)

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from brazier._core.errors import ShapeError
from brazier._core.shapes import wrap_dim
from brazier._linalg import routines
from brazier._linalg.host import on_host, raise_on_failure
from brazier._linalg.matrices import adjoint, holds_vectors, identity, require_inexact, require_matrices, system_batch
from brazier._tensor.autocasting import exempt
from brazier._tensor.custom_gradients import Function
from brazier._tensor.keywords import common_keywords
from brazier._tensor.tensor import Tensor

SINGULAR = "is singular: pivot {} is zero. Use `linalg.lstsq` or `linalg.pinv`, or add to its diagonal."


class SolutionAndInfo(NamedTuple):
    result: Tensor
    info: Tensor


class InverseAndInfo(NamedTuple):
    inverse: Tensor
    info: Tensor


class Solve(Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor) -> Any:
        x, info = on_host("linalg.solve", routines.solve, a, b)
        ctx.save_for_backward(a, x)
        return x, info

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> Any:
        a, x = ctx.saved_tensors
        by_b, _ = Solve.apply(adjoint(a), grads[0])
        return -by_b @ adjoint(x) if ctx.needs_input_grad[0] else None, by_b


class Invert(Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor) -> Any:
        inverse, info = on_host("linalg.inv", routines.invert, a)
        ctx.save_for_backward(inverse)
        return inverse, info

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> Any:
        flipped = adjoint(*ctx.saved_tensors)
        return -flipped @ grads[0] @ flipped


class SolveTriangular(Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor, upper: bool, unit: bool) -> Any:
        x = on_host(
            "linalg.solve_triangular", functools.partial(routines.solve_triangular, upper=upper, unit=unit), a, b
        )
        ctx.save_for_backward(a, x)
        ctx.upper, ctx.unit = upper, unit
        return x

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> Any:
        a, x = ctx.saved_tensors
        by_a, by_b = None, SolveTriangular.apply(adjoint(a), grads[0], not ctx.upper, ctx.unit)
        if ctx.needs_input_grad[0]:
            whole = -by_b @ adjoint(x)
            by_a = whole.triu(int(ctx.unit)) if ctx.upper else whole.tril(-int(ctx.unit))
        return by_a, by_b, None, None


class SolveCholesky(Function):
    """As in PyTorch, the gradient is that of `lower @ lower.mH` for a full matrix, though one triangle is read."""

    @staticmethod
    def forward(ctx: Any, lower: Tensor, b: Tensor) -> Any:
        x = on_host("cholesky_solve", routines.cholesky_solve, lower, b)
        ctx.save_for_backward(lower, x)
        return x

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> Any:
        lower, x = ctx.saved_tensors
        by_b = SolveCholesky.apply(lower, grads[0])
        return -(by_b @ adjoint(x) + x @ adjoint(by_b)) @ lower if ctx.needs_input_grad[0] else None, by_b


@exempt()
def _solve(op: str, a: Tensor, b: Tensor, left: bool, check_errors: bool) -> SolutionAndInfo:
    if vectors := holds_vectors(op, a, b):
        if not left:
            raise ShapeError(f"{op}: with left=False, B must hold matrices, not vectors {tuple(b.shape)}. Add a row.")
        b = b.unsqueeze(-1)
    system_batch(op, a, b, left=left)
    x, info = Solve.apply(a, b) if left else Solve.apply(a.mT, b.mT)
    if check_errors:
        raise_on_failure(op, info, SINGULAR)
    return SolutionAndInfo(x.squeeze(-1) if vectors else x if left else x.mT, info)


@common_keywords
def solve(A: Tensor, B: Tensor, *, left: bool = True) -> Tensor:
    """The `X` of `A @ X = B`, or of `X @ A = B` if not `left`. `B` may also hold vectors."""
    return _solve("linalg.solve", A, B, left, True).result


@common_keywords
def solve_ex(A: Tensor, B: Tensor, *, left: bool = True, check_errors: bool = False) -> SolutionAndInfo:
    """`solve`, where a singular matrix gives NaN and an `info` above zero instead of an error."""
    return _solve("linalg.solve_ex", A, B, left, check_errors)


@common_keywords
@exempt()
def inv_ex(A: Tensor, *, check_errors: bool = False) -> InverseAndInfo:
    """`inv`, where a singular matrix gives NaN and an `info` above zero instead of an error."""
    require_matrices("linalg.inv", A, square=True)
    inverse, info = Invert.apply(A)
    if check_errors:
        raise_on_failure("linalg.inv", info, SINGULAR)
    return InverseAndInfo(inverse, info)


@common_keywords
def inv(A: Tensor) -> Tensor:
    return inv_ex(A, check_errors=True).inverse


@common_keywords
@exempt()
def solve_triangular(A: Tensor, B: Tensor, *, upper: bool, left: bool = True, unitriangular: bool = False) -> Tensor:
    """`solve` that reads one triangle of `A`, and takes its diagonal for ones if `unitriangular`."""
    system_batch("linalg.solve_triangular", A, B, left=left)
    if left:
        return SolveTriangular.apply(A, B, upper, unitriangular)
    return SolveTriangular.apply(A.mT, B.mT, not upper, unitriangular).mT


@common_keywords
@exempt()
def cholesky_solve(input: Tensor, input2: Tensor, upper: bool = False) -> Tensor:
    """The `X` of `A @ X = input`, where `input2` is the Cholesky factor of `A`."""
    system_batch("cholesky_solve", input2, input)
    return SolveCholesky.apply(adjoint(input2) if upper else input2, input)


@common_keywords
def cholesky_inverse(input: Tensor, upper: bool = False) -> Tensor:
    """The inverse of the matrix whose Cholesky factor is `input`."""
    require_matrices("cholesky_inverse", input, square=True)
    return cholesky_solve(identity(input), input, upper)


def _as_square(op: str, a: Tensor, leading: int) -> Tensor:
    rows, columns = math.prod(a.shape[:leading]), math.prod(a.shape[leading:])
    if rows != columns:
        raise ShapeError(
            f"{op}: the first {leading} sizes of {tuple(a.shape)} multiply to {rows}, and the others to {columns}. "
            "Make the two products equal."
        )
    return a.reshape(rows, columns)


@common_keywords
def tensorinv(A: Tensor, ind: int = 2) -> Tensor:
    """The inverse of `A`, seen as a matrix whose rows are its first `ind` dimensions."""
    require_inexact("linalg.tensorinv", A)
    if ind < 1:
        raise ShapeError(f"linalg.tensorinv: ind must be at least 1, not {ind}.")
    return inv(_as_square("linalg.tensorinv", A, ind)).reshape(A.shape[ind:] + A.shape[:ind])


@common_keywords
def tensorsolve(A: Tensor, B: Tensor, dims: Sequence[int] | None = None) -> Tensor:
    """The `X` of `tensordot(A, X, X.ndim) = B`. First, the dimensions `dims` of `A` move to the end."""
    require_inexact("linalg.tensorsolve", A)
    require_inexact("linalg.tensorsolve", B)
    moved = [wrap_dim("linalg.tensorsolve", dim, A.ndim) for dim in dims or ()]
    a = A.permute([dim for dim in range(A.ndim) if dim not in moved] + moved)
    return solve(_as_square("linalg.tensorsolve", a, B.ndim), B.flatten()).reshape(a.shape[B.ndim :])
