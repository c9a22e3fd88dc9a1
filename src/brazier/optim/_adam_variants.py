"""Relatives of Adam."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, ClassVar

from brazier._tensor.tensor import Tensor
from brazier.optim._fused import require_betas, require_not_negative
from brazier.optim._rule import RuleOptimizer, moved_towards, rounded
from brazier.optim.optimizer import Params


def _update_moments(options: Any, state: Any, grad: Tensor) -> None:
    beta1, beta2 = options.betas
    state.exp_avg = moved_towards(state.exp_avg, grad, beta1)
    state.exp_avg_sq = beta2 * state.exp_avg_sq + (1 - beta2) * (grad * grad)


class Adamax(RuleOptimizer):
    """Adam with a decaying maximum of the gradient's size in place of its root mean square."""

    _buffers = ("exp_avg", "exp_inf")

    def __init__(
        self,
        params: Params,
        lr: float | Tensor = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        capturable: bool = False,
    ) -> None:
        require_not_negative(self, lr=lr, eps=eps, weight_decay=weight_decay)
        require_betas(self, betas)
        defaults = {
            "lr": lr,
            "betas": betas,
            "eps": eps,
            "weight_decay": weight_decay,
            "foreach": foreach,
            "maximize": maximize,
            "differentiable": differentiable,
            "capturable": capturable,
        }
        super().__init__(params, defaults)

    def _rule(self, options: Any, state: Any, weight: Tensor, grad: Tensor) -> Tensor:
        beta1, beta2 = options.betas
        state.exp_avg = moved_towards(state.exp_avg, grad, beta1)
        state.exp_inf = (beta2 * state.exp_inf).maximum(grad.abs() + options.eps)
        return weight - options.lr / (1 - beta1**state.step) * state.exp_avg / state.exp_inf


class NAdam(RuleOptimizer):
    """Adam with Nesterov's momentum, which rises towards the first beta at the pace of `momentum_decay`."""

    _buffers = ("exp_avg", "exp_avg_sq")
    _host_numbers: ClassVar[dict[str, Callable[[Any], Any]]] = {"step": int, "mu_product": float}

    def __init__(
        self,
        params: Params,
        lr: float | Tensor = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum_decay: float = 4e-3,
        decoupled_weight_decay: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        require_not_negative(self, lr=lr, eps=eps, weight_decay=weight_decay, momentum_decay=momentum_decay)
        require_betas(self, betas)
        defaults = {
            "lr": lr,
            "betas": betas,
            "eps": eps,
            "weight_decay": weight_decay,
            "momentum_decay": momentum_decay,
            "decoupled_weight_decay": decoupled_weight_decay,
            "maximize": maximize,
            "foreach": foreach,
            "capturable": capturable,
            "differentiable": differentiable,
        }
        super().__init__(params, defaults)

    def _new_state(self, options: Any, parameter: Tensor) -> dict[str, Any]:
        return {"step": 0, "mu_product": 1.0} | super()._new_state(options, parameter)

    def _rule(self, options: Any, state: Any, weight: Tensor, grad: Tensor) -> Tensor:
        _update_moments(options, state, grad)
        beta1, beta2 = options.betas
        now, ahead = (beta1 * (1 - 0.5 * 0.96 ** (n * options.momentum_decay)) for n in (state.step, state.step + 1))
        state.mu_product = rounded(state.mu_product * now)
        mean = (1 - now) / (1 - state.mu_product) * grad + ahead / (1 - state.mu_product * ahead) * state.exp_avg
        return weight - options.lr * mean / ((state.exp_avg_sq / (1 - beta2**state.step)).sqrt() + options.eps)


class RAdam(RuleOptimizer):
    """Adam that trusts its estimate of the variance only as far as the steps so far allow, and so needs no warm-up."""

    _buffers = ("exp_avg", "exp_avg_sq")

    def __init__(
        self,
        params: Params,
        lr: float | Tensor = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        decoupled_weight_decay: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        require_not_negative(self, lr=lr, eps=eps, weight_decay=weight_decay)
        require_betas(self, betas)
        defaults = {
            "lr": lr,
            "betas": betas,
            "eps": eps,
            "weight_decay": weight_decay,
            "maximize": maximize,
            "foreach": foreach,
            "capturable": capturable,
            "decoupled_weight_decay": decoupled_weight_decay,
            "differentiable": differentiable,
        }
        super().__init__(params, defaults)

    def _rule(self, options: Any, state: Any, weight: Tensor, grad: Tensor) -> Tensor:
        _update_moments(options, state, grad)
        (beta1, beta2), step = options.betas, state.step
        rate, limit = options.lr / (1 - beta1**step), 2 / (1 - beta2) - 1
        samples = limit - 2 * step * beta2**step / (1 - beta2**step)
        adapts = samples > 5
        if adapts:
            trust = (samples - 4) * (samples - 2) * limit / ((limit - 4) * (limit - 2) * samples)
            rate = rate * math.sqrt(trust * (1 - beta2**step))
        # The first steps divide by 1. Written so, both kinds of step are one kernel.
        divisor = (state.exp_avg_sq.sqrt() + options.eps).clamp(0.0 if adapts else 1.0, math.inf if adapts else 1.0)
        return weight - rate * state.exp_avg / divisor


class Adan(RuleOptimizer):
    """Adaptive Nesterov momentum: the betas average the gradient, its change, and the square of the two together.

    Weight decay divides the new weight by `1 + lr * weight_decay`. With `no_prox` it is AdamW's instead.
    """

    _buffers = ("exp_avg", "exp_avg_sq", "exp_avg_diff", "prev_grad")
    _couples_decay = False

    def __init__(
        self,
        params: Params,
        lr: float | Tensor = 1e-3,
        betas: tuple[float, float, float] = (0.98, 0.92, 0.99),
        eps: float = 1e-8,
        weight_decay: float = 0,
        no_prox: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
    ) -> None:
        require_not_negative(self, lr=lr, eps=eps, weight_decay=weight_decay)
        require_betas(self, betas, 3)
        defaults = {
            "lr": lr,
            "betas": betas,
            "eps": eps,
            "weight_decay": weight_decay,
            "no_prox": no_prox,
            "foreach": foreach,
            "maximize": maximize,
        }
        super().__init__(params, defaults)

    def _rule(self, options: Any, state: Any, weight: Tensor, grad: Tensor) -> Tensor:
        (beta1, beta2, beta3), step = options.betas, state.step
        change, state.prev_grad = (grad - state.prev_grad) * float(step > 1), grad
        ahead = grad + beta2 * change
        state.exp_avg = moved_towards(state.exp_avg, grad, beta1)
        state.exp_avg_diff = moved_towards(state.exp_avg_diff, change, beta2)
        state.exp_avg_sq = moved_towards(state.exp_avg_sq, ahead * ahead, beta3)
        mean = state.exp_avg / (1 - beta1**step) + state.exp_avg_diff * (beta2 / (1 - beta2**step))
        update = options.lr * mean / ((state.exp_avg_sq / (1 - beta3**step)).sqrt() + options.eps)
        decay = options.lr * options.weight_decay
        return weight * (1 - decay) - update if options.no_prox else (weight - update) / (1 + decay)
