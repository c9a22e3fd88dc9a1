"""Products with a weight matrix, and look-ups in one."""

from __future__ import annotations

from brazier._core import dtypes
from brazier._core.errors import ShapeError
from brazier._ops import products
from brazier._ops.indexing import EMBEDDING, TAKE, Lookup
from brazier._ops.promotion import require_index
from brazier._tensor import creation, pointwise
from brazier._tensor.base import apply, require_tensor
from brazier._tensor.indexing import check_range
from brazier._tensor.tensor import Tensor
from brazier.nn.functional._norms import vector_norm


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`input @ weight.T + bias`, for an input of (..., in) and a weight of (out, in)."""
    if bias is None:
        return apply(products.linear, (), input, weight)
    return apply(products.linear, (), input, weight, bias)


def padding_row(padding_idx: int, rows: int) -> int:
    if not -rows <= padding_idx < rows:
        raise IndexError(f"embedding: padding_idx {padding_idx} is out of range for {rows} embeddings.")
    return padding_idx % rows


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


def one_hot(tensor: Tensor, num_classes: int = -1) -> Tensor:
    """Adds a last dimension that is 1 at each index and 0 elsewhere. By default the largest index gives its size."""
    require_index("one_hot", tensor)
    if num_classes == -1:
        if not tensor.numel():
            raise ShapeError("one_hot: an empty tensor does not tell the number of classes. Pass `num_classes`.")
        num_classes = int(tensor.max()) + 1
    check_range("one_hot", tensor, num_classes)
    classes = creation.arange(num_classes, device=tensor.device)
    # Looking the indices up makes the device check them.
    checked = apply(TAKE, (Lookup(tensor.shape, (None,), "one_hot", wraps=False),), classes, tensor)
    return (checked.unsqueeze(-1) == classes).to(dtypes.int64)
