"""Look-ups by index: rows of a table, bags of them, and one-hot vectors."""

from __future__ import annotations

import operator

from brazier._core import dtypes
from brazier._core.errors import ShapeError
from brazier._core.native import native
from brazier._ops.elementwise import cast, widen
from brazier._ops.indexing import EMBEDDING, TAKE, Lookup
from brazier._ops.promotion import require_index
from brazier._tensor import creation, pointwise
from brazier._tensor.base import apply, require_tensor
from brazier._tensor.indexing import check_range
from brazier._tensor.statistics import vector_norm
from brazier._tensor.tensor import Tensor
from brazier.nn.functional._linear import reads_packed


def padding_row(padding_idx: int, rows: int) -> int:
    if not -rows <= padding_idx < rows:
        raise IndexError(f"embedding: padding_idx {padding_idx} is out of range for {rows} embeddings.")
    return operator.index(padding_idx) % rows


@native
def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """The rows of `weight` that `input` names. The row `padding_idx` gets no gradient.

    With `max_norm`, the named rows that are longer are first scaled down to it, in place.
    """
    require_tensor("embedding", input)
    shape = weight._spec.shape
    if len(shape) != 2:
        raise ShapeError(f"embedding: the weight is {tuple(shape)}, but must be (num_embeddings, embedding_dim).")
    if sparse:
        raise NotImplementedError("embedding: there are no sparse gradients. Pass `sparse=False`.")
    require_index("embedding", input)
    check_range("embedding", input, shape[0])
    if max_norm is not None:
        _shorten_rows(weight.detach(), input.flatten(), max_norm, norm_type)
    if reads_packed(weight):
        return weight._cell.rows(input)  # type: ignore[attr-defined]
    rows = apply(EMBEDDING, (None if padding_idx is None else padding_row(padding_idx, shape[0]),), weight, input)
    if scale_grad_by_freq and rows.requires_grad:
        ids = input.flatten()
        uses = weight.new_zeros(shape[0]).index_add(0, ids, weight.new_ones(ids.shape)).index_select(0, ids)
        # The second term is zero, and carries the scaled gradient.
        return rows.detach() + (rows - rows.detach()) / uses.view(*input.shape, 1)
    return rows


def _shorten_rows(weight: Tensor, ids: Tensor, max_norm: float, norm_type: float) -> None:
    rows = weight.index_select(0, ids)
    norms = vector_norm(rows, norm_type, 1, keepdim=True)
    weight[ids] = pointwise.where(norms > max_norm, rows * (max_norm / (norms + 1e-7)), rows)


def _bag_numbers(input: Tensor, offsets: Tensor | None, include_last_offset: bool) -> tuple[Tensor, int]:
    """The bag of each index, and the number of bags. An index after the last bag gets that number."""
    if input.ndim == 2 and offsets is None:
        return creation.arange(input.numel(), device=input.device) // max(input.shape[1], 1), input.shape[0]
    if input.ndim != 1 or offsets is None or offsets.ndim != 1:
        raise ShapeError(
            f"embedding_bag: the input is {tuple(input.shape)}. Give a matrix with a bag in each row and no offsets, "
            "or a vector and a vector of the offsets where its bags start."
        )
    require_index("embedding_bag", offsets)
    op, total = "embedding_bag: offsets must rise from 0 to at most the input's length", input.numel()
    sizes = checked_below(op, offsets.diff(append=offsets.new_full((1,), total)), total + 1)
    ends = checked_below(op, offsets[:1], 1) + sizes.cumsum(0)
    ended = ends.new_zeros(total + 1).index_add(0, ends, creation.ones_like(ends))
    return ended[:-1].cumsum(0), offsets.numel() - include_last_offset


def embedding_bag(
    input: Tensor,
    weight: Tensor,
    offsets: Tensor | None = None,
    max_norm: float | None = None,
    norm_type: float = 2,
    scale_grad_by_freq: bool = False,
    mode: str = "mean",
    sparse: bool = False,
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> Tensor:
    """The "sum", "mean" or "max" of each bag's embeddings, without `padding_idx`. An empty bag gives zeros."""
    if mode not in ("sum", "mean", "max"):
        raise ValueError(f'embedding_bag: the mode must be "sum", "mean" or "max", not {mode!r}.')
    ids, (bags, count) = input.flatten(), _bag_numbers(input, offsets, include_last_offset)
    rows = widen(embedding(ids, weight, padding_idx, max_norm, norm_type, scale_grad_by_freq, sparse))
    if per_sample_weights is not None:
        if mode != "sum" or per_sample_weights.shape != input.shape:
            raise ValueError(f'embedding_bag: per_sample_weights need mode="sum" and the shape {tuple(input.shape)}.')
        rows = rows * per_sample_weights.reshape(-1, 1)
    if padding_idx is not None:
        bags = pointwise.where(ids == padding_row(padding_idx, weight.shape[0]), count, bags)
    result = rows.new_zeros(count + 1, rows.shape[1])  # The spare row takes what is in no bag.
    if mode == "max":
        result = result.scatter_reduce(0, bags.unsqueeze(1).expand_as(rows), rows, "amax", include_self=False)
    else:
        result = result.index_add(0, bags, rows)
    if mode == "mean":
        result = result / bags.new_zeros(count + 1).index_add(0, bags, creation.ones_like(bags)).clamp_min(1)[:, None]
    return cast(result[:count], weight.dtype)


def checked_below(op: str, numbers: Tensor, limit: int) -> Tensor:
    """The same integers, as int64. Looking them up makes the device check that they lie from 0 to `limit - 1`."""
    check_range(op, numbers, limit)
    allowed = creation.arange(limit, device=numbers.device)
    return apply(TAKE, (Lookup(numbers.shape, (None,), op, wraps=False),), allowed, numbers)


def one_hot(tensor: Tensor, num_classes: int = -1) -> Tensor:
    """Adds a last dimension that is 1 at each index and 0 elsewhere. By default the largest index gives its size."""
    require_index("one_hot", tensor)
    if num_classes == -1:
        if not tensor.numel():
            raise ShapeError("one_hot: an empty tensor does not tell the number of classes. Pass `num_classes`.")
        num_classes = int(tensor.max()) + 1
    classes = creation.arange(num_classes, device=tensor.device)
    return (checked_below("one_hot", tensor, num_classes).unsqueeze(-1) == classes).to(dtypes.int64)
