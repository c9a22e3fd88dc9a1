"""Erosion and dilation, with OpenCV's results."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from brazier._backends.registry import DeviceLike
from brazier._core.errors import ShapeError
from brazier._tensor.creation import tensor
from brazier._tensor.pointwise import where
from brazier._tensor.tensor import Tensor
from brazier.nn.functional._windows import Sizes, per_dimension
from brazier.vision._borders import anchor_of, kernel_of, neighbourhoods
from brazier.vision._images import require_image


def structuring_element(shape: str, size: Sizes, anchor: Sizes | None = None, *, device: DeviceLike = None) -> Tensor:
    """A "rectangle", "cross" or "ellipse", as bools of (height, width). A cross's arms meet at `anchor`."""
    op = "structuring_element"
    height, width = per_dimension(op, "the size", size, 2)
    if min(height, width) < 1:
        raise ShapeError(f"{op}: the size must be positive, not {size}.")
    if anchor is not None and shape != "cross":
        raise ValueError(f"{op}: only a cross depends on the anchor. Pass it to `erode` or `dilate` instead.")
    row, column = anchor_of(op, (height, width), anchor)
    down, across = np.arange(height)[:, None] - row, np.arange(width) - column
    if shape == "rectangle":
        inside = np.ones((height, width), bool)
    elif shape == "cross":
        inside = (down == 0) | (across == 0)
    elif shape == "ellipse":
        inside = abs(across) <= np.rint(column / max(row, 1) * np.sqrt(row**2 - down**2))
    else:
        raise ValueError(f'{op}: the shape must be "rectangle", "cross" or "ellipse", not {shape!r}.')
    return tensor(inside, device=device)


def _extremes(
    op: str, x: Tensor, kernel: Any, anchor: Sizes | None, iterations: int, border: str, border_value: float | None
) -> Tensor:
    require_image(op, x)
    if iterations < 0:
        raise ValueError(f"{op}: iterations cannot be negative, but is {iterations}.")
    counted = kernel_of(op, np.ones((3, 3), bool) if kernel is None else kernel, x) != 0
    lowest, highest = (-math.inf, math.inf) if x.is_floating_point() else (x.dtype.lowest, x.dtype.highest)
    neutral, reduce = (highest, Tensor.amin) if op == "erode" else (lowest, Tensor.amax)
    if border == "constant" and border_value is None:
        border_value = neutral
    for _ in range(iterations):
        near = neighbourhoods(op, x, counted.shape, anchor, border, border_value)
        x = reduce(where(counted, near, x.new_full((), neutral)), (-2, -1))
    return x if iterations else x.clone()


def erode(
    input: Tensor,
    kernel: Any = None,
    anchor: Sizes | None = None,
    iterations: int = 1,
    border: str = "constant",
    border_value: float | None = None,
) -> Tensor:
    """For each pixel of (..., height, width), the least value under the entries of `kernel` that are not zero.

    The kernel is 3 by 3 unless given, and its (row, column) `anchor` lies on the pixel. The borders are those of
    `filter2d`. A constant one without a `border_value` never wins.
    """
    return _extremes("erode", input, kernel, anchor, iterations, border, border_value)


def dilate(
    input: Tensor,
    kernel: Any = None,
    anchor: Sizes | None = None,
    iterations: int = 1,
    border: str = "constant",
    border_value: float | None = None,
) -> Tensor:
    """As `erode`, with the greatest value. The kernel is not mirrored."""
    return _extremes("dilate", input, kernel, anchor, iterations, border, border_value)
