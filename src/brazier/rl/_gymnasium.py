"""Gymnasium's environments as ours, and the ways in which an environment may be named."""

from __future__ import annotations

import copy
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from brazier._core.extras import from_extra
from brazier.rl._environments import Environment, StepResult


class GymnasiumEnvironment(Environment):
    """Wraps a `gymnasium.Env`, or makes one from an id and `options`.

    Discrete actions count from 0, and continuous ones are clipped to their bounds. Dict and tuple observations are
    flattened to one vector.
    """

    def __init__(self, environment: Any, **options: Any) -> None:
        gymnasium = from_extra("rl", "gymnasium")
        if isinstance(environment, str):
            environment = gymnasium.make(environment, **options)
        elif options:
            raise TypeError(f"GymnasiumEnvironment: {list(options)} go with an id, but the environment is made.")
        if not isinstance(environment, gymnasium.Env):
            raise TypeError(f"GymnasiumEnvironment: expected an id or one `gymnasium.Env`, not {environment!r}.")
        spaces, actions, observations = gymnasium.spaces, environment.action_space, environment.observation_space
        if isinstance(observations, spaces.Dict | spaces.Tuple):
            environment = gymnasium.wrappers.FlattenObservation(environment)
        self.wrapped, self.action_space, self.observation_space = environment, actions, environment.observation_space
        self._is_box = isinstance(actions, spaces.Box)
        is_discrete = isinstance(actions, spaces.Discrete)
        self._choices = range(int(actions.start), int(actions.start + actions.n)) if is_discrete else None
        self._state: Any = None

    def reset(self, seed: int | None = None) -> None:
        self._state, _ = self.wrapped.reset(seed=seed)

    def state(self) -> Any:
        if self._state is None:
            raise RuntimeError("GymnasiumEnvironment: call `reset` before `state`.")
        return self._state

    def step(self, action: Any) -> StepResult:
        self._state, reward, terminated, truncated, _ = self.wrapped.step(self._translated(action))
        return StepResult(self._state, float(reward), bool(terminated), bool(truncated))

    def close(self) -> None:
        self.wrapped.close()

    def _translated(self, action: Any) -> Any:
        space = self.action_space
        if self._choices is not None:
            if isinstance(action, int | np.integer) and 0 <= action < len(self._choices):
                return self._choices[action]
        elif not self._is_box:
            return action
        elif np.shape(action) == space.shape:
            return np.clip(action, space.low, space.high).astype(space.dtype)
        raise ValueError(f"The action {action!r} does not fit {space}. Check the policy's kind and its outputs.")


def is_environment(candidate: object) -> bool:
    gymnasium = sys.modules.get("gymnasium")  # If it is not imported, nothing is one of its environments.
    return isinstance(candidate, Environment) or (gymnasium is not None and isinstance(candidate, gymnasium.Env))


def factory_of(owner: str, source: Any) -> Callable[[], Environment]:
    """`source` is a Gymnasium id, an environment of either kind, which is copied, or a function that makes one."""
    if not (isinstance(source, str) or is_environment(source) or callable(source)):
        raise TypeError(f"{owner}: expected a Gymnasium id, one environment or a function that makes one: {source!r}.")

    def make() -> Environment:
        if is_environment(source):
            try:
                made = copy.deepcopy(source)
            except (TypeError, copy.Error) as error:
                raise TypeError(f"{owner}: cannot copy the environment. Give a function that makes one.") from error
        elif isinstance(source, str):
            made = source
        elif not is_environment(made := source()):
            raise TypeError(f"{owner}: the function must make one environment, but it gave {made!r}.")
        return made if isinstance(made, Environment) else GymnasiumEnvironment(made)

    return make


def identity_of(environment: Environment) -> int:
    """Equal for two wrappers of one world."""
    return id(environment.wrapped.unwrapped if isinstance(environment, GymnasiumEnvironment) else environment)
