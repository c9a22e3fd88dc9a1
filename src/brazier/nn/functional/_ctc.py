"""Connectionist temporal classification."""

from __future__ import annotations

import math
from collections.abc import Sequence

from brazier._core.errors import ShapeError
from brazier._ops import views
from brazier._ops.elementwise import cast, widen
from brazier._ops.promotion import require_floating
from brazier._tensor import creation, shaping
from brazier._tensor.autocasting import exempt
from brazier._tensor.pointwise import where
from brazier._tensor.tensor import Tensor
from brazier.nn.functional._lattices import IMPOSSIBLE, lengths_of, log_add
from brazier.nn.functional._losses import reduced, reduction_of


def _label_rows(targets: Tensor, lengths: Tensor, blank: int) -> Tensor:
    """(batch, longest), with blanks after the end of each row."""
    is_joined = targets.ndim == 1
    longest = int(lengths.max()) if is_joined else targets.shape[1]
    places = creation.arange(longest, device=targets.device)
    counts = places < lengths.unsqueeze(1)
    if is_joined:
        targets = targets[where(counts, (lengths.cumsum(0) - lengths).unsqueeze(1) + places, 0)]
    return where(counts, targets, blank)


def _log_likelihoods(logs: Tensor, labels: Tensor, frames: Tensor, label_counts: Tensor, blank: int) -> Tensor:
    """A path goes through the labels with a blank before, between and after them. It may skip a blank between two
    different labels."""
    states = views.pad(shaping.stack([creation.full_like(labels, blank), labels], 2).flatten(1), {1: (0, 1)}, blank)
    may_skip = states != views.pad(states, {1: (2, 0)}, blank)[:, :-2]
    emissions = logs.gather(2, states.expand(logs.shape[0], -1, -1)).clamp_min(IMPOSSIBLE)
    places = creation.arange(states.shape[1], device=logs.device)
    reached = where(places == 0, logs.new_zeros(states.shape), IMPOSSIBLE)
    is_running = creation.arange(logs.shape[0], device=logs.device).view(-1, 1, 1) < frames.unsqueeze(1)
    for emission, running in zip(emissions.unbind(), is_running.unbind(), strict=True):
        earlier = views.pad(reached, {1: (2, 0)}, IMPOSSIBLE)
        arriving = log_add(reached, earlier[:, 1:-1], where(may_skip, earlier[:, :-2], IMPOSSIBLE))
        reached = where(running, arriving + emission, reached)
    ends = views.pad(reached, {1: (1, 0)}, IMPOSSIBLE)
    return log_add(*[ends.gather(1, 2 * label_counts.unsqueeze(1) + n) for n in (0, 1)]).squeeze(1)


@exempt()
def ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Tensor | Sequence[int],
    target_lengths: Tensor | Sequence[int],
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> Tensor:
    """Minus the log-probability of all alignments of the targets with log-probabilities of (time, [batch,] classes).

    The targets are (batch, longest), or joined into one vector, in which case their longest length is read from the
    device. The mean is over the losses divided by their target lengths. A target that does not fit in its frames has
    an infinite loss, or with `zero_infinity` none, and no gradient.
    """
    op = "ctc_loss"
    reduction = reduction_of(op, None, None, reduction)
    require_floating(op, log_probs)
    logs = widen(log_probs.unsqueeze(1) if log_probs.ndim == 2 else log_probs)
    labels = (targets.view(1, targets.numel()) if log_probs.ndim == 2 else targets).to(logs.device).long()
    if logs.ndim != 3 or not logs.numel() or labels.ndim == 0 or labels.shape[:-1] not in ((), logs.shape[1:2]):
        raise ShapeError(
            f"{op}: the log-probabilities are {tuple(log_probs.shape)} and the targets are {tuple(targets.shape)}. "
            "They must be (time, batch, classes), and (batch, longest) or (total,)."
        )
    steps, batch, classes = logs.shape
    if not 0 <= blank < classes:
        raise ValueError(f"{op}: the blank {blank} is not one of the {classes} classes.")
    frames = lengths_of(op, input_lengths, logs, batch, steps)
    counts = lengths_of(op, target_lengths, logs, batch, labels.shape[-1])
    losses = -_log_likelihoods(logs, _label_rows(labels, counts, blank), frames, counts, blank)
    if logs.requires_grad:
        # PyTorch's gradient has the probabilities added, which a `log_softmax` before the loss takes out again.
        is_frame = creation.arange(steps, device=logs.device).unsqueeze(1) < frames
        mass = where(is_frame.unsqueeze(2), logs, IMPOSSIBLE).exp().sum((0, 2))
        losses = losses + (mass - mass.detach())
    losses = where(losses > -IMPOSSIBLE / 2, 0.0 if zero_infinity else math.inf, losses)
    if reduction == "mean":
        losses = losses / counts.clamp_min(1)
    return cast(reduced(losses.view(log_probs.shape[1:-1]), reduction), log_probs.dtype)
