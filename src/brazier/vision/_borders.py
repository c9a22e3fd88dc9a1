"""Extends images beyond their edges, and gives each pixel's neighbourhood."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from brazier._core.errors import ShapeError
from brazier._tensor.creation import tensor
from brazier._tensor.tensor import Tensor
from brazier.nn import functional as F
from brazier.nn.functional._windows import Sizes, per_dimension

#: NumPy's name for each border that repeats pixels.
_REPEATING: dict[str, Any] = {"reflect": "reflect", "symmetric": "symmetric", "replicate": "edge", "circular": "wrap"}


def extended(op: str, x: Tensor, margins: Sequence[tuple[int, int]], border: str, value: float = 0) -> Tensor:
    """Adds margins of (above, below) and (left, right). Unlike those of `pad`, they may be wider than the image."""
    if border == "constant":
        return F.pad(x, [*margins[1], *margins[0]], value=value)
    if border not in _REPEATING:
        raise ValueError(f"{op}: the border must be one of {('constant', *_REPEATING)}, not {border!r}.")
    for dim, margin in zip((-2, -1), margins, strict=True):
        if any(margin):
            sources = np.pad(np.arange(x.shape[dim]), margin, _REPEATING[border])
            x = x.index_select(dim, tensor(sources, device=x.device))
    return x


def anchor_of(op: str, size: Sequence[int], anchor: Sizes | None) -> tuple[int, ...]:
    """The (row, column) of a kernel that lies on the pixel. By default it is the middle."""
    place = tuple(n // 2 for n in size) if anchor is None else per_dimension(op, "the anchor", anchor, 2)
    if not all(0 <= at < length for at, length in zip(place, size, strict=True)):
        raise ShapeError(f"{op}: the anchor {anchor} must be a (row, column) inside the kernel of {tuple(size)}.")
    return place


def kernel_of(op: str, kernel: Any, image: Tensor) -> Tensor:
    """A tensor as it is, or an array or nested lists on the image's device."""
    matrix = kernel if isinstance(kernel, Tensor) else tensor(kernel, device=image.device)
    if matrix.ndim != 2 or not matrix.numel():
        raise ShapeError(f"{op}: the kernel is {tuple(matrix.shape)}, but must be (height, width), with some entries.")
    return matrix


def neighbourhoods(
    op: str, x: Tensor, size: Sequence[int], anchor: Sizes | None, border: str, value: float | None = None
) -> Tensor:
    """From (..., height, width) to (..., height, width, *size)."""
    if value is not None and border != "constant":
        raise ValueError(f'{op}: only the border "constant" takes a border_value, not {border!r}.')
    margins = [(at, length - 1 - at) for at, length in zip(anchor_of(op, size, anchor), size, strict=True)]
    return extended(op, x, margins, border, value or 0).unfold(-2, size[0], 1).unfold(-2, size[1], 1)
