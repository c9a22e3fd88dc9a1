"""The linear algebra that is both in the namespace and in its `linalg`. Unlike PyTorch's, it promotes dtypes."""

from __future__ import annotations

from collections.abc import Sequence

from brazier import linalg
from brazier._core.errors import ShapeError
from brazier._tensor import contractions, products
from brazier._tensor.base import require_tensor
from brazier._tensor.tensor import Tensor
from brazier.array_api._dtypes import promoted_tensors


def matmul(x1: Tensor, x2: Tensor, /) -> Tensor:
    return products.matmul(*promoted_tensors("matmul", x1, x2))


def matrix_transpose(x: Tensor, /) -> Tensor:
    require_tensor("matrix_transpose", x)
    if x.ndim < 2:
        raise ShapeError(f"matrix_transpose: {tuple(x.shape)} is not a matrix. Give it at least two dimensions.")
    return x.mT


def tensordot(x1: Tensor, x2: Tensor, /, *, axes: int | tuple[Sequence[int], Sequence[int]] = 2) -> Tensor:
    return contractions.tensordot(*promoted_tensors("tensordot", x1, x2), axes)


def vecdot(x1: Tensor, x2: Tensor, /, *, axis: int = -1) -> Tensor:
    """The other axes broadcast, but the vectors must have one length."""
    a, b = promoted_tensors("vecdot", x1, x2)
    if a.size(axis) != b.size(axis):
        raise ShapeError(f"vecdot: {tuple(a.shape)} and {tuple(b.shape)} must have the same size in axis {axis}.")
    return linalg.vecdot(a.movedim(axis, -1), b.movedim(axis, -1))
