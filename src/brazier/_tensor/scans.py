"""Running products and extremes, and differences and integrals along a dimension."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from brazier._core.dtypes import DType
from brazier._core.errors import ShapeError
from brazier._core.shapes import wrap_dim
from brazier._ops import arithmetic, formulas
from brazier._ops.creation import positions
from brazier._ops.elementwise import where
from brazier._tensor.base import TensorBase
from brazier._tensor.conversion import converted, floating, widened
from brazier._tensor.keywords import common_keywords
from brazier._tensor.reductions import ValuesAndIndices, for_totals
from brazier._tensor.shaping import cat, spread

if TYPE_CHECKING:
    from brazier._tensor.tensor import Tensor

Combine = Callable[[Any, Any], Any]


def _apart(x: Tensor, dim: int, distance: int = 1) -> tuple[Tensor, Tensor]:
    """The earlier and the later element of each pair that lies `distance` apart."""
    count = max(x.shape[dim] - distance, 0)
    return x.narrow(dim, 0, count), x.narrow(dim, x.shape[dim] - count, count)


def scan(x: Tensor, dim: int, combine: Combine, segments: Tensor | None = None) -> Tensor:
    """Each element combined with all before it, in a logarithmic number of steps.

    With `segments`, a sorted tensor like `x`, only with those of its own segment.
    """
    result, reach = widened(x), 1
    while x.shape and reach < x.shape[dim]:
        earlier, later = _apart(result, dim, reach)
        if segments is None:
            joined = combine(earlier, later)
        else:
            is_shared = arithmetic.eq(*_apart(segments, dim, reach))
            joined = where(is_shared, combine(where(is_shared, earlier, 0), later), later)
        result, reach = cat([result.narrow(dim, 0, reach), joined], dim), 2 * reach
    return x.clone() if result is x else converted(result, x.dtype)


@common_keywords
def cumprod(input: Tensor, dim: int, *, dtype: DType | None = None) -> Tensor:
    return scan(for_totals(input, dtype), wrap_dim("cumprod", dim, input.ndim), arithmetic.mul)


@common_keywords
def logcumsumexp(input: Tensor, dim: int) -> Tensor:
    return scan(floating(input), wrap_dim("logcumsumexp", dim, input.ndim), formulas.logaddexp)


def _running_extreme(op: str, x: Tensor, dim: int, combine: Combine) -> ValuesAndIndices:
    dim = wrap_dim(op, dim, x.ndim)
    leads = (x == scan(x.detach(), dim, combine)) | x.isnan()
    places = positions(x, x.shape[dim], x.ndim - dim - 1) if x.shape else 0
    indices = scan(where(leads, places, 0), dim, arithmetic.maximum)
    return ValuesAndIndices(x.gather(dim, indices), indices)


@common_keywords
def cummax(input: Tensor, dim: int) -> ValuesAndIndices:
    return _running_extreme("cummax", input, dim, arithmetic.maximum)


@common_keywords
def cummin(input: Tensor, dim: int) -> ValuesAndIndices:
    return _running_extreme("cummin", input, dim, arithmetic.minimum)


def _axis(op: str, x: Tensor, dim: int) -> int:
    if not x.shape:
        raise ShapeError(f"{op}: a tensor of rank 0 has no dimension to work along. Use `unsqueeze` first.")
    return wrap_dim(op, dim, x.ndim)


@common_keywords
def diff(
    input: Tensor, n: int = 1, dim: int = -1, prepend: Tensor | None = None, append: Tensor | None = None
) -> Tensor:
    """Each element minus the one before it, `n` times over."""
    dim = _axis("diff", input, dim)
    if n < 0:
        raise ValueError(f"diff: n counts differences, so it cannot be {n}.")
    result = cat([x for x in (prepend, input, append) if x is not None], dim) if n else input.clone()
    for _ in range(n):
        earlier, later = _apart(result, dim)
        result = later ^ earlier if result.dtype.kind == "bool" else later - earlier
    return result


def _trapezoids(op: str, y: Tensor, x: Tensor | None, dx: float | None, dim: int) -> tuple[Tensor, int]:
    """Their areas, and the dimension that they lie along."""
    dim = _axis(op, y, dim) - y.ndim
    heights = arithmetic.add(*_apart(y, dim))
    if x is None:
        return heights * ((1 if dx is None else dx) / 2), dim
    if dx is not None:
        raise TypeError(f"{op}: give the points `x` or their spacing `dx`, not both.")
    points = x.view(len(x), *[1] * (-dim - 1)) if x.ndim == 1 else x.view((*[1] * (y.ndim - x.ndim), *x.shape))
    if x.ndim == 1 and len(x) != y.shape[dim]:
        raise ShapeError(f"{op}: x has {len(x)} points, but y {tuple(y.shape)} has {y.shape[dim]} along {dim}.")
    return heights * diff(points, dim=dim) / 2, dim


@common_keywords
def trapezoid(y: Tensor, x: Tensor | None = None, *, dx: float | None = None, dim: int = -1) -> Tensor:
    """The integral of samples `y`, taken at the points `x` or `dx` apart."""
    areas, dim = _trapezoids("trapezoid", y, x, dx, dim)
    return areas.sum(dim)


@common_keywords
def cumulative_trapezoid(y: Tensor, x: Tensor | None = None, *, dx: float | None = None, dim: int = -1) -> Tensor:
    areas, dim = _trapezoids("cumulative_trapezoid", y, x, dx, dim)
    return areas.cumsum(dim)


def _derivative(y: Tensor, dim: int, spacing: Any, edge_order: int) -> Tensor:
    """The slope of the parabola through each three neighbours."""
    size = y.shape[dim]
    if size <= edge_order:
        raise ShapeError(f"gradient: dimension {dim} of {tuple(y.shape)} needs more than {edge_order} samples.")
    rises = diff(y, dim=dim)
    if isinstance(spacing, TensorBase) and spacing.shape:
        if spacing.shape != (size,):
            raise ShapeError(f"gradient: {size} samples need as many coordinates, not {tuple(spacing.shape)}.")
        gaps = diff(spacing).view(-1, *[1] * (y.ndim - dim - 1)).expand(rises.shape)  # type: ignore[arg-type]
    else:
        gaps = floating(rises).new_ones(rises.shape) * spacing
    slopes = rises / gaps
    before, after = _apart(gaps, dim)
    bends = diff(slopes, dim=dim) / (before + after)
    first, last = slopes.narrow(dim, 0, 1), slopes.narrow(dim, -1, 1)
    if edge_order == 2:
        first, last = first - (bends * before).narrow(dim, 0, 1), last + (bends * after).narrow(dim, -1, 1)
    return cat([first, _apart(slopes, dim)[0] + bends * before, last], dim)


@common_keywords
def gradient(
    input: Tensor, *, spacing: Any = 1, dim: int | Sequence[int] | None = None, edge_order: int = 1
) -> tuple[Tensor, ...]:
    """Estimates of the derivative along each of `dim`, from samples with a spacing, or coordinates, for each."""
    dims = range(input.ndim) if dim is None else [_axis("gradient", input, each) for each in spread((dim,))]
    spacings = spacing if isinstance(spacing, Sequence) else [1 if spacing is None else spacing] * len(dims)
    if len(spacings) != len(dims) or edge_order not in (1, 2):
        raise ValueError(f"gradient: give a spacing for each of {len(dims)} dimensions, and an edge_order of 1 or 2.")
    return tuple(_derivative(input, *pair, edge_order) for pair in zip(dims, spacings, strict=True))
