"""Records of what happened in an environment."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from brazier._backends.registry import DeviceLike
from brazier._core.errors import ShapeError
from brazier._tensor.creation import tensor
from brazier._tensor.tensor import Tensor


def as_array(values: Any) -> NDArray[Any]:
    """A copy. float64 becomes float32, which is what networks take."""
    array = np.array(values)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"A state or an action must be a number or an array of numbers, but got {values!r}.")
    return array.astype(np.float32) if array.dtype == np.float64 else array


class Transition(NamedTuple):
    """One step, or a batch of steps: arrays or tensors whose first axes are those of `reward`.

    `next_state` is always the state that the action led to, at an episode's end too.
    """

    state: Any
    action: Any
    reward: Any
    next_state: Any
    terminated: Any
    truncated: Any

    @classmethod
    def stack(cls, steps: Sequence[Transition]) -> Transition:
        """Steps on the host as one batch, along a new first axis."""
        return cls(*map(as_array, zip(*steps, strict=True)))

    def to(self, device: DeviceLike) -> Transition:
        """As tensors on a device."""
        return Transition(
            *[x.to(device) if isinstance(x, Tensor) else tensor(as_array(x), device=device) for x in self]
        )

    def flatten(self) -> Transition:
        """Arrays or tensors with one batch axis, in place of none or several."""
        batch = tuple(self.reward.shape)
        for name, x in zip(self._fields, self, strict=True):
            if tuple(x.shape[: len(batch)]) != batch:
                raise ShapeError(f"Transition: reward is {batch}, so {name} must start so, but it is {tuple(x.shape)}.")
        return Transition(*[x.reshape(int(np.prod(batch)), *x.shape[len(batch) :]) for x in self])


class Episode(NamedTuple):
    """What is left of an episode once its steps are handed on."""

    total_reward: float
    length: int


@dataclass(frozen=True)
class Trajectory:
    """A whole episode. Its `transitions` are arrays of (steps, ...)."""

    transitions: Transition

    def __len__(self) -> int:
        return len(self.transitions.reward)

    @property
    def total_reward(self) -> float:
        return float(self.transitions.reward.sum(dtype=np.float64))
