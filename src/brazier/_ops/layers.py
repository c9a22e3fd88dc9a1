"""Coarse ops for common layers. Recording one of these costs what recording an addition does.

Their gradients recompute cheap statistics instead of saving them. When both passes are in one trace, the planner
sees that it has computed them already.
"""

from __future__ import annotations

import math
from typing import Any, ClassVar

from brazier._core.shapes import Shape, numel
from brazier._ops.arithmetic import maximum
from brazier._ops.elementwise import Gradients, cast, where, widen
from brazier._ops.op import Call, Input, Op, Operand, Result
from brazier._ops.promotion import require_floating
from brazier._ops.reductions import Dims, mean_over, sum_over
from brazier._ops.transcendental import exp, normal_cdf, normal_density, rsqrt, sigmoid, tanh
from brazier._ops.views import narrow, reshape, sum_to


class Activation(Op):
    saves: ClassVar[tuple[tuple[int, ...], ...]] = ((0,),)

    def infer(self, x: Any, *attrs: Any) -> Result:
        require_floating(self.name, x)
        return x.shape, x.dtype


class Gelu(Activation):
    _SLOPE, _CUBIC = math.sqrt(2 / math.pi), 0.044715

    def _tanh(self, x: Operand) -> Any:
        return tanh(self._SLOPE * (x + self._CUBIC * (x * x * x)))

    def decompose(self, x: Operand, approximate: bool) -> Any:
        wide = widen(x)
        return cast(0.5 * wide * (1 + self._tanh(wide)) if approximate else wide * normal_cdf(wide), x.dtype)

    def gradient(self, call: Call, grad: Operand, approximate: bool) -> Gradients:
        """The gate is built from `-x`, so that the planner does not store that of the forward pass."""
        x = widen(call.inputs[0])
        if not approximate:
            return (grad * (1 - normal_cdf(-x) + x * normal_density(x)),)
        gate = -self._tanh(-x)
        density = (1 - gate * gate) * (0.5 * self._SLOPE + 1.5 * self._SLOPE * self._CUBIC * (x * x))
        return (grad * (0.5 * (1 + gate) + x * density),)


class Silu(Activation):
    def decompose(self, x: Operand) -> Any:
        wide = widen(x)
        return cast(wide / (1 + exp(-wide)), x.dtype)

    def gradient(self, call: Call, grad: Operand) -> Gradients:
        x = widen(call.inputs[0])
        gate = sigmoid(x)
        return (grad * (gate * (1 + x * (1 - gate))),)


class Hardtanh(Activation):
    """`hardtanh(x, low, high)`, for limits that are numbers."""

    saves = ((0, 1, 2),)

    def decompose(self, x: Operand, low: Input, high: Input) -> Any:
        raised = where(x < low, low, x)  # Each of these is one instruction on x86, and lets a NaN pass.
        return where(raised > high, high, raised)

    def gradient(self, call: Call, grad: Operand) -> Gradients:
        x, low, high = call.inputs
        return where((widen(x) <= low) | (widen(x) >= high), 0, grad), None, None  # PyTorch does not round the limits.


def _moments(x: Operand, dims: Dims) -> tuple[Any, Any]:
    """The mean and the biased variance, widened. They take two passes: one would cancel when the mean is large."""
    wide = widen(x)
    if x.dtype.is_half and 0 in dims and 0 not in x.shape:
        # A batch is too large for any cache. Measured from one of its elements, it cancels less than `x` is rounded.
        origin = wide
        for dim in dims:
            origin = narrow(origin, dim, x.shape[dim] // 2 if isinstance(x.shape[dim], int) else 0, 1)
        mean, squares = mean_over(wide - origin, dims), mean_over((wide - origin) * (wide - origin), dims)
        return origin + mean, maximum(squares - mean * mean, 0)
    mean = mean_over(wide, dims)
    centred = wide - mean
    return mean, mean_over(centred * centred, dims)


def _aligned(parameter: Operand, x: Any, per_channel: bool) -> Any:
    shape: Shape = (parameter.shape[0], *[1] * (len(x.shape) - 2)) if per_channel else parameter.shape
    return reshape(widen(parameter), shape)


class Normalize(Op):
    """`normalize(x, eps, weight, bias)`: zero mean and unit variance over `dims`, then scaled and shifted.

    The weight and bias belong to the last dimensions or, with `per_channel`, to the second. Either may be a number.
    """

    saves = ((0, 1, 2), (), (0, 1), ())

    def infer(self, x: Any, eps: Any, weight: Any, bias: Any, dims: Dims, per_channel: bool) -> Result:
        require_floating("batch_norm" if per_channel else "layer_norm", x)
        return x.shape, x.dtype

    def decompose(self, x: Operand, eps: Input, weight: Input, bias: Input, dims: Dims, per_channel: bool) -> Any:
        mean, variance = _moments(x, dims)
        weight, bias = (_parameter(p, x, per_channel) for p in (weight, bias))
        return cast((widen(x) - mean) * rsqrt(variance + eps) * weight + bias, x.dtype)

    def gradient(self, call: Call, grad: Operand, dims: Dims, per_channel: bool) -> Gradients:
        x, eps, weight, bias = call.inputs
        mean, variance = _moments(x, dims)
        scale, grad = rsqrt(variance + eps), widen(grad)
        unit = (widen(x) - mean) * scale
        gain, count = _parameter(weight, x, per_channel), numel(x.shape[dim] for dim in dims)
        if per_channel and 1 not in dims:  # The weight is constant over `dims`, so its sums serve the input too.
            by_x = (grad - sum_over(grad, dims) / count - unit * (sum_over(grad * unit, dims) / count)) * (scale * gain)
        else:
            scaled = grad * gain
            by_x = (scaled - mean_over(scaled, dims) - unit * mean_over(scaled * unit, dims)) * scale
        by_weight, by_bias = (
            reshape(sum_to(term, _aligned(p, x, per_channel).shape), p.shape) if needed else None
            for term, p, needed in zip((grad * unit, grad), (weight, bias), call.needs[2:], strict=True)
        )
        return by_x, None, by_weight, by_bias


def _parameter(parameter: Input, x: Any, per_channel: bool) -> Any:
    return _aligned(parameter, x, per_channel) if isinstance(parameter, Operand) and not parameter.weak else parameter


class RunningStatistics(Op):
    """`running_statistics(momentum, x, mean, variance)`: batch norm's averages after one more batch."""

    returns_list = True
    differentiable = False

    def infer(self, momentum: Any, x: Any, mean: Any, variance: Any, dims: Dims) -> list[Result]:
        return [(mean.shape, mean.dtype), (variance.shape, variance.dtype)]

    def decompose(self, momentum: Input, x: Operand, mean: Operand, variance: Operand, dims: Dims) -> Any:
        count = numel(x.shape[dim] for dim in dims)
        batch_mean, biased = _moments(x, dims)
        pairs = ((mean, batch_mean), (variance, biased * count / (count - 1)))
        return [cast(widen(old) * (1 - momentum) + reshape(new, old.shape) * momentum, old.dtype) for old, new in pairs]


class FixedNormalize(Op):
    """`fixed_normalize(x, eps, weight, bias, mean, variance)`: batch norm with given statistics."""

    def infer(self, x: Any, *operands: Any) -> Result:
        require_floating("batch_norm", x)
        return x.shape, x.dtype

    def decompose(self, x: Operand, eps: Input, *parameters: Input) -> Any:
        weight, bias, mean, variance = (_parameter(p, x, per_channel=True) for p in parameters)
        return cast((widen(x) - mean) * (rsqrt(variance + eps) * weight) + bias, x.dtype)


GELU = Gelu("gelu")
silu = Silu("silu")
hardtanh = Hardtanh("hardtanh")
NORMALIZE = Normalize("normalize")
RUNNING_STATISTICS = RunningStatistics("running_statistics")
fixed_normalize = FixedNormalize("fixed_normalize")
