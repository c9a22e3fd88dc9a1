"""Matrix products."""

from __future__ import annotations

from typing import TYPE_CHECKING

from brazier._core.errors import ShapeError
from brazier._ops import products as ops
from brazier._tensor import shaping
from brazier._tensor.autocasting import narrowed, suspended
from brazier._tensor.base import apply, require_tensor
from brazier._tensor.keywords import common_keywords, written_to

if TYPE_CHECKING:
    from brazier._tensor.tensor import Tensor


def matmul(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The matrix product over the last two dimensions; the others broadcast. A vector counts as a row or a column."""
    require_tensor("matmul", input)
    require_tensor("matmul", other)
    if out is None:
        return apply(ops.matmul, (), input, other)
    with suspended():
        return written_to(out, apply(ops.matmul, (), input, other), "matmul")


def _require_ranks(op: str, a: Tensor, b: Tensor, ranks: tuple[int, int]) -> None:
    if (len(a.shape), len(b.shape)) != ranks or a.shape[:-2] != b.shape[:-2]:
        raise ShapeError(
            f"{op}: the operands are {tuple(a.shape)} and {tuple(b.shape)}, but need {ranks[0]} and {ranks[1]} "
            "dimensions and the same batch size. Use `matmul`, which broadcasts."
        )


def mm(input: Tensor, mat2: Tensor, *, out: Tensor | None = None) -> Tensor:
    _require_ranks("mm", input, mat2, (2, 2))
    return matmul(input, mat2, out=out)


def bmm(input: Tensor, mat2: Tensor, *, out: Tensor | None = None) -> Tensor:
    _require_ranks("bmm", input, mat2, (3, 3))
    return matmul(input, mat2, out=out)


@common_keywords
def mv(input: Tensor, vec: Tensor) -> Tensor:
    _require_ranks("mv", input, vec, (2, 1))
    return matmul(input, vec)


@common_keywords
def dot(input: Tensor, tensor: Tensor) -> Tensor:
    _require_ranks("dot", input, tensor, (1, 1))
    return matmul(input, tensor)


@common_keywords
def outer(input: Tensor, vec2: Tensor) -> Tensor:
    _require_ranks("outer", input, vec2, (1, 1))
    return shaping.unsqueeze(input, 1) * vec2


@common_keywords
def vdot(input: Tensor, other: Tensor) -> Tensor:
    """`dot` with the conjugate of `input`."""
    return dot(input.conj(), other)


def _added(input: Tensor, product: Tensor, beta: float, alpha: float) -> Tensor:
    added = shaping.broadcast_to(input, product.shape)
    if not product.dtype.is_inexact:
        beta, alpha = int(beta), int(alpha)
    product = product if alpha == 1 else product * alpha
    return product if beta == 0 else product + (added if beta == 1 else added * beta)


@common_keywords
def addmm(input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    """`beta * input + alpha * mat1 @ mat2`. If `beta` is 0, NaN in `input` is ignored."""
    return _added(narrowed(input), mm(mat1, mat2), beta, alpha)


@common_keywords
def addmv(input: Tensor, mat: Tensor, vec: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    return _added(input, mv(mat, vec), beta, alpha)


@common_keywords
def addr(input: Tensor, vec1: Tensor, vec2: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    return _added(input, outer(vec1, vec2), beta, alpha)


@common_keywords
def baddbmm(input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    return _added(narrowed(input), bmm(batch1, batch2), beta, alpha)


@common_keywords
def addbmm(input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    """Like `baddbmm`, with the products summed over the batch."""
    _require_ranks("addbmm", batch1, batch2, (3, 3))
    return _added(narrowed(input), matmul(batch1.transpose(0, 1).flatten(1), batch2.flatten(0, 1)), beta, alpha)
