"""Resizing, and sampling at given coordinates.

A resize works on one axis at a time. Which elements it draws on, and with what weights, follows from the sizes alone.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

import brazier as bz
from brazier import Tensor
from brazier.nn import functional as F
from brazier.onnx._operators.registry import Runs, choose, converts
from brazier.onnx._types import Array


class _Axis(NamedTuple):
    dim: int
    length: int
    size: int
    scale: float
    start: float = 0.0
    end: float = 1.0


def _half_pixel(at: Array, axis: _Axis) -> Array:
    return (at + 0.5) / axis.scale - 0.5


def _cropped(at: Array, axis: _Axis) -> Array:
    share = at / (axis.size - 1) if axis.size > 1 else at + 0.5
    return (axis.start + share * (axis.end - axis.start)) * (axis.length - 1)


#: From positions in the result to positions in the input.
_SOURCES: dict[str, Callable[[Array, _Axis], Array]] = {
    "align_corners": lambda at, axis: at * (axis.length - 1) / max(axis.size - 1, 1),
    "asymmetric": lambda at, axis: at / axis.scale,
    "half_pixel": _half_pixel,
    "half_pixel_symmetric": lambda at, axis: _half_pixel(at, axis) + (axis.length - axis.size / axis.scale) / 2,
    "pytorch_half_pixel": lambda at, axis: _half_pixel(at, axis) if axis.size > 1 else at,
    "tf_crop_and_resize": _cropped,
    "tf_half_pixel_for_nn": lambda at, axis: (at + 0.5) / axis.scale,
}
_ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "ceil": np.ceil,
    "floor": np.floor,
    "round_prefer_ceil": lambda at: np.floor(at + 0.5),
    "round_prefer_floor": lambda at: np.ceil(at - 0.5),
}


def _weights(distance: Array, mode: str, a: float) -> Array:
    if mode == "linear":
        return np.maximum(1 - distance, 0)
    near, far = ((a + 2) * distance - (a + 3)) * distance**2 + 1, a * (distance - 1) * (distance - 2) ** 2
    return np.where(distance <= 1, near, np.where(distance < 2, far, 0))


def _taken(x: Tensor, axis: _Axis, at: Array) -> Tensor:
    return x.index_select(axis.dim, bz.tensor(at.clip(0, axis.length - 1).astype(np.int64), device=x.device))


def _along(x: Tensor, axis: _Axis, values: Array, dtype: bz.dtype) -> Tensor:
    return bz.tensor(values.reshape(-1, *[1] * (x.ndim - 1 - axis.dim)), dtype=dtype, device=x.device)


def _blended(x: Tensor, axis: _Axis, at: Array, mode: str, a: float, antialias: int, exclude_outside: int) -> Tensor:
    stretch = max(1 / axis.scale, 1) if antialias else 1
    reach = math.ceil(choose("mode", mode, {"linear": 1, "cubic": 2}) * stretch)
    neighbours = np.floor(at) + np.arange(1 - reach, 1 + reach)[:, None]
    weights = _weights(np.abs(neighbours - at) / stretch, mode, a)
    if exclude_outside:
        weights *= (neighbours >= 0) & (neighbours < axis.length)
    totals = weights.sum(0)
    weights /= np.where(totals == 0, 1, totals)
    picked = _taken(x, axis, neighbours.ravel()) * _along(x, axis, weights, x.dtype)
    return picked.unflatten(axis.dim, neighbours.shape).sum(axis.dim)


def _axes(x: Tensor, axes: Any, roi: Any, scales: Any, sizes: Any, policy: str) -> list[_Axis]:
    dims = [axis % x.ndim for axis in axes or range(x.ndim)]
    lengths = [x.shape[dim] for dim in dims]
    if not sizes:
        # The product is rounded to float32, in which 10 * 0.7 is 7.
        sizes = [int(np.float32(length * scale)) for length, scale in zip(lengths, scales, strict=True)]
    else:
        scales = [size / length for size, length in zip(sizes, lengths, strict=True)]
        if policy != "stretch":
            common = choose("keep_aspect_ratio_policy", policy, {"not_larger": min, "not_smaller": max})(scales)
            scales, sizes = [common] * len(dims), [int(common * length + 0.5) for length in lengths]
    bounds = (roi[: len(dims)], roi[len(dims) :]) if roi else ()
    every = [_Axis(*each) for each in zip(dims, lengths, sizes, scales, *bounds, strict=True)]
    return [axis for axis in every if axis[2:] != (axis.length, 1, 0, 1)]


@converts("Resize", since=11, reads="roi scales sizes")
def resize(
    x: Tensor,
    roi: Any = None,
    scales: Any = None,
    sizes: Any = None,
    *,
    antialias: int = 0,
    axes: Sequence[int] | None = None,
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
) -> Tensor:
    source = choose("coordinate_transformation_mode", coordinate_transformation_mode, _SOURCES)
    crops, dtype = source is _cropped, x.dtype
    if mode != "nearest":
        x = x.to(dtype.widened if dtype.is_floating_point else bz.float32)
    for axis in _axes(x, axes, roi if crops else None, scales, sizes, keep_aspect_ratio_policy):
        at = source(np.arange(axis.size, dtype=np.float64), axis)
        if mode == "nearest":
            x = _taken(x, axis, choose("nearest_mode", nearest_mode, _ROUNDINGS)(at))
        else:
            x = _blended(x, axis, at, mode, cubic_coeff_a, antialias, exclude_outside)
        if crops:
            x = x.masked_fill(_along(x, axis, (at < 0) | (at > axis.length - 1), bz.bool), extrapolation_value)
    if x.dtype is not dtype and dtype.is_integer:
        x = x.round().clamp(dtype.lowest, dtype.highest)
    return x.to(dtype)


@converts("Resize", "Upsample", since=7, reads="scales")
def upsample(x: Tensor, scales: Sequence[float], *, mode: str = "nearest") -> Tensor:
    return resize(x, None, scales, mode=mode, coordinate_transformation_mode="asymmetric", nearest_mode="floor")


@converts("GridSample")
def grid_sample(
    x: Tensor, grid: Tensor, *, align_corners: int = 0, mode: str = "linear", padding_mode: str = "zeros"
) -> Tensor:
    mode = {"linear": "bilinear", "cubic": "bicubic"}.get(mode, mode)
    return F.grid_sample(x, grid, mode, padding_mode, bool(align_corners))


@converts("AffineGrid", reads="size", runs=Runs.ON_HOST_IF_WANTED)
def affine_grid(theta: Tensor, size: Sequence[int], *, align_corners: int = 0) -> Tensor:
    return F.affine_grid(theta, size, bool(align_corners))
