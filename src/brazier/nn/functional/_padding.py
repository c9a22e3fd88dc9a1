"""Pads the last dimensions of a tensor."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence

from brazier._core import dtypes
from brazier._core.errors import ShapeError
from brazier._core.shapes import with_size
from brazier._ops import views
from brazier._tensor import shaping
from brazier._tensor.base import as_number
from brazier._tensor.conversion import check_fits
from brazier._tensor.tensor import Tensor


def pad(input: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None) -> Tensor:
    """`pad` is the widths before and after the last dimension, then the one before it, and so on. Negative ones crop.

    The modes are "constant", which fills with `value`, "reflect", "replicate" and "circular".
    """
    widths = list(map(operator.index, pad))
    if len(widths) % 2 or len(widths) > 2 * input.ndim:
        raise ShapeError(f"pad: {widths} does not fit {tuple(input.shape)}. Give two widths for each padded dimension.")
    if mode not in ("constant", "reflect", "replicate", "circular"):
        raise ValueError(f'pad: the mode must be "constant", "reflect", "replicate" or "circular", not {mode!r}.')
    if value and mode != "constant":
        raise ValueError(f'pad: only the mode "constant" takes a value, not {mode!r}.')
    margins = {input.ndim - 1 - n: (widths[2 * n], widths[2 * n + 1]) for n in range(len(widths) // 2)}
    if any(input.shape[dim] + min(before, 0) + min(after, 0) < 0 for dim, (before, after) in margins.items()):
        raise ShapeError(f"pad: {widths} crops more than {tuple(input.shape)} has.")
    if mode == "constant":
        fill = 0 if value is None else as_number("pad", value)
        if fill:
            check_fits("pad", fill, input.dtype)
        if fill not in (0, math.inf, -math.inf):  # A pad's fill is compiled into its kernel, and this one may change.
            is_inside = views.pad(input.new_ones(input.shape, dtype=dtypes.bool_), margins, False)
            return views.pad(input, margins).where(is_inside, input.new_full((), fill))
        result = views.pad(input, margins, fill)
        return input.clone() if result is input else result
    for dim, (before, after) in margins.items():
        input = _extended(input, dim, before, after, mode)
    return input


def _extended(x: Tensor, dim: int, before: int, after: int, mode: str) -> Tensor:
    kept = x.narrow(dim, max(-before, 0), x.shape[dim] + min(before, 0) + min(after, 0))
    before, after, source = max(before, 0), max(after, 0), kept if mode == "circular" else x
    length = source.shape[dim]
    if not length or (mode != "replicate" and max(before, after) > length - (mode == "reflect")):
        raise ShapeError(
            f"pad: dimension {dim} of {tuple(x.shape)} is too short for {mode} padding of {(before, after)}. "
            "Pad less, or use another mode."
        )
    if mode == "reflect":
        head, tail = source.narrow(dim, 1, before).flip(dim), source.narrow(dim, length - 1 - after, after).flip(dim)
    elif mode == "circular":
        head, tail = source.narrow(dim, length - before, before), source.narrow(dim, 0, after)
    else:
        head = source.narrow(dim, 0, 1).expand(with_size(x.shape, dim, before))
        tail = source.narrow(dim, length - 1, 1).expand(with_size(x.shape, dim, after))
    return shaping.cat([head, kept, tail], dim)
