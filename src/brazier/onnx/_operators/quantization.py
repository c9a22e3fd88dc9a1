"""Linear quantization, and products of quantized tensors."""

from __future__ import annotations

from typing import Any

import ml_dtypes
from onnx import TensorProto

import brazier as bz
from brazier import Tensor
from brazier.onnx._operators.casts import cast
from brazier.onnx._operators.convolution import by_channel, conv
from brazier.onnx._operators.registry import converts
from brazier.onnx._types import dtype_of, element_of, numpy_dtype


def _spread(setting: Tensor, x: Tensor, axis: int, block_size: int = 0) -> Tensor:
    """A scale or zero point for the whole of `x`, for each slice or for each block, so that it broadcasts to `x`."""
    if setting.numel() == 1:
        return setting.reshape(())
    if block_size:
        return setting.repeat_interleave(block_size, axis).narrow(axis, 0, x.shape[axis])
    return setting.reshape(-1, *[1] * (x.ndim - 1 - axis % x.ndim))


def _stored(steps: Tensor, zero_point: Tensor | None, element: int, saturate: int = 1) -> Tensor:
    """A number of steps from zero, as the nearest value of the element type."""
    steps, shift = steps.to(steps.dtype.widened), 0 if zero_point is None else zero_point
    if dtype_of(element).is_floating_point:
        return cast(steps + shift, to=element, saturate=saturate)
    limits = ml_dtypes.iinfo(numpy_dtype(element))  # type: ignore[no-untyped-call]
    return (steps.round() + shift).clamp(int(limits.min), int(limits.max)).to(dtype_of(element))


@converts("QuantizeLinear", fixed="scale")
def quantize(
    x: Tensor,
    scale: Tensor,
    zero_point: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> Tensor:
    dtype = dtype_of(precision) if precision else scale.dtype
    steps = x.to(dtype) / _spread(scale, x, axis, block_size).to(dtype)
    if zero_point is None:
        return _stored(steps, None, output_dtype or TensorProto.UINT8, saturate)
    return _stored(
        steps, _spread(zero_point, x, axis, block_size), output_dtype or element_of(zero_point.dtype), saturate
    )


@converts("DequantizeLinear", fixed="scale")
def dequantize(
    x: Tensor,
    scale: Tensor,
    zero_point: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Tensor:
    steps = x.float() if zero_point is None else x.float() - _spread(zero_point, x, axis, block_size).float()
    return (steps * _spread(scale, x, axis, block_size)).to(dtype_of(output_dtype) if output_dtype else scale.dtype)


@converts("DynamicQuantizeLinear")
def dynamic_quantize(x: Tensor) -> tuple[Tensor, ...]:
    low, high = x.amin().clamp_max(0), x.amax().clamp_min(0)
    scale = bz.where(high == low, 1, (high - low) / 255)
    zero_point = _stored(-low / scale, None, TensorProto.UINT8)
    return quantize(x, scale, zero_point), scale, zero_point


def _by_row(setting: Tensor) -> Tensor:
    return setting[:, None] if setting.ndim == 1 and setting.numel() > 1 else setting


@converts("MatMulInteger")
def matmul_integer(a: Tensor, b: Tensor, a_zero: Tensor | None = None, b_zero: Tensor | None = None) -> Tensor:
    dtype = bz.float32 if a.is_floating_point() or b.is_floating_point() else bz.int32
    left = a.to(dtype) if a_zero is None else a.to(dtype) - _by_row(a_zero).to(dtype)
    return left @ (b.to(dtype) if b_zero is None else b.to(dtype) - b_zero.to(dtype))


@converts("ConvInteger", passes_on=conv)
def conv_integer(
    x: Tensor, weight: Tensor, x_zero: Tensor | None = None, weight_zero: Tensor | None = None, **sliding: Any
) -> Tensor:
    """Convolutions take only floats, and float64 holds these sums exactly."""
    x = x.double() if x_zero is None else x.double() - x_zero
    weight = weight.double() if weight_zero is None else weight.double() - _spread(weight_zero, weight, 0)
    return conv(x, weight, **sliding).int()


@converts("QLinearMatMul", fixed="a_scale b_scale scale")
def qlinear_matmul(
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor,
    scale: Tensor,
    zero: Tensor,
) -> Tensor:
    if zero.is_floating_point():
        raise NotImplementedError("onnx: QLinearMatMul is supported only for results that are integers.")
    steps = matmul_integer(a, b, a_zero, b_zero).float() * (_by_row(a_scale) * b_scale / scale)
    return _stored(steps, zero, element_of(zero.dtype))


@converts("QLinearConv", fixed="x_scale weight_scale scale", passes_on=conv)
def qlinear_conv(
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor,
    weight: Tensor,
    weight_scale: Tensor,
    weight_zero: Tensor,
    scale: Tensor,
    zero: Tensor,
    bias: Tensor | None = None,
    **sliding: Any,
) -> Tensor:
    sums = conv_integer(x, weight, x_zero, weight_zero, **sliding)
    sums = sums if bias is None else sums + by_channel(bias, sums)
    return _stored(sums * (x_scale * by_channel(weight_scale, sums) / scale), zero, element_of(zero.dtype))
