"""The functions of the layers that normalise."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from brazier._core.dtypes import finfo
from brazier._core.errors import DTypeError, ShapeError
from brazier._core.memo import Memo
from brazier._core.native import native
from brazier._ops import views
from brazier._ops.elementwise import cast, widen
from brazier._ops.layers import NORMALIZE, RUNNING_STATISTICS, fixed_normalize
from brazier._ops.promotion import require_floating
from brazier._ops.signature import device_mismatch
from brazier._ops.windows import Window, unfolded
from brazier._tensor.base import apply, require_tensor
from brazier._tensor.tensor import Tensor
from brazier._tensor.writes import overwrite


def _check_parameters(op: str, x: Tensor, shape: tuple[int, ...], *parameters: Tensor | None) -> None:
    given = x._spec
    if not given.dtype.is_floating_point:
        require_floating(op, x)
    for parameter in parameters:
        if parameter is None:
            continue
        require_tensor(op, parameter)
        spec = parameter._spec
        if spec.shape != shape:
            raise ShapeError(
                f"{op}: the input is {tuple(x.shape)}, so weights, biases and statistics must be {shape}, but one is "
                f"{tuple(parameter.shape)}. Make the layer's size match the input."
            )
        if spec.device is not given.device:
            raise device_mismatch(op, (given, spec))
        # As in PyTorch, float32 parameters may serve a half-precision input, and `rms_norm` takes any mix.
        if spec.dtype is not given.dtype and spec.dtype is not given.dtype.widened and op != "rms_norm":
            raise DTypeError(
                f"{op}: the input {tuple(given.shape)} is {given.dtype}, but a weight, bias or statistic {shape} is "
                f"{spec.dtype}. Convert the input with `.to({spec.dtype})`, or the layer with `.to({given.dtype})`."
            )


def _last_dims(op: str, x: Tensor, normalized_shape: Sequence[int], *parameters: Tensor | None) -> tuple[int, ...]:
    require_tensor(op, x)
    shape, last = x._spec.shape, tuple(normalized_shape)
    if not last or shape[-len(last) :] != last:
        raise ShapeError(
            f"{op}: the input is {tuple(shape)}, but must end with the normalized shape {last}. "
            "Move those dimensions last, or make the layer's size match the input."
        )
    _check_parameters(op, x, last, *parameters)
    return tuple(range(len(shape) - len(last), len(shape)))


def _channels(op: str, x: Tensor, *parameters: Tensor | None) -> int:
    require_tensor(op, x)
    shape = x._spec.shape
    if len(shape) < 2:
        raise ShapeError(f"{op}: the input is {tuple(shape)}, but must be (batch, channels, ...).")
    _check_parameters(op, x, shape[1:2], *parameters)
    return shape[1]


#: The op's attributes, by the shapes that have passed the checks.
_CHECKED: Memo[tuple[object, ...], tuple[tuple[int, ...], bool]] = Memo(1 << 10)
#: The same for `batch_norm`, with the number of channels.
_CHECKED_CHANNELS: Memo[tuple[object, ...], int] = Memo(1 << 10)


@native
def layer_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Zero mean and unit variance over the last dimensions, then scaled and shifted."""
    key = (
        tuple(normalized_shape),
        getattr(input, "_spec", 0),
        None if weight is None else getattr(weight, "_spec", 0),
        None if bias is None else getattr(bias, "_spec", 0),
    )
    attrs = _CHECKED.get(key) or _CHECKED.keep(key, (_last_dims("layer_norm", input, key[0], weight, bias), False))
    return apply(NORMALIZE, attrs, input, eps, 1.0 if weight is None else weight, 0.0 if bias is None else bias)


def rms_norm(
    input: Tensor, normalized_shape: Sequence[int], weight: Tensor | None = None, eps: float | None = None
) -> Tensor:
    """Divides by the root mean square over the last dimensions, then scales."""
    dims = _last_dims("rms_norm", input, normalized_shape, weight)
    x = input.to(input.dtype.widened)
    unit = x * ((x * x).mean(dims, True) + (finfo(x.dtype).eps if eps is None else eps)).rsqrt()
    return (unit if weight is None else unit * weight).to(input.dtype)


def group_norm(
    input: Tensor, num_groups: int, weight: Tensor | None = None, bias: Tensor | None = None, eps: float = 1e-5
) -> Tensor:
    """Normalises each group of channels of each sample of (batch, channels, ...), then scales and shifts by channel."""
    channels = _channels("group_norm", input, weight, bias)
    if num_groups < 1 or channels % num_groups:
        raise ShapeError(f"group_norm: the channels of {tuple(input.shape)} must divide into {num_groups} groups.")
    groups = (num_groups, channels // num_groups)
    aligned = (*groups, *[1] * (input.ndim - 2))
    gain, shift = 1.0 if weight is None else weight.view(aligned), 0.0 if bias is None else bias.view(aligned)
    attrs = (tuple(range(2, input.ndim + 1)), False)
    return apply(NORMALIZE, attrs, input.unflatten(1, groups), eps, gain, shift).flatten(1, 2)


@native
def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Normalises each channel of (batch, channels, ...).

    In training it uses the batch's statistics, and moves the running ones towards them. Otherwise it uses those.
    """
    try:
        key = (input._spec, running_mean._spec, running_var._spec, weight._spec, bias._spec)  # type: ignore[union-attr]
    except AttributeError:
        key = None
    if key not in _CHECKED_CHANNELS:
        if getattr(input, "shape", None) == (0,):
            return input.clone()
        channels = _channels("batch_norm", input, running_mean, running_var, weight, bias)
        if key is not None:
            _CHECKED_CHANNELS.keep(key, channels)
    elif not training:
        return apply(fixed_normalize, (), input, eps, weight, bias, running_mean, running_var)
    affine: tuple[Any, Any] = (1.0 if weight is None else weight, 0.0 if bias is None else bias)
    if (running_mean is None) != (running_var is None) or (running_mean is None and not training):
        raise ValueError("batch_norm: give both running_mean and running_var. Only training can do without them.")
    if not training:
        return apply(fixed_normalize, (), input, eps, *affine, running_mean, running_var)
    shape = tuple(input._spec.shape)
    dims, count = (0, *range(2, len(shape))), shape[0] * math.prod(shape[2:])
    if count == 1:
        raise ShapeError(
            f"batch_norm: training needs more than one value in each channel, but the input is {shape}. "
            "Use a larger batch, or `eval()`."
        )
    result = apply(NORMALIZE, (dims, True), input, eps, *affine)
    if running_mean is not None and running_var is not None and count:
        running = (running_mean, running_var)
        overwrite(running, RUNNING_STATISTICS, (dims,), (momentum,), (input, *running))
    return result


def instance_norm(
    input: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Normalises each channel of each sample of (batch, channels, ...), by its own statistics or the running ones."""
    _channels("instance_norm", input, running_mean, running_var, weight, bias)
    if not use_input_stats:
        if running_mean is None or running_var is None:
            raise ValueError("instance_norm: give running_mean and running_var, or pass `use_input_stats=True`.")
        return batch_norm(input, running_mean, running_var, weight, bias, eps=eps)
    if math.prod(input.shape[2:]) == 1:
        raise ShapeError(f"instance_norm: each channel of {tuple(input.shape)} has one value, but needs several.")
    dims, x = tuple(range(2, input.ndim)), widen(input.detach())
    for running, statistic in ((running_mean, Tensor.mean), (running_var, Tensor.var)):
        if running is not None and input.numel():
            running.data.mul_(1 - momentum).add_(statistic(x, dims).mean(0), alpha=momentum)
    return apply(NORMALIZE, (dims, True), input, eps, 1.0 if weight is None else weight, 0.0 if bias is None else bias)


def local_response_norm(input: Tensor, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0) -> Tensor:
    """Divides by `(k + alpha * m) ** beta`, where `m` is the mean square of `size` neighbouring channels."""
    if input.ndim < 3 or size < 1:
        raise ShapeError(
            f"local_response_norm: the input is {tuple(input.shape)} and the size is {size}. The input must be "
            "(batch, channels, length, ...), and the size positive."
        )
    require_floating("local_response_norm", input)
    if not input.numel():
        return input
    x = widen(input).transpose(1, -1)
    squares = views.pad(x * x, {x.ndim - 1: (size // 2, (size - 1) // 2)})
    means = unfolded(squares, [Window(size)], x.shape[-1:]).mean(-1)
    return cast(x / (k + alpha * means) ** beta, input.dtype).transpose(1, -1)
