"""Normalisation layers."""

from __future__ import annotations

from typing import Any

from onnx import TensorProto

import brazier as bz
from brazier import Tensor
from brazier._ops.windows import Window
from brazier.nn import functional as F
from brazier.onnx._operators.registry import converts
from brazier.onnx._operators.windows import taps
from brazier.onnx._types import dtype_of


def _stashed(x: Tensor, stash_type: int) -> Tensor:
    """`x` with at least the precision that the statistics are asked to have."""
    return x.to(bz.promote_types(x.dtype, dtype_of(stash_type)))


@converts("BatchNormalization", since=14, fixed="mean variance")
def batch_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: int = 0,
) -> Any:
    if not training_mode:
        return F.batch_norm(x, mean, variance, scale, bias, eps=epsilon)
    seen_variance, seen_mean = bz.var_mean(x.detach().to(mean.dtype), (0, *range(2, x.ndim)), correction=0)
    result = F.batch_norm(x, None, None, scale, bias, training=True, eps=epsilon)
    return result, seen_mean.lerp(mean, momentum), seen_variance.lerp(variance, momentum), seen_mean, seen_variance


@converts("BatchNormalization", fixed="mean variance")
def batch_norm_by_outputs(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    is_test: int = 0,
    spatial: int = 1,
    outputs: int,
) -> Any:
    """Before opset 14, a node trains if it outputs statistics. Unless `spatial`, each element has its own."""
    options = {"epsilon": epsilon, "momentum": momentum, "training_mode": outputs > 1 and not is_test}
    if spatial:
        return batch_norm(x, scale, bias, mean, variance, **options)  # type: ignore[arg-type]
    if outputs > 1:
        raise NotImplementedError("onnx: BatchNormalization with spatial=0 is supported only for inference.")
    flat = [each.flatten() for each in (mean, variance, scale, bias)]
    return F.batch_norm(x.flatten(1), flat[0], flat[1], flat[2], flat[3], eps=epsilon).reshape(x.shape)


@converts("InstanceNormalization")
def instance_norm(x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float = 1e-5) -> Tensor:
    return F.group_norm(x, x.shape[1], scale, bias, epsilon)


@converts("GroupNormalization")
def group_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: int = TensorProto.FLOAT,
) -> Tensor:
    wide = _stashed(x, stash_type)
    # Before opset 21, there is a scale and a bias for each group.
    scale, bias = (each.to(wide.dtype).repeat_interleave(x.shape[1] // len(each)) for each in (scale, bias))
    return F.group_norm(wide, num_groups, scale, bias, epsilon).to(x.dtype)


@converts("LayerNormalization")
def layer_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = TensorProto.FLOAT,
    outputs: int = 1,
) -> Any:
    shape, wide = x.shape[axis:], _stashed(x, stash_type)
    if scale.shape == shape and (bias is None or bias.shape == shape) and scale.dtype is wide.dtype:
        result = F.layer_norm(wide, shape, scale, bias, epsilon).to(x.dtype)
    else:
        result = F.layer_norm(wide, shape, eps=epsilon).to(x.dtype) * scale
        result = result if bias is None else result + bias
    if outputs == 1:
        return result
    variance, mean = bz.var_mean(wide, tuple(range(-len(shape), 0)), correction=0, keepdim=True)
    return result, mean.to(dtype_of(stash_type)), (variance + epsilon).rsqrt().to(dtype_of(stash_type))


@converts("RMSNormalization")
def rms_norm(
    x: Tensor, scale: Tensor, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = TensorProto.FLOAT
) -> Tensor:
    return F.rms_norm(_stashed(x, stash_type), x.shape[axis:], eps=epsilon).to(scale.dtype) * scale


@converts("LpNormalization")
def lp_norm(x: Tensor, *, axis: int = -1, p: int = 2) -> Tensor:
    norms = bz.linalg.vector_norm(x, p, axis, keepdim=True)
    return x / bz.where(norms == 0, 1, norms)


@converts("LRN")
def local_response_norm(x: Tensor, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0) -> Tensor:
    """An even window leans the other way than PyTorch's."""
    wide = x.to(x.dtype.widened)
    means = taps(wide.square().movedim(1, -1), [Window(size, 1, (size - 1) // 2, size // 2)], 0).mean(-1)
    return (wide / (bias + alpha * means.movedim(-1, 1)) ** beta).to(x.dtype)
