"""Adam, and its variant with decoupled weight decay."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from brazier._core import dtypes
from brazier._core.device import Device
from brazier._ops.updates import ADAM_UPDATE
from brazier._tensor.creation import tensor, zeros_like
from brazier._tensor.gradients import get_grad
from brazier._tensor.tensor import Tensor
from brazier.optim._fused import FusedOptimizer, require_not_negative, run_update
from brazier.optim._optimizer import Group, Params


class Adam(FusedOptimizer):
    """Steps against the gradient's running mean, divided by the root of its running mean square.

    Step counts are Python integers in `state`, so that a step never waits for the device, and tensors in `state_dict`.
    """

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
        if len(betas) != 2 or not all(0 <= beta < 1 for beta in betas):
            raise ValueError(f"{type(self).__name__}: betas must be two numbers from 0 to below 1, not {betas}.")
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

    def _update(self, group: Group) -> None:
        amsgrad, states = group["amsgrad"], self.state
        batches: defaultdict[tuple[Device, int], list[Tensor]] = defaultdict(list)
        for parameter in group["params"]:
            grad = get_grad(parameter)
            if grad is None:
                continue
            state = states[parameter]
            if not state:
                state.update(step=0, exp_avg=zeros_like(parameter), exp_avg_sq=zeros_like(parameter))
            step = state["step"] = int(state["step"]) + 1
            rows = batches[parameter._spec.device, step]
            rows += grad, parameter, state["exp_avg"], state["exp_avg_sq"]
            if amsgrad:
                if "max_exp_avg_sq" not in state:
                    state["max_exp_avg_sq"] = zeros_like(parameter)
                rows.append(state["max_exp_avg_sq"])
        rate, (beta1, beta2), decay = group["lr"], group["betas"], group["weight_decay"]
        shrinks = bool(decay and group["decoupled_weight_decay"])
        options = (bool(decay) and not shrinks, shrinks, bool(group["maximize"]))
        for (_, step), rows in batches.items():
            step_size, correction = rate / (1 - beta1**step), (1 - beta2**step) ** -0.5
            numbers = (step_size, beta1, beta2, correction, group["eps"], decay, 1 - rate * decay)
            run_update(group, ADAM_UPDATE, 3 if amsgrad else 2, options, numbers, rows)

    def state_dict(self) -> dict[str, Any]:
        saved = super().state_dict()
        for state in saved["state"].values():
            if "step" in state:
                state["step"] = tensor(state["step"], dtype=dtypes.float32, device=state["exp_avg"].device)
        return saved

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        for state in self.state.values():
            if "step" in state:
                state["step"] = int(state["step"])


class AdamW(Adam):
    """Adam whose weight decay shrinks the parameters directly, instead of adding to the gradient."""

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
