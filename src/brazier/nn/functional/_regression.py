"""Losses between predicted and true numbers."""

from __future__ import annotations

import math
import warnings

from brazier._core.errors import ShapeError
from brazier._core.shapes import broadcast_shapes
from brazier._ops.elementwise import cast, widen
from brazier._ops.promotion import require_floating
from brazier._tensor import creation
from brazier._tensor.autocasting import exempt
from brazier._tensor.base import require_tensor
from brazier._tensor.pointwise import where
from brazier._tensor.tensor import Tensor
from brazier.nn.functional._losses import reduced, reduction_of


def difference(op: str, input: Tensor, target: Tensor, weight: Tensor | None = None) -> Tensor:
    require_tensor(op, target)
    if weight is not None and weight.shape != input.shape:
        raise ShapeError(f"{op}: the weight is {tuple(weight.shape)}, but must be {tuple(input.shape)} like the input.")
    if input.shape != target.shape:
        shape = broadcast_shapes(op, input.shape, target.shape)
        warnings.warn(
            f"{op}: the input {tuple(input.shape)} and the target {tuple(target.shape)} are broadcast to {shape}, "
            "which is rarely meant. Give them one shape.",
            stacklevel=4,
        )
    return input - target


@exempt()
def mse_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """The squared difference."""
    reduction = reduction_of("mse_loss", size_average, reduce, reduction)
    losses = difference("mse_loss", input, target, weight).square()
    return reduced(losses if weight is None else losses * weight, reduction, weight)


@exempt()
def l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """The absolute difference."""
    reduction = reduction_of("l1_loss", size_average, reduce, reduction)
    losses = difference("l1_loss", input, target, weight).abs()
    return reduced(losses if weight is None else losses * weight, reduction, weight)


def _huber(op: str, gap: Tensor, delta: float) -> Tensor:
    require_floating(op, gap)
    x = widen(gap)
    return where(x.abs() < delta, 0.5 * x * x, delta * (x.abs() - 0.5 * delta))


@exempt()
def huber_loss(
    input: Tensor, target: Tensor, reduction: str = "mean", delta: float = 1.0, weight: Tensor | None = None
) -> Tensor:
    """Half the squared difference up to `delta`, and a straight line beyond."""
    reduction = reduction_of("huber_loss", None, None, reduction)
    if delta <= 0:
        raise ValueError(f"huber_loss: delta must be positive, but is {delta}.")
    gap = difference("huber_loss", input, target, weight)
    losses = _huber("huber_loss", gap, delta)
    return cast(reduced(losses if weight is None else losses * weight, reduction), gap.dtype)


@exempt()
def smooth_l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    beta: float = 1.0,
) -> Tensor:
    """`huber_loss` divided by its `delta`, here called `beta`. At 0 it is `l1_loss`."""
    reduction = reduction_of("smooth_l1_loss", size_average, reduce, reduction)
    if beta < 0:
        raise ValueError(f"smooth_l1_loss: beta cannot be negative, but is {beta}.")
    gap = difference("smooth_l1_loss", input, target)
    return cast(reduced(_huber("smooth_l1_loss", gap, beta) / beta if beta else gap.abs(), reduction), gap.dtype)


@exempt()
def poisson_nll_loss(
    input: Tensor,
    target: Tensor,
    log_input: bool = True,
    full: bool = False,
    size_average: bool | None = None,
    eps: float = 1e-8,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """For counts with the rate `input` or `exp(input)`. `full` adds Stirling's estimate of `log(target!)`."""
    reduction = reduction_of("poisson_nll_loss", size_average, reduce, reduction)
    losses = input.exp() - target * input if log_input else input - target * (input + eps).log()
    if full:
        counts = where(target <= 1, 1, target)
        stirling = counts * counts.log() - counts + 0.5 * (2 * math.pi * counts).log()
        losses = losses + cast(where(target <= 1, 0, stirling), losses.dtype)
    return reduced(losses, reduction)


def gaussian_nll_loss(
    input: Tensor, target: Tensor, var: Tensor | float, full: bool = False, eps: float = 1e-6, reduction: str = "mean"
) -> Tensor:
    """For a normal distribution with the mean `input`. `full` adds its constant. A negative variance gives NaN."""
    reduction = reduction_of("gaussian_nll_loss", None, None, reduction)
    if not isinstance(var, Tensor):
        if var < 0:
            raise ValueError(f"gaussian_nll_loss: the variance cannot be negative, but is {var}.")
        var = var * creation.ones_like(input)
    elif var.shape != input.shape and var.shape == input.shape[:-1]:
        var = var.unsqueeze(-1)
    if var.ndim != input.ndim or any(size not in (1, room) for size, room in zip(var.shape, input.shape, strict=True)):
        raise ShapeError(
            f"gaussian_nll_loss: the variance is {tuple(var.shape)}, but must be {tuple(input.shape)} like the input, "
            "with 1 in the dimensions that it is shared along."
        )
    # The floor changes the variance's value but not its gradient, so that a small one can still grow.
    var = where(var < 0, math.nan, var.detach().clamp_min(eps)) + (var - var.detach())
    losses = 0.5 * (var.log() + (input - target).square() / var)
    return reduced(losses + 0.5 * math.log(2 * math.pi) if full else losses, reduction)
