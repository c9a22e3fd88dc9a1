"""Unit vectors, and distances and angles between vectors."""

from __future__ import annotations

from collections.abc import Sequence

from brazier._core.dtypes import float32
from brazier._core.errors import DTypeError, ShapeError
from brazier._ops.elementwise import cast, widen
from brazier._ops.promotion import require_floating, result_type
from brazier._tensor import creation, shaping
from brazier._tensor.keywords import written_to
from brazier._tensor.statistics import vector_norm
from brazier._tensor.tensor import Tensor


def normalize(
    input: Tensor, p: float = 2.0, dim: int | Sequence[int] = 1, eps: float = 1e-12, out: Tensor | None = None
) -> Tensor:
    """Scales the vectors along `dim` to a p-norm of 1."""
    if not input.dtype.is_complex:
        require_floating("normalize", input)
    result = (input / vector_norm(input, p, dim, keepdim=True).clamp_min(eps)).to(input.dtype)
    return result if out is None else written_to(out, result, "normalize")


def cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """The cosine of the angle between vectors along `dim`. A length below `eps` counts as `eps`."""
    require_floating("cosine_similarity", x2 if x2.dtype.is_floating_point else x1)
    dtype = result_type(x1, x2)
    if dtype.is_complex:
        raise DTypeError(f"cosine_similarity: takes real vectors, not {dtype}. Use `view_as_real` and flatten.")

    def unit(x: Tensor) -> Tensor:
        length = vector_norm(x, 2, dim, keepdim=True)
        # As in PyTorch, the floor changes the length's value but not its gradient.
        return x / (
            length + (length.clamp_min(eps) - length).detach() if length.requires_grad else length.clamp_min(eps)
        )

    first, second = shaping.broadcast_tensors(cast(x1, dtype.widened), cast(x2, dtype.widened))
    return cast((unit(first) * unit(second)).sum(dim), dtype)


def pairwise_distance(x1: Tensor, x2: Tensor, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False) -> Tensor:
    """The p-norm of `x1 - x2 + eps` along the last dimension."""
    dtype = result_type(x1, x2)
    return cast(vector_norm(widen(x1) - widen(x2) + eps, p, -1, keepdim), dtype.real if dtype.is_inexact else float32)


def pdist(input: Tensor, p: float = 2.0) -> Tensor:
    """The p-norm distance of each row from each later row."""
    if input.ndim != 2 or p < 0:
        raise ShapeError(f"pdist: needs a matrix and a p of 0 or more, but has {tuple(input.shape)} and p={p}.")
    require_floating("pdist", input)
    rows = input.shape[0]
    if rows < 2 or not input.shape[1]:
        return input.sum() * input.new_zeros(rows * (rows - 1) // 2)
    # Pairs are counted from the end, where row `rows - 2 - n` starts after the n-th triangular number of them.
    pairs = creation.arange(rows * (rows - 1) // 2 - 1, -1, -1, device=input.device)
    n = (((8 * pairs + 1)._widest().sqrt() - 1) / 2).long()
    n = n - (n * (n + 1) // 2 > pairs).long() + ((n + 1) * (n + 2) // 2 <= pairs).long()  # The root is rounded.
    first, second = rows - 2 - n, rows - 1 - (pairs - n * (n + 1) // 2)
    x = widen(input)
    return cast(vector_norm(x.index_select(0, first) - x.index_select(0, second), p, 1), input.dtype)
