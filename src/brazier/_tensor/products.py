"""Matrix products."""

from __future__ import annotations

from typing import TYPE_CHECKING

from brazier._core.errors import ShapeError
from brazier._ops import products as ops
from brazier._tensor import shaping
from brazier._tensor.base import apply, require_tensor

if TYPE_CHECKING:
    from brazier._tensor.tensor import Tensor


def matmul(input: Tensor, other: Tensor) -> Tensor:
    """The matrix product over the last two dimensions; the others broadcast. A vector counts as a row or a column."""
    require_tensor("matmul", input)
    require_tensor("matmul", other)
    return apply(ops.matmul, (), input, other)


def _require_ranks(op: str, a: Tensor, b: Tensor, ranks: tuple[int, int]) -> None:
    if (len(a.shape), len(b.shape)) != ranks or a.shape[:-2] != b.shape[:-2]:
        raise ShapeError(
            f"{op}: the operands are {tuple(a.shape)} and {tuple(b.shape)}, but need {ranks[0]} and {ranks[1]} "
            "dimensions and the same batch size. Use `matmul`, which broadcasts."
        )


def mm(input: Tensor, mat2: Tensor) -> Tensor:
    _require_ranks("mm", input, mat2, (2, 2))
    return matmul(input, mat2)


def bmm(input: Tensor, mat2: Tensor) -> Tensor:
    _require_ranks("bmm", input, mat2, (3, 3))
    return matmul(input, mat2)


def mv(input: Tensor, vec: Tensor) -> Tensor:
    _require_ranks("mv", input, vec, (2, 1))
    return matmul(input, vec)


def dot(input: Tensor, tensor: Tensor) -> Tensor:
    _require_ranks("dot", input, tensor, (1, 1))
    return matmul(input, tensor)


def outer(input: Tensor, vec2: Tensor) -> Tensor:
    _require_ranks("outer", input, vec2, (1, 1))
    return shaping.unsqueeze(input, 1) * vec2


def addmm(input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    """`beta * input + alpha * mat1 @ mat2`. If `beta` is 0, NaN in `input` is ignored."""
    product = mm(mat1, mat2)
    added = shaping.broadcast_to(input, product.shape)
    product = product if alpha == 1 else product * alpha
    return product if beta == 0 else product + (added if beta == 1 else added * beta)
