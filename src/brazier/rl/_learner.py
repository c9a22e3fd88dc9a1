"""What improves a policy."""

from __future__ import annotations

from typing import Any

from brazier import nn
from brazier._core.device import Device
from brazier._tensor.tensor import Tensor
from brazier.rl._experience import Transition
from brazier.rl._policies import Policy
from brazier.train._objective import device_of, parameters_of
from brazier.train._outputs import Output


class PolicyLearner:
    """Updates `policy` from batches of experience. A subclass sets `policy`, and defines `update` and `parts`."""

    policy: Policy
    #: If there is one, the metric `LearningRate` reads it.
    optimizer: Any = None
    #: True if a batch must be the policy's latest steps, in order; False if it must be a sample; None for either.
    is_on_policy: bool | None = None

    @property
    def device(self) -> Device | None:
        """Where batches go. None is the default device."""
        return device_of(self.policy) if isinstance(self.policy, nn.Module) else None

    def update(self, batch: Transition) -> Tensor | Output:
        """Learns from a batch of tensors. It gives the mean loss, or an `Output` with what other metrics read."""
        raise NotImplementedError(f"{type(self).__name__} does not define `update`.")

    def advance(self, steps: int) -> None:
        """Is told the environment steps that are done, for schedules."""

    def parts(self) -> dict[str, Any]:
        """What a checkpoint holds, by name: objects with `state_dict` and `load_state_dict`."""
        raise NotImplementedError(f"{type(self).__name__} does not define `parts`, which checkpoints need.")

    def state_dict(self) -> dict[str, Any]:
        return {name: part.state_dict() for name, part in self.parts().items()}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if missing := [name for name in self.parts() if name not in state_dict]:
            raise ValueError(f"{type(self).__name__}: the saved state has no {missing[0]}. Build it as that run's was.")
        for name, part in self.parts().items():
            part.load_state_dict(state_dict[name])


class GradientLearner(PolicyLearner):
    """What DQN and PPO share: an optimizer over some modules, with clipping and a scheduler."""

    def __init__(self, optimizer: Any, scheduler: Any, clip_norm: float | None, **modules: nn.Module) -> None:
        owner = type(self).__name__
        if clip_norm is not None and not clip_norm > 0:
            raise ValueError(f"{owner}: clip_norm must be above 0, or None, not {clip_norm!r}.")
        self.optimizer, self.scheduler, self.clip_norm, self._modules = optimizer, scheduler, clip_norm, modules
        self._parameters = parameters_of(optimizer)
        known = set(map(id, self._parameters))
        for role, module in modules.items():
            if left := [name for name, x in module.named_parameters() if x.requires_grad and id(x) not in known]:
                raise ValueError(f'{owner}: the optimizer lacks "{left[0]}" of the {role}. Add it, or freeze it.')

    def parts(self) -> dict[str, Any]:
        scheduler = {} if self.scheduler is None else {"scheduler": self.scheduler}
        return {**self._modules, "optimizer": self.optimizer, **scheduler}

    def _descend(self, loss: Tensor) -> Tensor:
        self.optimizer.zero_grad()
        loss.backward()
        if self.clip_norm is not None:
            nn.utils.clip_grad_norm_(self._parameters, self.clip_norm)
        self.optimizer.step()
        return loss.detach()
