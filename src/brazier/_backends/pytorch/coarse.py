"""Coarse ops that PyTorch has a kernel for. Each takes floating-point tensors that are not empty.

A function gives None for a call in which that kernel would mean something else, and the op is then decomposed.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.nn import functional

from brazier._backends.pytorch.precision import full_precision
from brazier._core.shapes import Shape
from brazier._ops import convolution, layers, products, reductions
from brazier._ops.chains import CAT
from brazier._ops.op import Op
from brazier._ops.reductions import Dims
from brazier._ops.windows import Window

Kernel = Callable[..., torch.Tensor | None]


def _matmul(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    with full_precision(a.device):
        return a @ b


def _linear(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None) -> torch.Tensor | None:
    if bias is not None and bias.shape != weight.shape[:1]:
        return None
    with full_precision(x.device):
        return functional.linear(x, weight, bias)


def _geometry(windows: Sequence[Window], groups: int) -> tuple[Any, ...] | None:
    """The arguments that ATen's convolutions end with. They take up to three dimensions, padded alike at both ends."""
    if not 1 <= len(windows) <= 3 or any(window.before != window.after for window in windows):
        return None
    _, strides, padding, _, dilations = zip(*windows, strict=True)
    return strides, padding, dilations, False, [0] * len(windows), groups


def _convolution(x: torch.Tensor, weight: torch.Tensor, *args: Any) -> torch.Tensor | None:
    *bias, windows, groups = args
    if (geometry := _geometry(windows, groups)) is None:
        return None
    with full_precision(x.device):
        return torch.convolution(x, weight, bias[0] if bias else None, *geometry)


def _convolution_gradient(
    wanted: int, grad: torch.Tensor, x: torch.Tensor, weight: torch.Tensor, windows: Sequence[Window], groups: int
) -> torch.Tensor | None:
    """By the input (0) or by the weight (1). Of that one, only the shape is read."""
    if (geometry := _geometry(windows, groups)) is None or x.dtype is not weight.dtype:
        return None
    mask = [position == wanted for position in range(3)]
    with full_precision(grad.device):
        return torch.ops.aten.convolution_backward(grad, x, weight, None, *geometry, mask)[wanted]


def _conv_transpose(
    grad: torch.Tensor, weight: torch.Tensor, windows: Sequence[Window], groups: int, shape: Shape
) -> torch.Tensor | None:
    counts = tuple(window.count(length) for window, length in zip(windows, shape[2:], strict=True))
    if counts != grad.shape[2:]:  # A transposed convolution's output padding can make room for more places.
        return None
    return _convolution_gradient(0, grad, grad.new_empty(shape), weight, windows, groups)


def _conv_weight(grad: torch.Tensor, x: torch.Tensor, windows: Sequence[Window], groups: int) -> torch.Tensor | None:
    if tuple(window.count(length) for window, length in zip(windows, x.shape[2:], strict=True)) != grad.shape[2:]:
        return None
    shape, _ = convolution.CONV_WEIGHT.infer(grad, x, windows, groups)
    return _convolution_gradient(1, grad, x, grad.new_empty(shape), windows, groups)


def _along_one_dim(kernel: Callable[[torch.Tensor, int], torch.Tensor]) -> Kernel:
    return lambda x, dims: kernel(x, dims[0]) if len(dims) == 1 else None


def _layer_norm(x: torch.Tensor, eps: Any, weight: Any, bias: Any, dims: Dims, per_channel: bool) -> Any:
    shape = x.shape[x.ndim - len(dims) :]
    is_affine = all(isinstance(p, torch.Tensor) and (p.shape, p.dtype) == (shape, x.dtype) for p in (weight, bias))
    if per_channel or not dims or dims[0] != x.ndim - len(dims) or not is_affine or isinstance(eps, torch.Tensor):
        return None
    return functional.layer_norm(x, shape, weight, bias, eps)


KERNELS: dict[Op, Kernel] = {
    products.matmul: _matmul,
    products.linear: _linear,
    convolution.CONVOLUTION: _convolution,
    convolution.CONV_TRANSPOSE: _conv_transpose,
    convolution.CONV_WEIGHT: _conv_weight,
    reductions.SOFTMAX: _along_one_dim(torch.softmax),
    reductions.LOG_SOFTMAX: _along_one_dim(torch.log_softmax),
    layers.NORMALIZE: _layer_norm,
    layers.silu: functional.silu,
    CAT: lambda *args: torch.cat(args[:-1], args[-1]),
}
