"""The Attention operator."""

from __future__ import annotations

import math
from typing import Any

import brazier as bz
from brazier import Tensor
from brazier.nn import functional as F
from brazier.onnx._operators.registry import converts
from brazier.onnx._operators.shapes import padded
from brazier.onnx._types import dtype_of


def _bias(
    query: Tensor, keys: int, mask: Tensor | None, past: int | None, valid: Tensor | None, behind: int, ahead: int
) -> Tensor | None:
    """What to add to the scores. A query sees `behind` keys before its own position and `ahead` after; -1 is all."""
    if mask is not None:
        mask = bz.where(mask, 0.0, -math.inf) if mask.dtype is bz.bool else mask
        mask = padded(mask.to(query.dtype), [(0, keys - mask.shape[-1])], -math.inf)
    if valid is None and behind < 0 and ahead < 0:
        return mask
    at, own = bz.arange(keys, device=query.device), bz.arange(query.shape[2], device=query.device)[:, None]
    limits = []
    if valid is not None:
        valid = valid.reshape(-1, 1, 1, 1)
        limits.append(at < valid)
    own = own + (valid - query.shape[2] if past is None and valid is not None else past or 0)
    if behind >= 0:
        limits.append(at >= own - behind)
    if ahead >= 0:
        limits.append(at <= own + ahead)
    bias = query.new_zeros(()) if mask is None else mask
    for visible in limits:
        bias = bz.where(visible, bias, -math.inf)
    return bias


def _stages(query: Tensor, key: Tensor, bias: Tensor | None, scale: float, softcap: float, dtype: Any) -> list[Tensor]:
    """The scores; capped; with the bias; and as weights."""
    scores = query @ key.repeat_interleave(query.shape[1] // key.shape[1], 1).mT * scale
    capped = (scores / softcap).tanh() * softcap if softcap else scores
    biased = capped if bias is None else capped + bias
    is_blind = (biased == -math.inf).all(-1, keepdim=True)
    weights = biased.masked_fill(is_blind, 0).softmax(-1, dtype).masked_fill(is_blind, 0)
    return [scores, capped, biased, weights.to(query.dtype)]


@converts("Attention")
def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    valid_keys: Tensor | None = None,
    *,
    is_causal: int = 0,
    kv_num_heads: int = 0,
    left_window_size: int = -1,
    q_num_heads: int = 0,
    qk_matmul_output_mode: int = 0,
    right_window_size: int = -1,
    scale: float | None = None,
    softcap: float = 0.0,
    softmax_precision: int = 0,
    outputs: int,
) -> tuple[Tensor, ...]:
    if has_joined_heads := query.ndim == 3:
        query = query.unflatten(2, (q_num_heads, -1)).transpose(1, 2)
        key, value = (x.unflatten(2, (kv_num_heads, -1)).transpose(1, 2) for x in (key, value))
    past = None
    if past_key is not None and past_value is not None:
        past, key, value = past_key.shape[2], bz.cat([past_key, key], 2), bz.cat([past_value, value], 2)
    scale = query.shape[-1] ** -0.5 if scale is None else scale
    precision = dtype_of(softmax_precision) if softmax_precision else None
    is_fused = outputs < 4 and precision in (None, query.dtype.widened) and value.dtype is query.dtype
    # The fused op skips the hidden half of a plain triangle.
    is_triangle = is_fused and bool(is_causal) and not past and valid_keys is None
    ahead = 0 if is_causal and not is_triangle else right_window_size
    bias, stages = _bias(query, key.shape[2], mask, past, valid_keys, left_window_size, ahead), []
    if is_fused:
        result = F.scaled_dot_product_attention(
            query, key, value, bias, is_causal=is_triangle, scale=scale, enable_gqa=True, softcap=softcap or None
        )
    else:
        stages = _stages(query, key, bias, scale, softcap, precision)
        result = stages[-1] @ value.repeat_interleave(query.shape[1] // value.shape[1], 1).to(query.dtype)
    result = result.transpose(1, 2).flatten(2) if has_joined_heads else result
    return result, key, value, *stages[qk_matmul_output_mode:][:1]
