"""Eigenvalues and singular values.

A gradient through the vectors divides by the gaps between the values. That term is left out where only the values
are used, so that equal values then do no harm.
"""

# ruff: noqa: N803  (PyTorch names matrices with capitals, and callers may pass them by keyword.)

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from brazier._autodiff.modes import is_grad_enabled
from brazier._core import dtypes
from brazier._linalg.host import on_host
from brazier._linalg.matrices import adjoint, diagonal_matrices, on_diagonal, require_matrices
from brazier._linalg.solving import Solve
from brazier._tensor.autocasting import exempt
from brazier._tensor.custom_gradients import Function
from brazier._tensor.keywords import common_keywords
from brazier._tensor.tensor import Tensor


class Eigensystem(NamedTuple):
    eigenvalues: Tensor
    eigenvectors: Tensor


class SVDFactors(NamedTuple):
    U: Tensor
    S: Tensor
    Vh: Tensor


def _needs_vectors(a: Tensor) -> bool:
    return a.requires_grad and is_grad_enabled()


def _over_gaps(x: Tensor, values: Tensor) -> Tensor:
    """`x[i, j] / (values[j] - values[i])`, with zeros on the diagonal."""
    apart = ~on_diagonal(values)
    return (x / (values.unsqueeze(-2) - values.unsqueeze(-1)).where(apart, 1)).where(apart, 0)


def _diagonal_or_zeros(grad: Tensor | None, values: Tensor) -> Tensor:
    return diagonal_matrices(values.new_zeros(values.shape) if grad is None else grad)


class HermitianEigen(Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor, triangle: Any) -> Any:
        results = on_host("linalg.eigh", lambda array: np.linalg.eigh(array, triangle), a)
        ctx.save_for_backward(*results)
        ctx.set_materialize_grads(False)
        return results

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> Any:
        (values, vectors), (by_values, by_vectors) = ctx.saved_tensors, grads
        inner = _diagonal_or_zeros(by_values, values).to(vectors.dtype)
        if by_vectors is not None:
            turn = adjoint(vectors) @ by_vectors
            inner = inner + _over_gaps((turn - adjoint(turn)) / 2, values)
        return vectors @ inner @ adjoint(vectors), None


class Eigen(Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor) -> Any:
        results = on_host("linalg.eig", lambda array: tuple(x.astype(complex) for x in np.linalg.eig(array)), a)
        ctx.save_for_backward(*results)
        ctx.set_materialize_grads(False)
        return results

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> Any:
        (values, vectors), (by_values, by_vectors) = ctx.saved_tensors, grads
        inner = _diagonal_or_zeros(by_values, values)
        if by_vectors is not None:
            along = (vectors.conj() * by_vectors).real.sum(-2, keepdim=True)  # Has no effect: each vector has length 1.
            inner = inner + _over_gaps(adjoint(vectors) @ (by_vectors - vectors * along), values.conj())
        return Solve.apply(adjoint(vectors), inner @ adjoint(vectors))[0]


class SingularValues(Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor, full_matrices: bool) -> Any:
        results = on_host("linalg.svd", lambda array: np.linalg.svd(array, full_matrices), a)
        ctx.save_for_backward(*results)
        ctx.set_materialize_grads(False)
        return results

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> Any:
        (u, s, vh), (by_u, by_s, by_vh) = ctx.saved_tensors, grads
        k, in_rows = s.shape[-1], s.unsqueeze(-2)
        u, v = u[..., :k], adjoint(vh[..., :k, :])

        def through_vectors(own: Tensor, grad: Tensor, other: Tensor) -> Tensor:
            turn = adjoint(own) @ grad
            skew = turn - adjoint(turn)
            inner = _over_gaps(skew, s * s) * in_rows
            if own.is_complex():  # The two sides share each pair's phase, so each takes half of its gradient.
                inner = inner + skew.where(on_diagonal(s), 0) / (4 * in_rows)
            within = own @ inner
            return (within + (grad - own @ turn) / in_rows if own.shape[-2] > k else within) @ adjoint(other)

        terms = []
        if by_s is not None:
            terms.append((u * by_s.unsqueeze(-2)) @ adjoint(v))
        if by_u is not None:
            terms.append(through_vectors(u, by_u[..., :k], v))
        if by_vh is not None:
            terms.append(adjoint(through_vectors(v, adjoint(by_vh[..., :k, :]), u)))
        return sum(terms[1:], terms[0]) if terms else None, None


def _triangle(op: str, a: Tensor, name: str) -> Any:
    require_matrices(op, a, square=True)
    if name not in ("L", "U", "l", "u"):
        raise ValueError(f'{op}: UPLO must be "L" or "U", not {name!r}.')
    return name.upper()


@common_keywords
@exempt()
def eigh(A: Tensor, UPLO: str = "L") -> Eigensystem:
    """The ascending eigenvalues, and the eigenvectors as columns, of the Hermitian matrix with that triangle of `A`."""
    return Eigensystem(*HermitianEigen.apply(A, _triangle("linalg.eigh", A, UPLO)))


@common_keywords
@exempt()
def eigvalsh(A: Tensor, UPLO: str = "L") -> Tensor:
    triangle = _triangle("linalg.eigvalsh", A, UPLO)
    if _needs_vectors(A):
        return eigh(A, triangle).eigenvalues
    return on_host("linalg.eigvalsh", lambda array: np.linalg.eigvalsh(array, triangle), A)


@common_keywords
@exempt()
def eig(A: Tensor) -> Eigensystem:
    """The eigenvalues, in no set order, and the eigenvectors as columns of length 1. Both are always complex."""
    require_matrices("linalg.eig", A, square=True)
    return Eigensystem(*Eigen.apply(A))


@common_keywords
@exempt()
def eigvals(A: Tensor) -> Tensor:
    require_matrices("linalg.eigvals", A, square=True)
    if _needs_vectors(A):
        return eig(A).eigenvalues
    return on_host("linalg.eigvals", np.linalg.eigvals, A).to(dtypes.complex_of(A.dtype))


def _check_svd(op: str, a: Tensor, driver: str | None) -> None:
    require_matrices(op, a)
    if driver is not None:
        raise NotImplementedError(f"{op}: has no driver {driver!r}, as it always uses LAPACK's gesdd. Leave it out.")


@common_keywords
@exempt()
def svd(A: Tensor, full_matrices: bool = True, *, driver: str | None = None) -> SVDFactors:
    """`A = U @ diag(S) @ Vh`, with `S` descending. `U` and `Vh` are square only with `full_matrices`."""
    _check_svd("linalg.svd", A, driver)
    return SVDFactors(*SingularValues.apply(A, full_matrices))


@common_keywords
@exempt()
def svdvals(A: Tensor, *, driver: str | None = None) -> Tensor:
    _check_svd("linalg.svdvals", A, driver)
    return svd(A, False).S if _needs_vectors(A) else on_host("linalg.svdvals", np.linalg.svdvals, A)
