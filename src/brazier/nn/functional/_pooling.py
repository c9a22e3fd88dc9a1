"""Pooling over the last one, two or three dimensions of ([batch,] channels, *lengths)."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from brazier._core.errors import ShapeError
from brazier._ops.windows import AVG_POOL, MAX_POOL, Window
from brazier._tensor import creation, shaping
from brazier._tensor.base import apply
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
        return apply(AVG_POOL, (windows, bool(ceil_mode), bool(count_include_pad), divisor_override), input)

    pool.__name__ = pool.__qualname__ = name
    return pool


def _adaptive_avg_pool(name: str, rank: int) -> Callable[..., Tensor]:
    def pool(input: Tensor, output_size: int | Sequence[int | None]) -> Tensor:
        """The means of `output_size` evenly spread windows. None keeps a dimension as it is."""
        lengths = input.shape[-rank:]
        if input.ndim - rank not in (1, 2) or 0 in lengths:
            raise ShapeError(
                f"{name}: the input is {tuple(input.shape)}, but must be ([batch,] channels, *lengths), "
                f"with {rank} lengths above 0."
            )
        if isinstance(output_size, Sequence) and len(output_size) == rank:
            output_size = [length if n is None else n for n, length in zip(output_size, lengths, strict=True)]
        counts = per_dimension(name, "output_size", output_size, rank)
        if min(counts) < 1:
            raise ShapeError(f"{name}: output_size must be positive, but is {output_size}.")
        if set(counts) == {1}:
            return input.mean(tuple(range(-rank, 0)), True)
        sizes, spare = zip(*map(divmod, lengths, counts), strict=True)
        if not any(spare):
            return apply(AVG_POOL, (tuple(map(Window, sizes, sizes)), False, True, None), input)
        result = input.to(input.dtype.widened)
        for dim, count in enumerate(counts, -rank):
            result = _uneven_means(result, dim, count)
        return result.to(input.dtype)

    pool.__name__ = pool.__qualname__ = name
    return pool


def _uneven_means(x: Tensor, dim: int, count: int) -> Tensor:
    length = x.shape[dim]
    bounds = [(n * length // count, -(-(n + 1) * length // count)) for n in range(count)]
    return shaping.cat([x.narrow(dim, start, end - start).mean(dim, True) for start, end in bounds], dim)


max_pool1d = _max_pool("max_pool1d", 1)
max_pool2d = _max_pool("max_pool2d", 2)
max_pool3d = _max_pool("max_pool3d", 3)
avg_pool1d = _avg_pool("avg_pool1d", 1)
avg_pool2d = _avg_pool("avg_pool2d", 2)
avg_pool3d = _avg_pool("avg_pool3d", 3)
adaptive_avg_pool1d = _adaptive_avg_pool("adaptive_avg_pool1d", 1)
adaptive_avg_pool2d = _adaptive_avg_pool("adaptive_avg_pool2d", 2)
adaptive_avg_pool3d = _adaptive_avg_pool("adaptive_avg_pool3d", 3)
