"""Samples images and volumes at given coordinates, which run from -1 to 1 and come as (x, y[, z])."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from brazier._core.errors import ShapeError
from brazier._ops.elementwise import cast, widen
from brazier._ops.promotion import require_floating
from brazier._ops.views import total
from brazier._tensor import creation
from brazier._tensor.autocasting import exempt
from brazier._tensor.pointwise import where
from brazier._tensor.tensor import Tensor
from brazier.nn.functional._activations import hardtanh


def _brought_inside(position: Tensor, length: int, padding_mode: str, align_corners: bool) -> Tensor:
    if padding_mode == "zeros":
        return position
    if padding_mode == "reflection" and length > 1:
        edge, span = (0.0, length - 1) if align_corners else (-0.5, length)
        phase = where(position < edge, edge - position, position - edge).fmod(2 * span)
        position = where(phase < span, phase, 2 * span - phase) + edge
    return hardtanh(position, 0, length - 1)


def _cubic_weights(t: Tensor) -> list[Tensor]:
    """For the elements at -1, 0, 1 and 2, from a position `t` between the middle two."""
    a, rest = -0.75, 1 - t
    near = [((a + 2) * x - (a + 3)) * x * x + 1 for x in (t, rest)]
    return [a * t * rest * rest, *near, a * rest * t * t]


def _taps(
    coordinate: Tensor, length: int, mode: str, padding_mode: str, align_corners: bool
) -> list[tuple[Tensor, Tensor | float]]:
    """Along one dimension, the whole positions that a coordinate draws on, each with its weight."""
    position = (coordinate + 1) * ((length - 1) / 2) if align_corners else (coordinate + 1) * (length / 2) - 0.5
    if mode != "bicubic":
        position = _brought_inside(position, length, padding_mode, align_corners)
    if mode == "nearest":
        return [(position.detach().round(), 1.0)]
    below = position.detach().floor()
    if mode == "bilinear":
        return [(below, below + 1 - position), (below + 1, position - below)]
    weights = enumerate(_cubic_weights(position - below), -1)
    return [(_brought_inside(below + n, length, padding_mode, align_corners), weight) for n, weight in weights]


def _checked(position: Tensor, length: int) -> tuple[Tensor, Tensor]:
    """An index that is safe to read at, and whether it is the position."""
    inside = (position >= 0) & (position < length)
    return where(inside, position, 0).long(), inside


@exempt()
def grid_sample(
    input: Tensor, grid: Tensor, mode: str = "bilinear", padding_mode: str = "zeros", align_corners: bool | None = None
) -> Tensor:
    """Samples (batch, channels, [depth,] height, width) at a grid of (batch, *lengths, 2 or 3).

    The modes are bilinear, nearest and, for images, bicubic. Outside the input, the padding is zeros, border or
    reflection. With `align_corners`, -1 and 1 are the centres of the outer elements, and not their outer edges.
    """
    rank = input.ndim - 2
    if rank not in (2, 3) or grid.ndim != input.ndim or (grid.shape[0], grid.shape[-1]) != (input.shape[0], rank):
        raise ShapeError(
            f"grid_sample: the input is {tuple(input.shape)} and the grid is {tuple(grid.shape)}. They must be "
            "(N, C, H, W) and (N, h, w, 2), or (N, C, D, H, W) and (N, d, h, w, 3)."
        )
    if mode not in ("bilinear", "nearest", "bicubic") or (mode == "bicubic" and rank == 3):
        raise ValueError(f"grid_sample: the mode must be bilinear, nearest or, for images, bicubic, not {mode!r}.")
    if padding_mode not in ("zeros", "border", "reflection"):
        raise ValueError(f"grid_sample: padding_mode must be zeros, border or reflection, not {padding_mode!r}.")
    require_floating("grid_sample", input)
    require_floating("grid_sample", grid)
    lengths, source = input.shape[2:], widen(input).flatten(2)
    coordinates = widen(grid).flatten(1, -2).unsqueeze(1).unbind(-1)[::-1]
    by_dim = [
        [(*_checked(at, length), weight) for at, weight in _taps(x, length, mode, padding_mode, bool(align_corners))]
        for x, length in zip(coordinates, lengths, strict=True)
    ]
    terms = []
    for (flat, inside, weight), *others in itertools.product(*by_dim):
        for (index, fits, share), length in zip(others, lengths[1:], strict=True):
            flat, inside, weight = flat * length + index, inside & fits, weight * share
        terms.append(where(inside, source.gather(2, flat.expand(-1, source.shape[1], -1)), 0) * weight)
    return cast(total(terms), input.dtype).unflatten(2, grid.shape[1:-1])


def affine_grid(theta: Tensor, size: Sequence[int], align_corners: bool | None = None) -> Tensor:
    """The grid for a `grid_sample` result of `size`, under affine maps of (batch, 2, 3) or (batch, 3, 4)."""
    require_floating("affine_grid", theta)
    rank = len(size) - 2
    if rank not in (2, 3) or theta.shape != (size[0], rank, rank + 1) or min(size) < 1:
        raise ShapeError(
            f"affine_grid: theta is {tuple(theta.shape)} and the size is {tuple(size)}. They must be (N, 2, 3) and "
            "(N, C, H, W), or (N, 3, 4) and (N, C, D, H, W)."
        )
    *columns, grid = widen(theta).view(size[0], *[1] * rank, rank, rank + 1).unbind(-1)
    for back, (column, length) in enumerate(zip(columns, reversed(size), strict=False), 1):
        steps = 2 * creation.arange(length, dtype=grid.dtype, device=theta.device) - (length - 1)
        grid = grid + column * (steps / (max(length - 1, 1) if align_corners else length)).view(-1, *[1] * back)
    return cast(grid, theta.dtype)
