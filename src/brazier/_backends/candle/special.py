"""The error and gamma functions of float32, by series and continued fractions in Candle's f64."""

from __future__ import annotations

import math

import candle

from brazier._backends.candle.floats import constant, in_f64, is_negative, log1p, negated_if, round_even
from brazier._backends.candle.selection import choose

#: erf's series serves below this, and erfc's continued fraction above. With `_TERMS`, each is good to 1e-10.
_SWITCH = 2.0
_TERMS = 30
#: The gamma function's recurrence moves an argument this far up, to where Stirling's series has converged.
_STEPS = 10
#: B(2), B(4), ...
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730)


def _fraction(size: candle.Tensor) -> candle.Tensor:
    """erfc(size) is exp(-size**2) / sqrt(pi), divided by this."""
    fraction = size
    for n in range(_TERMS, 0, -1):
        fraction = size + fraction.recip() * (n / 2)
    return fraction


def _erf_and_erfc(size: candle.Tensor) -> tuple[candle.Tensor, candle.Tensor]:
    """Of a number that is not negative. Whichever is near zero is computed, and the other is its complement."""
    square, series = size.sqr(), constant(1)
    for n in range(_TERMS, 0, -1):
        series = series * square * (2 / (2 * n + 1)) + 1
    bell, is_near = (square * -1).exp() * (1 / math.sqrt(math.pi)), size < _SWITCH
    near, far = bell * size * series * 2, bell / _fraction(size)
    return choose(is_near, near, constant(1) - far), choose(is_near, constant(1) - near, far)


@in_f64
def erf(x: candle.Tensor) -> candle.Tensor:
    return negated_if(is_negative(x), _erf_and_erfc(x.abs())[0])


@in_f64
def erfc(x: candle.Tensor) -> candle.Tensor:
    tail = _erf_and_erfc(x.abs())[1]
    return choose(x < 0, constant(2) - tail, tail)


@in_f64
def log_ndtr(x: candle.Tensor) -> candle.Tensor:
    size = x.abs() * math.sqrt(0.5)
    tail = _erf_and_erfc(size)[1] * 0.5
    far_left = constant(0) - size.sqr() - (_fraction(size) * (2 * math.sqrt(math.pi))).log()  # The tail underflows.
    return choose(x < 0, choose(size < _SWITCH, tail.log(), far_left), log1p(tail * constant(-1)))


def _reflected(x: candle.Tensor) -> tuple[candle.Tensor, candle.Tensor]:
    """The argument on the positive side, and the angle of the reflection formula, which is zero at its poles."""
    return choose(x < 0, constant(1) - x, x), (x - round_even(x)) * math.pi


@in_f64
def lgamma(x: candle.Tensor) -> candle.Tensor:
    start, angle = _reflected(x)
    far = start + _STEPS
    result = (far - 0.5) * far.log() - far + 0.5 * math.log(2 * math.pi)
    for n, b in enumerate(_BERNOULLI, 1):
        result = result + far.powf(1.0 - 2 * n) * (b / (2 * n * (2 * n - 1)))
    for step in range(_STEPS):
        result = result - (start + step).log()
    result = choose(x < 0, constant(math.log(math.pi)) - angle.sin().abs().log() - result, result)
    return choose(x.abs() == math.inf, constant(math.inf), choose((x == 1) + (x == 2), constant(0), result))


@in_f64
def digamma(x: candle.Tensor) -> candle.Tensor:
    start, angle = _reflected(x)
    far = start + _STEPS
    result = far.log() - far.recip() * 0.5 - start.recip()
    for n, b in enumerate(_BERNOULLI, 1):
        result = result - far.powf(-2.0 * n) * (b / (2 * n))
    for step in range(1, _STEPS):
        result = result - (start + step).recip()
    mirrored = choose(angle == 0, constant(math.nan), result - angle.cos() / angle.sin() * math.pi)
    return choose(x < 0, mirrored, result)
