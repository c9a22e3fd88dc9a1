"""Optimizers that give each element a rate of its own, from the history of its gradient."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

from brazier._tensor.creation import full_like, zeros_like
from brazier._tensor.pointwise import where
from brazier._tensor.tensor import Tensor
from brazier.optim._fused import require_not_negative
from brazier.optim._rule import RuleOptimizer, moved_towards
from brazier.optim.optimizer import Params


def _filled_like(parameter: Tensor, value: float) -> Tensor:
    return full_like(parameter, value) * (1 + 1j) if parameter.dtype.is_complex else full_like(parameter, value)


class Adagrad(RuleOptimizer):
    """Divides the gradient by the root of the sum of all its squares so far."""

    _buffers = ("sum",)

    def __init__(
        self,
        params: Params,
        lr: float | Tensor = 1e-2,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        require_not_negative(self, lr=lr, lr_decay=lr_decay, weight_decay=weight_decay, eps=eps)
        require_not_negative(self, initial_accumulator_value=initial_accumulator_value)
        defaults = {
            "lr": lr,
            "lr_decay": lr_decay,
            "eps": eps,
            "weight_decay": weight_decay,
            "initial_accumulator_value": initial_accumulator_value,
            "foreach": foreach,
            "maximize": maximize,
            "differentiable": differentiable,
            "fused": fused,
        }
        super().__init__(params, defaults)
        for group in self.param_groups:
            self.state.update({x: self._new_state(SimpleNamespace(**group), x) for x in group["params"]})

    def _new_state(self, options: Any, parameter: Tensor) -> dict[str, Any]:
        return {"step": 0, "sum": _filled_like(parameter, options.initial_accumulator_value)}

    def _rule(self, options: Any, state: Any, weight: Tensor, grad: Tensor) -> Tensor:
        state.sum = state.sum + grad * grad
        rate = options.lr / (1 + (state.step - 1) * options.lr_decay)
        return weight - rate * grad / (state.sum.sqrt() + options.eps)


class RMSprop(RuleOptimizer):
    """Divides the gradient by the root of its running mean square or, if `centered`, of its running variance."""

    _buffers = ("square_avg",)

    def __init__(
        self,
        params: Params,
        lr: float | Tensor = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        require_not_negative(self, lr=lr, alpha=alpha, eps=eps, weight_decay=weight_decay, momentum=momentum)
        defaults = {
            "lr": lr,
            "momentum": momentum,
            "alpha": alpha,
            "eps": eps,
            "centered": centered,
            "weight_decay": weight_decay,
            "capturable": capturable,
            "foreach": foreach,
            "maximize": maximize,
            "differentiable": differentiable,
        }
        super().__init__(params, defaults)

    def _new_state(self, options: Any, parameter: Tensor) -> dict[str, Any]:
        extras = {"momentum_buffer": options.momentum > 0, "grad_avg": options.centered}
        return super()._new_state(options, parameter) | {name: zeros_like(parameter) for name in extras if extras[name]}

    def _rule(self, options: Any, state: Any, weight: Tensor, grad: Tensor) -> Tensor:
        spread = state.square_avg = options.alpha * state.square_avg + (1 - options.alpha) * (grad * grad)
        if options.centered:
            state.grad_avg = moved_towards(state.grad_avg, grad, options.alpha)
            spread = spread - state.grad_avg * state.grad_avg
        change = grad / (spread.sqrt() + options.eps)
        if options.momentum > 0:
            change = state.momentum_buffer = options.momentum * state.momentum_buffer + change
        return weight - options.lr * change


class Adadelta(RuleOptimizer):
    """Scales the gradient by the size of recent changes over the size of recent gradients."""

    _buffers = ("square_avg", "acc_delta")

    def __init__(
        self,
        params: Params,
        lr: float | Tensor = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        capturable: bool = False,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        require_not_negative(self, lr=lr, eps=eps, weight_decay=weight_decay)
        if not 0 <= rho <= 1:
            raise ValueError(f"Adadelta: rho must lie from 0 to 1, not {rho}.")
        defaults = {
            "lr": lr,
            "rho": rho,
            "eps": eps,
            "weight_decay": weight_decay,
            "maximize": maximize,
            "capturable": capturable,
            "foreach": foreach,
            "differentiable": differentiable,
        }
        super().__init__(params, defaults)

    def _rule(self, options: Any, state: Any, weight: Tensor, grad: Tensor) -> Tensor:
        state.square_avg = options.rho * state.square_avg + (1 - options.rho) * (grad * grad)
        change = (state.acc_delta + options.eps).sqrt() / (state.square_avg + options.eps).sqrt() * grad
        state.acc_delta = options.rho * state.acc_delta + (1 - options.rho) * (change * change)
        return weight - options.lr * change


class Rprop(RuleOptimizer):
    """Steps by the gradient's sign. An element's step grows while that sign stays, and shrinks when it flips."""

    _buffers = ("prev",)

    def __init__(
        self,
        params: Params,
        lr: float | Tensor = 1e-2,
        etas: tuple[float, float] = (0.5, 1.2),
        step_sizes: tuple[float, float] = (1e-6, 50),
        *,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        require_not_negative(self, lr=lr)
        if not 0 < etas[0] < 1 < etas[1]:
            raise ValueError(f"Rprop: etas must be a factor between 0 and 1 and one above 1, not {etas}.")
        defaults = {
            "lr": lr,
            "etas": etas,
            "step_sizes": step_sizes,
            "foreach": foreach,
            "maximize": maximize,
            "differentiable": differentiable,
            "capturable": capturable,
        }
        super().__init__(params, defaults)

    def _new_state(self, options: Any, parameter: Tensor) -> dict[str, Any]:
        return super()._new_state(options, parameter) | {"step_size": _filled_like(parameter, float(options.lr))}

    def _rule(self, options: Any, state: Any, weight: Tensor, grad: Tensor) -> Tensor:
        (shrink, grow), size, agreement = options.etas, state.step_size, grad * state.prev
        size = where(agreement > 0, size * grow, where(agreement < 0, size * shrink, size))
        state.step_size, state.prev = size.clamp(*options.step_sizes), where(agreement < 0, 0, grad)
        return weight - state.prev.sign() * state.step_size
