"""The coarse ops that take the place of patterns. They are not ONNX's, so they are not in the registry."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from brazier import Tensor
from brazier._core.shapes import broadcasts_to
from brazier.nn import functional as F
from brazier.onnx._operators.activations import log_softmax
from brazier.onnx._operators.norms import layer_norm
from brazier.onnx._operators.registry import Converter


def linear(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return F.linear(x, weight.T, bias)


def attention(
    query: Tensor,
    keys: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    *,
    scale: float,
    softmax: Callable[..., Tensor],
    clears_nans: bool,
    **softmax_attributes: Any,
) -> Tensor:
    """`keys` is transposed. Only the shapes, which are not known before the call, tell that this is attention."""
    axis = softmax_attributes.get("axis", softmax.__kwdefaults__["axis"])  # type: ignore[index]
    if (
        query.ndim == keys.ndim == value.ndim > 1
        and axis in (-1, query.ndim - 1)
        and (mask is None or broadcasts_to(mask.shape, (*query.shape[:-1], keys.shape[-1])))
    ):
        return F.scaled_dot_product_attention(query, keys.mT, value, mask, scale=scale)
    scores = query @ keys * scale
    weights = softmax(scores if mask is None else scores + mask, axis=axis)
    return (weights.masked_fill(weights.isnan(), 0) if clears_nans else weights) @ value


ATTENTION = Converter(attention)
GELU = Converter(F.gelu)
LAYER_NORM = Converter(layer_norm)
LINEAR = Converter(linear)
LOG_SOFTMAX = Converter(log_softmax)
