"""Transcendental functions.

LLVM turns a vector `exp` into one library call for each lane, so the float32 functions that models lean on are
polynomials here: minimax fits, each good to a few units in the last place. Everything else is `intrinsic`.
"""

import functools
import math
import operator
from collections.abc import Callable, Sequence

from brazier._core.dtypes import float32, float64, int32
from brazier._lang.builder import active
from brazier._lang.frontend import function
from brazier._lang.values import Expr, Value, as_float, convert, fma, fold_lanes, intrinsic, maximum, minimum, where

_EXP = (1.0, 1.0, 0.49999994, 0.16666515, 0.041668456, 0.008369411, 0.0013813161)
_LOG = (0.3333333, -0.25000823, 0.2000122, -0.16623327, 0.14201882, -0.13160637, 0.12760863, -0.076322764)
_TANH = (-0.33333284, 0.13331491, -0.053743497, 0.020650584, -0.0057170424)
_ERF = (0.12837917, -0.37612626, 0.112836, -0.026854444, 0.005189535, -0.00080208405, 7.889117e-05)
_LOG_ERFC = (-0.00073359854, -1.1254593, -0.6409159, -0.10064289, 0.020630997, -0.002639034, 0.00015423463)
#: log(2 * normal_cdf(-x)) / x, up to 6.
_LOG_TAIL = (-0.79788786, -0.31826845, -0.03650571, 0.00510373, -0.0002820976, -3.9992396e-05, 6.1401624e-06)
_SIN = (-0.16666655, 0.008332167, -0.00019515658)
_COS = (1.0, -0.5, 0.041666646, -0.0013887353, 2.443661e-05)

# Split so that a small integer times the first part is exact.
_LN2_HIGH = 0.693145751953125
_LN2_LOW = math.log(2) - _LN2_HIGH
_HALF_PI_LOW = 6.123233995736766e-17
# Adding this rounds a float32 to an integer, and leaves that integer in the low bits.
_ROUNDER = 1.5 * 2**23


def _float32_version(polynomial: Callable[[Value], Value]) -> Callable[[Expr], Value]:
    @functools.wraps(polynomial)
    def choose(x: Expr) -> Value:
        value = as_float(x)
        if value.dtype is float64 or active().dialect.has_math:
            return intrinsic(polynomial.__name__, value)
        return polynomial(value)

    return choose


def horner(x: Value, coefficients: Sequence[float]) -> Value:
    result: Expr = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        result = fma(result, x, coefficient)
    return result


def _exp_parts(x: Value) -> tuple[Value, Value]:
    """(m, n) with exp(x) = m * 2**n."""
    shifted = fma(x, 1 / math.log(2), _ROUNDER)
    whole = shifted - _ROUNDER
    rest = fma(whole, -_LN2_LOW, fma(whole, -_LN2_HIGH, x))
    return horner(rest, _EXP), shifted.bitcast(int32) - 0x4B400000


def _power_of_two(exponent: Value) -> Value:
    return ((exponent + 127) << 23).bitcast(float32)


def moderate_exp(x: Value) -> Value:
    """`exp` for arguments between -87 and 88, or NaN."""
    if x.dtype is not float32 or active().dialect.has_math:
        return intrinsic("exp", x)
    mantissa, exponent = _exp_parts(x)
    return mantissa * _power_of_two(exponent)


def moderate_quotient(a: float, b: Value) -> Value:
    """`a / b`, far from overflow and where the last bit does not matter. WGSL then need not mend its estimate."""
    return active().pure(Value, "div", b.type, convert(a, b.dtype, b.lanes), b, attr="moderate")


def decay(x: Value) -> Value:
    """`exp` of a number that is not positive, with results below the normal range flushed to zero."""
    return where(x < -87.0, 0.0, moderate_exp(maximum(-87.0, x))) if x.dtype is float32 else exp(x)


@_float32_version
def exp(x: Value) -> Value:
    # Masked logits are -inf. Keep them out of the multiplications, since an underflow is slow on some CPUs.
    vanishes = x < -104.0
    mantissa, exponent = _exp_parts(where(vanishes, 0.0, minimum(89.0, x)))
    half = exponent >> 1  # Two steps reach both the subnormals and infinity.
    return where(vanishes, 0.0, mantissa * _power_of_two(half) * _power_of_two(exponent - half))


@_float32_version
def log(x: Value) -> Value:
    subnormal = x < 2.0**-126
    bits = where(subnormal, x * 2.0**23, x).bitcast(int32)
    exponent = (bits - 0x3F3504F3) >> 23  # So that the mantissa lies between sqrt(1/2) and sqrt(2).
    f = (bits - (exponent << 23)).bitcast(float32) - 1.0
    whole = exponent.to(float32) - where(subnormal, 23.0, 0.0)
    tail = fma(f * f, fma(f, horner(f, _LOG), -0.5), whole * _LN2_LOW)
    result = fma(whole, _LN2_HIGH, f + tail)
    return where((x > 0.0) & (x < math.inf), result, where(x == 0.0, -math.inf, where(x < 0.0, math.nan, x)))


@_float32_version
def tanh(x: Value) -> Value:
    size, square = abs(x), x * x
    near_zero = fma(size * square, horner(square, _TANH), size)
    capped = minimum(10.0, size)  # The error of the hardware's power grows with it, but then matters less and less.
    has_exp2 = active().dialect.has_exp2
    grown = intrinsic("fast_exp2", capped * (2 / math.log(2))) if has_exp2 else moderate_exp(2.0 * capped)
    return intrinsic("copysign", where(size >= 0.625, 1.0 - moderate_quotient(2.0, grown + 1.0), near_zero), x)


@_float32_version
def erf(x: Value) -> Value:
    size = minimum(4.0, abs(x))
    near_zero = fma(size, horner(size * size, _ERF), size)
    far = 1.0 - moderate_exp(horner(size, _LOG_ERFC))
    return intrinsic("copysign", where(size < 1.0, near_zero, far), x)


def normal_cdf(x: Value) -> Value:
    """As exact as `(1 + erf(x / sqrt(2))) / 2` is. Unlike `erf`, it needs no second form for small arguments."""
    if x.dtype is not float32:
        return 0.5 + 0.5 * erf(x * math.sqrt(0.5))
    size = minimum(6.0, abs(x))
    if active().dialect.has_math:
        tails = intrinsic("fast_exp2", size * horner(size, [each / math.log(2) for each in _LOG_TAIL]))
    else:
        tails = moderate_exp(size * horner(size, _LOG_TAIL))
    return 0.5 + intrinsic("copysign", fma(tails, -0.5, 0.5), x)


@function
def _sine(x: Value, quarter_turns: int) -> Value:
    """sin(x + quarter_turns * pi / 2)."""
    wide = x.to(float64)
    turns = intrinsic("roundeven", wide * (2 / math.pi))
    rest = fma(turns, -_HALF_PI_LOW, fma(turns, -math.pi / 2, wide)).to(float32)
    quadrant = turns.to(int32) + quarter_turns
    square = rest * rest
    result = where((quadrant & 1) == 0, fma(rest * square, horner(square, _SIN), rest), horner(square, _COS))
    result = where((quadrant & 2) == 0, result, -result)
    huge = abs(x) > 2.0**22  # Past what two parts of pi can reduce.
    if fold_lanes(huge, operator.or_):
        result = where(huge, intrinsic("cos" if quarter_turns else "sin", x), result)
    return result


@_float32_version
def sin(x: Value) -> Value:
    return where(x == 0.0, x, _sine(x, 0)) if active().dialect.has_float64 else intrinsic("sin", x)


@_float32_version
def cos(x: Value) -> Value:
    return _sine(x, 1) if active().dialect.has_float64 else intrinsic("cos", x)


def sqrt(x: Expr) -> Value:
    return intrinsic("sqrt", x)


def floor(x: Expr) -> Value:
    return intrinsic("floor", x)
