"""Attention with several heads, from the projections of its inputs to that of its result."""

from __future__ import annotations

import math

from brazier._core import dtypes
from brazier._core.errors import DTypeError, ShapeError
from brazier._ops import views
from brazier._ops.elementwise import cast, widen
from brazier._tensor import creation, shaping
from brazier._tensor.pointwise import where
from brazier._tensor.tensor import Tensor
from brazier.nn._cache import KVCache
from brazier.nn.functional._attention import scaled_dot_product_attention
from brazier.nn.functional._dropout import dropout
from brazier.nn.functional._linear import linear

_NAME = "multi_head_attention"


def split_heads(x: Tensor, heads: int) -> Tensor:
    """From (batch, length, heads * width) to (batch, heads, length, width)."""
    return x.unflatten(-1, (heads, x.shape[-1] // heads)).transpose(-3, -2)


def merge_heads(x: Tensor) -> Tensor:
    return x.transpose(-3, -2).flatten(-2)


def _additive(name: str, mask: Tensor, query: Tensor, *shapes: tuple[int, ...]) -> Tensor:
    if mask.shape not in shapes:
        raise ShapeError(f"{_NAME}: {name} is {tuple(mask.shape)}, but must be {' or '.join(map(str, shapes))}.")
    if mask.dtype is not dtypes.bool_ and not mask.dtype.is_floating_point:
        raise DTypeError(f"{_NAME}: {name} must be bool or floating-point, not {mask.dtype}. Use `.bool()`.")
    return cast(where(mask, -math.inf, 0.0) if mask.dtype is dtypes.bool_ else mask, query.dtype.widened)


def combined_mask(query: Tensor, keys: int, attn_mask: Tensor | None, key_padding_mask: Tensor | None) -> Tensor | None:
    """What to add to the scores of a query in heads. Here, a bool mask is true where a key is hidden."""
    batch, heads, length, _ = query.shape
    masks = []
    if attn_mask is not None:
        mask = _additive("attn_mask", attn_mask, query, (length, keys), (batch * heads, length, keys))
        masks.append(mask if mask.ndim == 2 else mask.view(batch, heads, length, keys))
    if key_padding_mask is not None:
        masks.append(_additive("key_padding_mask", key_padding_mask, query, (batch, keys)).view(batch, 1, 1, keys))
    return views.total(masks) if masks else None


def _future(query: Tensor, keys: int, earlier: int) -> Tensor:
    """Hides from each query the keys after it, when `earlier` keys came before the first query."""
    rows, columns = (creation.arange(n, device=query.device) for n in (query.shape[-2], keys))
    return columns > rows.unsqueeze(1) + earlier


def _check_inputs(query: Tensor, key: Tensor, value: Tensor, width: int, heads: int, batch_first: bool) -> None:
    batch = slice(0, -2) if batch_first else slice(1, -1)
    fits = query.ndim == key.ndim and query.shape[batch] == key.shape[batch] and key.shape[:-1] == value.shape[:-1]
    if query.ndim not in (2, 3) or not fits or query.shape[-1] != width or width % heads:
        layout = "[batch,] length" if batch_first else "length, [batch,]"
        raise ShapeError(
            f"{_NAME}: query {tuple(query.shape)}, key {tuple(key.shape)} and value {tuple(value.shape)} do not fit. "
            f"Each must be ({layout}, features), and the query needs {width} features that divide into {heads} heads."
        )


def multi_head_attention_forward(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    embed_dim_to_check: int,
    num_heads: int,
    in_proj_weight: Tensor | None,
    in_proj_bias: Tensor | None,
    bias_k: Tensor | None,
    bias_v: Tensor | None,
    add_zero_attn: bool,
    dropout_p: float,
    out_proj_weight: Tensor,
    out_proj_bias: Tensor | None,
    training: bool = True,
    key_padding_mask: Tensor | None = None,
    need_weights: bool = True,
    attn_mask: Tensor | None = None,
    use_separate_proj_weight: bool = False,
    q_proj_weight: Tensor | None = None,
    k_proj_weight: Tensor | None = None,
    v_proj_weight: Tensor | None = None,
    static_k: Tensor | None = None,
    static_v: Tensor | None = None,
    average_attn_weights: bool = True,
    is_causal: bool = False,
    *,
    batch_first: bool = False,
    cache: KVCache | None = None,
) -> tuple[Tensor, Tensor | None]:
    """The function behind `nn.MultiheadAttention`, which describes the arguments."""
    _check_inputs(query, key, value, embed_dim_to_check, num_heads, batch_first)
    is_batched = query.ndim == 3
    if query is key is value and in_proj_weight is not None and not use_separate_proj_weight:
        projected = linear(query, in_proj_weight, in_proj_bias).chunk(3, -1)
    else:
        joined = None if use_separate_proj_weight else in_proj_weight
        weights = (q_proj_weight, k_proj_weight, v_proj_weight) if joined is None else joined.chunk(3)
        biases = (None,) * 3 if in_proj_bias is None else in_proj_bias.chunk(3)
        if any(weight is None for weight in weights):
            raise ValueError(f"{_NAME}: give in_proj_weight, or the three separate weights.")
        projected = tuple(map(linear, (query, key, value), weights, biases))  # type: ignore[arg-type]
    q, k, v = (
        split_heads(x[None] if not is_batched else x if batch_first else x.transpose(0, 1), num_heads)
        for x in projected
    )
    k = k if static_k is None else static_k.unflatten(0, q.shape[:2])
    v = v if static_v is None else static_v.unflatten(0, q.shape[:2])
    if key_padding_mask is not None and not is_batched:
        key_padding_mask = key_padding_mask[None]
    earlier = 0 if cache is None else cache.length
    keys = earlier + k.shape[-2]
    extras = (
        [] if bias_k is None or bias_v is None else [(split_heads(bias_k, num_heads), split_heads(bias_v, num_heads))]
    )
    if add_zero_attn:
        extras.append((k.new_zeros(()), v.new_zeros(())))
    # The attention op has a causal form that skips the hidden half, but only for that mask alone.
    only_causal = is_causal and key_padding_mask is None and not (need_weights or extras or earlier)
    if is_causal and attn_mask is None and not only_causal and earlier < keys - 1:
        attn_mask = _future(q, keys, earlier)
    mask = None if only_causal else combined_mask(q, keys, attn_mask, key_padding_mask)
    if cache is not None:
        k, v = cache.update(k, v)
    for extra in extras:
        k, v = (
            shaping.cat([x, cast(e, x.dtype).expand(*x.shape[:2], 1, x.shape[3])], 2)
            for x, e in zip((k, v), extra, strict=True)
        )
        mask = None if mask is None else views.pad(mask, {mask.ndim - 1: (0, 1)})
    p, shown = dropout_p if training else 0.0, None
    if need_weights:
        scores = widen(q * q.shape[-1] ** -0.5 @ k.mT)
        shown = cast(dropout((scores if mask is None else scores + mask).softmax(-1), p), v.dtype)
        attended, shown = shown @ v, shown.mean(1) if average_attn_weights else shown
    else:
        attended = scaled_dot_product_attention(q, k, v, mask, p, only_causal)
    merged = merge_heads(attended)
    if not is_batched:
        merged, shown = merged[0], None if shown is None else shown[0]
    return linear(
        merged if batch_first or not is_batched else merged.transpose(0, 1), out_proj_weight, out_proj_bias
    ), shown
