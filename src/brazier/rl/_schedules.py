"""Settings that change as a run goes on."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from brazier.rl._checks import require_counts

#: A constant, or a function of the environment steps that are done.
Schedule: TypeAlias = float | Callable[[int], float]


@dataclass(frozen=True)
class LinearSchedule:
    """Goes from `start` to `end` over the first `steps` environment steps, and stays there."""

    start: float
    end: float
    steps: int

    def __post_init__(self) -> None:
        require_counts("LinearSchedule", steps=self.steps)

    def __call__(self, step: int) -> float:
        return self.end if step >= self.steps else self.start + (self.end - self.start) * step / self.steps


def value_at(schedule: Schedule, step: int) -> float:
    return schedule(step) if callable(schedule) else schedule
