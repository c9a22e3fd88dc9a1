"""Activations, softmax and dropout."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import brazier as bz
from brazier import Tensor
from brazier.nn import functional as F
from brazier.onnx._operators.registry import converts, one
from brazier.onnx._operators.shapes import flatten

if TYPE_CHECKING:
    from brazier.onnx._program import Frame

converts("Relu")(bz.relu)
converts("Sigmoid")(bz.sigmoid)
converts("Tanh")(bz.tanh)
converts("Celu")(F.celu)
converts("Elu")(F.elu)
converts("Gelu")(F.gelu)
converts("HardSwish")(F.hardswish)
converts("Mish")(F.mish)
converts("Softplus")(F.softplus)
converts("Softsign")(F.softsign)


@converts("HardSigmoid")
def hard_sigmoid(x: Tensor, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    return (x * alpha + beta).clamp(0, 1)


@converts("LeakyRelu")
def leaky_relu(x: Tensor, alpha: float = 0.01) -> Tensor:
    return F.leaky_relu(x, alpha)


@converts("ThresholdedRelu")
def thresholded_relu(x: Tensor, alpha: float = 1.0) -> Tensor:
    return bz.where(x > alpha, x, 0)


@converts("Selu")
def selu(x: Tensor, *, alpha: float = 1.6732632423543772, gamma: float = 1.0507009873554805) -> Tensor:
    return gamma * F.elu(x, alpha)


@converts("PRelu", since=7)
def prelu(x: Tensor, slope: Tensor) -> Tensor:
    return bz.where(x < 0, x * slope, x)


@converts("PRelu")
def prelu_by_channel(x: Tensor, slope: Tensor) -> Tensor:
    return prelu(x, slope.reshape(-1, *[1] * (x.ndim - 2)) if slope.ndim == 1 else slope)


@converts("Shrink")
def shrink(x: Tensor, *, bias: float = 0.0, lambd: float = 0.5) -> Tensor:
    return bz.where(x < -lambd, x + bias, bz.where(x > lambd, x - bias, 0)).to(x.dtype)


def log_softmax(x: Tensor, axis: int) -> Tensor:
    """ONNX asks for relative accuracy even near 0. So the peak's 1 is kept out of the sum, where it would swamp it."""
    if not x.numel():
        return x
    wide = x.to(x.dtype.widened)
    shifted = wide - wide.detach().amax(axis, keepdim=True)
    peaks = (shifted == 0).to(wide.dtype)
    rest = (shifted.exp() - peaks).sum(axis, keepdim=True) + (peaks.sum(axis, keepdim=True) - 1)
    return (shifted - rest.log1p()).to(x.dtype)


def _hardmax(x: Tensor, axis: int) -> Tensor:
    return bz.zeros_like(x).scatter(axis, x.argmax(axis, keepdim=True), 1)


def _register_along_axis(op: str, function: Callable[[Tensor, int], Tensor]) -> None:
    @converts(op)
    def from_axis_on(x: Tensor, *, axis: int = 1) -> Tensor:
        return function(x, -1) if axis in (-1, x.ndim - 1) else function(flatten(x, axis=axis), 1).reshape(x.shape)

    @converts(op, since=13)
    def along_axis(x: Tensor, *, axis: int = -1) -> Tensor:
        return function(x, axis)


_register_along_axis("Softmax", bz.softmax)
_register_along_axis("LogSoftmax", log_softmax)
_register_along_axis("Hardmax", _hardmax)


@converts("Dropout", since=7, reads="ratio training_mode")
def dropout(
    x: Tensor,
    ratio: Any = None,
    training_mode: Any = False,
    *,
    generator: bz.Generator | None = None,
    outputs: int,
    frame: Frame,
) -> Any:
    ratio = 0.5 if ratio is None else one(ratio)
    if not one(training_mode) or not ratio:
        return x if outputs == 1 else (x, bz.ones_like(x, dtype=bz.bool))
    kept = bz.rand(x.shape, generator=generator, device=frame.device) >= ratio
    return x * kept / (1 - ratio), kept


@converts("Dropout")
def dropout_unless_test(x: Tensor, *, ratio: float = 0.5, is_test: int = 0, outputs: int, frame: Frame) -> Any:
    return dropout(x, ratio, not is_test, outputs=outputs, frame=frame)
