"""Losses over classes, and what all losses share. `reduction` is "mean", "sum", or "none" to keep each loss."""

from __future__ import annotations

import operator

from brazier._core.dtypes import promote_types
from brazier._core.errors import ShapeError
from brazier._core.memo import Memo
from brazier._core.shapes import broadcasts_to
from brazier._ops.elementwise import cast, widen
from brazier._ops.indexing import take_along
from brazier._ops.losses import CROSS_ENTROPY
from brazier._ops.promotion import require_floating, require_index
from brazier._tensor import pointwise
from brazier._tensor.autocasting import exempt
from brazier._tensor.base import apply, require_tensor
from brazier._tensor.indexing import check_range
from brazier._tensor.tensor import Tensor
from brazier.nn.functional._activations import logsigmoid
from brazier.nn.functional._linear import linear


def reduction_of(op: str, size_average: bool | None, reduce: bool | None, reduction: str) -> str:
    """`size_average` and `reduce` are an older way to choose the reduction, and take precedence."""
    if size_average is not None or reduce is not None:
        if isinstance(size_average, Tensor) or isinstance(reduce, Tensor):
            raise TypeError(
                f"{op}: size_average and reduce are bools, not tensors. Make a loss layer first and then call it, "
                "and pass a weight by its keyword."
            )
        reduces, averages = (flag is None or flag for flag in (reduce, size_average))
        return "none" if not reduces else "mean" if averages else "sum"
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f'{op}: the reduction must be "mean", "sum" or "none", not {reduction!r}.')
    return reduction


def reduced(losses: Tensor, reduction: str, weights: Tensor | None = None) -> Tensor:
    if reduction == "mean":
        return losses.mean() if weights is None else losses.sum() / weights.sum()
    return losses.sum() if reduction == "sum" else losses


def check_stretches(op: str, input: Tensor, **factors: Tensor | None) -> None:
    """A factor that enlarged the input would count each loss several times."""
    for name, x in factors.items():
        if isinstance(x, Tensor) and not broadcasts_to(x.shape, input.shape):
            raise ShapeError(
                f"{op}: the {name} is {tuple(x.shape)}, but must broadcast to the input's {tuple(input.shape)}. "
                "Use `squeeze` or `view_as`."
            )


def _check_scores(op: str, input: Tensor, target: Tensor, weight: Tensor | None) -> None:
    require_tensor(op, input)
    require_tensor(op, target)
    require_floating(op, input._spec)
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
    return reduced(pointwise.where(counts, losses, 0), reduction, shares)


@exempt()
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


#: The number of classes, by the arguments that have passed the checks.
_CHECKED: Memo[object, int] = Memo(1 << 10)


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
    op, ignore_index = "cross_entropy", operator.index(ignore_index)
    is_plain = weight is None and not label_smoothing and size_average is None and reduce is None
    key = (getattr(input, "_spec", 0), getattr(target, "_spec", 0), reduction) if is_plain else None
    if classes := _CHECKED.get(key):
        check_range(op, target, classes, ignored=ignore_index)
        return apply(CROSS_ENTROPY, (reduction,), input, target, ignore_index)
    reduction = reduction_of(op, size_average, reduce, reduction)
    _check_scores(op, input, target, weight)
    if not 0 <= label_smoothing <= 1:
        raise ValueError(f"{op}: label_smoothing must lie from 0 to 1, but is {label_smoothing}.")
    shape = input._spec.shape
    is_soft = target._spec.dtype.is_floating_point and target._spec.shape == shape
    if len(shape) == 1:
        batch = (input[None], target[None] if is_soft else target.flatten())
        return cross_entropy(*batch, weight, None, ignore_index, None, reduction, label_smoothing).view(())
    if not is_soft and weight is None and not label_smoothing:
        require_index(op, target)
        check_range(op, target, shape[1], ignored=ignore_index)
        if is_plain:
            _CHECKED.keep(key, shape[1])
        return apply(CROSS_ENTROPY, (reduction,), input, target, ignore_index)
    return _composed_cross_entropy(input, target, weight, ignore_index, reduction, label_smoothing, is_soft)


@exempt()
def _composed_cross_entropy(
    input: Tensor, target: Tensor, weight: Tensor | None, ignored: int, reduction: str, smoothing: float, is_soft: bool
) -> Tensor:
    op, logs = "cross_entropy", input.log_softmax(1, input.dtype.widened)
    if not is_soft:
        return _negative_log_likelihood(op, logs, target, weight, ignored, reduction, smoothing).to(input.dtype)
    if ignored >= 0:
        raise ValueError(f"{op}: ignore_index needs class indices as the target, not probabilities.")
    smoothed = target * (1 - smoothing) + smoothing / input.shape[1] if smoothing else target
    losses = -_by_class(logs * smoothed, weight).sum(1)
    return reduced(losses, reduction).to(promote_types(input.dtype, target.dtype))


def linear_cross_entropy(
    input: Tensor,
    linear_weight: Tensor,
    target: Tensor,
    *,
    linear_bias: Tensor | None = None,
    weight: Tensor | None = None,
    reduction: str = "mean",
    ignore_index: int | None = None,
    label_smoothing: float = 0.0,
    options: object = None,
) -> Tensor:
    """`cross_entropy` of a linear layer's result, for a weight of (classes, ..., features)."""
    if options is not None:
        raise NotImplementedError("linear_cross_entropy: there is no chunked form to configure. Pass `options=None`.")
    bias = None if linear_bias is None else linear_bias.flatten()
    logits = linear(input, linear_weight.flatten(0, -2), bias).unflatten(-1, linear_weight.shape[:-1])
    ignored = -100 if ignore_index is None else ignore_index
    return cross_entropy(logits, target, weight, None, ignored, None, reduction, label_smoothing)


def _binary_parts(op: str, input: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    require_tensor(op, target)
    require_floating(op, input)
    if input.shape != target.shape:
        raise ShapeError(
            f"{op}: the target is {tuple(target.shape)}, but must be {tuple(input.shape)} like the input. "
            "Use `squeeze` or `view_as`."
        )
    return widen(input), cast(target, input.dtype.widened)


@exempt()
def binary_cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """For probabilities. No logarithm goes below -100, and an input outside 0 to 1 gives NaN."""
    reduction = reduction_of("binary_cross_entropy", size_average, reduce, reduction)
    x, y = _binary_parts("binary_cross_entropy", input, target)
    check_stretches("binary_cross_entropy", input, weight=weight)
    losses = (y - 1) * (-x).detach().log1p().clamp_min(-100) - y * x.detach().log().clamp_min(-100)
    if x.requires_grad:
        losses = losses + _bounded_slope(x, y)
    return cast(reduced(losses if weight is None else losses * weight, reduction), input.dtype)


def _bounded_slope(x: Tensor, y: Tensor) -> Tensor:
    """Zeros with the binary cross entropy's derivatives by `x`, or near 0 and 1 with a large finite slope."""
    variance = (x * (1 - x)).detach()
    is_inside = variance > 1e-12
    inner = pointwise.where(is_inside, x, 0.5)
    yes, no = inner.log(), (-inner).log1p()
    smooth = (y - 1) * (no - no.detach()) - y * (yes - yes.detach())
    return pointwise.where(is_inside, smooth, (x - x.detach()) * ((x.detach() - y) * 1e12))


@exempt()
def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    """`binary_cross_entropy` of `sigmoid(input)`, without its underflow. `pos_weight` scales the positive term."""
    op = "binary_cross_entropy_with_logits"
    reduction = reduction_of(op, size_average, reduce, reduction)
    x, y = _binary_parts(op, input, target)
    check_stretches(op, input, weight=weight, pos_weight=pos_weight)
    logs = logsigmoid(x)
    losses = (1 - y) * x - (logs if pos_weight is None else logs * ((pos_weight - 1) * y + 1))
    dtype = promote_types(input.dtype, target.dtype)
    return cast(reduced(losses if weight is None else losses * weight, reduction), dtype)


def multilabel_soft_margin_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Each sample's mean over classes of the binary cross entropy of logits."""
    reduction = reduction_of("multilabel_soft_margin_loss", size_average, reduce, reduction)
    return reduced(binary_cross_entropy_with_logits(input, target, weight, reduction="none").mean(-1), reduction)


@exempt()
def kl_div(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    log_target: bool = False,
) -> Tensor:
    """`target * (log(target) - input)`, for log-probabilities. "batchmean" divides the sum by the batch's size."""
    by_batch = reduction == "batchmean" and size_average is None and reduce is None
    reduction = reduction_of("kl_div", size_average, reduce, "sum" if reduction == "batchmean" else reduction)
    require_tensor("kl_div", target)
    require_floating("kl_div", input)
    x, y = widen(input), widen(target)
    losses = y.exp() * (y - x) if log_target else y * pointwise.where(y == 0, 1, y).log() - y * x
    result = reduced(losses, reduction)
    return cast(
        result / input.shape[0] if by_batch and input.ndim else result, promote_types(input.dtype, target.dtype)
    )
