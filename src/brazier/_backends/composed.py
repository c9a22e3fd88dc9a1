"""Primitives in terms of other primitives, for eager libraries that lack them or treat edge values differently."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from brazier._backends.eager import Elements
from brazier._core import dtypes
from brazier._core.errors import index_error
from brazier._ops import arithmetic
from brazier._ops.arithmetic import Extremum, eq, fmod, ne, round_even, trunc_divide
from brazier._ops.creation import FULL, positions, random_bits, threefry
from brazier._ops.elementwise import CAST, COPY, cast, fence, where
from brazier._ops.indexing import Lookup
from brazier._ops.op import Op
from brazier._ops.reductions import AMAX
from brazier._ops.transcendental import erf, normal_cdf
from brazier._ops.views import expand

#: Takes a primitive's prepared operands and its attributes. The backend broadcasts and converts what it returns.
Rule = Callable[..., Any]


def _extremum(op: Extremum, a: Elements, b: Elements) -> Any:
    """Libraries differ in which of two zeros they keep."""
    return where(op.beats(b, a) | ne(b, b), b, a)


def _crosses_zero(rest: Elements, b: Elements) -> Any:
    """Whether a quotient that was rounded towards zero, and left this rest, was rounded up."""
    return ne(rest, 0) & ne(rest < 0, b < 0)


def _remainder(a: Elements, b: Elements) -> Any:
    rest = fmod(a, b)
    return where(_crosses_zero(rest, b), rest + b, rest)


def _floor_divide(a: Elements, b: Elements) -> Any:
    rest = fmod(a, b)
    excess = cast(_crosses_zero(rest, b), a.dtype)
    if not a.dtype.is_floating_point:
        return trunc_divide(a, b) - excess
    whole = round_even((a - rest) / b) - excess
    return where(eq(b, 0), a / b, where(eq(whole, 0), a / b * 0.0, whole))


def integer_quotient(a: Elements, b: Elements, divide: Callable[[Any, Any], Any]) -> Any:
    """`trunc_divide` by a library's `divide`, which fails on a zero divisor and on the lowest integer by -1."""
    traps = eq(b, 0) | eq(b, -1) if b.dtype.is_signed else eq(b, 0)
    product = a * b
    quotient = divide(expand(a, product.shape).data, expand(where(traps, 1, b), product.shape).data)
    return where(traps, product, Elements(a.backend, quotient, product.shape, a.dtype))


def integer_rest(a: Elements, b: Elements) -> Any:
    return where(eq(b, 0), 0, a - trunc_divide(a, b) * b)


def _random_bits(counter: Elements, seed: Elements) -> Any:
    low, high = threefry(*[cast(x >> shift, dtypes.uint32) for x in (counter, seed) for shift in (0, 32)])
    return (cast(high, dtypes.int64) << 32) + cast(low, dtypes.int64)


def coordinates(x: Elements, indices: Sequence[Elements], lookup: Lookup) -> list[Elements]:
    """For each dimension of `x`, where a selection's elements lie along it. Each broadcasts to the selection.

    The indices are checked first, and that waits for the device: a bad one would end a GPU's whole context.
    """
    found, given = [], iter(indices)
    for size, follows in zip(x.shape, lookup.follows, strict=True):
        if follows is not None:
            found.append(positions(x, lookup.shape[follows], len(lookup.shape) - follows - 1))
            continue
        index = cast(next(given), dtypes.int64)
        outside = (index >= size) | (index < (-size if lookup.wraps else 0))
        if AMAX(outside, attrs=(tuple(range(len(index.shape))), False)).numpy():
            raise index_error(lookup.name, size, int(index.numpy()[outside.numpy()][0]))
        found.append(where(index < 0, index + size, index) if lookup.wraps else index)
    return found


_EXTREMA = (arithmetic.maximum, arithmetic.minimum, arithmetic.clamp_min, arithmetic.clamp_max)

SHARED: dict[Op, Rule] = {
    **dict.fromkeys((CAST, COPY, fence, FULL), lambda x, *attrs: x),
    **{op: functools.partial(_extremum, op) for op in _EXTREMA},
    arithmetic.relu: lambda x: where(x < 0, 0, x),
    arithmetic.sign: lambda x: cast(x > 0, dtypes.int8) - cast(x < 0, dtypes.int8),
    arithmetic.remainder: _remainder,
    arithmetic.floor_divide: _floor_divide,
    normal_cdf: lambda x: 0.5 + 0.5 * erf(x * math.sqrt(0.5)),
    random_bits: _random_bits,
}
