"""Gradients of tensors, with PyTorch's names. `brazier.grad` is the functional form."""

from brazier._autodiff.modes import enable_grad, no_grad, set_grad_enabled
from brazier._tensor.custom_gradients import Function, FunctionCtx
from brazier._tensor.gradients import backward, grad

__all__ = ["Function", "FunctionCtx", "backward", "enable_grad", "grad", "no_grad", "set_grad_enabled"]
