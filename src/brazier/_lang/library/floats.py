"""The parts of a floating-point number."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from brazier._core import dtypes
from brazier._core.dtypes import DType
from brazier._lang.math import horner
from brazier._lang.values import Expr, Value, convert, where


class Format(NamedTuple):
    #: The bits after the point.
    fraction: int
    bias: int
    integer: DType


def format_of(x: Value) -> Format:
    return Format(23, 127, dtypes.int32) if x.dtype is dtypes.float32 else Format(52, 1023, dtypes.int64)


def bits_of(x: Value) -> Value:
    return x.bitcast(format_of(x).integer)


def is_negative(x: Value) -> Value:
    """Also for minus zero."""
    return bits_of(x) < 0


def copysign(x: Expr, sign: Value) -> Value:
    integer = format_of(sign).integer
    size = bits_of(convert(x, sign.dtype, sign.lanes)) & integer.highest
    return (size | (bits_of(sign) & integer.lowest)).bitcast(sign.dtype)


def leading_half(x: Value) -> Value:
    """`x` with so few bits that the product of two such numbers is exact."""
    return (bits_of(x) & -(1 << (format_of(x).fraction + 2) // 2)).bitcast(x.dtype)


def split_exponent(x: Value) -> tuple[Value, Value]:
    """(m, e) with x = m * 2**e and m between sqrt(1/2) and sqrt(2), for a positive, finite x. Both are floats."""
    fraction, bias, _ = format_of(x)
    subnormal = x < 2.0 ** (1 - bias)
    bits = bits_of(where(subnormal, x * 2.0**fraction, x))
    exponent = (bits - ((bias - 1 << fraction) + int((math.sqrt(2) - 1) * 2**fraction))) >> fraction
    whole = exponent.to(dtypes.int32) - where(subnormal, fraction, 0)
    return (bits - (exponent << fraction)).bitcast(x.dtype), whole.to(x.dtype)


def times_power_of_two(x: Value, exponent: Value) -> Value:
    """In two steps, which reach both the subnormals and infinity."""
    fraction, bias, integer = format_of(x)
    whole = where(exponent > 2 * bias, 2 * bias, where(exponent > 2 - 2 * bias, exponent, 2 - 2 * bias))
    whole = whole.to(dtypes.int32)
    for part in (whole >> 1, whole - (whole >> 1)):
        x = x * ((part + bias).to(integer) << fraction).bitcast(x.dtype)
    return x


def from_long(x: Value) -> Value:
    """A 64-bit integer as the nearest float32, by conversions from 32 bits."""
    size = abs(x).to(dtypes.uint64) if x.dtype.is_signed else x
    exponent = bits_of((size >> 32).to(dtypes.uint32).to(dtypes.float32)) >> 23
    excess = where(exponent > 0, exponent - 126, 0)
    kept = size >> excess.to(dtypes.uint64)
    # The lowest bit stands for all that were shifted out, so that what is just above a tie does not round as one.
    is_inexact = kept << excess.to(dtypes.uint64) != size
    rounded = (kept.to(dtypes.uint32) | is_inexact.to(dtypes.uint32)).to(dtypes.float32)
    result = rounded * (excess + 127 << 23).bitcast(dtypes.float32)
    return where(x < 0, -result, result) if x.dtype.is_signed else result


def series(x: Value, coefficient: Callable[[int], float], reach: float) -> Value:
    """A power series, cut off where its terms no longer count for an `x` up to `reach`."""
    count, least = 1, abs(coefficient(0)) * 2.0 ** -(format_of(x).fraction + 2)
    while abs(coefficient(count)) * reach**count > least:
        count += 1
    return horner(x, [coefficient(n) for n in range(count)])
