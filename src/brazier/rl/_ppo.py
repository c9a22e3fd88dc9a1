"""Proximal policy optimisation."""

from __future__ import annotations

from typing import Any

import numpy as np

from brazier import nn
from brazier._autodiff.modes import enable_grad, no_grad
from brazier._core.errors import ShapeError
from brazier._tensor.control import fetch, flush
from brazier._tensor.creation import tensor
from brazier._tensor.sampling import randperm
from brazier._tensor.tensor import Tensor
from brazier.rl._checks import require_counts, require_fractions
from brazier.rl._experience import Transition
from brazier.rl._learner import GradientLearner
from brazier.rl._policies import StochasticPolicy
from brazier.rl._schedules import Schedule, value_at
from brazier.train._objective import evaluating


def generalized_advantages(
    rollout: Transition, values: Tensor, next_values: Tensor, gamma: float, gae_lambda: float
) -> Tensor:
    """GAE, for tensors of (steps, environments). The values are those of `rollout.state` and `rollout.next_state`.

    Either end of an episode stops the sum over later steps, but only termination drops the value of the next state.
    """
    require_fractions("generalized_advantages", gamma=gamma, gae_lambda=gae_lambda)
    if not values.shape == next_values.shape == rollout.reward.shape:
        shapes = [tuple(x.shape) for x in (values, next_values, rollout.reward)]
        raise ShapeError(f"generalized_advantages: values, next_values and rewards must have one shape, not {shapes}.")
    errors = rollout.reward + gamma * next_values.masked_fill(rollout.terminated, 0.0) - values
    # The recurrence runs on the host: one read costs less than recording and compiling a chain of `steps` small ops.
    advantages, ended = fetch(errors, rollout.terminated | rollout.truncated)
    for step in reversed(range(len(advantages) - 1)):
        advantages[step] += np.where(ended[step], 0, gamma * gae_lambda * advantages[step + 1])
    return tensor(advantages, device=values.device)


class PPO(GradientLearner):
    """The clipped objective, with GAE. `critic` gives a value for each state, and `optimizer` has both's parameters.

    Each rollout is gone through `passes` times, in shuffled batches. Advantages are standardised over the rollout.
    Both networks run in evaluation mode, as dropout would move the probability ratios by itself.
    """

    policy: StochasticPolicy
    is_on_policy = True

    def __init__(
        self,
        policy: StochasticPolicy,
        critic: nn.Module,
        optimizer: Any,
        *,
        gamma: float = 0.99,
        gae_lambda: float = 0.95,
        clip_range: Schedule = 0.2,
        passes: int = 10,
        batch_size: int = 64,
        value_weight: float = 0.5,
        entropy_weight: float = 0.0,
        clip_norm: float | None = 0.5,
        scheduler: Any = None,
    ) -> None:
        if not isinstance(policy, StochasticPolicy):
            raise TypeError("PPO: wrap the network in `CategoricalPolicy` or `GaussianPolicy`.")
        require_fractions("PPO", gamma=gamma, gae_lambda=gae_lambda)
        require_counts("PPO", passes=passes, batch_size=batch_size)
        if not (value_weight >= 0 and entropy_weight >= 0):
            raise ValueError("PPO: value_weight and entropy_weight must be at least 0.")
        super().__init__(optimizer, scheduler, clip_norm, policy=policy, critic=critic)
        self.policy, self.critic, self.gamma, self.gae_lambda = policy, critic, gamma, gae_lambda
        self.clip_range, self.passes, self.batch_size = clip_range, passes, batch_size
        self.value_weight, self.entropy_weight = value_weight, entropy_weight
        self.advance(0)

    def advance(self, steps: int) -> None:
        self._clip = value_at(self.clip_range, steps)
        require_fractions("PPO", clip_range=self._clip)

    def update(self, batch: Transition) -> Tensor:
        """Learns from the policy's latest steps, as tensors of (steps, environments, ...)."""
        if batch.reward.ndim != 2:
            raise ShapeError(f"PPO: the rewards must be (steps, environments), not {tuple(batch.reward.shape)}.")
        count, losses = batch.reward.numel(), []
        with evaluating(self.policy), evaluating(self.critic), enable_grad():
            columns = self._prepare(batch)
            for _ in range(self.passes):
                if count <= self.batch_size:
                    losses.append(self._descend(self._loss(*columns)))
                    continue
                order = randperm(count, device=self.device).split(self.batch_size)
                flush()
                losses += [self._descend(self._loss(*[x.index_select(0, rows) for x in columns])) for rows in order]
        if self.scheduler is not None:
            self.scheduler.step()
        return tensor(np.mean(fetch(*losses), dtype=np.float32), device=self.device)

    def _prepare(self, rollout: Transition) -> list[Tensor]:
        """The policy is still the one that acted, so its probabilities are found here at once, not at each step."""
        flat, shape = rollout.flatten(), rollout.reward.shape
        with no_grad():
            logs, _ = self.policy.score(flat.state, flat.action)
            values, next_values = self._values(flat.state).reshape(shape), self._values(flat.next_state).reshape(shape)
            advantages = generalized_advantages(rollout, values, next_values, self.gamma, self.gae_lambda).flatten()
            returns = advantages + values.flatten()
            advantages = (advantages - advantages.mean()) / (advantages.std(correction=0) + 1e-8)
        flush()  # So that the first batch has the plan of the others.
        return [flat.state, flat.action, logs, advantages, returns]

    def _values(self, states: Tensor) -> Tensor:
        values = self.critic(states)
        if tuple(values.shape) not in ((len(states),), (len(states), 1)):
            raise ShapeError(f"PPO: the critic must give (batch,) or (batch, 1), not {tuple(values.shape)}.")
        return values.flatten()

    def _loss(self, states: Tensor, actions: Tensor, old_logs: Tensor, advantages: Tensor, returns: Tensor) -> Tensor:
        logs, entropies = self.policy.score(states, actions)
        ratios = (logs - old_logs).exp()
        gains = (ratios * advantages).minimum(ratios.clamp(1 - self._clip, 1 + self._clip) * advantages)
        errors = (self._values(states) - returns).square()
        return (self.value_weight * errors - gains - self.entropy_weight * entropies).mean()
