"""The transducer loss of Graves."""

from __future__ import annotations

from brazier._core.errors import ShapeError
from brazier._ops import views
from brazier._ops.elementwise import cast, widen
from brazier._ops.promotion import require_floating
from brazier._tensor import gradients
from brazier._tensor.creation import arange, full_like
from brazier._tensor.pointwise import where
from brazier._tensor.shaping import stack
from brazier._tensor.tensor import Tensor
from brazier.nn import Module
from brazier.nn.functional._lattices import IMPOSSIBLE, lengths_of, log_add
from brazier.nn.functional._losses import reduced, reduction_of


def _by_diagonal(logs: Tensor) -> tuple[Tensor, ...]:
    """From (batch, frames, nodes) to one (batch, nodes) for each value of frame + node."""
    batch, frames, nodes = logs.shape
    frame = arange(frames + nodes - 1, device=logs.device).unsqueeze(1) - arange(nodes, device=logs.device)
    taken = logs.gather(1, frame.clamp(0, frames - 1).expand(batch, -1, -1))
    return where((frame >= 0) & (frame < frames), taken.clamp_min(IMPOSSIBLE), IMPOSSIBLE).unbind(1)


def _log_likelihoods(blanks: Tensor, labels: Tensor, frames: Tensor, counts: Tensor) -> Tensor:
    """A blank moves a path to the next frame, and a label to the next node. So each diagonal needs only the last."""
    batch, _, nodes = blanks.shape
    reached = where(arange(nodes, device=blanks.device) == 0, blanks.new_zeros(batch, nodes), IMPOSSIBLE)
    after_blank = []
    for blank, label in zip(_by_diagonal(blanks), _by_diagonal(labels), strict=True):
        after_blank.append(reached + blank)
        reached = log_add(after_blank[-1], views.pad(reached + label, {1: (1, -1)}, IMPOSSIBLE))
    ends = (frames - 1 + counts) * nodes + counts
    return stack(after_blank, 1).flatten(1).gather(1, ends.unsqueeze(1)).squeeze(1)


class RNNTLoss(Module):
    """Minus the log-probability of all alignments of label sequences with frames, with torchaudio's arguments.

    A positive `clamp` bounds the gradient of each sample's loss. Without `fused_log_softmax`, the scores are taken to
    be log-probabilities already.
    """

    def __init__(
        self, blank: int = -1, clamp: float = -1.0, reduction: str = "mean", fused_log_softmax: bool = True
    ) -> None:
        super().__init__()
        self.blank = blank
        self.clamp = clamp
        self.reduction = reduction_of("RNNTLoss", None, None, reduction)
        self.fused_log_softmax = fused_log_softmax

    def forward(self, logits: Tensor, targets: Tensor, logit_lengths: Tensor, target_lengths: Tensor) -> Tensor:
        """For logits of (batch, frames, labels + 1, classes), and targets of (batch, labels)."""
        op = "RNNTLoss"
        require_floating(op, logits)
        if logits.ndim != 4 or not logits.numel() or targets.shape != (logits.shape[0], logits.shape[2] - 1):
            raise ShapeError(
                f"{op}: the logits are {tuple(logits.shape)} and the targets are {tuple(targets.shape)}. They must be "
                "(batch, frames, labels + 1, classes) and (batch, labels)."
            )
        batch, longest, nodes, classes = logits.shape
        if not -classes <= self.blank < classes:
            raise ValueError(f"{op}: the blank {self.blank} is not one of the {classes} classes.")
        frames = lengths_of(op, logit_lengths, logits, batch, longest)
        counts = lengths_of(op, target_lengths, logits, batch, nodes - 1)
        places = arange(nodes, device=logits.device)
        following = where(places < counts.unsqueeze(1), views.pad(targets.long(), {1: (0, 1)}), 0)
        moves = stack([full_like(following, self.blank % classes), following], -1)
        scores = widen(logits)
        # Only the two scores that a path can use are normalised, so no tensor of log-probabilities is stored.
        logs = scores.gather(3, moves.unsqueeze(1).expand(-1, longest, -1, -1))
        if self.fused_log_softmax:
            logs = logs - scores.logsumexp(3, keepdim=True)
        losses = -_log_likelihoods(logs[..., 0], logs[..., 1], frames, counts)
        if self.clamp > 0 and losses.requires_grad:
            (slopes,) = gradients.grad(losses.sum(), scores)
            losses = losses.detach() + ((scores - scores.detach()) * slopes.clamp(-self.clamp, self.clamp)).sum(
                (1, 2, 3)
            )
        return cast(reduced(losses, self.reduction), logits.dtype)
