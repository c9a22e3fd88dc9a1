"""Resizes signals, images and volumes, one dimension at a time.

Which elements make up each result, and with what weights, depends on the sizes alone. So NumPy works out those small
tables once, and the device gathers by them. Positions are rounded as in the input's dtype, as PyTorch rounds them.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from brazier._core import dtypes
from brazier._core.dtypes import DType
from brazier._core.errors import ShapeError
from brazier._core.shapes import with_size
from brazier._ops.elementwise import cast
from brazier._ops.op import Array
from brazier._ops.promotion import require_floating
from brazier._tensor import creation
from brazier._tensor.base import require_tensor
from brazier._tensor.tensor import Tensor
from brazier.nn.functional._adaptive import adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d
from brazier.nn.functional._windows import Sizes


def _cubic(x: Array, a: float) -> Array:
    return np.where(x < 1, ((a + 2) * x - (a + 3)) * x * x + 1, (((x - 5) * x + 8) * x - 4) * a)


class _Filter(NamedTuple):
    """The weight of an element, by its distance from the sampled position, up to `reach`."""

    reach: int
    weight: Callable[[Array], Array]


_TENT = _Filter(1, lambda x: 1 - x)
_PLAIN = {"linear": _TENT, "bilinear": _TENT, "trilinear": _TENT, "bicubic": _Filter(2, lambda x: _cubic(x, -0.75))}
#: These are Pillow's filters, whose cubic is softer.
_ANTIALIASED = {
    "bilinear": _TENT,
    "bicubic": _Filter(2, lambda x: _cubic(x, -0.5)),
    "lanczos": _Filter(3, lambda x: np.sinc(x) * np.sinc(x / 3)),
}
_RANKS = {"nearest": (1, 2, 3), "nearest-exact": (1, 2, 3), "area": (1, 2, 3), "linear": (1,), "trilinear": (3,)}
_RANKS |= dict.fromkeys(_ANTIALIASED, (2,))


def _nearest_table(length: int, count: int, step: float, exact: bool) -> Array:
    positions = (np.arange(count, dtype=np.float32) + 0.5 * exact) * np.float32(step)
    return np.minimum(positions.astype(np.int64), length - 1)


@functools.lru_cache(64)
def _table(
    length: int, count: int, step: float, mode: str, align_corners: bool, antialias: bool, dtype: DType
) -> tuple[Array, Array]:
    """Positions and weights, each of (count, taps)."""
    real = dtype.numpy.type
    if align_corners:
        step = (length - 1) / (count - 1) if count > 1 else 0
    n, step = np.arange(count, dtype=real)[:, None], real(step)
    if antialias:  # The filter widens with the step, and loses the taps that are outside.
        reach, weight = _ANTIALIASED[mode]
        centres, stretch = step * (n + 0.5), max(step, 1)
        first = np.maximum(np.floor(centres - reach * stretch + 0.5), 0)
        last = np.minimum(np.floor(centres + reach * stretch + 0.5), length) - 1
        taps = first + np.arange(int((last - first).max()) + 1)
        distances = abs(taps + 0.5 - centres) / stretch
        weights = np.where((taps <= last) & (distances < reach), weight(distances), 0)
        totals = weights.sum(1, keepdims=True)
        taps, weights = np.minimum(taps, last), weights / np.where(totals == 0, 1, totals)
    else:
        reach, weight = _PLAIN[mode]
        centres = step * n if align_corners else step * (n + 0.5) - 0.5
        centres = np.maximum(centres, 0) if reach == 1 else centres
        taps = np.floor(centres) + np.arange(1 - reach, reach + 1)
        weights = weight(abs(taps - centres))
    return taps.clip(0, length - 1).astype(np.int64), weights.astype(real)


def _nearest(x: Tensor, dim: int, count: int, step: float, exact: bool) -> Tensor:
    length = x.shape[dim]
    if count % length == 0 and step == length / count:  # As a view, whose gradient is a sum and not a scatter.
        repeats = x.unsqueeze(dim + 1)
        return repeats.expand(with_size(repeats.shape, dim + 1, count // length)).flatten(dim, dim + 1)
    return x.index_select(dim, creation.tensor(_nearest_table(length, count, step, exact), device=x.device))


def _filtered(x: Tensor, dim: int, taps: Array, weights: Array) -> Tensor:
    taken = x.index_select(dim, creation.tensor(taps.ravel(), device=x.device)).unflatten(dim, taps.shape)
    aligned = weights.reshape(*weights.shape, *[1] * (x.ndim - dim - 1))
    return (taken * creation.tensor(aligned, device=x.device)).sum(dim + 1)


def _per_length(name: str, given: Any, input: Tensor) -> list[Any]:
    listed = list(given) if isinstance(given, Sequence) or getattr(given, "ndim", 0) > 0 else [given] * (input.ndim - 2)
    if len(listed) != input.ndim - 2:
        raise ShapeError(
            f"interpolate: {name} is {given}, but needs one entry for each length of {tuple(input.shape)}, which is "
            "read as (batch, channels, *lengths)."
        )
    return listed


def _check_mode(input: Tensor, mode: str, align_corners: bool | None, antialias: bool) -> None:
    if mode not in _RANKS:
        raise ValueError(f"interpolate: the mode must be one of {', '.join(_RANKS)}, not {mode!r}.")
    if input.ndim - 2 not in _RANKS[mode] or 0 in input.shape[2:]:
        raise ShapeError(
            f"interpolate: the input is {tuple(input.shape)}, but {mode} needs (batch, channels, *lengths) with "
            f"{' or '.join(map(str, _RANKS[mode]))} lengths above 0."
        )
    if align_corners is not None and mode in ("nearest", "nearest-exact", "area"):
        raise ValueError(f"interpolate: align_corners has no meaning for {mode}. Leave it out.")
    if antialias and mode not in _ANTIALIASED:
        raise ValueError(f"interpolate: antialias is for {', '.join(_ANTIALIASED)}, not {mode}.")
    if mode == "lanczos" and (align_corners or not antialias):
        raise ValueError("interpolate: lanczos needs `antialias=True`, and cannot align corners.")


def interpolate(
    input: Tensor,
    size: Sizes | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """Resizes (batch, channels, *lengths) to `size`, or by `scale_factor`.

    The modes are nearest, nearest-exact, area, linear, bilinear, trilinear, bicubic and lanczos. `align_corners` maps
    the centres of the outer elements onto each other, instead of their outer edges.
    """
    require_tensor("interpolate", input)
    _check_mode(input, mode, align_corners, antialias)
    if (size is None) == (scale_factor is None) or (size is not None and recompute_scale_factor):
        raise ValueError("interpolate: give either size, or scale_factor and perhaps recompute_scale_factor.")
    lengths = input.shape[2:]
    factors = [] if scale_factor is None else list(map(float, _per_length("scale_factor", scale_factor, input)))
    scaled = [math.floor(length * factor) for length, factor in zip(lengths, factors, strict=False)]
    counts = scaled or list(map(operator.index, _per_length("size", size, input)))
    if min(counts) < 1:
        raise ShapeError(f"interpolate: {tuple(input.shape)} would get the lengths {counts}, which must be positive.")
    if mode == "area":
        return (adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d)[len(counts) - 1](input, counts)
    x, is_nearest, is_bytes = input, mode.startswith("nearest"), input.dtype is dtypes.uint8
    if not is_nearest:
        x = cast(input, dtypes.float32 if is_bytes else input.dtype.widened)
        require_floating("interpolate", x)
    for dim, (length, count) in reversed(list(enumerate(zip(lengths, counts, strict=True), 2))):
        step = 1 / factors[dim - 2] if factors and not recompute_scale_factor else length / count
        if is_nearest:
            x = _nearest(x, dim, count, step, mode == "nearest-exact")
        elif count != length or (step != 1 and mode == "bicubic" and not antialias):
            x = _filtered(x, dim, *_table(length, count, step, mode, bool(align_corners), antialias, x.dtype))
    return cast(x.round().clamp(0, 255) if is_bytes and not is_nearest else x, input.dtype).clone()


upsample = interpolate


def upsample_nearest(
    input: Tensor, size: Sizes | None = None, scale_factor: float | Sequence[float] | None = None
) -> Tensor:
    return interpolate(input, size, scale_factor)


def upsample_bilinear(
    input: Tensor, size: Sizes | None = None, scale_factor: float | Sequence[float] | None = None
) -> Tensor:
    return interpolate(input, size, scale_factor, "bilinear", align_corners=True)
