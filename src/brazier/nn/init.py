"""Fills tensors with starting values, in place and off the tape. Each function returns its tensor."""

from __future__ import annotations

import contextvars
import math
from typing import Any

import numpy as np

from brazier._autodiff.modes import no_grad
from brazier._core.errors import ShapeError
from brazier._tensor import creation, pointwise, random
from brazier._tensor.random import Generator
from brazier._tensor.tensor import Tensor

__all__ = [
    "calculate_gain",
    "constant_",
    "dirac_",
    "eye_",
    "kaiming_normal_",
    "kaiming_uniform_",
    "normal_",
    "ones_",
    "orthogonal_",
    "sparse_",
    "trunc_normal_",
    "uniform_",
    "xavier_normal_",
    "xavier_uniform_",
    "zeros_",
]

_LINEAR = ("linear", "sigmoid", *[f"conv{kind}{rank}d" for kind in ("", "_transpose") for rank in (1, 2, 3)])
_GAINS = {**dict.fromkeys(_LINEAR, 1.0), "tanh": 5 / 3, "relu": math.sqrt(2), "selu": 0.75}
#: Set by `utils.skip_init`, under which the functions that draw leave their tensor as it is.
_SKIPPING = contextvars.ContextVar("skipping", default=False)


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor on the weights' deviation that makes up for an activation. `param` is a leaky ReLU's slope."""
    if nonlinearity == "leaky_relu":
        return math.sqrt(2 / (1 + (0.01 if param is None else param) ** 2))
    if nonlinearity not in _GAINS:
        raise ValueError(f"calculate_gain: {nonlinearity!r} is not one of leaky_relu, {', '.join(_GAINS)}.")
    return _GAINS[nonlinearity]


def constant_(tensor: Tensor, val: float) -> Tensor:
    with no_grad():
        return tensor.fill_(val)


def zeros_(tensor: Tensor) -> Tensor:
    return constant_(tensor, 0)


def ones_(tensor: Tensor) -> Tensor:
    return constant_(tensor, 1)


def uniform_(tensor: Tensor, a: float = 0.0, b: float = 1.0, generator: Generator | None = None) -> Tensor:
    with no_grad():
        return tensor if _SKIPPING.get() else tensor.uniform_(a, b, generator=generator)


def normal_(tensor: Tensor, mean: float = 0.0, std: float = 1.0, generator: Generator | None = None) -> Tensor:
    with no_grad():
        return tensor if _SKIPPING.get() else tensor.normal_(mean, std, generator=generator)


def trunc_normal_(
    tensor: Tensor,
    mean: float = 0.0,
    std: float = 1.0,
    a: float = -2.0,
    b: float = 2.0,
    generator: Generator | None = None,
) -> Tensor:
    """A normal distribution, restricted to the values from `a` to `b`."""
    if std <= 0 or a >= b:
        raise ValueError(f"trunc_normal_: std must be positive and a below b, but std={std}, a={a} and b={b}.")
    if not (math.isfinite(mean) and math.isfinite(std) and a < b):  # No draw would ever be accepted.
        raise ValueError(f"trunc_normal_: mean and std must be finite, and no bound NaN, but got {mean, std, a, b}.")
    if _SKIPPING.get():
        return tensor
    low, high = (a - mean) / std, (b - mean) / std
    nearest = min(max(low, 0.0), high)
    # Rejection sampling. A wide range around the mean keeps over a third of normal draws. Any other is drawn from
    # uniformly, after cutting off the tail where the density is below exp(-18) of its peak.
    from_normal = low <= 0 <= high and high - low > 1
    reach = math.sqrt(nearest**2 + 36)
    options: dict[str, Any] = {"dtype": tensor.dtype.widened, "device": tensor.device, "generator": generator}
    result = creation.full_like(tensor, math.nan, dtype=tensor.dtype.widened)
    while (pending := result.isnan()).any():
        if from_normal:
            draw = random.randn(tensor.shape, **options)
            accepted = (draw >= low) & (draw <= high)
        else:
            draw = random.rand(tensor.shape, **options) * (min(high, reach) - max(low, -reach)) + max(low, -reach)
            accepted = random.rand(tensor.shape, **options) < ((nearest - draw) * (nearest + draw) / 2).exp()
        result = pointwise.where(pending & accepted, draw, result)
    with no_grad():
        return tensor.copy_((result * std + mean).clamp(a, b))


def _calculate_fan_in_and_fan_out(tensor: Tensor) -> tuple[int, int]:
    if tensor.ndim < 2:
        raise ShapeError(f"init: {tuple(tensor.shape)} has no fan in and fan out. A weight needs two dimensions.")
    outputs, inputs, *taps = tensor.shape
    return inputs * math.prod(taps), outputs * math.prod(taps)


def _xavier_deviation(tensor: Tensor, gain: float) -> float:
    return gain * math.sqrt(2 / max(sum(_calculate_fan_in_and_fan_out(tensor)), 1))


def _calculate_correct_fan(tensor: Tensor, mode: str) -> int:
    if mode not in ("fan_in", "fan_out"):
        raise ValueError(f'init: the mode must be "fan_in" or "fan_out", not {mode!r}.')
    return _calculate_fan_in_and_fan_out(tensor)[mode == "fan_out"]


def _kaiming_deviation(tensor: Tensor, slope: float, mode: str, nonlinearity: str) -> float:
    return calculate_gain(nonlinearity, slope) / math.sqrt(max(_calculate_correct_fan(tensor, mode), 1))


def xavier_uniform_(tensor: Tensor, gain: float = 1.0, generator: Generator | None = None) -> Tensor:
    """Uniform, with the variance `2 gain² / (fan_in + fan_out)`."""
    bound = math.sqrt(3) * _xavier_deviation(tensor, gain)
    return uniform_(tensor, -bound, bound, generator)


def xavier_normal_(tensor: Tensor, gain: float = 1.0, generator: Generator | None = None) -> Tensor:
    """Normal, with the variance `2 gain² / (fan_in + fan_out)`."""
    return normal_(tensor, 0.0, _xavier_deviation(tensor, gain), generator)


def kaiming_uniform_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    """Uniform, with the variance `gain² / fan`. `a` is the slope of the leaky ReLU."""
    bound = math.sqrt(3) * _kaiming_deviation(tensor, a, mode, nonlinearity)
    return uniform_(tensor, -bound, bound, generator)


def kaiming_normal_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    """Normal, with the variance `gain² / fan`. `a` is the slope of the leaky ReLU."""
    return normal_(tensor, 0.0, _kaiming_deviation(tensor, a, mode, nonlinearity), generator)


def eye_(tensor: Tensor) -> Tensor:
    if tensor.ndim != 2:
        raise ShapeError(f"eye_: the tensor is {tuple(tensor.shape)}, but must have two dimensions.")
    with no_grad():
        return tensor.copy_(creation.eye(*tensor.shape, device=tensor.device))


def dirac_(tensor: Tensor, groups: int = 1) -> Tensor:
    """The weight of a convolution that passes on as many of its input channels as it can."""
    if tensor.ndim not in (3, 4, 5) or tensor.shape[0] % groups:
        raise ShapeError(f"dirac_: {tuple(tensor.shape)} is not the weight of a convolution with {groups} groups.")
    outputs, inputs, *taps = tensor.shape
    centre = zeros_(tensor).detach()[(..., *[size // 2 for size in taps])]
    centre.copy_(creation.eye(outputs // groups, inputs, device=tensor.device).repeat(groups, 1))
    return tensor


def orthogonal_(tensor: Tensor, gain: float = 1, generator: Generator | None = None) -> Tensor:
    """Orthonormal rows or columns, whichever are fewer, with later dimensions flattened. The QR runs on the host."""
    if tensor.ndim < 2:
        raise ShapeError(f"orthogonal_: the tensor is {tuple(tensor.shape)}, but needs at least two dimensions.")
    if _SKIPPING.get():
        return tensor
    rows, columns = tensor.shape[0], math.prod(tensor.shape[1:])
    tall = (max(rows, columns), min(rows, columns))
    q, r = np.linalg.qr(
        random.randn(tall, dtype=tensor.dtype.widened, device=tensor.device, generator=generator).numpy()
    )
    q *= gain * np.sign(np.diagonal(r))  # QR's own choice of signs would bias the distribution.
    with no_grad():
        return tensor.copy_(creation.tensor((q.T if rows < columns else q).reshape(tensor.shape), device=tensor.device))


def sparse_(tensor: Tensor, sparsity: float, std: float = 0.01, generator: Generator | None = None) -> Tensor:
    """Normal, but for a random share `sparsity` of each column, which is zero."""
    if tensor.ndim != 2:
        raise ShapeError(f"sparse_: the tensor is {tuple(tensor.shape)}, but must have two dimensions.")
    if _SKIPPING.get():
        return tensor
    ranks = random.rand(tensor.shape, device=tensor.device, generator=generator).argsort(0)
    normal_(tensor, 0.0, std, generator).detach().masked_fill_(ranks < math.ceil(sparsity * tensor.shape[0]), 0)
    return tensor
