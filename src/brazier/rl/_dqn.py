"""Deep Q-learning."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

from brazier import nn
from brazier._autodiff.modes import enable_grad, no_grad
from brazier._core.errors import ShapeError
from brazier._tensor.control import flush
from brazier._tensor.tensor import Tensor
from brazier.nn import functional as F
from brazier.rl._checks import require_counts, require_fractions
from brazier.rl._experience import Transition
from brazier.rl._learner import GradientLearner
from brazier.rl._policies import EpsilonGreedyPolicy
from brazier.rl._schedules import LinearSchedule, Schedule, value_at
from brazier.train._objective import evaluating

_EXPLORATION = LinearSchedule(1.0, 0.05, 10_000)


class DQN(GradientLearner):
    """Double Q-learning, for discrete actions. `network` gives their values, (batch, actions).

    The target network is copied from it every `target_every` updates. `exploration` is the chance of a random action.
    `loss(values, targets)` is Huber's by default.
    """

    policy: EpsilonGreedyPolicy
    is_on_policy = False

    def __init__(
        self,
        network: nn.Module,
        optimizer: Any,
        *,
        gamma: float = 0.99,
        exploration: Schedule = _EXPLORATION,
        target_every: int = 128,
        loss: Callable[[Tensor, Tensor], Tensor] = F.smooth_l1_loss,
        clip_norm: float | None = 10.0,
        scheduler: Any = None,
    ) -> None:
        require_fractions("DQN", gamma=gamma)
        require_counts("DQN", target_every=target_every)
        self.policy = EpsilonGreedyPolicy(network)
        super().__init__(optimizer, scheduler, clip_norm, policy=self.policy)
        self.target = copy.deepcopy(network).requires_grad_(False).eval()
        self.gamma, self.exploration, self.target_every, self.updates = gamma, exploration, target_every, 0
        self.loss = loss
        self.advance(0)

    def advance(self, steps: int) -> None:
        require_fractions("DQN", exploration=(rate := value_at(self.exploration, steps)))
        self.policy.exploration_rate = rate

    def targets(self, batch: Transition) -> Tensor:
        """What the actions' values should be. Only termination ends the sum of rewards: truncation does not."""
        with no_grad(), evaluating(self.policy):
            # One network picks the action and the other values it, so that their errors do not add up to optimism.
            best = self.policy(batch.next_state).argmax(1, keepdim=True)
            future = self.target(batch.next_state).gather(1, best)[:, 0]
            return batch.reward + self.gamma * future.masked_fill(batch.terminated, 0.0)

    def update(self, batch: Transition) -> Tensor:
        """One step of the optimizer, on tensors of (batch, ...)."""
        if batch.action.ndim != 1:
            raise ShapeError(f"DQN: the actions must be (batch,), not {tuple(batch.action.shape)}. Use `flatten()`.")
        with enable_grad():
            values = self.policy(batch.state).gather(1, batch.action[:, None])[:, 0]
            loss = self._descend(self.loss(values, self.targets(batch)))
        if self.scheduler is not None:
            self.scheduler.step()
        self.updates += 1
        if self.updates % self.target_every == 0:
            self.target.load_state_dict(self.policy.network.state_dict())
            flush()  # Or the copy would join the next update, and make a second plan of it.
        return loss

    def parts(self) -> dict[str, Any]:
        return super().parts() | {"target": self.target}

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"updates": self.updates}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        self.updates = state_dict["updates"]
