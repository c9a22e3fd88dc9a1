"""What distributions share in handling their parameters."""

from __future__ import annotations

import functools
import numbers
from typing import Any, TypeVar

from brazier._autodiff.modes import enable_grad
from brazier._core.dtypes import finfo
from brazier._tensor import creation
from brazier._tensor.shaping import broadcast_tensors
from brazier._tensor.tensor import Tensor

__all__ = ["broadcast_all", "clamp_probs", "lazy_property", "logits_to_probs", "probs_to_logits"]

T = TypeVar("T")


class lazy_property(functools.cached_property[T]):  # noqa: N801
    """A cached property that tracks gradients even if it is first read under `no_grad`, for the sake of later reads."""

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        with enable_grad():
            return super().__get__(instance, owner)


def broadcast_all(*values: Any) -> tuple[Tensor, ...]:
    """Tensors of one shape. Numbers take the dtype and device of the first tensor."""
    for value in values:
        if not isinstance(value, Tensor | numbers.Number):
            raise ValueError(f"A distribution's parameter must be a tensor or a number, not {type(value).__name__}.")
    first = next((x for x in values if isinstance(x, Tensor)), None)
    dtype = first.dtype if first is not None and first.is_floating_point() else creation.get_default_dtype()
    device = None if first is None else first.device
    tensors = [x if isinstance(x, Tensor) else creation.tensor(x, dtype=dtype, device=device) for x in values]
    return tuple(broadcast_tensors(*tensors))


def clamp_probs(probs: Tensor) -> Tensor:
    """Probabilities far enough from 0 and 1 that their logits are finite."""
    margin = finfo(probs.dtype).eps
    return probs.clamp(margin, 1 - margin)


def logits_to_probs(logits: Tensor, is_binary: bool = False) -> Tensor:
    return logits.sigmoid() if is_binary else logits.softmax(-1)


def probs_to_logits(probs: Tensor, is_binary: bool = False) -> Tensor:
    inside = clamp_probs(probs)
    return inside.log() - (-inside).log1p() if is_binary else inside.log()


def sum_last(x: Tensor, count: int) -> Tensor:
    """The sum over the last `count` dimensions, of which there may be none."""
    return x.flatten(-count).sum(-1) if count else x


def log_beta(a: Tensor, b: Tensor) -> Tensor:
    return a.lgamma() + b.lgamma() - (a + b).lgamma()
