"""Operations with a gradient rule of the user's own."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from brazier._autodiff.modes import no_grad
from brazier._core.mode import MODE
from brazier._tensor.custom_gradients import Function, FunctionCtx
from brazier._tensor.trees import map_leaves, tensors_in

__all__ = ["Function", "FunctionCtx", "once_differentiable"]


class _Undifferentiable(Function):
    """Ties a gradient to what it came from, so that a pass which needs its derivative fails instead of missing it."""

    @staticmethod
    def forward(ctx: Any, name: str, grad: Any, *origins: Any) -> Any:
        ctx.name = name
        return grad

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Any) -> Any:
        raise RuntimeError(f"backward: {ctx.name} is marked @once_differentiable, so it cannot differentiate twice.")


def once_differentiable(backward: Callable[..., Any]) -> Callable[..., Any]:
    """Marks a `Function.backward` that leaves tensor ops, as for NumPy. A second derivative through it raises."""

    @functools.wraps(backward)
    def once(ctx: Any, *grad_outputs: Any) -> Any:
        with no_grad():
            grads = backward(ctx, *grad_outputs)
        if not MODE.enabled:
            return grads
        origins = tensors_in([grad_outputs, ctx.saved_tensors])
        return map_leaves(lambda grad: _Undifferentiable.apply(ctx._function_name, grad, *origins), grads)

    return once
