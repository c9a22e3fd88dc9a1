"""What the losses that sum over alignments share. They work on logarithms of probabilities."""

from __future__ import annotations

from collections.abc import Sequence

from brazier._core.errors import ShapeError
from brazier._ops.promotion import require_index
from brazier._tensor import creation
from brazier._tensor.tensor import Tensor
from brazier.nn.functional._embedding import checked_below

#: Stands for the logarithm of zero. With infinity, unreachable states would give gradients of NaN.
IMPOSSIBLE = -1e30


def log_add(first: Tensor, *others: Tensor) -> Tensor:
    """`log(sum(exp(x)))` over the arguments."""
    peak = first.detach()
    for x in others:
        peak = peak.maximum(x.detach())
    return sum([(x - peak).exp() for x in others], (first - peak).exp()).log() + peak


def lengths_of(op: str, given: Tensor | Sequence[int] | int, scores: Tensor, batch: int, longest: int) -> Tensor:
    """One length for each sample, on the device of the scores."""
    lengths = creation.as_tensor(given, device=scores.device)
    require_index(op, lengths)
    if lengths.numel() != batch:
        raise ShapeError(f"{op}: there are {lengths.numel()} lengths for the {batch} samples of {tuple(scores.shape)}.")
    return checked_below(f"{op}: lengths up to {longest}", lengths.flatten(), longest + 1)
