"""Sine, cosine and the arc tangent."""

from __future__ import annotations

import functools
import math
import operator
from fractions import Fraction

from brazier._core.dtypes import float32, int32, uint32, uint64
from brazier._lang.frontend import function
from brazier._lang.library.floats import bits_of, copysign, format_of, is_negative, series
from brazier._lang.library.powers import roundeven
from brazier._lang.values import Expr, Value, convert, fold_lanes, maximum, minimum, where

_PI_BITS = 1400
#: Up to here, the number of quarter turns has 8 bits.
_MODERATE = 400.0


@functools.cache
def _pi() -> Fraction:
    """By Machin's formula."""

    def inverse_tangent(n: int) -> int:
        return sum((-1) ** k * ((1 << _PI_BITS) // (n ** (2 * k + 1) * (2 * k + 1))) for k in range(_PI_BITS // 4))

    return Fraction(16 * inverse_tangent(5) - 4 * inverse_tangent(239), 1 << _PI_BITS)


def _reduced_by_parts(size: Value) -> tuple[Value, Value]:
    """The whole quarter turns, and the angle that is left. Each part of pi is short, so that its product is exact."""
    turns, left, width = roundeven(size * (2 / math.pi)), _pi() / 2, format_of(size).fraction - 8
    for step in range(1, 5):
        part = Fraction(round(left * 2 ** (step * width)), 2 ** (step * width))
        size, left = size - turns * float(part), left - part
    return turns.to(int32), size


def _window(size: Value, count: int) -> list[Value]:
    """The 32-bit words of 1 / (2 pi) that matter at this size, highest first. Earlier ones make whole turns."""
    fraction, bias, _ = format_of(size)
    skipped = (bits_of(size) >> fraction).to(int32) - (bias + fraction - 64)
    steps = ((bias + 64) // 32).bit_length()
    words: list[Expr] = [int(2 ** (32 * n) / (2 * _pi()) / 2**32) % 2**32 for n in range((bias + 64) // 32 + count + 1)]
    words = [convert(word, uint32, size.lanes) for word in [*words, *[0] * (1 << steps)]]
    for step in reversed(range(steps)):
        skips = (skipped & (32 << step)) != 0
        words = [where(skips, words[n + (1 << step)], words[n]) for n in range(count + (1 << step))]
    shift = (skipped & 31).to(uint32)
    return [words[n] << shift | words[n + 1] >> 1 >> (31 - shift) for n in range(count)]


def _reduced_exactly(size: Value) -> tuple[Value, Value]:
    """The same for any large angle, by multiplying integers (Payne and Hanek, 1983)."""
    fraction = format_of(size).fraction
    mantissa = ((bits_of(size) & (1 << fraction) - 1) | 1 << fraction).to(uint64)
    window = _window(size, 3 if size.dtype is float32 else 6)[::-1]
    turn: list[Expr] = [0] * len(window)  # The fraction of a turn, the lowest word first.
    for place in range(fraction // 32 + 1):
        digit, carry = (mantissa >> 32 * place).to(uint32).to(uint64), 0
        for n in range(place, len(window)):
            total = digit * window[n - place].to(uint64) + turn[n] + carry
            turn[n], carry = total.to(uint32), total >> 32
    goes_back = (turn[-1] & 1 << 29) != 0
    words = [where(goes_back, ~word, word) for word in turn]
    words[-1] &= (1 << 29) - 1
    angle = sum(word.to(size.dtype) * 2.0 ** (32 * (n - len(words))) for n, word in enumerate(words)) * math.tau
    return (turn[-1] >> 30).to(int32) + goes_back, where(goes_back, -angle, angle)


@function
def _sine(size: Value, more_turns: int) -> Value:
    """Of an angle that is not negative, plus some quarter turns."""
    turns, rest = _reduced_by_parts(minimum(_MODERATE, size))
    if fold_lanes(size > _MODERATE, operator.or_):
        exact = _reduced_exactly(size)
        turns, rest = where(size > _MODERATE, exact[0], turns), where(size > _MODERATE, exact[1], rest)
    turns, square = turns + more_turns, rest * rest
    sine = rest * series(square, lambda n: (-1) ** n / math.factorial(2 * n + 1), 0.62)
    result = where((turns & 1) == 0, sine, series(square, lambda n: (-1) ** n / math.factorial(2 * n), 0.62))
    return where(size < math.inf, where((turns & 2) == 0, result, -result), math.nan)


def sin(x: Value) -> Value:
    result = _sine(abs(x), 0)
    return where(x == 0.0, x, where(x < 0.0, -result, result))


def cos(x: Value) -> Value:
    return _sine(abs(x), 1)


def atan2(y: Value, x: Value) -> Value:
    rise, run = abs(y), abs(x)
    ratio = where(rise == 0.0, 0.0, where(rise == run, 1.0, minimum(rise, run) / maximum(rise, run)))
    is_steep = ratio > math.tan(math.pi / 8)
    ratio = where(is_steep, (ratio - 1.0) / (ratio + 1.0), ratio)
    angle = ratio * series(ratio * ratio, lambda n: (-1) ** n / (2 * n + 1), 0.172)
    angle = where(is_steep, angle + math.pi / 4, angle)
    angle = where(rise > run, math.pi / 2 - angle, angle)
    return where((x != x) | (y != y), math.nan, copysign(where(is_negative(x), math.pi - angle, angle), y))
