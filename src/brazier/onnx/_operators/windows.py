"""How ONNX's attributes make a window slide, for convolutions and pooling."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, TypeAlias

from brazier import Tensor
from brazier._ops.windows import Window
from brazier.onnx._operators.registry import choose
from brazier.onnx._operators.shapes import padded

#: An attribute with a number for each dimension, or for each end of each.
Sizes: TypeAlias = tuple[int, ...] | None


def halves(total: int, auto_pad: str) -> tuple[int, int]:
    """The padding before and after."""
    small = total // 2
    return (small, total - small) if auto_pad == "SAME_UPPER" else (total - small, small)


def pads_to_keep_size(auto_pad: str) -> bool:
    return choose("auto_pad", auto_pad, {"NOTSET": False, "VALID": False, "SAME_UPPER": True, "SAME_LOWER": True})


@functools.lru_cache(1 << 10)
def windows_of(
    lengths: tuple[int, ...], kernel: tuple[int, ...], strides: Sizes, pads: Sizes, dilations: Sizes, auto_pad: str
) -> tuple[Window, ...]:
    rank = len(kernel)
    pads = pads or (0,) * 2 * rank
    fields = kernel, strides or (1,) * rank, pads[:rank], pads[rank:], dilations or (1,) * rank
    windows = [Window(*each) for each in zip(*fields, strict=True)]
    if pads_to_keep_size(auto_pad):
        for n, (window, length) in enumerate(zip(windows, lengths, strict=True)):
            before, after = halves(
                max((length - 1) // window.stride * window.stride + window.span - length, 0), auto_pad
            )
            windows[n] = window._replace(before=before, after=after)
    return tuple(windows)


def margins(windows: Sequence[Window]) -> list[tuple[int, int]]:
    return [(window.before, window.after) for window in windows]


def is_symmetric(windows: Sequence[Window]) -> bool:
    return all(window.before == window.after for window in windows)


def taps(x: Tensor, windows: Sequence[Window], fill: Any, ceil_mode: bool = False) -> Tensor:
    """(..., *lengths) as (..., *places, taps), with `fill` where a window reaches outside."""
    first = x.ndim - len(windows)
    reaches = [
        (w.before, (w.count(length, ceil_mode) - 1) * w.stride + w.span - w.before - length)
        for w, length in zip(windows, x.shape[first:], strict=True)
    ]
    x = padded(x, reaches, fill)
    for dim, window in enumerate(windows, first):
        x = x.unfold(dim, window.span, window.stride)[..., :: window.dilation]
    return x.flatten(-len(windows))
