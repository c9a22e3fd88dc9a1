"""The error function and the logarithm of gamma."""

from __future__ import annotations

import functools
import math

from brazier._core.dtypes import float32
from brazier._lang import math as polynomials
from brazier._lang.frontend import function
from brazier._lang.library.angles import sin
from brazier._lang.library.floats import copysign, leading_half, series
from brazier._lang.library.powers import exp, log, roundeven
from brazier._lang.values import Value, convert, maximum, minimum, where

_EULER_GAMMA = 0.5772156649015329
#: B(2n) / (2n (2n - 1)), for Stirling's series.
_STIRLING = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156)


def _small_erf(x: Value) -> Value:
    return x * series(x * x, lambda n: 2 / math.sqrt(math.pi) * (-1) ** n / (math.factorial(n) * (2 * n + 1)), 1.0)


@function
def _large_erfc(x: Value) -> Value:
    """From 1 up, by Laplace's continued fraction. The square is taken in two parts, as `exp` magnifies its error."""
    x = minimum(30.0, x)
    denominator = x
    for n in range(48 if x.dtype is float32 else 200, 0, -1):
        denominator = x + 0.5 * convert(n, x.dtype) / denominator
    leading = leading_half(x)
    return exp(-(leading * leading)) * (exp((leading - x) * (leading + x)) / (math.sqrt(math.pi) * denominator))


def erf(x: Value) -> Value:
    if x.dtype is float32:
        return polynomials.erf(x)
    return where(abs(x) < 1.0, _small_erf(x), copysign(1.0 - _large_erfc(abs(x)), x))


def erfc(x: Value) -> Value:
    tail = _large_erfc(abs(x))
    return where(abs(x) < 1.0, 1.0 - _small_erf(x), where(x < 0.0, 2.0 - tail, tail))


@functools.cache
def _about_two(n: int) -> float:
    """The coefficient of z**(n + 1) in lgamma(2 + z). Zeta's tail is summed by Euler and Maclaurin's rule."""
    k, far = n + 1, 1000
    if k == 1:
        return 1 - _EULER_GAMMA
    tail = far ** (1 - k) / (k - 1) + far**-k / 2 + k * far ** (-k - 1) / 12
    return (-1) ** k * (math.fsum(m**-k for m in range(2, far)) + tail) / k


@function
def _positive_lgamma(x: Value) -> Value:
    """Small arguments step towards 2, so that results near the zeros at 1 and 2 keep their digits."""
    near, factor = minimum(12.0, x), convert(1.0, x.dtype, x.lanes)
    for _ in range(10):
        factor, near = where(near > 2.5, factor * (near - 1.0), factor), where(near > 2.5, near - 1.0, near)
    z = near - minimum(2.0, roundeven(near))
    factor = where(x <= 0.5, x * (x + 1.0), where(x < 1.5, x, factor))
    small = z * series(z, _about_two, 0.5) + where(x < 1.5, -log(factor), log(factor))
    far = maximum(12.0, x)
    correction = polynomials.horner(1.0 / (far * far), _STIRLING) / far + 0.5 * (math.log(math.tau) - 1)
    return where(x < 12.0, small, (far - 0.5) * (log(far) - 1.0) + correction)


def lgamma(x: Value) -> Value:
    size = abs(x)
    positive, offset = _positive_lgamma(size), abs(size - roundeven(size))
    reflected = math.log(math.pi) - log(sin(math.pi * offset)) - log(size) - positive
    is_infinite = (size == math.inf) | ((x <= 0.0) & (offset == 0.0))
    return where(is_infinite, math.inf, where(x < 0.0, reflected, positive))
