"""The QR factorisation, and the Householder reflections that it is made of."""

# ruff: noqa: N803  (PyTorch names matrices with capitals, and callers may pass them by keyword.)

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from brazier._core.errors import ShapeError
from brazier._linalg.host import on_host
from brazier._linalg.matrices import (
    adjoint,
    diagonal_matrices,
    halve_diagonal,
    identity,
    require_matrices,
    system_batch,
)
from brazier._linalg.solving import solve_triangular
from brazier._linalg.triangular import WithoutGradient
from brazier._ops.promotion import require_same_dtype
from brazier._ops.views import pad
from brazier._tensor.autocasting import exempt
from brazier._tensor.base import require_tensor
from brazier._tensor.custom_gradients import Function
from brazier._tensor.keywords import common_keywords
from brazier._tensor.tensor import Tensor


class QRFactors(NamedTuple):
    Q: Tensor
    R: Tensor


class Reflections(NamedTuple):
    a: Tensor
    tau: Tensor


class FactorQR(Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor, mode: Any) -> Any:
        q, r = on_host("linalg.qr", lambda array: np.linalg.qr(array, mode), a)
        ctx.save_for_backward(q, r)
        return q, r

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> Any:
        (q, r), (by_q, by_r) = ctx.saved_tensors, grads
        k, columns = r.shape[-2:]
        if k > columns:
            raise RuntimeError('linalg.qr: a tall matrix has no gradient with mode="complete". Use mode="reduced".')
        mixed = by_r @ adjoint(r) - adjoint(q) @ by_q
        if k == columns:
            half = halve_diagonal(mixed.triu())
            return solve_triangular(adjoint(r), by_q + q @ (half + adjoint(half)), upper=False, left=False), None
        turned = q @ halve_diagonal((adjoint(mixed) - mixed).tril())
        leading = solve_triangular(adjoint(r[..., :k]), turned, upper=False, left=False)
        return q @ by_r + pad(leading, {r.ndim - 1: (0, columns - k)}), None


@common_keywords
@exempt()
def qr(A: Tensor, mode: str = "reduced") -> QRFactors:
    """`A = Q @ R`. `Q` has `min(m, n)` columns if the mode is "reduced", `m` if "complete", and is empty if "r"."""
    require_matrices("linalg.qr", A)
    if mode not in ("reduced", "complete", "r"):
        raise ValueError(f'linalg.qr: mode must be "reduced", "complete" or "r", not {mode!r}.')
    if mode != "r":
        return QRFactors(*FactorQR.apply(A, mode))
    r = qr(A).R if A.requires_grad else on_host("linalg.qr", lambda array: np.linalg.qr(array, "r"), A)
    return QRFactors(A.new_empty(0), r)


@common_keywords
def geqrf(input: Tensor) -> Reflections:
    """QR in LAPACK's form: `R` with the reflections' vectors below its diagonal, and their scales."""
    require_matrices("geqrf", input)
    transposed, tau = WithoutGradient.apply("geqrf", lambda array: np.linalg.qr(array, "raw"), input)
    return Reflections(transposed.mT, tau)


def _reflections(op: str, packed: Tensor, tau: Tensor) -> tuple[Tensor, Tensor]:
    """The `V` and the triangle `T` for which the product of all the reflections is `I - V @ T @ V.mH`."""
    require_matrices(op, packed)
    require_tensor(op, tau)
    require_same_dtype(op, input=packed, tau=tau)
    if not tau.ndim or tau.shape[:-1] != packed.shape[:-2] or tau.shape[-1] > min(packed.shape[-2:]):
        raise ShapeError(
            f"{op}: tau {tuple(tau.shape)} does not fit {tuple(packed.shape)}. Give it the same batch dimensions, "
            f"and then at most {min(packed.shape[-2:])} scales."
        )
    vectors = packed[..., : tau.shape[-1]].tril(-1) + identity(packed, packed.shape[-2], tau.shape[-1])
    overlaps = tau.unsqueeze(-1) * (adjoint(vectors) @ vectors)
    return vectors, solve_triangular(overlaps, diagonal_matrices(tau), upper=True, unitriangular=True)


@common_keywords
@exempt()
def householder_product(input: Tensor, tau: Tensor) -> Tensor:
    """The first columns of the product of the reflections that `geqrf` gave: the `Q` of `qr`."""
    vectors, triangle = _reflections("linalg.householder_product", input, tau)
    rows, columns = input.shape[-2:]
    if rows < columns:
        raise ShapeError(f"linalg.householder_product: {tuple(input.shape)} is wide. Keep only {rows} columns.")
    return identity(input, rows, columns) - vectors @ (triangle @ adjoint(vectors[..., :columns, :]))


@common_keywords
@exempt()
def ormqr(input: Tensor, tau: Tensor, other: Tensor, left: bool = True, transpose: bool = False) -> Tensor:
    """`Q @ other`, or `other @ Q` if not `left`, for the square `Q` of `geqrf`, or its adjoint if `transpose`."""
    vectors, triangle = _reflections("ormqr", input, tau)
    system_batch("ormqr", input if left else input.mT, other, left=left, square=False)
    scaled = vectors @ (adjoint(triangle) if transpose else triangle)
    return other - (scaled @ (adjoint(vectors) @ other) if left else other @ scaled @ adjoint(vectors))
