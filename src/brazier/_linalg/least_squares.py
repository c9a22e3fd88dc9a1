"""What depends on a matrix's numerical rank: that rank, the pseudoinverse and least squares."""

# ruff: noqa: N803  (PyTorch names matrices with capitals, and callers may pass them by keyword.)

from __future__ import annotations

from typing import Any, NamedTuple, TypeAlias

from brazier._core import dtypes
from brazier._linalg.matrices import adjoint, holds_vectors, require_matrices, system_batch
from brazier._linalg.spectral import eigh, eigvalsh, svd, svdvals
from brazier._tensor import creation
from brazier._tensor.autocasting import exempt
from brazier._tensor.custom_gradients import Function
from brazier._tensor.keywords import common_keywords
from brazier._tensor.tensor import Tensor

Tolerance: TypeAlias = float | Tensor | None


class LeastSquares(NamedTuple):
    solution: Tensor
    residuals: Tensor
    rank: Tensor
    singular_values: Tensor


def _significant(a: Tensor, values: Tensor, atol: Tolerance, rtol: Tolerance) -> Tensor:
    """Which of the singular values or eigenvalues of `a` exceed `atol`, and `rtol` times the largest."""
    sizes = values.abs()
    if not sizes.shape[-1]:
        return sizes > 0

    def for_each_matrix(tolerance: float | Tensor) -> Tensor:
        return creation.as_tensor(tolerance, sizes.dtype, a.device).unsqueeze(-1)

    absolute = for_each_matrix(0 if atol is None else atol)
    if rtol is None:
        relative = (absolute <= 0).to(sizes.dtype) * (dtypes.finfo(a.dtype.widened).eps * max(a.shape[-2:]))
    else:
        relative = for_each_matrix(rtol)
    return sizes > absolute.maximum(relative * sizes.amax(-1, keepdim=True))


@common_keywords
def matrix_rank(
    A: Tensor, tol: Tolerance = None, hermitian: bool = False, *, atol: Tolerance = None, rtol: Tolerance = None
) -> Tensor:
    """How many singular values exceed `atol`, and `rtol` times the largest. `tol` is an older name for `atol`."""
    require_matrices("linalg.matrix_rank", A, square=hermitian)
    if tol is not None:
        if atol is not None or rtol is not None:
            raise TypeError("linalg.matrix_rank: give either `tol`, or `atol` and `rtol`.")
        atol, rtol = tol, 0
    return _significant(A, (eigvalsh if hermitian else svdvals)(A.detach()), atol, rtol).sum(-1)


class Pseudoinverse(Function):
    """Also gives the singular values and the rank. Its gradient, unlike the SVD's, allows equal singular values."""

    @staticmethod
    def forward(ctx: Any, a: Tensor, atol: Tolerance, rtol: Tolerance, hermitian: bool) -> Any:
        if hermitian:
            values, u = eigh(a)
            vh = adjoint(u)
        else:
            u, values, vh = svd(a, False)
        kept = _significant(a, values, atol, rtol)
        result = (adjoint(vh) * values.reciprocal().where(kept, 0).unsqueeze(-2)) @ adjoint(u)
        ctx.save_for_backward(a, result)
        ctx.mark_non_differentiable(values)
        return result, values, kept.sum(-1)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> Any:
        (a, inverse), grad = ctx.saved_tensors, grads[0]
        # Bracketed so that no product is square in the longer side of a tall matrix.
        flipped, by_flipped = adjoint(inverse), adjoint(grad)
        left, right = by_flipped @ (inverse @ flipped), flipped @ (inverse @ by_flipped)
        outside = left - a @ (inverse @ left) + right - right @ (inverse @ a)
        return outside - flipped @ (grad @ flipped), None, None, None


@common_keywords
@exempt()
def pinv(
    A: Tensor, rcond: Tolerance = None, hermitian: bool = False, *, atol: Tolerance = None, rtol: Tolerance = None
) -> Tensor:
    """The Moore-Penrose inverse, with the tolerances of `matrix_rank`. `rcond` is an older name for `rtol`."""
    require_matrices("linalg.pinv", A, square=hermitian)
    if rcond is not None and rtol is not None:
        raise TypeError("linalg.pinv: give either `rcond` or `rtol`, which mean the same.")
    return Pseudoinverse.apply(A, atol, rtol if rcond is None else rcond, hermitian)[0]


@exempt()
def lstsq(A: Tensor, B: Tensor, rcond: float | None = None, *, driver: str | None = None) -> LeastSquares:
    """The shortest `X` among those that bring `A @ X` nearest to `B`.

    Every driver uses the SVD. "gels" takes `A` to have full rank and gives residuals, "gelsy" (the default) gives the
    rank, and "gelsd" and "gelss" give both and the singular values. What is not given is empty, as are the residuals
    unless `A` is tall and of full rank.
    """
    op, driver = "linalg.lstsq", (driver or "gelsy").lower()
    if driver not in ("gels", "gelsy", "gelsd", "gelss"):
        raise ValueError(f'{op}: driver must be "gels", "gelsy", "gelsd" or "gelss", not {driver!r}.')
    vectors = holds_vectors(op, A, B)
    b = B.unsqueeze(-1) if vectors else B
    batch, (rows, columns) = system_batch(op, A, b, square=False), A.shape[-2:]
    if rcond is not None and rcond < 0:
        rcond = dtypes.finfo(A.dtype.widened).eps
    inverse, values, rank = Pseudoinverse.apply(A, None, 0 if driver == "gels" else rcond, False)
    x = inverse @ b
    has_residuals = rows > columns and driver != "gelsy" and (driver == "gels" or bool((rank == columns).all()))
    return LeastSquares(
        x.squeeze(-1) if vectors else x,
        (A @ x - b).abs().square().sum(-2) if has_residuals else values.new_empty(0),
        rank.new_empty(0) if driver == "gels" else rank.expand(batch).clone(),
        values.expand(*batch, -1).clone() if driver in ("gelsd", "gelss") else values.new_empty(0),
    )
