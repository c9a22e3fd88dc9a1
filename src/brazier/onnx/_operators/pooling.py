"""Pooling. What `nn.functional` has no arguments for is reduced over the windows' taps."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import brazier as bz
from brazier import Tensor
from brazier._ops.windows import Window
from brazier.nn import functional as F
from brazier.onnx._operators.registry import converts
from brazier.onnx._operators.shapes import padded
from brazier.onnx._operators.windows import Sizes, is_symmetric, margins, taps, windows_of

_MAX_POOLS = {1: F.max_pool1d, 2: F.max_pool2d, 3: F.max_pool3d}
_AVERAGE_POOLS = {1: F.avg_pool1d, 2: F.avg_pool2d, 3: F.avg_pool3d}


def _is_usual(x: Tensor, windows: Sequence[Window]) -> bool:
    fits = len(windows) <= 3 and all(2 * window.before <= window.size for window in windows)
    return fits and is_symmetric(windows) and x.is_floating_point()


def _flat_positions(x: Tensor, storage_order: int) -> Tensor:
    counting = bz.arange(x.numel(), device=x.device)
    if not storage_order:
        return counting.reshape(x.shape)
    return counting.reshape(*x.shape[:2], *x.shape[:1:-1]).permute(0, 1, *range(x.ndim - 1, 1, -1))


@converts("MaxPool")
def max_pool(
    x: Tensor,
    *,
    kernel_shape: tuple[int, ...],
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Sizes = None,
    pads: Sizes = None,
    storage_order: int = 0,
    strides: Sizes = None,
    outputs: int,
) -> Any:
    windows, ceil = windows_of(x.shape[2:], kernel_shape, strides, pads, dilations, auto_pad), bool(ceil_mode)
    if outputs == 1 and _is_usual(x, windows):
        padding = tuple(window.before for window in windows)
        return _MAX_POOLS[len(windows)](x, kernel_shape, strides or 1, padding, dilations or 1, ceil)
    peaks, winners = taps(x, windows, x.dtype.lowest, ceil).max(-1, keepdim=True)
    if outputs == 1:
        return peaks[..., 0]
    return peaks[..., 0], taps(_flat_positions(x, storage_order), windows, -1, ceil).gather(-1, winners)[..., 0]


@converts("AveragePool")
def average_pool(
    x: Tensor,
    *,
    kernel_shape: tuple[int, ...],
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Sizes = None,
    pads: Sizes = None,
    strides: Sizes = None,
) -> Tensor:
    windows, ceil = windows_of(x.shape[2:], kernel_shape, strides, pads, dilations, auto_pad), bool(ceil_mode)
    if _is_usual(x, windows) and all(window.dilation == 1 for window in windows):
        padding = tuple(window.before for window in windows)
        return _AVERAGE_POOLS[len(windows)](x, kernel_shape, strides or 1, padding, ceil, bool(count_include_pad))
    sums = taps(x, windows, 0, ceil).sum(-1)
    counted = padded(x.new_ones(x.shape[2:]), margins(windows), count_include_pad)
    counts = taps(counted, [window._replace(before=0, after=0) for window in windows], 0, ceil).sum(-1)
    return sums / counts[tuple(map(slice, sums.shape[2:]))]


@converts("LpPool")
def lp_pool(
    x: Tensor,
    *,
    kernel_shape: tuple[int, ...],
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Sizes = None,
    p: float = 2,
    pads: Sizes = None,
    strides: Sizes = None,
) -> Tensor:
    windows = windows_of(x.shape[2:], kernel_shape, strides, pads, dilations, auto_pad)
    return bz.linalg.vector_norm(taps(x, windows, 0, bool(ceil_mode)), p, -1)


@converts("GlobalAveragePool")
def global_average_pool(x: Tensor) -> Tensor:
    return x.mean(tuple(range(2, x.ndim)), keepdim=True) if x.ndim > 2 else x


@converts("GlobalMaxPool")
def global_max_pool(x: Tensor) -> Tensor:
    return x.amax(tuple(range(2, x.ndim)), keepdim=True) if x.ndim > 2 else x


@converts("GlobalLpPool")
def global_lp_pool(x: Tensor, *, p: float = 2) -> Tensor:
    return bz.linalg.vector_norm(x, p, tuple(range(2, x.ndim)), keepdim=True) if x.ndim > 2 else x.abs()


@converts("MaxUnpool", reads="output_shape")
def max_unpool(
    x: Tensor,
    indices: Tensor,
    output_shape: Sequence[int] | None = None,
    *,
    kernel_shape: tuple[int, ...],
    pads: Sizes = None,
    strides: Sizes = None,
) -> Tensor:
    windows = zip(windows_of((), kernel_shape, strides, pads, None, "NOTSET"), x.shape[2:], strict=True)
    lengths = [(length - 1) * w.stride + w.size - w.before - w.after for w, length in windows]
    zeros = x.new_zeros(output_shape or (*x.shape[:2], *lengths))
    return zeros.put(indices, x)
