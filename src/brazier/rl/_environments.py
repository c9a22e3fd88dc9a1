"""What an environment is."""

from __future__ import annotations

from typing import Any, NamedTuple


class StepResult(NamedTuple):
    #: At an episode's end this is its last state, and not the first of the next.
    next_state: Any
    reward: float
    #: The task is over, so no reward follows.
    terminated: bool = False
    #: The episode was cut short, as by a time limit. Rewards would have followed, so learners estimate them.
    truncated: bool = False


class Environment:
    """A world that is stepped through. A state is a number or an array, of the same shape each time."""

    def reset(self, seed: int | None = None) -> None:
        """Starts an episode. A seed restarts the environment's random numbers; without one they go on."""
        raise NotImplementedError(f"{type(self).__name__} does not define `reset`.")

    def state(self) -> Any:
        """What the agent observes now."""
        raise NotImplementedError(f"{type(self).__name__} does not define `state`.")

    def step(self, action: Any) -> StepResult:
        raise NotImplementedError(f"{type(self).__name__} does not define `step`.")

    def close(self) -> None:
        """Frees what the environment holds."""
