"""The base of optimizers that are written as a rule for one parameter. Its tensor ops fuse into a pass or two."""

from __future__ import annotations

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, ClassVar

import numpy as np

from brazier._autodiff.modes import set_grad_enabled
from brazier._core.errors import ShapeError
from brazier._core.mode import MODE
from brazier._tensor.conversion import converted
from brazier._tensor.gradients import get_grad
from brazier._tensor.tensor import Tensor
from brazier.optim._fused import FusedOptimizer, as_real, assign, new_state, stray_state
from brazier.optim.optimizer import Group


def rounded(number: Any) -> float:
    """A number as `state_dict` would store it, so that a resumed run takes the very same steps."""
    return float(np.float32(float(number)))


def _operand(x: Tensor) -> Tensor:
    wide = converted(as_real(x), as_real(x).dtype.widened) if x.dtype.is_complex or x.dtype.is_half else x
    return wide.clone() if MODE.enabled else wide  # The tape saves it, so it must be kept from the writes.


class RuleOptimizer(FusedOptimizer):
    """Whatever changes between steps must reach the rule's ops as a float, or each change would be a new plan."""

    #: The state that starts as zeros of the parameter's shape.
    _buffers: ClassVar[Sequence[str]] = ()
    #: Whether the rule gets the gradient with the weight decay added, unless a group decouples it.
    _couples_decay: ClassVar[bool] = True

    def _new_state(self, options: Any, parameter: Tensor) -> dict[str, Any]:
        return {"step": 0} | {name: new_state(parameter) for name in self._buffers}

    def _rule(self, options: Any, state: Any, weight: Tensor, grad: Tensor) -> Tensor:
        """The new weight. Options and state are attributes, and new state is assigned to them."""
        raise NotImplementedError

    def _update(self, group: Group) -> None:
        options = SimpleNamespace(**group)
        with set_grad_enabled(group.get("differentiable", False)):
            if not (MODE.enabled and isinstance(options.lr, Tensor)):
                options.lr = float(options.lr)
            for parameter in group["params"]:
                if (grad := get_grad(parameter)) is not None:
                    self._update_one(options, parameter, -grad if group.get("maximize") else grad)

    def _update_one(self, options: Any, parameter: Tensor, grad: Tensor) -> None:
        stored = self.state[parameter]
        stored.update(stored or self._new_state(options, parameter))
        tensors = {name: x for name, x in stored.items() if isinstance(x, Tensor) and name not in self._host_numbers}
        for name, x in tensors.items():
            if x.device is not parameter.device:
                raise stray_state(parameter, x)
            if name in self._buffers and x.shape != parameter.shape:
                raise ShapeError(
                    f"optimizer.step: a parameter is {tuple(parameter.shape)}, but its {name} is {tuple(x.shape)}. "
                    "Load state that was saved from the same model, or make a new optimizer."
                )
        state = SimpleNamespace(**stored | {name: _operand(x) for name, x in tensors.items()})
        if "step" in stored:
            state.step = int(state.step) + 1
        weight, grad, decay = _operand(parameter), _operand(grad), getattr(options, "weight_decay", 0)
        if decay and self._couples_decay:
            if getattr(options, "decoupled_weight_decay", False):
                weight = weight * (1 - options.lr * decay)
            else:
                grad = grad + decay * weight
        weight = self._rule(options, state, weight, grad)
        for name, value in vars(state).items():
            if name in tensors:
                assign(tensors[name], value)
            else:
                stored[name] = value
        assign(parameter, weight)


def moved_towards(average: Tensor, sample: Tensor, keep: float) -> Tensor:
    """A running average after one more sample."""
    return average + (sample - average) * (1.0 - keep)
