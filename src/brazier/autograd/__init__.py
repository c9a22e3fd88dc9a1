"""Gradients of tensors, with PyTorch's names. `brazier.grad` is the functional form."""

from brazier._autodiff.modes import enable_grad, inference_mode, no_grad, set_grad_enabled
from brazier._tensor.anomalies import detect_anomaly, set_detect_anomaly
from brazier._tensor.gradients import backward, grad
from brazier._tensor.recomputing import set_checkpointing
from brazier.autograd import function, functional
from brazier.autograd._checks import GradcheckError, gradcheck, gradgradcheck
from brazier.autograd.function import Function, FunctionCtx

__all__ = [
    "Function",
    "FunctionCtx",
    "GradcheckError",
    "backward",
    "detect_anomaly",
    "enable_grad",
    "function",
    "functional",
    "grad",
    "gradcheck",
    "gradgradcheck",
    "inference_mode",
    "no_grad",
    "set_checkpointing",
    "set_detect_anomaly",
    "set_grad_enabled",
]
