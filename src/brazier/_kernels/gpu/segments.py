"""Adding at positions that tensors give, without atomics: sort by position, and sum each run by doubling."""

from __future__ import annotations

from typing import Any

from brazier._core import dtypes
from brazier._core.shapes import Size, numel
from brazier._ops.arithmetic import eq, ne
from brazier._ops.creation import IOTA
from brazier._ops.elementwise import fence, where
from brazier._ops.indexing import PUT, TAKE, Lookup, along, take_along
from brazier._ops.sorting import ARGSORT
from brazier._ops.views import expand, narrow, pad, reshape


def put_in_order(base: Any, values: Any, *indices: Any, lookup: Lookup) -> Any:
    count, size = numel(lookup.shape), numel(base.shape)
    if count == 0:
        return base
    places = TAKE(base._apply(IOTA, (Size(base.shape), dtypes.int32, base.device)), *indices, attrs=(lookup,))
    places, values = reshape(places, (count,)), reshape(expand(values, lookup.shape), (count,))
    order = ARGSORT(places, attrs=(0, False))
    places, totals = (take_along(x, order, 0, lookup.name) for x in (places, values))
    distance = 1
    while distance < count:
        is_same = eq(pad(places, {0: (distance, -distance)}, -1), places)
        totals = fence(where(is_same, totals + pad(totals, {0: (distance, -distance)}), totals))
        distance *= 2
    # The last of each run has its sum. The others go to a spare element.
    targets = where(ne(pad(places, {0: (-1, 1)}, -1), places), places, size)
    flat = pad(reshape(base, (size,)), {0: (0, 1)})
    sums = take_along(flat, targets, 0, lookup.name) + totals
    return reshape(
        narrow(PUT(flat, sums, targets, attrs=(along((count,), 0, lookup.name), False)), 0, 0, size), base.shape
    )
