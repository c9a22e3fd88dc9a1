"""Reductions, running sums and sorting. Those that the binding lacks take logarithmically many passes."""

from __future__ import annotations

from typing import Any

import candle

from brazier._backends.candle.selection import choose, selected
from brazier._backends.eager import Elements
from brazier._ops.arithmetic import eq, ne
from brazier._ops.chains import CAT
from brazier._ops.creation import positions
from brazier._ops.elementwise import where
from brazier._ops.reductions import Dims, reduced_shape
from brazier._ops.views import expand, full, narrow, reshape


def total(x: Elements, dims: Dims, keepdim: bool) -> Any:
    shape = reduced_shape(x.shape, dims, keepdim)
    if 0 in x.shape:
        return full(x, shape, 0)
    exact = x.data.to_dtype(candle.f64 if x.dtype.is_floating_point else candle.i64)  # Candle adds one by one.
    return (exact.sum_keepdim(list(dims)) if dims else exact).reshape(shape)


def extreme(method: str, x: Elements, dims: Dims, keepdim: bool) -> candle.Tensor:
    """Candle's own skip a NaN."""
    best, has_nan = x.data, x.data != x.data
    for dim in dims:
        best, has_nan = getattr(best, method)(dim), has_nan.max_keepdim(dim)
    if x.dtype.is_floating_point:
        best = choose(has_nan, candle.tensor(float("nan")), best)
    return best.reshape(reduced_shape(x.shape, dims, keepdim))


def product(x: Elements, dims: Dims, keepdim: bool) -> Elements:
    shape = reduced_shape(x.shape, dims, keepdim)
    if 0 in x.shape:
        return full(x, shape, 1)
    for dim in dims:
        while half := x.shape[dim] // 2:
            pairs = narrow(x, dim, 0, half) * narrow(x, dim, half, half)
            x = CAT(pairs, narrow(x, dim, 2 * half, x.shape[dim] % 2), attrs=(dim,))
    return reshape(x, shape)


def running_sums(x: Elements, dim: int, groups: Elements | None = None) -> Elements:
    """Hillis and Steele's scan. With sorted `groups` of the same shape, the sum starts again in each."""
    size, reach = x.shape[dim], 1
    while reach < size:
        earlier, later = ((dim, start, size - reach) for start in (0, reach))
        sums = narrow(x, *earlier) + narrow(x, *later)
        if groups is not None:
            sums = where(eq(narrow(groups, *earlier), narrow(groups, *later)), sums, narrow(x, *later))
        x, reach = CAT(narrow(x, dim, 0, reach), sums, attrs=(dim,)), 2 * reach
    return x


def _precedes(a: Elements, b: Elements) -> Any:
    """NaN counts as larger than every number."""
    return (a < b) | (ne(b, b) & eq(a, a)) if a.dtype.is_floating_point else a < b


def argsort(x: Elements, dim: int, descending: bool) -> Elements:
    """A bitonic network in which every comparison points one way, so that partners past the end can be left out."""
    size = x.shape[dim]
    here = positions(x, size, len(x.shape) - dim - 1)
    order = expand(here, x.shape)
    for level in range(1, (size - 1).bit_length() + 1):
        for flipped_bits in [(1 << level) - 1, *[1 << bit for bit in reversed(range(level - 1))]]:
            partner = here ^ flipped_bits
            partner = where(partner < size, partner, here)
            other, other_order = (selected(each, dim, partner) for each in (x, order))
            first, second = (other, x) if descending else (x, other)
            is_ahead = _precedes(first, second) | (~_precedes(second, first) & (order < other_order))
            stays = eq(is_ahead, here < partner)
            x, order = where(stays, x, other), where(stays, order, other_order)
    return order
