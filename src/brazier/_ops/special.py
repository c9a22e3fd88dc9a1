"""The special functions that have gradients: relatives of erf and of gamma, and the modified Bessel functions I.

`erfc` and `lgamma` come from the C math library. Each of the others is a series, an asymptotic expansion or a few
Newton steps in float64, with coefficients from their closed forms.
"""

from __future__ import annotations

import itertools
import math
from typing import Any

from brazier._ops.arithmetic import absolute, eq, floor, fmod, minimum, ne, round_even, sign
from brazier._ops.elementwise import where
from brazier._ops.formulas import Forgiving, Formula, Library, copysign, each_element, polynomial, tan
from brazier._ops.op import Operand
from brazier._ops.transcendental import erf, exp, log, log1p, power, sqrt
from brazier._ops.views import total

_ERF_SLOPE = 2 / math.sqrt(math.pi)
_ROOT2 = math.sqrt(2)
#: B(2), B(4), ...
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510, 43867 / 798)
#: After this many steps of their recurrences, the expansions of digamma and zeta have converged.
_STEPS = 10


def _erfcx(x: Operand) -> Any:
    series = [(-0.5) ** n * math.prod(range(1, 2 * n, 2)) for n in range(14)]
    return where(x < 10, exp(x * x) * erfc(x), polynomial(1 / (x * x), series) / x * (_ERF_SLOPE / 2))


def _inverse_erf(x: Operand, tail: Operand) -> Any:
    """`tail` is 1 - |x|, which the caller may know to more digits. Newton's method, from Winitzki's approximation."""
    size, log_tail, a = absolute(x), log(tail), 0.147
    logarithm = log_tail + log1p(size)
    middle = 2 / (math.pi * a) + 0.5 * logarithm
    outer = sqrt(sqrt(middle * middle - logarithm / a) - middle)
    inner = size * (1 + math.pi / 12 * size * size) / _ERF_SLOPE
    for _ in range(3):
        inner = inner - (erf(inner) - size) * exp(inner * inner) / _ERF_SLOPE
        scaled = _erfcx(outer)
        outer = outer + (log(scaled) - outer * outer - log_tail) * scaled / _ERF_SLOPE
    return copysign(where(size < 0.5, inner, where(eq(tail, 0), math.inf, outer)), x)


def _log_ndtr(x: Operand) -> Any:
    return where(x < -1, log(0.5 * erfcx(-x / _ROOT2)) - 0.5 * x * x, log1p(-0.5 * erfc(x / _ROOT2)))


def _digamma(x: Operand) -> Any:
    start = where(x < 0, 1 - x, x)
    far = start + _STEPS
    series = polynomial(1 / (far * far), [0, *[b / (2 * n) for n, b in enumerate(_BERNOULLI, 1)]])
    result = log(far) - 0.5 / far - series - total([1 / start, *[1 / (start + k) for k in range(1, _STEPS)]])
    offset = x - round_even(x)
    return where(x < 0, where(eq(offset, 0), math.nan, result - math.pi / tan(math.pi * offset)), result)


def _zeta_of_positive(s: Operand, q: Operand) -> Any:
    """By the Euler-Maclaurin formula."""
    far = q + _STEPS
    factor, correction = s / far, 0.5
    for n, b in enumerate(_BERNOULLI, 1):
        correction = correction + factor * (b / math.factorial(2 * n))
        factor = factor * (s + (2 * n - 1)) * (s + 2 * n) / (far * far)
    rest = power(far, 1 - s) / (s - 1) + where(eq(power(far, -s), 0), 0, power(far, -s) * correction)
    return total([rest, *[power(q + k, -s) for k in reversed(range(_STEPS))]])


def _zeta(s: Operand, q: Operand) -> Any:
    fraction = q - floor(q)
    # The terms with a negative base are, up to their sign, the difference of two sums with positive bases.
    negative = (1 - 2 * fmod(s, 2)) * (_zeta_of_positive(s, 1 - fraction) - _zeta_of_positive(s, 1 - q))
    result = _zeta_of_positive(s, where(q < 0, fraction, q)) + where(q < 0, negative, 0)
    result = where(q <= 0, where(eq(q, floor(q)), math.inf, where(ne(s, floor(s)), math.nan, result)), result)
    return where(eq(s, 1), math.inf, where(s < 1, math.nan, result))


def bessel_series(order: int, count: int) -> list[float]:
    """I(order, x) is (x/2)**order times this polynomial in x**2/4, and J is the same in -x**2/4."""
    return [1 / (math.factorial(k) * math.factorial(k + order)) for k in range(count)]


def hankel_series(order: float, count: int) -> list[float]:
    """The coefficients, by powers of 1/x, that all Bessel functions' expansions for large x are made of."""
    ratios = [(4 * order**2 - (2 * k - 1) ** 2) / (8 * k) for k in range(1, count)]
    return list(itertools.accumulate(ratios, lambda a, b: a * b, initial=1.0))


def _scaled_bessel_i(order: int, x: Operand) -> Any:
    size = absolute(x)
    near = polynomial(0.25 * x * x, bessel_series(order, 36)) * exp(-size)
    far = polynomial(-1 / size, hankel_series(order, 24)) / sqrt(size) / math.sqrt(2 * math.pi)
    return where(size < 18, 0.5 * x * near, sign(x) * far) if order else where(size < 18, near, far)


def _i1e_over_x(x: Operand) -> Any:
    return where(eq(x, 0), 0.5, i1e(x) / where(eq(x, 0), 1, x))


def _square(x: Operand) -> Any:
    return x * x


erfc = Library("erfc", each_element(math.erfc), lambda x: -_ERF_SLOPE * exp(-x * x))
lgamma = Library("lgamma", each_element(math.lgamma), lambda x: digamma(x))

erfcx: Formula = Formula("erfcx", _erfcx, lambda x: 2 * x * erfcx(x) - _ERF_SLOPE, precise=True)
erfinv: Formula = Formula(
    "erfinv", lambda x: _inverse_erf(x, 1 - absolute(x)), lambda x: exp(_square(erfinv(x))) / _ERF_SLOPE, precise=True
)
ndtri: Formula = Forgiving(
    "ndtri",
    lambda p: _ROOT2 * _inverse_erf(2 * p - 1, 2 * minimum(p, 1 - p)),
    lambda p: math.sqrt(2 * math.pi) * exp(0.5 * _square(ndtri(p))),
    precise=True,
)
log_ndtr = Formula("log_ndtr", _log_ndtr, lambda x: math.sqrt(2 / math.pi) / erfcx(-x / _ROOT2), precise=True)
digamma: Formula = Formula("digamma", _digamma, lambda x: zeta(2, x), precise=True)
#: It has no slope by `s`, and the public function refuses an `s` that wants one.
zeta: Formula = Formula("zeta", _zeta, lambda s, q: math.nan, lambda s, q: -s * zeta(s + 1, q), precise=True)
i0e: Formula = Formula("i0e", lambda x: _scaled_bessel_i(0, x), lambda x: i1e(x) - sign(x) * i0e(x), precise=True)
i1e: Formula = Formula(
    "i1e", lambda x: _scaled_bessel_i(1, x), lambda x: i0e(x) - sign(x) * i1e(x) - _i1e_over_x(x), precise=True
)
i0 = Formula("i0", lambda x: i0e(x) * exp(absolute(x)), lambda x: i1(x), precise=True)
i1: Formula = Formula(
    "i1", lambda x: i1e(x) * exp(absolute(x)), lambda x: i0(x) - _i1e_over_x(x) * exp(absolute(x)), precise=True
)
