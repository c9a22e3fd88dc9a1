"""Losses that ask scores or distances to be a margin apart."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

from brazier._core.errors import ShapeError
from brazier._ops.elementwise import cast, widen
from brazier._ops.indexing import take_along
from brazier._ops.promotion import require_floating, require_index, result_type
from brazier._tensor import creation
from brazier._tensor.autocasting import exempt
from brazier._tensor.indexing import check_range
from brazier._tensor.pointwise import where
from brazier._tensor.tensor import Tensor
from brazier.nn.functional._activations import logsigmoid
from brazier.nn.functional._distances import pairwise_distance
from brazier.nn.functional._losses import check_stretches, reduced, reduction_of


def _require_same_rank(op: str, **operands: Tensor) -> None:
    if len({x.ndim for x in operands.values()}) > 1:
        listed = ", ".join(f"{name} {tuple(x.shape)}" for name, x in operands.items())
        raise ShapeError(f"{op}: {listed} differ in their number of dimensions. Use `squeeze` or `unsqueeze`.")


@exempt()
def soft_margin_loss(
    input: Tensor, target: Tensor, size_average: bool | None = None, reduce: bool | None = None, reduction: str = "mean"
) -> Tensor:
    """`log(1 + exp(-target * input))`, for targets of 1 and -1."""
    reduction = reduction_of("soft_margin_loss", size_average, reduce, reduction)
    check_stretches("soft_margin_loss", input, target=target)
    return reduced(-logsigmoid(input * target), reduction)


@exempt()
def hinge_embedding_loss(
    input: Tensor,
    target: Tensor,
    margin: float = 1.0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """A distance where the target is 1, and how far it falls short of `margin` where the target is -1."""
    reduction = reduction_of("hinge_embedding_loss", size_average, reduce, reduction)
    return reduced(where(target != 1, (margin - input).clamp_min(0), 0) + where(target != -1, input, 0), reduction)


@exempt()
def margin_ranking_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Asks that `input1` lead by `margin` where the target is 1, and that `input2` do so where it is -1."""
    reduction = reduction_of("margin_ranking_loss", size_average, reduce, reduction)
    _require_same_rank("margin_ranking_loss", input1=input1, input2=input2, target=target)
    return reduced((float(margin) - target * (input1 - input2)).clamp_min(0), reduction)


@exempt()
def cosine_embedding_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """One minus the cosine of two rows where the target is 1, and the cosine's excess over `margin` where it is -1."""
    op = "cosine_embedding_loss"
    reduction = reduction_of(op, size_average, reduce, reduction)
    if target.ndim > 1 or not input1.ndim == input2.ndim == target.ndim + 1:
        raise ShapeError(
            f"{op}: the inputs are {tuple(input1.shape)} and {tuple(input2.shape)}, and the target is "
            f"{tuple(target.shape)}. They must be ([batch,] features) and ([batch])."
        )
    a, b = widen(input1), widen(input2)
    cosine = (a * b).sum(-1) / (((a * a).sum(-1) + 1e-12) * ((b * b).sum(-1) + 1e-12)).sqrt()
    result = reduced(where(target == 1, 1 - cosine, where(target == -1, (cosine - margin).clamp_min(0), 0)), reduction)
    dtype = result_type(input1, input2)
    return cast(result, dtype) if dtype.is_floating_point else result


def triplet_margin_with_distance_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    *,
    distance_function: Callable[[Tensor, Tensor], Tensor] | None = None,
    margin: float = 1.0,
    swap: bool = False,
    reduction: str = "mean",
) -> Tensor:
    """Asks that the negative be `margin` further from the anchor than the positive is.

    With `swap`, the negative's distance is that from the nearer of the other two.
    """
    op = "triplet_margin_loss"
    reduction = reduction_of(op, None, None, reduction)
    _require_same_rank(op, anchor=anchor, positive=positive, negative=negative)
    if margin <= 0:
        raise ValueError(f"{op}: the margin must be positive, but is {margin}.")
    distance = distance_function or pairwise_distance
    near, far = distance(anchor, positive), distance(anchor, negative)
    if swap:
        far = far.minimum(distance(positive, negative))
    return reduced((margin + near - far).clamp_min(0), reduction)


@exempt()
def triplet_margin_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: float = 1.0,
    p: float = 2,
    eps: float = 1e-6,
    swap: bool = False,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`triplet_margin_with_distance_loss` for `pairwise_distance`."""
    reduction = reduction_of("triplet_margin_loss", size_average, reduce, reduction)
    distance = functools.partial(pairwise_distance, p=p, eps=eps)
    return triplet_margin_with_distance_loss(
        anchor, positive, negative, distance_function=distance, margin=margin, swap=swap, reduction=reduction
    )


def _score_rows(op: str, input: Tensor, target: Tensor, fits: bool, expected: str) -> Tensor:
    require_floating(op, input)
    require_index(op, target)
    if input.ndim > 2 or not fits:
        raise ShapeError(
            f"{op}: the input is {tuple(input.shape)} and the target is {tuple(target.shape)}. "
            f"They must be ([batch,] classes) and {expected}."
        )
    return widen(input if input.ndim == 2 else input.view(1, -1))


@exempt()
def multi_margin_loss(
    input: Tensor,
    target: Tensor,
    p: int = 1,
    margin: float = 1.0,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Asks that the target class lead each other class by `margin`. The shortfalls are raised to the power `p`."""
    op = "multi_margin_loss"
    reduction = reduction_of(op, size_average, reduce, reduction)
    if p not in (1, 2):
        raise ValueError(f"{op}: p must be 1 or 2, not {p}.")
    scores = _score_rows(op, input, target, target.numel() == math.prod(input.shape[:-1]), "([batch])")
    count, classes = scores.shape[1], target.view(scores.shape[0], 1)
    if weight is not None and weight.shape != (count,):
        raise ShapeError(f"{op}: the weight is {tuple(weight.shape)}, but must be ({count},), one for each class.")
    check_range(op, target, count)
    shortfalls = (margin - take_along(scores, classes, 1, op) + scores).relu() ** p
    losses = where(creation.arange(count, device=input.device) == classes, 0, shortfalls).mean(1)
    if weight is not None:
        losses = losses * weight.index_select(0, classes.flatten())
    return cast(reduced(losses.view(target.shape), reduction), input.dtype)


@exempt()
def multilabel_margin_loss(
    input: Tensor, target: Tensor, size_average: bool | None = None, reduce: bool | None = None, reduction: str = "mean"
) -> Tensor:
    """Asks that each target class lead each other class by 1. A row of `target` lists classes up to its first -1."""
    op = "multilabel_margin_loss"
    reduction = reduction_of(op, size_average, reduce, reduction)
    scores = _score_rows(op, input, target, target.numel() == input.numel(), "the same")
    count, listed = scores.shape[1], target.view(scores.shape)
    check_range(op, target, count, ignored=-1)
    counts = (listed < 0).cumsum(1) == 0
    classes = where(counts, listed, 0)
    is_other = creation.zeros_like(classes).scatter_add(1, classes, cast(counts, classes.dtype)) == 0
    shortfalls = (1 - take_along(scores, classes, 1, op).unsqueeze(2) + scores.unsqueeze(1)).relu()
    losses = where(counts.unsqueeze(2) & is_other.unsqueeze(1), shortfalls, 0).sum((1, 2)) / count
    return cast(reduced(losses.view(input.shape[:-1]), reduction), input.dtype)
