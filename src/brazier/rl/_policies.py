"""What chooses actions. Random choices come from Brazier's default generator, so `manual_seed` repeats them."""

from __future__ import annotations

import math
from typing import Any

from numpy.typing import NDArray

from brazier import nn
from brazier._autodiff.modes import no_grad
from brazier._core.device import Device
from brazier._core.errors import ShapeError
from brazier._tensor.creation import full, tensor
from brazier._tensor.random import rand, rand_like, randint, randn_like
from brazier._tensor.tensor import Tensor
from brazier.rl._checks import require_counts, require_fractions
from brazier.rl._experience import as_array
from brazier.train._objective import device_of, evaluating

_LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)


class Policy:
    """Turns states into actions."""

    #: The chance of a random action, for a policy that explores in that way.
    exploration_rate: float | None = None

    def act(self, states: NDArray[Any], deterministic: bool = False) -> NDArray[Any]:
        """An action for each of `states`, (batch, ...). If `deterministic`, it is the best and not a sample."""
        raise NotImplementedError(f"{type(self).__name__} does not define `act`.")


class NetworkPolicy(nn.Module, Policy):
    """A policy that runs a network, in evaluation mode, where its parameters are. A subclass defines `choose`."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        if not isinstance(network, nn.Module):
            raise TypeError(f"{type(self).__name__}: the network must be an `nn.Module`, not {network!r}.")
        self.network = network

    @property
    def device(self) -> Device | None:
        return device_of(self.network)

    def act(self, states: NDArray[Any], deterministic: bool = False) -> NDArray[Any]:
        with no_grad(), evaluating(self.network):
            actions = self.choose(self(tensor(as_array(states), device=self.device)), deterministic)
        return actions.numpy()

    def forward(self, states: Tensor) -> Tensor:
        outputs = self.network(states)
        if outputs.ndim != 2 or outputs.shape[0] != states.shape[0]:
            raise ShapeError(
                f"{type(self).__name__}: states must be a batch, and the network must give (batch, actions), "
                f"but for {tuple(states.shape)} it gave {tuple(outputs.shape)}."
            )
        return outputs

    def choose(self, outputs: Tensor, deterministic: bool) -> Tensor:
        """The actions for the network's outputs."""
        raise NotImplementedError(f"{type(self).__name__} does not define `choose`.")


class EpsilonGreedyPolicy(NetworkPolicy):
    """The network gives each action's value. The best is taken, or with a chance of `exploration_rate` any."""

    exploration_rate: float

    def __init__(self, network: nn.Module, exploration_rate: float = 0.05) -> None:
        super().__init__(network)
        require_fractions("EpsilonGreedyPolicy", exploration_rate=exploration_rate)
        self.exploration_rate = exploration_rate

    def choose(self, outputs: Tensor, deterministic: bool) -> Tensor:
        best = outputs.argmax(1)
        if deterministic:
            return best
        exploits = rand(best.shape, device=best.device) >= self.exploration_rate
        return best.where(exploits, randint(outputs.shape[1], best.shape, device=best.device))


class StochasticPolicy(NetworkPolicy):
    """A policy that samples from a distribution, and so can be trained by its gradient."""

    def score(self, states: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        """The actions' log probabilities and the distributions' entropies, each (batch,)."""
        raise NotImplementedError(f"{type(self).__name__} does not define `score`.")


class CategoricalPolicy(StochasticPolicy):
    """For discrete actions. The network gives their logits."""

    def choose(self, outputs: Tensor, deterministic: bool) -> Tensor:
        # The largest logit after Gumbel noise is a sample of the softmax.
        return (outputs if deterministic else outputs - (-rand_like(outputs).log()).log()).argmax(1)

    def score(self, states: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        logs = self(states).log_softmax(1)
        finite = logs.masked_fill(logs == -math.inf, 0.0)  # A masked action adds 0 to the entropy, and not NaN.
        return logs.gather(1, actions[:, None])[:, 0], -(logs.exp() * finite).sum(1)


class GaussianPolicy(StochasticPolicy):
    """For `size` continuous actions. The network gives their means, and their spreads are the parameter `log_std`."""

    def __init__(self, network: nn.Module, size: int, log_std: float = 0.0) -> None:
        super().__init__(network)
        require_counts("GaussianPolicy", size=size)
        self.log_std = nn.Parameter(full((size,), float(log_std), device=self.device))

    def forward(self, states: Tensor) -> Tensor:
        means = super().forward(states)
        if means.shape[1] != len(self.log_std):
            raise ShapeError(f"GaussianPolicy: size is {len(self.log_std)}, but the network gives {means.shape[1]}.")
        return means

    def choose(self, outputs: Tensor, deterministic: bool) -> Tensor:
        return outputs if deterministic else outputs + self.log_std.exp() * randn_like(outputs)

    def score(self, states: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        standard = (actions - self(states)) / self.log_std.exp()
        logs = -(0.5 * standard.square() + self.log_std + _LOG_ROOT_TWO_PI).sum(1)
        return logs, (self.log_std + 0.5 + _LOG_ROOT_TWO_PI).sum().expand(logs.shape)


def require_policy(owner: str, policy: object) -> None:
    if not isinstance(policy, Policy):
        raise TypeError(f"{owner}: expected a `Policy`, such as `learner.policy`, not {type(policy).__name__}.")


def actions_for(policy: Policy, states: NDArray[Any], deterministic: bool) -> NDArray[Any]:
    actions = as_array(policy.act(states, deterministic))
    if actions.shape[:1] != states.shape[:1]:
        raise ShapeError(f"{type(policy).__name__}.act: {len(states)} states need as many actions: {actions.shape}.")
    return actions
