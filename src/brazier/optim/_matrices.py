"""Optimizers that treat a parameter as a matrix, not as so many elements."""

from __future__ import annotations

import math
from typing import Any

from brazier._core import dtypes
from brazier._core.errors import DTypeError
from brazier._tensor.creation import zeros_like
from brazier._tensor.tensor import Tensor
from brazier.optim._fused import require_not_negative
from brazier.optim._rule import RuleOptimizer, moved_towards
from brazier.optim.optimizer import Group, Params


def _root_mean_square(x: Tensor) -> Tensor:
    return (x * x).mean().sqrt()


class _RealOptimizer(RuleOptimizer):
    _couples_decay = False

    def add_param_group(self, param_group: Group) -> None:
        super().add_param_group(param_group)
        try:
            for parameter in param_group["params"]:
                self._check(parameter)
        except (DTypeError, ValueError):
            self.param_groups.pop()
            raise

    def _check(self, parameter: Tensor) -> None:
        if parameter.dtype.is_complex:
            raise DTypeError(f"{type(self).__name__}: cannot optimize complex parameters. Give them to AdamW.")


class Adafactor(_RealOptimizer):
    """Keeps a matrix's mean square gradient as one mean for each row and each column, which takes little memory.

    A step is relative to the size of the weights, which counts as at least `eps[1]`, and is clipped by `d`.
    """

    def __init__(
        self,
        params: Params,
        lr: float | Tensor = 1e-2,
        beta2_decay: float = -0.8,
        eps: tuple[float | None, float] = (None, 1e-3),
        d: float = 1.0,
        weight_decay: float = 0.0,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
    ) -> None:
        require_not_negative(self, lr=lr, eps=min(eps[0] or 0, eps[1]), weight_decay=weight_decay)
        if beta2_decay > 0 or d < 1:
            raise ValueError(f"Adafactor: needs beta2_decay at most 0 and d at least 1, not {beta2_decay} and {d}.")
        defaults = {
            "lr": lr,
            "beta2_decay": beta2_decay,
            "eps": eps,
            "d": d,
            "weight_decay": weight_decay,
            "foreach": foreach,
            "maximize": maximize,
        }
        super().__init__(params, defaults)

    def _new_state(self, options: Any, parameter: Tensor) -> dict[str, Any]:
        if parameter.ndim < 2:
            return {"step": 0, "variance": zeros_like(parameter)}
        *batch, rows, columns = parameter.shape
        return {
            "step": 0,
            "row_var": parameter.new_zeros(*batch, rows, 1),
            "col_var": parameter.new_zeros(*batch, 1, columns),
        }

    def _rule(self, options: Any, state: Any, weight: Tensor, grad: Tensor) -> Tensor:
        floor = dtypes.finfo(weight.dtype).eps if options.eps[0] is None else options.eps[0]
        keep, squares = 1 - state.step**options.beta2_decay, grad * grad
        if weight.ndim < 2:
            variance = state.variance = moved_towards(state.variance, squares, keep)
        else:
            state.row_var = moved_towards(state.row_var, squares.mean(-1, keepdim=True), keep)
            state.col_var = moved_towards(state.col_var, squares.mean(-2, keepdim=True), keep)
            variance = state.row_var * state.col_var / state.row_var.mean(-2, keepdim=True).clamp_min(floor)
        update = grad * variance.clamp_min(floor * floor).rsqrt()
        rate = _root_mean_square(weight).clamp_min(options.eps[1]) * min(options.lr, state.step**-0.5)
        clipping = (_root_mean_square(update) / options.d).clamp_min(1.0)
        return weight * (1 - options.lr * options.weight_decay) - update * (rate / clipping)


def _orthogonalised(x: Tensor, coefficients: tuple[float, float, float], steps: int, eps: float) -> Tensor:
    """Newton-Schulz iterations, which take every singular value to about 1. They are stable in bfloat16."""
    if x.shape[0] > x.shape[1]:  # The Gram matrix is the smaller one.
        return _orthogonalised(x.T, coefficients, steps, eps).T
    linear, cubic, quintic = coefficients
    x = x.bfloat16()
    x = x / x.float().square().sum().sqrt().bfloat16().clamp_min(eps)
    for _ in range(steps):
        gram = x @ x.T
        x = x.addmm(gram.addmm(gram, gram, beta=cubic, alpha=quintic), x, beta=linear)
    return x


class Muon(_RealOptimizer):
    """Steps against the momentum, made orthogonal. It is for hidden layers' matrices; give the rest to AdamW.

    With `adjust_lr_fn="match_rms_adamw"` the steps are as large as AdamW's, so that its rate can be reused.
    """

    _buffers = ("momentum_buffer",)

    def __init__(
        self,
        params: Params,
        lr: float | Tensor = 1e-3,
        weight_decay: float = 0.1,
        momentum: float = 0.95,
        nesterov: bool = True,
        ns_coefficients: tuple[float, float, float] = (3.4445, -4.775, 2.0315),
        eps: float = 1e-7,
        ns_steps: int = 5,
        adjust_lr_fn: str | None = None,
    ) -> None:
        require_not_negative(self, lr=lr, weight_decay=weight_decay, momentum=momentum, ns_steps=ns_steps)
        if adjust_lr_fn not in (None, "original", "match_rms_adamw"):
            raise ValueError(f"Muon: adjust_lr_fn must be 'original' or 'match_rms_adamw', not {adjust_lr_fn!r}.")
        defaults = {
            "lr": lr,
            "weight_decay": weight_decay,
            "momentum": momentum,
            "nesterov": nesterov,
            "ns_coefficients": ns_coefficients,
            "eps": eps,
            "ns_steps": ns_steps,
            "adjust_lr_fn": adjust_lr_fn,
        }
        super().__init__(params, defaults)

    def _check(self, parameter: Tensor) -> None:
        super()._check(parameter)
        if parameter.ndim != 2:
            raise ValueError(f"Muon: optimizes only matrices, not {tuple(parameter.shape)}. Give that one to AdamW.")

    def _new_state(self, options: Any, parameter: Tensor) -> dict[str, Any]:
        return {"momentum_buffer": zeros_like(parameter)}

    def _rule(self, options: Any, state: Any, weight: Tensor, grad: Tensor) -> Tensor:
        mean = state.momentum_buffer = moved_towards(state.momentum_buffer, grad, options.momentum)
        update = moved_towards(mean, grad, options.momentum) if options.nesterov else mean
        update = _orthogonalised(update, options.ns_coefficients, options.ns_steps, options.eps).to(weight.dtype)
        rows, columns = weight.shape
        matches_adamw = options.adjust_lr_fn == "match_rms_adamw"
        gain = 0.2 * math.sqrt(max(rows, columns)) if matches_adamw else math.sqrt(max(1, rows / max(1, columns)))
        return weight * (1 - options.lr * options.weight_decay) - update * (options.lr * gain)
