"""The checks and the small constructions that all of linear algebra shares."""

from __future__ import annotations

from brazier._core.errors import DTypeError, ShapeError
from brazier._core.shapes import Shape, broadcast_shapes
from brazier._ops.promotion import require_same_dtype
from brazier._ops.signature import device_mismatch
from brazier._tensor import creation
from brazier._tensor.base import require_tensor
from brazier._tensor.tensor import Tensor


def require_inexact(op: str, x: Tensor) -> None:
    require_tensor(op, x)
    if not x.dtype.is_inexact:
        raise DTypeError(
            f"{op}: needs a floating-point or complex tensor, but {tuple(x.shape)} is {x.dtype}. Use `.float()`."
        )


def require_matrices(op: str, x: Tensor, *, square: bool = False, inexact: bool = True) -> None:
    (require_inexact if inexact else require_tensor)(op, x)
    if x.ndim < 2:
        raise ShapeError(f"{op}: {tuple(x.shape)} is not a matrix. Give it at least two dimensions.")
    if square and x.shape[-1] != x.shape[-2]:
        raise ShapeError(f"{op}: {tuple(x.shape)} is not square. Make its last two sizes equal.")


def system_batch(op: str, a: Tensor, b: Tensor, *, left: bool = True, square: bool = True) -> Shape:
    """The batch shape of the system `a @ x = b`, or of `x @ a = b`, once it is checked."""
    require_matrices(op, a, square=square)
    require_matrices(op, b)
    require_same_dtype(op, A=a, B=b)
    if a.device is not b.device:
        raise device_mismatch(op, [a._spec, b._spec])
    dim, lines = (-2, "rows") if left else (-1, "columns")
    if a.shape[dim] != b.shape[dim]:
        raise ShapeError(f"{op}: A is {tuple(a.shape)} and B is {tuple(b.shape)}. Give B {a.shape[dim]} {lines}.")
    return broadcast_shapes(op, a.shape[:-2], b.shape[:-2])


def holds_vectors(op: str, a: Tensor, b: Tensor) -> bool:
    """Whether `b` is one vector, or one for each matrix of `a`, rather than matrices."""
    require_tensor(op, a)
    require_tensor(op, b)
    return b.ndim == 1 or b.shape == a.shape[:-1]


def adjoint(x: Tensor) -> Tensor:
    return x.mT.conj()


def identity(x: Tensor, rows: int | None = None, columns: int | None = None) -> Tensor:
    """One identity matrix of the dtype and device of `x`, by default as wide as `x`."""
    return creation.eye(x.shape[-1] if rows is None else rows, columns, dtype=x.dtype, device=x.device)


def on_diagonal(x: Tensor) -> Tensor:
    """A mask for the diagonal of a square matrix as wide as `x`."""
    return identity(x).bool()


def diagonal_matrices(values: Tensor) -> Tensor:
    return values.unsqueeze(-2).where(on_diagonal(values), 0)


def halve_diagonal(x: Tensor) -> Tensor:
    return (x / 2).where(on_diagonal(x), x)


def scale_matrices(scales: Tensor, x: Tensor) -> Tensor:
    """Each matrix of `x` times its own number."""
    return scales[..., None, None] * x
