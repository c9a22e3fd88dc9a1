"""Sorting, and searching what is sorted. NaN counts as larger than every number."""

from __future__ import annotations

from typing import Any

import numpy as np

from brazier._core import dtypes
from brazier._ops.arithmetic import eq, minimum, ne
from brazier._ops.elementwise import cast, where, widen
from brazier._ops.indexing import take_along
from brazier._ops.op import Array, Op, Operand, Result
from brazier._ops.views import full


class ArgSort(Op):
    """The positions that sort one dimension. Equal elements keep their order."""

    differentiable = False

    def infer(self, x: Any, dim: int, descending: bool) -> Result:
        return x.shape, dtypes.int64

    def reference(self, x: Array, dim: int, descending: bool) -> Array:
        if not descending:
            return np.argsort(x, dim, kind="stable")
        return x.shape[dim] - 1 - np.flip(np.argsort(np.flip(x, dim), dim, kind="stable"), dim)


class SearchSorted(Op):
    """`searchsorted(sorted, values)`: how many elements of a row lie before each value, or with `right`, not after it.

    The operands have one dtype, and equal sizes in all but the last dimension.
    """

    differentiable = False

    def infer(self, ordered: Any, values: Any, right: bool) -> Result:
        return values.shape, dtypes.int64

    def decompose(self, ordered: Operand, values: Operand, right: bool) -> Any:
        size, last = ordered.shape[-1], len(ordered.shape) - 1
        count, step, values = full(values, values.shape, 0, dtypes.int64), 1, widen(values)
        while step <= size:
            step *= 2
        while step := step // 2:
            probe = widen(take_along(ordered, minimum(count + step, size) - 1, last, self.name))
            passes = ~_precedes(values, probe) if right else _precedes(probe, values)
            count = where(passes & (count + step <= size), count + step, count)
        return cast(count, dtypes.int64)


def _precedes(a: Operand, b: Operand) -> Any:
    return (a < b) | (ne(b, b) & eq(a, a))


ARGSORT = ArgSort("argsort")
SEARCHSORTED = SearchSorted("searchsorted")
