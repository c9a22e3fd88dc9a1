"""Pooling over the last one, two or three dimensions of ([batch,] channels, *lengths)."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from brazier._core.errors import ShapeError
from brazier._ops.elementwise import cast, widen
from brazier._ops.windows import AVG_POOL, MAX_POOL, Window
from brazier._tensor import creation, pointwise
from brazier._tensor.base import apply
from brazier._tensor.conversion import floating
from brazier._tensor.tensor import Tensor
from brazier.nn.functional._windows import Sizes, per_dimension, windows_of


def _max_pool(name: str, rank: int) -> Callable[..., Any]:
    def pool(
        input: Tensor,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> Any:
        """The largest element of each window and, with `return_indices`, its position in the flattened lengths."""
        windows = windows_of(name, rank, kernel_size, _stride(stride, kernel_size), padding, dilation)
        peaks, codes = apply(MAX_POOL, (windows, bool(ceil_mode)), input)
        return (peaks, _flat_positions(codes, windows, input.shape[-rank:])) if return_indices else peaks

    pool.__name__ = pool.__qualname__ = name
    return pool


def _stride(stride: Sizes | None, kernel_size: Sizes) -> Sizes:
    return kernel_size if stride is None or stride in ((), []) else stride


def _flat_positions(codes: Tensor, windows: Sequence[Window], lengths: Sequence[int]) -> Tensor:
    """A code has one digit for each dimension, which is the peak's offset in its window."""
    rest = codes.long()
    positions = creation.zeros_like(rest)
    for back, window in enumerate(reversed(windows)):
        base = window.span + window.stride
        starts = creation.arange(codes.shape[-1 - back], device=codes.device) * window.stride - window.before
        along = starts.view(-1, *[1] * back) + rest % base
        # Among minus infinities the padding may win. The first tap inside the input then stands for it.
        along = along.where(along >= 0, along % window.dilation)
        positions, rest = positions + along * math.prod(lengths[len(lengths) - back :]), rest // base
    return positions


def _avg_pool(name: str, rank: int) -> Callable[..., Tensor]:
    def pool(
        input: Tensor,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> Tensor:
        """The mean of each window, or its sum over `divisor_override`."""
        if divisor_override == 0:
            raise ShapeError(f"{name}: divisor_override cannot be 0. Pass None to divide by the window's size.")
        windows = windows_of(name, rank, kernel_size, _stride(stride, kernel_size), padding, 1)
        divisor = None if divisor_override is None else operator.index(divisor_override)
        return apply(AVG_POOL, (windows, bool(ceil_mode), bool(count_include_pad), divisor), input)

    pool.__name__ = pool.__qualname__ = name
    return pool


def _lp_pool(name: str, rank: int) -> Callable[..., Tensor]:
    average = _avg_pool(name, rank)

    def pool(
        input: Tensor, norm_type: float, kernel_size: Sizes, stride: Sizes | None = None, ceil_mode: bool = False
    ) -> Tensor:
        """The `norm_type`-th root of each window's sum of such powers."""
        if norm_type == 0:
            raise ValueError(f"{name}: norm_type cannot be 0.")
        if math.isinf(norm_type):
            sign = math.copysign(1, norm_type)
            return sign * _max_pool(name, rank)(sign * input.abs(), kernel_size, stride, ceil_mode=ceil_mode)
        x = floating(input)
        means = average(widen(x) ** norm_type, kernel_size, stride, 0, ceil_mode)
        sums = means * math.prod(per_dimension(name, "kernel_size", kernel_size, rank))
        # The selection stops the root's infinite slope at zero.
        return cast(pointwise.where(sums == 0, 0, sums) ** (1 / norm_type), x.dtype)

    pool.__name__ = pool.__qualname__ = name
    return pool


def _max_unpool(name: str, rank: int) -> Callable[..., Tensor]:
    def unpool(
        input: Tensor,
        indices: Tensor,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        output_size: Sequence[int] | None = None,
    ) -> Tensor:
        """Zeros, but for the peaks that a max pool found, each at the position that it gave."""
        if input.ndim - rank not in (1, 2) or indices.shape != input.shape:
            raise ShapeError(
                f"{name}: the input is {tuple(input.shape)} and the indices are {tuple(indices.shape)}. Both must be "
                f"([batch,] channels, *lengths), with {rank} lengths."
            )
        windows = windows_of(name, rank, kernel_size, _stride(stride, kernel_size), padding, 1)
        lengths = [
            (n - 1) * w.stride + w.size - 2 * w.before for n, w in zip(input.shape[-rank:], windows, strict=True)
        ]
        if output_size is not None:
            wanted = per_dimension(name, "output_size", output_size[-rank:], rank)
            if any(abs(n - length) >= w.stride for n, length, w in zip(wanted, lengths, windows, strict=True)):
                raise ShapeError(f"{name}: output_size {wanted} must be less than a stride from {tuple(lengths)}.")
            lengths = list(wanted)
        zeros = input.new_zeros(*input.shape[:-rank], math.prod(lengths))
        return zeros.scatter(-1, indices.flatten(-rank), input.flatten(-rank)).unflatten(-1, lengths)

    unpool.__name__ = unpool.__qualname__ = name
    return unpool


max_pool1d = _max_pool("max_pool1d", 1)
max_pool2d = _max_pool("max_pool2d", 2)
max_pool3d = _max_pool("max_pool3d", 3)
avg_pool1d = _avg_pool("avg_pool1d", 1)
avg_pool2d = _avg_pool("avg_pool2d", 2)
avg_pool3d = _avg_pool("avg_pool3d", 3)
lp_pool1d = _lp_pool("lp_pool1d", 1)
lp_pool2d = _lp_pool("lp_pool2d", 2)
lp_pool3d = _lp_pool("lp_pool3d", 3)
max_unpool1d = _max_unpool("max_unpool1d", 1)
max_unpool2d = _max_unpool("max_unpool2d", 2)
max_unpool3d = _max_unpool("max_unpool3d", 3)
