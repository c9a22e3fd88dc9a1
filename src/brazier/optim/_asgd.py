"""Averaged stochastic gradient descent."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

from brazier._tensor.creation import zeros_like
from brazier._tensor.tensor import Tensor
from brazier.optim._fused import require_not_negative
from brazier.optim._rule import RuleOptimizer, rounded
from brazier.optim.optimizer import Params


class ASGD(RuleOptimizer):
    """SGD with a falling rate, which keeps the average of the weights from step `t0` on in `state[p]["ax"]`."""

    _buffers = ("ax",)
    _host_numbers: ClassVar[dict[str, Callable[[Any], Any]]] = {"step": int, "eta": float, "mu": float}

    def __init__(
        self,
        params: Params,
        lr: float | Tensor = 1e-2,
        lambd: float = 1e-4,
        alpha: float = 0.75,
        t0: float = 1e6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
        capturable: bool = False,
    ) -> None:
        require_not_negative(self, lr=lr, weight_decay=weight_decay)
        defaults = {
            "lr": lr,
            "lambd": lambd,
            "alpha": alpha,
            "t0": t0,
            "weight_decay": weight_decay,
            "foreach": foreach,
            "maximize": maximize,
            "differentiable": differentiable,
            "capturable": capturable,
        }
        super().__init__(params, defaults)

    def _new_state(self, options: Any, parameter: Tensor) -> dict[str, Any]:
        return {"step": 0, "eta": rounded(options.lr), "mu": 1.0, "ax": zeros_like(parameter)}

    def _rule(self, options: Any, state: Any, weight: Tensor, grad: Tensor) -> Tensor:
        weight = weight * (1 - options.lambd * state.eta) - state.eta * grad
        state.ax = state.ax * (1 - state.mu) + weight * state.mu
        state.eta = rounded(options.lr / (1 + options.lambd * options.lr * state.step) ** options.alpha)
        state.mu = rounded(1 / max(1, state.step - options.t0))
        return weight
