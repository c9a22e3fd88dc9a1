"""Distinct elements and histograms. Where the data decide a result's shape, these wait for the device."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from brazier._core import dtypes
from brazier._core.errors import ShapeError
from brazier._core.shapes import wrap_dim
from brazier._ops import views
from brazier._ops.elementwise import where
from brazier._ops.promotion import require_floating, require_index
from brazier._tensor import creation
from brazier._tensor.base import TensorBase, TensorOrNumber
from brazier._tensor.conversion import converted, promoted, widened
from brazier._tensor.keywords import common_keywords
from brazier._tensor.shaping import cat, stack
from brazier._tensor.sorting import searchsorted

if TYPE_CHECKING:
    from brazier._tensor.tensor import Tensor

#: Up to this many candidates, comparing with each is cheaper than sorting them.
_FEW_CANDIDATES = 32


def _row_order(rows: Tensor) -> Tensor:
    """The order of a matrix's rows as words. Each pass joins the ranks in two columns into one number."""
    columns = rows.t()
    while len(columns) > 1:
        ranks = views.pad(searchsorted(columns.sort().values, columns), {0: (0, len(columns) % 2)})
        columns = ranks[::2] * len(rows) + ranks[1::2]
    return columns[0].argsort() if len(columns) else creation.arange(len(rows), device=rows.device)


def _distinct(op: str, input: Tensor, dim: int | None, inverse: bool, counts: bool, *, sorts: bool) -> Any:
    x = input.detach().flatten() if dim is None else input.detach()
    axis = wrap_dim(op, dim or 0, x.ndim)
    size = x.size(axis)
    rows = x.movedim(axis, 0).unsqueeze(-1).flatten(1)
    order = _row_order(rows) if sorts else creation.arange(size, device=x.device)
    ordered = rows[order]
    is_first = cat([x.new_ones(min(size, 1), dtype=dtypes.bool_), (ordered[1:] != ordered[:-1]).any(1)])
    starts = is_first.nonzero().view(-1)
    results = [x.index_select(axis, order[starts])]
    if inverse:
        results.append(order.scatter(0, order, is_first.cumsum(0) - 1).view(input.shape if dim is None else (size,)))
    if counts:
        results.append(starts.diff(append=starts.new_full((1,), size)))
    return tuple(results) if inverse or counts else results[0]


@common_keywords
def unique(
    input: Tensor,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    """The distinct elements, or slices along `dim`, always in order; and if asked, which each is, and how many."""
    return _distinct("unique", input, dim, return_inverse, return_counts, sorts=True)


@common_keywords
def unique_consecutive(
    input: Tensor, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
) -> Any:
    """Like `unique`, but only equal neighbours are merged."""
    return _distinct("unique_consecutive", input, dim, return_inverse, return_counts, sorts=False)


@common_keywords
def isin(
    elements: TensorOrNumber, test_elements: TensorOrNumber, *, assume_unique: bool = False, invert: bool = False
) -> Tensor:
    x, candidates = promoted(elements, test_elements)
    candidates = candidates.flatten()
    if len(candidates) <= _FEW_CANDIDATES:
        found = (x.unsqueeze(-1) == candidates).any(-1)
    else:
        ordered = candidates.sort().values
        found = ordered.take(searchsorted(ordered, x).clamp_max(len(ordered) - 1)) == x
    return ~found if invert else found


def bincount(input: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    """How often each whole number from 0 occurs, or the sum of its weights."""
    require_index("bincount", input)
    if input.ndim != 1 or (weights is not None and weights.shape != input.shape):
        raise ShapeError(f"bincount: {tuple(input.shape)} must be a vector, and any weights one of that length.")
    lowest, highest = stack(input.aminmax()).tolist() if len(input) else (0, -1)
    if lowest < 0 or minlength < 0:
        raise ValueError("bincount: neither the input nor minlength can be negative.")
    if weights is None or len(input) == 0:
        weights = creation.ones_like(input, dtype=dtypes.int64)
    elif weights.dtype is not dtypes.float32:
        weights = weights._widest()
    return weights.new_zeros(max(highest + 1, minlength)).scatter_add(0, input.long(), weights.detach())


def _limits(op: str, x: Tensor, given: Sequence[float] | None) -> tuple[Tensor, Tensor]:
    """The outer edges: those given, or else the extremes."""
    if given is not None and not -math.inf < given[0] <= given[1] < math.inf:
        raise ValueError(f"{op}: the range {tuple(given)} must be finite, with the lower end first.")
    low, high = x.aminmax() if given is None and x.numel() else (x.new_full((), end) for end in given or (0, 1))
    margin = where(low == high, 1.0 if op == "histc" else 0.5, 0.0)
    return low - margin, high + margin


def _tally(bins: Tensor, is_inside: Tensor, count: int, weights: Tensor | None) -> Tensor:
    terms = is_inside.long() if weights is None else where(is_inside, widened(weights.detach()).flatten(), 0)
    return terms.new_zeros(count).scatter_add(0, where(is_inside, bins, 0), terms)


@common_keywords
def histc(input: Tensor, bins: int = 100, min: float = 0, max: float = 0) -> Tensor:
    """The counts in equal bins from `min` to `max`, or if those are equal, between the extremes."""
    if bins < 1:
        raise ValueError(f"histc: there must be at least one bin, not {bins}.")
    x = widened(input.detach()).flatten() if input.dtype.is_floating_point else input._widest().flatten()
    low, high = _limits("histc", x, None if min == max else (min, max))
    places = ((x - low) * bins / (high - low)).long().clamp(0, bins - 1)
    return converted(_tally(places, (x >= low) & (x <= high), bins, None), input.dtype)


class Histogram(NamedTuple):
    hist: Tensor
    bin_edges: Any


def _edges(op: str, x: Tensor, bins: Any, limits: Sequence[float] | None) -> Tensor:
    if (bins.ndim != 1 or len(bins) < 2) if isinstance(bins, TensorBase) else bins < 1:  # type: ignore[attr-defined, arg-type]
        raise ValueError(f"{op}: bins must be a positive count, or a vector of at least two edges.")
    if isinstance(bins, TensorBase):
        return bins.detach()  # type: ignore[attr-defined]
    low, high = _limits(op, x, limits)
    fractions = creation.linspace(0, 1, bins + 1, dtype=x.device._widest_float, device=x.device)
    return converted(low._widest().lerp(high._widest(), fractions), x.dtype)


def _histogram(op: str, points: Tensor, bins: Any, limits: Any, weight: Tensor | None, density: bool) -> Histogram:
    require_floating(op, points)
    if weight is not None and weight.numel() != len(points):
        raise ShapeError(f"{op}: {len(points)} points need as many weights, not {tuple(weight.shape)}.")
    cells, is_inside = points.new_zeros(len(points), dtype=dtypes.int64), points.new_ones((), dtype=dtypes.bool_)
    volumes, all_edges = widened(points.new_ones(())), []
    for n, x in enumerate(points.detach().unbind(1)):
        all_edges.append(edges := _edges(op, x, bins[n], None if limits is None else limits[2 * n : 2 * n + 2]))
        cells = cells * (len(edges) - 1) + searchsorted(edges[1:-1], x, right=True)
        is_inside = is_inside & (x >= edges[0]) & (x <= edges[-1])
        volumes = volumes.unsqueeze(-1) * edges.diff()
    counts = _tally(cells, is_inside, volumes.numel(), weight).view(volumes.shape).to(volumes.dtype)
    return Histogram(converted(counts / counts.sum() / volumes if density else counts, points.dtype), tuple(all_edges))


@common_keywords
def histogram(
    input: Tensor,
    bins: int | Tensor = 100,
    *,
    range: Sequence[float] | None = None,
    weight: Tensor | None = None,
    density: bool = False,
) -> Histogram:
    """The counts and the edges of bins: so many equal ones over `range`, or those between the given edges."""
    counts, (edges,) = _histogram("histogram", input.reshape(input.numel(), 1), [bins], range, weight, density)
    return Histogram(counts, edges)


def histogramdd(
    input: Tensor,
    bins: Any,
    range: Sequence[float] | None = None,
    weight: Tensor | None = None,
    density: bool = False,
) -> Histogram:
    """`histogram` of the points along the last dimension. `range` lists both ends for each coordinate."""
    rank = input.shape[-1] if input.ndim > 1 else 0
    each = bins if isinstance(bins, Sequence) else [bins] * rank
    if rank == 0 or len(each) != rank or (range is not None and len(range) != 2 * rank):
        raise ShapeError(f"histogramdd: {tuple(input.shape)} must be points, with bins and a range per coordinate.")
    return _histogram("histogramdd", input.flatten(0, -2), each, range, weight, density)
