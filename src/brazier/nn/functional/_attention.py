"""Scaled dot-product attention."""

from __future__ import annotations

import functools
import math

from brazier._core import dtypes
from brazier._core.errors import DTypeError, ShapeError
from brazier._core.native import native
from brazier._core.shapes import Shape, broadcast_shapes
from brazier._ops.attention import ATTENTION, attention_weights
from brazier._ops.elementwise import widen
from brazier._ops.signature import Spec
from brazier._tensor import pointwise
from brazier._tensor.base import apply, require_tensor
from brazier._tensor.tensor import Tensor
from brazier.nn.functional._dropout import dropout

_NAME = "scaled_dot_product_attention"


@functools.lru_cache(1 << 12)
def _of_shapes(query: Spec, key: Spec, value: Spec) -> tuple[float, bool]:
    """The default scale, and whether all three have one batch."""
    features = query.shape[-1] if query.shape else 0
    return 1 / math.sqrt(features or 1), query.shape[:-2] == key.shape[:-2] == value.shape[:-2]


@native
def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
    softcap: float | None = None,
) -> Tensor:
    """`softmax(query @ key.mT * scale + mask) @ value`, for (..., L, E), (..., S, E) and (..., S, Ev).

    A bool mask is true where a query may see a key. With `is_causal`, query i sees the keys up to i. With
    `enable_gqa`, each head of the key and value, in dimension -3, serves a run of the query's heads. A `softcap`
    bounds the scores before the mask is added, as `softcap * tanh(scores / softcap)`.
    """
    for x in (query, key, value):
        if not isinstance(x, Tensor):
            require_tensor(_NAME, x)
    usual_scale, batches_agree = _of_shapes(query._spec, key._spec, value._spec)
    if scale is None:
        scale = usual_scale
    elif isinstance(scale, Tensor):  # As in PyTorch, it is read as a number.
        scale = float(scale)
    mask = () if attn_mask is None else (_additive(attn_mask, query),)
    if not batches_agree:
        if enable_gqa and min(query.ndim, key.ndim, value.ndim) > 2:
            key, value = _repeat_heads(key, query), _repeat_heads(value, query)
        batch = _common_batch(query, key, value)
        query, key, value = [x.expand(*batch, *x.shape[-2:]) if x.ndim > 1 else x for x in (query, key, value)]
    if not dropout_p and softcap is None:
        return apply(ATTENTION, (bool(is_causal),), query, key, value, scale, *mask)[0]
    ATTENTION.infer(query, key, value, scale, *mask, is_causal)
    if softcap is not None:
        if softcap <= 0:
            raise ValueError(f"{_NAME}: softcap must be positive or None, but is {softcap}.")
        capped = softcap * (widen(query) @ widen(key).mT * (scale / softcap)).tanh()
        # The capped scores enter as a mask, on top of the zero scores of a query and a key without features.
        mask, query, key = (sum(mask, capped),), query[..., :0], key[..., :0]
    weights, _ = attention_weights(query, key, scale, mask, is_causal)
    return dropout(weights, dropout_p).to(value.dtype) @ value


def _common_batch(query: Tensor, key: Tensor, value: Tensor) -> Shape:
    try:
        return broadcast_shapes(_NAME, query.shape[:-2], key.shape[:-2], value.shape[:-2])
    except ShapeError:
        raise ShapeError(
            f"{_NAME}: query {tuple(query.shape)}, key {tuple(key.shape)} and value {tuple(value.shape)} differ before "
            "their last two dimensions. Make those sizes equal or 1, or pass `enable_gqa=True` for fewer key heads."
        ) from None


def _additive(mask: Tensor, query: Tensor) -> Tensor:
    if mask.dtype is dtypes.bool_:
        return pointwise.where(mask, 0.0, -math.inf)
    if mask.dtype not in (query.dtype, dtypes.float32):
        raise DTypeError(f"{_NAME}: the mask must be bool, float32 or {query.dtype} like the query, not {mask.dtype}.")
    return mask


def _repeat_heads(x: Tensor, query: Tensor) -> Tensor:
    *batch, heads, length, width = x.shape
    if not heads or query.shape[-3] % heads:
        raise ShapeError(
            f"{_NAME}: the {query.shape[-3]} heads of the query {tuple(query.shape)} must be a multiple of the "
            f"{heads} heads of {tuple(x.shape)}."
        )
    return x.unsqueeze(-3).expand(*batch, heads, query.shape[-3] // heads, length, width).flatten(-4, -3)
