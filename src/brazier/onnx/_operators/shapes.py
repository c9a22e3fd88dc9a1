"""Operators that tell a shape, or move elements without looking at them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import brazier as bz
from brazier import Tensor
from brazier._core.shapes import wrap_dim
from brazier.nn import functional as F
from brazier.onnx._operators.registry import Runs, choose, converts, one
from brazier.onnx._types import Array


@converts("Shape", raw=True)
def shape_of(x: Any, *, start: int = 0, end: int | None = None) -> Array:
    return np.array(x.shape[start:end], np.int64)


@converts("Size", raw=True)
def size_of(x: Any) -> Array:
    return np.array(math.prod(x.shape), np.int64)


@converts("Identity", raw=True)
def identity(x: Any) -> Any:
    return x


def _also_on_host(op: str, **options: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Registers a function that takes arrays as well as tensors."""
    return lambda function: converts(op, on_host=function, **options)(function)


@_also_on_host("Reshape", reads="shape")
def reshape(x: Any, shape: Sequence[int], *, allowzero: int = 0) -> Any:
    if 0 in shape and not allowzero:
        shape = [size or x.shape[dim] for dim, size in enumerate(shape)]
    return x.reshape(shape)


@converts("Flatten")
def flatten(x: Tensor, *, axis: int = 1) -> Tensor:
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


def listed(axes: Any) -> Sequence[int]:
    return [axes] if isinstance(axes, int) else axes


@_also_on_host("Squeeze", reads="axes")
def squeeze(x: Any, axes: Any = None) -> Any:
    if axes is None:
        return x.squeeze()
    dims = {wrap_dim("Squeeze", axis, x.ndim) for axis in listed(axes)}
    if any(x.shape[dim] != 1 for dim in dims):
        raise bz.ShapeError(f"Squeeze: the axes {axes} of {tuple(x.shape)} must have size 1.")
    return x.reshape([size for dim, size in enumerate(x.shape) if dim not in dims])


@_also_on_host("Unsqueeze", reads="axes")
def unsqueeze(x: Any, axes: Any) -> Any:
    shape, axes = list(x.shape), listed(axes)
    for dim in sorted(wrap_dim("Unsqueeze", axis, x.ndim + len(axes)) for axis in axes):
        shape.insert(dim, 1)
    return x.reshape(shape)


@converts("Transpose")
def transpose(x: Tensor, *, perm: Sequence[int] | None = None) -> Tensor:
    return x.permute(tuple(reversed(range(x.ndim))) if perm is None else perm)


@converts("Expand", reads="shape", runs=Runs.ON_HOST_IF_WANTED)
def expand(x: Tensor, shape: Sequence[int]) -> Tensor:
    return x.expand(bz.broadcast_shapes(x.shape, shape))


@converts("Tile", since=6, reads="repeats", runs=Runs.ON_HOST_IF_WANTED)
def tile(x: Tensor, repeats: Sequence[int]) -> Tensor:
    return x.repeat(repeats)


@converts("Concat", on_host=lambda *inputs, axis=1: np.concatenate(inputs, axis))
def concat(*inputs: Tensor, axis: int = 1) -> Tensor:
    return bz.cat(inputs, axis)


@converts("Split", reads="split")
def split(
    x: Tensor, split: Sequence[int] | None = None, *, axis: int = 0, num_outputs: int = 0, outputs: int
) -> tuple[Tensor, ...]:
    if split is None:
        length, count = x.shape[axis], num_outputs or outputs
        size = -(-length // count)
        split = [min(size, max(length - n * size, 0)) for n in range(count)]
    return tuple(x.split(list(split), axis))


@_also_on_host("Slice", reads="starts ends axes steps")
def slice_(x: Any, starts: Sequence[int], ends: Sequence[int], axes: Any = None, steps: Any = None) -> Any:
    key, backwards = [slice(None)] * x.ndim, []
    for axis, start, end, step in zip(
        axes or range(len(starts)), starts, ends, steps or [1] * len(starts), strict=True
    ):
        length = x.shape[axis]
        chosen = range(length)[max(start, -length) : end : step]
        if step < 0:
            chosen = chosen[::-1]
            backwards.append(axis)
        key[axis] = slice(chosen[0], chosen[-1] + 1, min(chosen.step, length)) if chosen else slice(0)
    x = x[tuple(key)]
    if not backwards:
        return x
    return x.flip(backwards) if isinstance(x, Tensor) else np.flip(x, tuple(backwards))


def padded(x: Tensor, margins: Sequence[tuple[int, int]], value: Any = 0) -> Tensor:
    """`x` with a margin before and after each of its last dimensions. A negative one crops."""
    widths = [width for margin in reversed(margins) for width in margin]
    return F.pad(x, widths, value=value) if any(widths) else x


def _reflected(at: Tensor, length: int) -> Tensor:
    last = length - 1
    return last - (at % max(2 * last, 1) - last).abs()


_SOURCES: dict[str, Callable[[Tensor, int], Tensor]] = {
    "edge": lambda at, length: at.clamp(0, length - 1),
    "reflect": _reflected,
    "wrap": lambda at, length: at % length,
}


@converts("Pad", since=2, reads="pads axes", numbers="value")
def pad(x: Tensor, pads: Sequence[int], value: Any = None, axes: Any = None, *, mode: str = "constant") -> Tensor:
    margins, count = [(0, 0)] * x.ndim, len(pads) // 2
    for axis, before, after in zip(axes or range(x.ndim), pads[:count], pads[count:], strict=True):
        margins[axis] = before, after
    crops = [(min(before, 0), min(after, 0)) for before, after in margins]
    if mode == "constant":
        grown = [(max(before, 0), max(after, 0)) for before, after in margins]
        if isinstance(value, Tensor) and value.numel():
            x = bz.where(padded(bz.ones_like(x, dtype=bz.bool), grown, False), padded(x, grown), value)
        else:
            x = padded(x, grown, 0 if value is None or isinstance(value, Tensor) else value)
        return padded(x, crops)  # Last, because a crop may reach into the other end's margin.
    source = choose("mode", mode, _SOURCES)
    x = padded(x, crops)
    for dim, (before, after) in enumerate(margins):
        if before > 0 or after > 0:
            at = bz.arange(-max(before, 0), x.shape[dim] + max(after, 0), device=x.device)
            x = x.index_select(dim, source(at, x.shape[dim]))
    return x


@converts("DepthToSpace")
def depth_to_space(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    if choose("mode", mode, {"DCR": True, "CRD": False}):
        x = F.channel_shuffle(x, blocksize**2)
    return F.pixel_shuffle(x, blocksize)


@converts("SpaceToDepth")
def space_to_depth(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    result = F.pixel_unshuffle(x, blocksize)
    return F.channel_shuffle(result, x.shape[1]) if choose("mode", mode, {"DCR": True, "CRD": False}) else result


@converts("Trilu", reads="k")
def trilu(x: Tensor, k: Any = 0, *, upper: int = 1) -> Tensor:
    return x.triu(one(k)) if upper else x.tril(one(k))
