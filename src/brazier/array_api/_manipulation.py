"""Reshaping, joining and rearranging."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from brazier._core import shapes
from brazier._core.errors import ShapeError
from brazier._tensor import arranging, shaping
from brazier._tensor.base import require_tensor
from brazier._tensor.tensor import Tensor

Axes: TypeAlias = int | tuple[int, ...]


def broadcast_arrays(*arrays: Tensor) -> tuple[Tensor, ...]:
    for x in arrays:
        require_tensor("broadcast_arrays", x)
    return shaping.broadcast_tensors(*arrays) if arrays else ()


def broadcast_shapes(*sizes: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(shapes.broadcast_shapes("broadcast_shapes", (), *sizes))


def broadcast_to(x: Tensor, /, shape: tuple[int, ...]) -> Tensor:
    require_tensor("broadcast_to", x)
    return shaping.broadcast_to(x, shape)


def concat(arrays: Sequence[Tensor], /, *, axis: int | None = 0) -> Tensor:
    return shaping.cat([reshape(x, (-1,)) for x in arrays]) if axis is None else shaping.cat(arrays, axis)


def expand_dims(x: Tensor, /, axis: Axes = 0) -> Tensor:
    """Each axis is a place in the result."""
    require_tensor("expand_dims", x)
    axes = shaping.spread((axis,))
    for place in shapes.wrap_dims("expand_dims", axes, x.ndim + len(axes)) if axes else ():
        x = x.unsqueeze(place)
    return x


def flip(x: Tensor, /, *, axis: Axes | None = None) -> Tensor:
    require_tensor("flip", x)
    return shaping.flip(x, tuple(range(x.ndim)) if axis is None else axis)


def permute_dims(x: Tensor, /, axes: tuple[int, ...]) -> Tensor:
    require_tensor("permute_dims", x)
    return shaping.permute(x, axes)


def repeat(x: Tensor, repeats: int | Tensor, /, *, axis: int | None = None) -> Tensor:
    require_tensor("repeat", x)
    return arranging.repeat_interleave(x, repeats, axis)


def reshape(x: Tensor, /, shape: tuple[int, ...], *, copy: bool | None = None) -> Tensor:
    require_tensor("reshape", x)
    if copy is None:
        return shaping.reshape(x, shape)
    return shaping.view(x.clone() if copy else x, shape)  # A view can have any shape, whatever the strides.


def roll(x: Tensor, /, shift: Axes, *, axis: Axes | None = None) -> Tensor:
    require_tensor("roll", x)
    if not isinstance(axis, tuple):
        return arranging.roll(x, shift, axis)
    return arranging.roll(x, shift if isinstance(shift, tuple) else [shift] * len(axis), axis) if axis else x.clone()


def squeeze(x: Tensor, /, axis: Axes) -> Tensor:
    require_tensor("squeeze", x)
    axes = shaping.spread((axis,))
    if any(x.size(each) != 1 for each in axes):
        raise ShapeError(f"squeeze: axis {axis} of {tuple(x.shape)} must have size 1. Index it instead.")
    return shaping.squeeze(x, axes) if axes else x


def stack(arrays: Sequence[Tensor], /, *, axis: int = 0) -> Tensor:
    return shaping.stack(arrays, axis)


def unstack(x: Tensor, /, *, axis: int = 0) -> tuple[Tensor, ...]:
    require_tensor("unstack", x)
    return shaping.unbind(x, axis)
