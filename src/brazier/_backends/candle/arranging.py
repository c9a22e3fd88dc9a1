"""Primitives that move elements. The binding can only gather, so each finds the source of every result."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import candle

from brazier._backends import composed
from brazier._backends.candle.scans import running_sums
from brazier._backends.candle.selection import looked_up, selected
from brazier._backends.eager import Elements
from brazier._core import dtypes
from brazier._core.dtypes import Number
from brazier._core.shapes import Order, Shape, Size, numel, with_size
from brazier._ops.arithmetic import eq, maximum, trunc_divide
from brazier._ops.creation import positions
from brazier._ops.elementwise import cast, where
from brazier._ops.indexing import Lookup
from brazier._ops.sorting import ARGSORT, SEARCHSORTED
from brazier._ops.views import PASTE, Span, expand, full, reshape
from brazier._ops.windows import Window


def permute(x: candle.Tensor, order: Order) -> candle.Tensor:
    present = list(range(len(order)))
    for dim, wanted in enumerate(order):
        other = present.index(wanted)
        x = x.transpose(dim, other)
        present[dim], present[other] = wanted, present[dim]
    return x


def slice_of(x: Elements, dim: int, bounds: Shape, step: int) -> Any:
    start, length = bounds
    return x.data.narrow(dim, start, length) if step == 1 else selected(x, dim, positions(x, length) * step + start)


def unfold(x: Elements, dim: int, window: Window, count: Shape) -> candle.Tensor:
    taps = positions(x, count[0], 1) * window.stride + positions(x, window.size) * window.dilation
    shape = (*x.shape[:dim], count[0], window.size, *x.shape[dim + 1 :])
    order = (*range(dim + 1), *range(dim + 2, len(shape)), dim + 1)
    return permute(selected(x, dim, taps).data.reshape(shape), order)


def paste(base: Elements, *args: Any) -> Elements:
    *pieces, regions = args
    for piece, region in zip(pieces, regions, strict=True):
        if all(bounds[1] for _, bounds, _ in region):
            base = _with_piece(base, piece, region)
    return base


def _with_piece(base: Elements, piece: Elements, region: Sequence[Span]) -> Elements:
    shape, is_inside = base.shape, full(base, (), True, dtypes.bool_)
    for dim, (_, length), _ in region:
        shape = with_size(shape, dim, length)
    piece = expand(cast(piece, base.dtype), shape)
    for dim, (start, length), step in region:
        offset = positions(base, base.shape[dim], len(shape) - dim - 1) - start
        place = trunc_divide(offset, step)
        is_hit = eq(place * step, offset) & (place >= 0) & (place < length)
        piece, is_inside = selected(piece, dim, where(is_hit, place, 0)), is_inside & is_hit
    return where(is_inside, piece, base)


def pad(x: Elements, margins: Shape, fill: Number) -> Elements:
    shape = tuple(size + margins[2 * dim] + margins[2 * dim + 1] for dim, size in enumerate(x.shape))
    region = tuple((dim, Size((margins[2 * dim], size)), 1) for dim, size in enumerate(x.shape))
    return PASTE(full(x, shape, fill), x, attrs=((region,),))


def _offsets(x: Elements, indices: Sequence[Elements], lookup: Lookup) -> Elements:
    """Where each element of a selection lies in `x`, in row-major order."""
    offsets = full(x, lookup.shape, 0, dtypes.int64)
    for dim, coordinate in enumerate(composed.coordinates(x, indices, lookup)):
        offsets = offsets + coordinate * math.prod(x.shape[dim + 1 :])
    return offsets


def take(x: Elements, *args: Any) -> candle.Tensor:
    *indices, lookup = args
    return looked_up(x.data.flatten_all().contiguous(), _offsets(x, indices, lookup).data)


def put(base: Elements, values: Elements, *args: Any) -> Elements:
    """Sorts the writes by their target. Each element of the base then searches for the last one that hits it."""
    *indices, lookup, accumulate = args
    if 0 in lookup.shape:
        return base
    writes = (numel(lookup.shape),)
    targets = reshape(_offsets(base, indices, lookup), writes)
    order = ARGSORT(targets, attrs=(0, False))
    targets, values = (selected(x, 0, order) for x in (targets, reshape(expand(values, lookup.shape), writes)))
    if accumulate:
        values = running_sums(values, 0, groups=targets)
    every = positions(base, numel(base.shape))
    last = maximum(SEARCHSORTED(targets, every, attrs=(True,)) - 1, 0)
    is_hit, new = (reshape(x, base.shape) for x in (eq(selected(targets, 0, last), every), selected(values, 0, last)))
    return where(is_hit, base + new if accumulate else new, base)
