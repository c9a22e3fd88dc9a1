"""Exponentials, logarithms, powers, remainders and rounding."""

from __future__ import annotations

import math

from brazier._core.dtypes import float32
from brazier._lang import math as polynomials
from brazier._lang.frontend import function
from brazier._lang.library.floats import (
    copysign,
    format_of,
    is_negative,
    leading_half,
    series,
    split_exponent,
    times_power_of_two,
)
from brazier._lang.values import Value, intrinsic, maximum, minimum, where

LN2 = math.log(2)
# A whole number up to 2**20 times the first part is exact in float64.
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10


def roundeven(x: Value) -> Value:
    whole = 2.0 ** format_of(x).fraction  # No number this large has a fraction.
    return where(abs(x) < whole, copysign(abs(x) + whole - whole, x), x)


def floor(x: Value) -> Value:
    nearest = roundeven(x)
    return where(nearest > x, nearest - 1.0, nearest)


def ceil(x: Value) -> Value:
    return -floor(-x)


def trunc(x: Value) -> Value:
    return copysign(floor(abs(x)), x)


def _small_expm1(x: Value) -> Value:
    return x * series(x, lambda n: 1 / math.factorial(n + 1), 0.5)


def exp(x: Value) -> Value:
    if x.dtype is float32:
        return polynomials.exp(x)
    x = maximum(-800.0, minimum(800.0, x))
    whole = roundeven(x * (1 / LN2))
    return times_power_of_two(1.0 + _small_expm1(x - whole * _LN2_HIGH - whole * _LN2_LOW), whole)


def expm1(x: Value) -> Value:
    return where(abs(x) < 0.5, _small_expm1(x), exp(x) - 1.0)


def tanh(x: Value) -> Value:
    if x.dtype is float32:
        return polynomials.tanh(x)
    grown = expm1(2.0 * minimum(20.0, abs(x)))
    return copysign(grown / (grown + 2.0), x)


def _log_near_one(m: Value) -> Value:
    ratio = (m - 1.0) / (m + 1.0)
    return ratio * series(ratio * ratio, lambda n: 2 / (2 * n + 1), 0.03)


def _with_log_limits(x: Value, result: Value) -> Value:
    return where((x > 0.0) & (x < math.inf), result, where(x == 0.0, -math.inf, where(x < 0.0, math.nan, x)))


def log(x: Value) -> Value:
    if x.dtype is float32:
        return polynomials.log(x)
    mantissa, exponent = split_exponent(x)
    return _with_log_limits(x, exponent * LN2 + _log_near_one(mantissa))


def log1p(x: Value) -> Value:
    rounded = 1.0 + x  # The ratio below corrects for this rounding.
    return where((rounded == 1.0) | (x == math.inf), x, log(rounded) * (x / (rounded - 1.0)))


def log2(x: Value) -> Value:
    mantissa, exponent = split_exponent(x)
    return _with_log_limits(x, exponent + _log_near_one(mantissa) * (1 / LN2))


def log10(x: Value) -> Value:
    """A result within rounding of a whole number becomes that number, so that powers of ten are exact."""
    result = log2(x) * math.log10(2)
    whole = roundeven(result)
    return where(abs(result - whole) < abs(whole) * 2.0 ** (1 - format_of(x).fraction), whole, result)


def _positive_power(base: Value, exponent: Value) -> Value:
    """The whole part of the result's logarithm is found exactly, so that its size costs no digits."""
    mantissa, scale = split_exponent(base)
    exponent = maximum(-(2.0**70), minimum(2.0**70, exponent))
    leading = leading_half(exponent)
    whole = roundeven(leading * scale)
    rest = (leading * scale - whole) + (exponent - leading) * scale + exponent * (_log_near_one(mantissa) * (1 / LN2))
    more = roundeven(rest)
    return times_power_of_two(1.0 + _small_expm1((rest - more) * LN2), whole + more)


def _small_whole_power(base: Value, exponent: Value) -> Value:
    """For an exponent from 0 to 15. It is exact wherever the result can be."""
    result = where(exponent >= 0.0, 1.0, base)
    powers = [base]
    for _ in range(3):
        powers.append(powers[-1] * powers[-1])
    for bit in reversed(range(4)):
        has_bit = exponent >= 1 << bit
        result, exponent = where(has_bit, result * powers[bit], result), where(has_bit, exponent - (1 << bit), exponent)
    return result


def pow(base: Value, exponent: Value) -> Value:
    size, is_whole = abs(base), roundeven(exponent) == exponent
    is_odd = is_whole & (roundeven(0.5 * exponent) != 0.5 * exponent)
    is_extreme = (size == 0.0) | (size == math.inf)
    result = where(is_extreme, where((size == 0.0) == (exponent < 0.0), math.inf, 0.0), _positive_power(size, exponent))
    result = where(is_whole & (exponent > 0.0) & (exponent < 16.0), _small_whole_power(size, exponent), result)
    result = where(is_odd & is_negative(base), -result, result)
    is_undefined = (base != base) | (exponent != exponent) | ((base < 0.0) & ~is_extreme & ~is_whole)
    return where((exponent == 0.0) | (base == 1.0), 1.0, where(is_undefined, math.nan, result))


def cbrt(x: Value) -> Value:
    guess = exp(log(abs(x)) * (1 / 3))
    root = guess + (abs(x) / (guess * guess) - guess) * (1 / 3)
    whole = roundeven(root)
    root = where(whole * whole * whole == abs(x), whole, root)
    return where((x == 0.0) | (abs(x) == math.inf), x, copysign(root, x))


def hypot(a: Value, b: Value) -> Value:
    a, b, reach = abs(a), abs(b), 2.0 ** (format_of(a).bias * 2 // 3)
    larger = maximum(a, b)
    is_large, is_small = larger > math.sqrt(reach), larger < 1 / math.sqrt(reach)
    x, y = (where(is_large, side * (1 / reach), where(is_small, side * reach, side)) for side in (a, b))
    root = intrinsic("sqrt", x * x + y * y)
    root = where(is_large, root * reach, where(is_small, root * (1 / reach), root))
    return where((a == math.inf) | (b == math.inf), math.inf, root)


@function
def fmod(a: Value, b: Value) -> Value:
    """By long division, in which every subtraction is exact."""
    rest, size, multiple = abs(a), abs(b), abs(b)
    is_defined = (rest < math.inf) and (size > 0.0)
    if is_defined and rest >= size:
        while multiple + multiple <= rest:
            multiple = multiple + multiple
        while multiple >= size:
            rest = where(rest >= multiple, rest - multiple, rest)
            multiple = where(multiple == size, 0.0, 0.5 * multiple)
    return where(is_defined, copysign(rest, a), math.nan)
