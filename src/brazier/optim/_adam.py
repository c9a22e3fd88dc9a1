"""Adam, and its variant with decoupled weight decay."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from brazier._autodiff.modes import set_grad_enabled
from brazier._core.device import Device
from brazier._core.native import native
from brazier._ops.updates import ADAM_UPDATE
from brazier._tensor.gradients import get_grad
from brazier._tensor.tensor import Tensor
from brazier.optim._fused import (
    FusedOptimizer,
    as_real,
    assign,
    new_state,
    require_betas,
    require_not_negative,
    run_update,
)
from brazier.optim.optimizer import Group, Params


@contextmanager
def _cautious_decay(group: Group, parameters: list[Tensor], states: dict[Tensor, Any]) -> Iterator[None]:
    """Around an update without decay, shrinks the elements that the update itself moves towards zero."""
    with set_grad_enabled(group["differentiable"]):
        before = [as_real(parameter).clone() for parameter in parameters]
        yield
        for parameter, old in zip(parameters, before, strict=True):
            agrees = (old >= 0) == (as_real(states[parameter]["exp_avg"]) >= 0)
            assign(parameter, as_real(parameter) - old * agrees * (group["lr"] * group["weight_decay"]))


class Adam(FusedOptimizer):
    """Steps against the gradient's running mean, divided by the root of its running mean square."""

    def __init__(
        self,
        params: Params,
        lr: float | Tensor = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
        decoupled_weight_decay: bool = False,
    ) -> None:
        require_not_negative(self, lr=lr, eps=eps, weight_decay=weight_decay)
        require_betas(self, betas)
        defaults = {
            "lr": lr,
            "betas": betas,
            "eps": eps,
            "weight_decay": weight_decay,
            "amsgrad": amsgrad,
            "maximize": maximize,
            "foreach": foreach,
            "capturable": capturable,
            "differentiable": differentiable,
            "fused": fused,
            "decoupled_weight_decay": decoupled_weight_decay,
        }
        super().__init__(params, defaults)

    @native
    def _update(self, group: Group) -> None:
        amsgrad, states = group["amsgrad"], self.state
        batches: defaultdict[tuple[Device, int], list[Tensor]] = defaultdict(list)
        last_device, last_step = None, 0
        for parameter in group["params"]:
            grad = get_grad(parameter)
            if grad is None:
                continue
            state = states[parameter]
            if not state:
                state.update(step=0, exp_avg=new_state(parameter), exp_avg_sq=new_state(parameter))
            step = state["step"]
            step = state["step"] = step + 1 if type(step) is int else int(step) + 1
            if step != last_step or parameter._spec.device is not last_device:
                last_device, last_step = parameter._spec.device, step
                rows = batches[last_device, step]
            rows += grad, parameter, state["exp_avg"], state["exp_avg_sq"]
            if amsgrad:
                if "max_exp_avg_sq" not in state:
                    state["max_exp_avg_sq"] = new_state(parameter)
                rows.append(state["max_exp_avg_sq"])
        rate, (beta1, beta2), decay = group["lr"], group["betas"], group["weight_decay"]
        decoupled, cautious = group["decoupled_weight_decay"], decay and group.get("cautious_weight_decay")
        options = (bool(decay and not decoupled), bool(decay and decoupled and not cautious), bool(group["maximize"]))
        for (_, step), rows in batches.items():
            step_size, correction = rate / (1 - beta1**step), (1 - beta2**step) ** -0.5
            numbers = (step_size, beta1, beta2, correction, group["eps"], decay, 1 - rate * decay)
            update = (group, ADAM_UPDATE, 3 if amsgrad else 2, options, numbers, rows)
            if cautious:
                with _cautious_decay(group, rows[1 :: 5 if amsgrad else 4], states):
                    run_update(*update)
            else:
                run_update(*update)


class AdamW(Adam):
    """Adam whose weight decay shrinks the parameters directly, instead of adding to the gradient.

    With `cautious_weight_decay`, an element shrinks only where it has the sign of its gradient's running mean.
    """

    def __init__(
        self,
        params: Params,
        lr: float | Tensor = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
        cautious_weight_decay: bool = False,
    ) -> None:
        super().__init__(
            params,
            lr,
            betas,
            eps,
            weight_decay,
            amsgrad,
            maximize=maximize,
            foreach=foreach,
            capturable=capturable,
            differentiable=differentiable,
            fused=fused,
            decoupled_weight_decay=True,
        )
        if cautious_weight_decay:  # Otherwise the groups have exactly PyTorch's keys.
            for options in (self.defaults, *self.param_groups):
                options.setdefault("cautious_weight_decay", True)
