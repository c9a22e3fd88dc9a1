"""The diagonals of matrices, and matrices made from them."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING

from brazier._backends.registry import DeviceLike
from brazier._core import dtypes
from brazier._core.dtypes import DType
from brazier._core.errors import ShapeError
from brazier._core.shapes import Shape, wrap_dim
from brazier._ops import views
from brazier._ops.chains import Chain
from brazier._ops.elementwise import where
from brazier._tensor import creation
from brazier._tensor.aliases import derive
from brazier._tensor.arranging import atleast_2d, copying
from brazier._tensor.keywords import common_keywords
from brazier._tensor.shaping import cat, reshaping, slicing

if TYPE_CHECKING:
    from brazier._tensor.tensor import Tensor


def _diagonal(shape: Shape, offset: int, dim1: int, dim2: int) -> Chain:
    first, second = (wrap_dim("diagonal", dim, len(shape)) for dim in (dim1, dim2))
    if first == second:
        raise ShapeError(f"diagonal: {dim1} and {dim2} are one dimension of {tuple(shape)}. Name two.")
    others = [dim for dim in range(len(shape)) if dim not in (first, second)]
    rows, columns = shape[first], shape[second]
    row, column = max(-offset, 0), max(offset, 0)
    flat = ((views.PERMUTE, ((*others, first, second),)), *reshaping([*[shape[dim] for dim in others], rows * columns]))
    return flat + slicing(len(others), row * columns + column, max(min(rows - row, columns - column), 0), columns + 1)


def diagonal(input: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """A view in which two dimensions give way to a last one, along their diagonal. A positive offset is above it."""
    return derive(input, _diagonal, operator.index(offset), dim1, dim2)


diagonal_copy = copying(diagonal)


def diag_embed(input: Tensor, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """Matrices of zeros with the last dimension on a diagonal."""
    if not input.shape:
        raise ShapeError("diag_embed: a tensor of rank 0 has no last dimension. Use `unsqueeze` first.")
    offset = operator.index(offset)
    index = creation.arange(input.shape[-1] + abs(offset), device=input.device)
    by_column = views.pad(input, {input.ndim - 1: (max(offset, 0), max(-offset, 0))}).unsqueeze(-2)
    return where(index - index.unsqueeze(1) == offset, by_column, False).movedim((-2, -1), (dim1, dim2))


@common_keywords
def diag(input: Tensor, diagonal: int = 0) -> Tensor:
    """A matrix with this vector on a diagonal, or a copy of this matrix's diagonal."""
    if input.ndim not in (1, 2):
        raise ShapeError(f"diag: {tuple(input.shape)} is no vector or matrix. Use `diagonal` or `diag_embed`.")
    return diag_embed(input, diagonal) if input.ndim == 1 else diagonal_copy(input, diagonal)


def diagflat(input: Tensor, offset: int = 0) -> Tensor:
    return diag_embed(input.flatten(), offset)


def trace(input: Tensor) -> Tensor:
    if input.ndim != 2:
        raise ShapeError(f"trace: {tuple(input.shape)} is not a matrix. Use `diagonal(0, -2, -1).sum(-1)`.")
    return diagonal(input).sum()


def fill_diagonal_(self: Tensor, fill_value: float, wrap: bool = False) -> Tensor:
    """With `wrap`, the diagonal of a tall matrix starts again after each square and one more row."""
    if self.ndim < 2 or (self.ndim > 2 and len(set(self.shape)) > 1):
        raise ShapeError(f"fill_diagonal_: {tuple(self.shape)} is neither a matrix nor of one size throughout.")
    line = self
    while line.ndim > 1:
        line = diagonal(line)
    (self.view(-1)[:: self.shape[1] + 1] if wrap and self.ndim == 2 else line).fill_(fill_value)
    return self


def block_diag(*tensors: Tensor) -> Tensor:
    """A matrix of zeros with these along its diagonal. A vector counts as a row."""
    blocks = atleast_2d(tensors)
    if any(block.ndim > 2 for block in blocks):
        raise ShapeError(f"block_diag: {[tuple(x.shape) for x in tensors]} may have two dimensions at most.")
    before, width, rows = 0, sum(block.shape[1] for block in blocks), []
    for block in blocks:
        rows.append(views.pad(block, {1: (before, width - before - block.shape[1])}))
        before += block.shape[1]
    return cat(rows) if rows else creation.empty(1, 0)


def tril_indices(
    row: int, col: int, offset: int = 0, *, dtype: DType = dtypes.int64, device: DeviceLike = None
) -> Tensor:
    """The rows and the columns of the elements that `tril` keeps."""
    return creation.ones(row, col, dtype=dtypes.bool_, device=device).tril(offset).nonzero().t().to(dtype)


def triu_indices(
    row: int, col: int, offset: int = 0, *, dtype: DType = dtypes.int64, device: DeviceLike = None
) -> Tensor:
    """The rows and the columns of the elements that `triu` keeps."""
    return creation.ones(row, col, dtype=dtypes.bool_, device=device).triu(offset).nonzero().t().to(dtype)
