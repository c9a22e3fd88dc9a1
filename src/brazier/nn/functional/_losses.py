"""Losses. `reduction` is "mean", "sum", or "none" for the loss of each element."""

from __future__ import annotations

import warnings

from brazier._core.dtypes import promote_types
from brazier._core.errors import ShapeError
from brazier._core.shapes import broadcast_shapes
from brazier._ops.indexing import take_along
from brazier._ops.losses import CROSS_ENTROPY
from brazier._ops.promotion import require_floating, require_index
from brazier._tensor import pointwise
from brazier._tensor.base import apply, require_tensor
from brazier._tensor.indexing import check_range
from brazier._tensor.tensor import Tensor


def reduction_of(op: str, size_average: bool | None, reduce: bool | None, reduction: str) -> str:
    """`size_average` and `reduce` are an older way to choose the reduction, and take precedence."""
    if size_average is not None or reduce is not None:
        return "none" if reduce is False else "sum" if size_average is False else "mean"
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f'{op}: the reduction must be "mean", "sum" or "none", not {reduction!r}.')
    return reduction


def _reduced(losses: Tensor, reduction: str, weights: Tensor | None = None) -> Tensor:
    if reduction == "mean":
        return losses.mean() if weights is None else losses.sum() / weights.sum()
    return losses.sum() if reduction == "sum" else losses


def _check_scores(op: str, input: Tensor, target: Tensor, weight: Tensor | None) -> None:
    require_tensor(op, target)
    require_floating(op, input)
    if not input._spec.shape:
        raise ShapeError(f"{op}: the input has no dimensions, but must be (classes,) or (batch, classes, ...).")
    if weight is not None and weight.shape != input.shape[:2][-1:]:
        raise ShapeError(
            f"{op}: the weight is {tuple(weight.shape)}, but needs one entry for each class of {tuple(input.shape)}."
        )


def _by_class(x: Tensor, weight: Tensor | None) -> Tensor:
    return x if weight is None else x * weight.view(-1, *[1] * (x.ndim - 2))


def _negative_log_likelihood(
    op: str, logs: Tensor, target: Tensor, weight: Tensor | None, ignored: int, reduction: str, smoothing: float = 0.0
) -> Tensor:
    require_index(op, target)
    expected = (logs.shape[0], *logs.shape[2:])
    if target.shape != expected:
        raise ShapeError(
            f"{op}: the input is {tuple(logs.shape)}, so the target must be {expected}, not {tuple(target.shape)}. "
            "The classes go in dimension 1: flatten or transpose the input to put them there."
        )
    check_range(op, target, logs.shape[1], ignored=ignored)
    counts = target.long() != ignored
    classes = pointwise.where(counts, target, 0).unsqueeze(1)
    weighted = _by_class(logs, weight)
    losses = -take_along(weighted, classes, 1, op).squeeze(1)
    if smoothing:
        losses = (1 - smoothing) * losses - smoothing * weighted.mean(1)
    shares = counts if weight is None else weight[classes.squeeze(1).long()] * counts
    return _reduced(pointwise.where(counts, losses, 0), reduction, shares)


def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Minus the log-probability of each target class, for an input of (classes,) or (batch, classes, ...)."""
    reduction = reduction_of("nll_loss", size_average, reduce, reduction)
    _check_scores("nll_loss", input, target, weight)
    if input.ndim == 1:
        return nll_loss(input[None], target.flatten(), weight, None, ignore_index, None, reduction).view(())
    logs = input.to(input.dtype.widened)
    return _negative_log_likelihood("nll_loss", logs, target, weight, ignore_index, reduction).to(input.dtype)


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """For logits of (classes,) or (batch, classes, ...). The target is class indices, or probabilities like the input.

    With indices, the mean is over the weights of the targets that are not `ignore_index`.
    """
    op = "cross_entropy"
    reduction = reduction_of(op, size_average, reduce, reduction)
    _check_scores(op, input, target, weight)
    if not 0 <= label_smoothing <= 1:
        raise ValueError(f"{op}: label_smoothing must lie from 0 to 1, but is {label_smoothing}.")
    require_tensor("cross_entropy", input)
    require_tensor("cross_entropy", target)
    shape = input._spec.shape
    is_soft = target._spec.dtype.is_floating_point and target._spec.shape == shape
    if len(shape) == 1:
        batch = (input[None], target[None] if is_soft else target.flatten())
        return cross_entropy(*batch, weight, None, ignore_index, None, reduction, label_smoothing).view(())
    if not is_soft and weight is None and not label_smoothing:
        require_index(op, target)
        check_range(op, target, shape[1], ignored=ignore_index)
        return apply(CROSS_ENTROPY, (ignore_index, reduction), input, target)
    logs = input.log_softmax(1, input.dtype.widened)
    if not is_soft:
        return _negative_log_likelihood(op, logs, target, weight, ignore_index, reduction, label_smoothing).to(
            input.dtype
        )
    if ignore_index >= 0:
        raise ValueError(f"{op}: ignore_index needs class indices as the target, not probabilities.")
    smoothed = target * (1 - label_smoothing) + label_smoothing / shape[1] if label_smoothing else target
    losses = -_by_class(logs * smoothed, weight).sum(1)
    return _reduced(losses, reduction).to(promote_types(input.dtype, target.dtype))


def _difference(op: str, input: Tensor, target: Tensor, weight: Tensor | None) -> Tensor:
    require_tensor(op, target)
    if weight is not None and weight.shape != input.shape:
        raise ShapeError(f"{op}: the weight is {tuple(weight.shape)}, but must be {tuple(input.shape)} like the input.")
    if input.shape != target.shape:
        shape = broadcast_shapes(op, input.shape, target.shape)
        warnings.warn(
            f"{op}: the input {tuple(input.shape)} and the target {tuple(target.shape)} are broadcast to {shape}, "
            "which is rarely meant. Give them one shape.",
            stacklevel=3,
        )
    return input - target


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
    losses = _difference("mse_loss", input, target, weight).square()
    return _reduced(losses if weight is None else losses * weight, reduction, weight)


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
    losses = _difference("l1_loss", input, target, weight).abs()
    return _reduced(losses if weight is None else losses * weight, reduction, weight)
