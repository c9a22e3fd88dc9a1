"""Stepping environments with a policy."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, Self, TypeVar

from brazier._tensor.random import randint
from brazier.rl._checks import require_counts
from brazier.rl._environments import Environment, StepResult
from brazier.rl._experience import Episode, Trajectory, Transition, as_array
from brazier.rl._gymnasium import factory_of, identity_of, is_environment
from brazier.rl._policies import Policy, actions_for, require_policy

_T = TypeVar("_T")


def draw_seed() -> int:
    """From the default generator. It leaves room for offsets below 2**31, where some simulators' seeds end."""
    return int(randint(1 << 30, (), device="numpy"))


class _Slot:
    """An environment, and its episode so far."""

    def __init__(self, environment: Environment, max_steps: int | None) -> None:
        self.environment, self._max_steps = environment, max_steps

    def reset(self, seed: int | None = None) -> None:
        self.environment.reset(seed)
        self.state, self.total_reward, self.length = as_array(self.environment.state()), 0.0, 0

    def step(self, action: Any) -> Transition:
        result = self.environment.step(action)
        if not isinstance(result, StepResult):
            raise TypeError(f"{type(self.environment).__name__}.step must give a `StepResult`, not {result!r}.")
        # A copy, as an environment may write each state into the same array.
        before, self.state, reward = self.state, as_array(result.next_state), float(result.reward)
        if self.state.shape != before.shape:
            raise ValueError(f"The state's shape changed from {before.shape} to {self.state.shape}.")
        self.total_reward, self.length = self.total_reward + reward, self.length + 1
        truncated = bool(result.truncated) or self.length == self._max_steps
        return Transition(before, action, reward, self.state, bool(result.terminated), truncated)


class ParallelEnvRunner:
    """Steps `count` environments together, with one call of the policy for each step of them all.

    `environment` is a Gymnasium id, an environment to copy, or a function that makes one. `threads` above 0 step them
    at the same time, which pays if they wait or release the GIL, and changes no result. Episodes are truncated after
    `max_episode_steps`. Without a `seed`, one is drawn from Brazier's default generator.
    """

    def __init__(
        self,
        environment: Any,
        policy: Policy,
        count: int,
        *,
        seed: int | None = None,
        threads: int = 0,
        max_episode_steps: int | None = None,
    ) -> None:
        owner = type(self).__name__
        require_policy(owner, policy)
        require_counts(owner, count=count, max_episode_steps=1 if max_episode_steps is None else max_episode_steps)
        require_counts(owner, 0, threads=threads, seed=seed or 0)
        make = factory_of(owner, environment)
        self.policy, self._next_seed = policy, draw_seed() if seed is None else int(seed)
        self._is_started, self._ended = False, list[Episode]()
        with contextlib.ExitStack() as stack:
            self.environments = [stack.enter_context(contextlib.closing(make())) for _ in range(count)]
            if len(set(map(identity_of, self.environments))) < count:
                raise ValueError(f"{owner}: the function gave the same environment twice. It must make a new one.")
            self._slots = [_Slot(each, max_episode_steps) for each in self.environments]
            self._pool = stack.enter_context(ThreadPoolExecutor(threads, "brazier-environment")) if threads else None
            self._exits = stack.pop_all()

    def run_steps(self, steps: int, deterministic: bool = False) -> Transition:
        """Arrays of (steps, environments, ...). It goes on from the last call, and starts new episodes as needed."""
        require_counts("run_steps", steps=steps)
        slots, taken = self._slots, list[Transition]()
        if not self._is_started:
            self._reset(len(slots))
        self._is_started = False  # After an error, some environments have stepped and some have not.
        for _ in range(steps):
            taken += (latest := self._step(range(len(slots)), deterministic))
            if ended := [index for index, step in enumerate(latest) if step.terminated or step.truncated]:
                self._ended += [Episode(slots[index].total_reward, slots[index].length) for index in ended]
                self._each(lambda index: slots[index].reset(), ended)
        self._is_started = True
        return Transition(*[x.reshape(steps, len(slots), *x.shape[1:]) for x in Transition.stack(taken)])

    def take_episodes(self) -> list[Episode]:
        """The episodes that `run_steps` has ended since the last call."""
        ended, self._ended = self._ended, []
        return ended

    def run_episodes(self, episodes: int, deterministic: bool = False) -> list[Trajectory]:
        """Whole new episodes, in the order of their starts. Those that `run_steps` had begun are dropped."""
        require_counts("run_episodes", episodes=episodes)
        taken: list[list[Transition]] = [[] for _ in range(episodes)]
        for episode, step, _ in self._play(episodes, deterministic):
            taken[episode].append(step)
        return [Trajectory(Transition.stack(steps)) for steps in taken]

    def close(self) -> None:
        self._exits.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _play(
        self, episodes: int, deterministic: bool, seed: int | None = None
    ) -> Iterator[tuple[int, Transition, Episode | None]]:
        """Each step, with its episode's number and, if it is the last, the totals.

        Every episode that starts is played out. Taking the first to end would favour the short ones.
        """
        self._is_started = False
        if seed is not None:
            self._next_seed = seed
        for first in range(0, episodes, len(self._slots)):
            running = list(range(min(len(self._slots), episodes - first)))
            self._reset(len(running))
            while running:
                for index, step in list(zip(running, self._step(running, deterministic), strict=True)):
                    slot, totals = self._slots[index], None
                    if step.terminated or step.truncated:
                        running.remove(index)
                        totals = Episode(slot.total_reward, slot.length)
                    yield first + index, step, totals

    def _reset(self, count: int) -> None:
        first, self._next_seed, self._width = self._next_seed, self._next_seed + count, count
        self._each(lambda index: self._slots[index].reset(first + index), range(count))

    def _step(self, indices: Iterable[int], deterministic: bool) -> list[Transition]:
        # Environments that have stopped stay in the batch, so that its size, and so its plan, stays the same.
        states = as_array([slot.state for slot in self._slots[: self._width]])
        actions = actions_for(self.policy, states, deterministic)
        return self._each(lambda index: self._slots[index].step(actions[index]), indices)

    def _each(self, work: Callable[[int], _T], indices: Iterable[int]) -> list[_T]:
        def noted(index: int) -> _T:
            try:
                return work(index)
            except Exception as error:
                error.add_note(f"In environment {index} of {len(self._slots)}.")
                raise

        if self._pool is None:
            return list(map(noted, indices))
        futures = [self._pool.submit(noted, index) for index in indices]
        wait(futures)  # So that no environment is still in use when an error is raised.
        return [future.result() for future in futures]


class EnvRunner(ParallelEnvRunner):
    """Steps one environment. Given an environment and not a way to make one, it uses that very one."""

    def __init__(
        self, environment: Any, policy: Policy, *, seed: int | None = None, max_episode_steps: int | None = None
    ) -> None:
        source = (lambda: environment) if is_environment(environment) else environment
        super().__init__(source, policy, 1, seed=seed, max_episode_steps=max_episode_steps)
