"""The error and gamma functions. Except for `Erf` in float32, they are series and fractions in float64."""

from __future__ import annotations

import functools
import math
import operator
from typing import Any

from brazier._core import dtypes
from brazier._ops.arithmetic import absolute, eq, minimum, round_even
from brazier._ops.elementwise import cast, where
from brazier._ops.formulas import copysign, polynomial
from brazier._ops.transcendental import exp, log, sin
from brazier.onnx._export.builder import Symbol
from brazier.onnx._export.rules import HALF, translates

#: erf's series serves below this, and erfc's continued fraction above.
_SWITCH = 2.0
#: The gamma function's recurrence moves a smaller argument this far up, to where Stirling's series has converged.
_STEPS = 10
#: B(2), B(4), ...
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)


def _erf_and_erfc(size: Symbol) -> tuple[Any, Any]:
    """Of a number that is not negative. Whichever is near zero is computed, and the other is its complement."""
    square, fraction = size * size, size
    series = polynomial(square, [2**n / math.prod(range(1, 2 * n + 2, 2)) for n in range(32)])
    for n in range(56, 0, -1):
        fraction = size + (n / 2) / fraction
    bell = exp(-square) / math.sqrt(math.pi)
    near, far = 2 * bell * size * series, bell / fraction
    return where(size < _SWITCH, near, 1 - far), where(size < _SWITCH, 1 - near, far)


@translates("erf", keeps=HALF)
def _erf(x: Symbol) -> Any:
    return copysign(_erf_and_erfc(absolute(x))[0], x) if x.dtype is dtypes.float64 else x.then("Erf")


@translates("erfc")
def _erfc(x: Symbol) -> Any:
    _, tail = _erf_and_erfc(absolute(cast(x, dtypes.float64)))
    return where(x < 0, 2 - tail, tail)


@translates("lgamma")
def _lgamma(x: Symbol) -> Any:
    x = cast(x, dtypes.float64)
    start = where(x < 0, 1 - x, x)
    is_small = start < _STEPS
    far = where(is_small, start + _STEPS, start)
    passed = functools.reduce(operator.mul, [minimum(start, _STEPS) + step for step in range(_STEPS)])
    series = polynomial(1 / (far * far), [b / (2 * n * (2 * n - 1)) for n, b in enumerate(_BERNOULLI, 1)]) / far
    result = (far - 0.5) * (log(far) - 1) + (0.5 * math.log(2 * math.pi) - 0.5) + series
    result = result - where(is_small, log(passed), 0)
    mirrored = math.log(math.pi) - log(absolute(sin(math.pi * (x - round_even(x))))) - result
    result = where(x < 0, where(eq(x, round_even(x)), math.inf, mirrored), result)
    return where(eq(x, 1) | eq(x, 2), 0, result)
