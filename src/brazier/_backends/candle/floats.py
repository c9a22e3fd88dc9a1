"""Functions of float32 that the binding lacks. Most work in Candle's f64, whose spare digits absorb the cancellation.

An operator with a Python number also adds zero, which would turn -0.0 into 0.0. So constants are tensors here.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import candle

from brazier._backends.candle.selection import choose

#: Below this, the first term of a series is exact in float32.
_TINY = 2.0**-25
#: From here on, every float32 is a whole number.
_WHOLE = 2.0**23


def constant(number: float) -> candle.Tensor:
    return candle.ones((), dtype=candle.f64) * number


def in_f64(function: Callable[..., Any]) -> Callable[..., Any]:
    return functools.wraps(function)(lambda *operands: function(*[x.to_dtype(candle.f64) for x in operands]))


def negated_if(condition: candle.Tensor, x: candle.Tensor) -> candle.Tensor:
    return choose(condition, x * constant(-1), x)


def is_negative(x: candle.Tensor) -> candle.Tensor:
    """True of -0.0 too."""
    return x + x.recip() < 0


def _whole_part(x: candle.Tensor, limit: float = _WHOLE) -> candle.Tensor:
    size = x.abs()
    return choose(size < limit, negated_if(is_negative(x), size.to_dtype(candle.i64).to_dtype(candle.f64)), x)


trunc = in_f64(_whole_part)


@in_f64
def floor(x: candle.Tensor) -> candle.Tensor:
    whole = _whole_part(x)
    return choose(whole > x, whole - 1, whole)


@in_f64
def ceil(x: candle.Tensor) -> candle.Tensor:
    whole = _whole_part(x)
    return choose(whole < x, whole + 1, whole)


@in_f64
def round_even(x: candle.Tensor) -> candle.Tensor:
    offset = constant(2.0**52)  # A sum this large has no room for a fraction, and is rounded to even.
    return choose(x.abs() < _WHOLE, negated_if(is_negative(x), x.abs() + offset - offset), x)


@in_f64
def fmod(a: candle.Tensor, b: candle.Tensor) -> candle.Tensor:
    """Long division, 24 bits at a time, so that each product is exact. A quotient of float32s has up to 277."""
    rest = a.abs()
    for exponent in range(264, -1, -24):
        unit = b.abs() * 2.0**exponent
        rest = rest - _whole_part(rest / unit, 2.0**25) * unit
    return choose(a.abs() < b.abs(), a, negated_if(is_negative(a), rest))


@in_f64
def expm1(x: candle.Tensor) -> candle.Tensor:
    return choose(x.abs() < _TINY, x, x.exp() - 1)


@in_f64
def log1p(x: candle.Tensor) -> candle.Tensor:
    return choose(x.abs() < _TINY, x, (x + 1).log())


@in_f64
def log2(x: candle.Tensor) -> candle.Tensor:
    return x.log() / constant(math.log(2))


@in_f64
def log10(x: candle.Tensor) -> candle.Tensor:
    return x.log() / constant(math.log(10))


@in_f64
def cbrt(x: candle.Tensor) -> candle.Tensor:
    return negated_if(is_negative(x), x.abs().powf(1 / 3))


@in_f64
def hypot(a: candle.Tensor, b: candle.Tensor) -> candle.Tensor:
    is_infinite = (a.abs() == math.inf) + (b.abs() == math.inf)  # Even beside a NaN.
    return choose(is_infinite, constant(math.inf), (a.sqr() + b.sqr()).sqrt())


@in_f64
def copysign(size: candle.Tensor, sign: candle.Tensor) -> candle.Tensor:
    """Nothing in the binding can read the sign of a NaN, so each counts as positive."""
    return negated_if(is_negative(sign), size.abs())


@in_f64
def atan2(y: candle.Tensor, x: candle.Tensor) -> candle.Tensor:
    """Newton's method within the first octant, where each step cubes the error, and then the reflections."""
    height, width = y.abs(), x.abs()
    is_steep = height > width
    slope = choose(height == width, (height > 0).to_dtype(candle.f64), choose(is_steep, width / height, height / width))
    angle = slope
    for _ in range(3):
        sine, cosine = angle.sin(), angle.cos()
        angle = angle - (sine - slope * cosine) / (cosine + slope * sine)
    angle = choose(is_steep, constant(math.pi / 2) - angle, angle)
    return negated_if(is_negative(y), choose(is_negative(x), constant(math.pi) - angle, angle))


@in_f64
def power(base: candle.Tensor, exponent: candle.Tensor) -> candle.Tensor:
    """C's `pow`, with its results at zeros, infinities and negative bases."""
    size = choose((exponent == 0) + (base.abs() == 1), constant(1), (exponent * base.abs().log()).exp())
    half = exponent * 0.5
    is_whole = _whole_part(exponent) == exponent
    is_odd = is_whole * (_whole_part(half, 2.0**24) != half)
    has_no_value = (base < 0) * (base > -math.inf) * (is_whole == 0)
    return choose(has_no_value, constant(math.nan), negated_if(is_odd * is_negative(base), size))
