"""Stochastic gradient descent."""

from __future__ import annotations

from collections import defaultdict

from brazier._core.device import Device
from brazier._ops.updates import SGD_UPDATE
from brazier._tensor.gradients import get_grad
from brazier._tensor.tensor import Tensor
from brazier.optim._fused import FusedOptimizer, new_state, require_not_negative, run_update
from brazier.optim.optimizer import Group, Params


class SGD(FusedOptimizer):
    """Steps against the gradient or, with `momentum`, against a decaying sum of the gradients so far."""

    def __init__(
        self,
        params: Params,
        lr: float | Tensor = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float | Tensor = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        require_not_negative(self, lr=lr, momentum=momentum, weight_decay=weight_decay)
        if nesterov and (not momentum or dampening):
            raise ValueError("SGD: nesterov needs a momentum above 0, and no dampening.")
        defaults = {
            "lr": lr,
            "momentum": momentum,
            "dampening": dampening,
            "weight_decay": weight_decay,
            "nesterov": nesterov,
            "maximize": maximize,
            "foreach": foreach,
            "differentiable": differentiable,
            "fused": fused,
        }
        super().__init__(params, defaults)

    def _update(self, group: Group) -> None:
        momentum, damped = group["momentum"], 1 - group["dampening"]
        batches: defaultdict[tuple[Device, float], list[Tensor]] = defaultdict(list)
        for parameter in group["params"]:
            grad = get_grad(parameter)
            if grad is None:
                continue
            if not momentum:
                batches[parameter._spec.device, 1.0] += grad, parameter
                continue
            state, gain = self.state[parameter], damped
            if state.get("momentum_buffer") is None:  # The first gradient is taken whole.
                state["momentum_buffer"], gain = new_state(parameter), 1.0
            batches[parameter._spec.device, gain] += grad, parameter, state["momentum_buffer"]
        options = (bool(group["weight_decay"]), bool(group["nesterov"]), bool(group["maximize"]))
        for (_, gain), rows in batches.items():
            numbers = (group["lr"], group["weight_decay"], momentum, gain)
            run_update(group, SGD_UPDATE, 1 if momentum else 0, options, numbers, rows)
