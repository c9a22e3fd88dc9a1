"""Bitwise ops and integer powers, from the binding's arithmetic and look-ups. Every operand is an i64 of one shape."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import candle
import numpy as np

from brazier._backends.candle.selection import choose, looked_up
from brazier._backends.candle.storage import integer, low_word, stored
from brazier._core import dtypes

_BYTE_WEIGHTS = stored(1 << 8 * np.arange(4).reshape(4, 1), dtypes.int64)
_POWERS_OF_TWO = stored(1 << np.arange(64), dtypes.int64)


@functools.cache
def _byte_table(function: Callable[[Any, Any], Any]) -> candle.Tensor:
    return stored(function(*np.divmod(np.arange(1 << 16), 1 << 8)), dtypes.int64)


def _on_low_words(function: Callable[[Any, Any], Any], a: candle.Tensor, b: candle.Tensor) -> candle.Tensor:
    high, low = ((low_word(x).flatten_all() / _BYTE_WEIGHTS).to_dtype(candle.u8).to_dtype(candle.i64) for x in (a, b))
    parts = looked_up(_byte_table(function), high * integer(1 << 8) + low)
    return (parts * _BYTE_WEIGHTS).sum_keepdim([0]).reshape(a.shape)


def bitwise(function: Callable[[Any, Any], Any], a: candle.Tensor, b: candle.Tensor, bits: int) -> candle.Tensor:
    """The low `bits` bits of `function`, which is looked up byte by byte."""
    low = _on_low_words(function, a, b)
    if bits <= 32:
        return low
    word = integer(1 << 32)
    return _on_low_words(function, *[(x - low_word(x)) / word for x in (a, b)]) * word + low


def _two_to_the(amount: candle.Tensor, limit: int) -> tuple[candle.Tensor, candle.Tensor]:
    """Where the amount is from 0 to `limit`, and there its power of two."""
    is_within = (amount >= integer(0)) * (amount <= integer(limit))
    return is_within, looked_up(_POWERS_OF_TWO, choose(is_within, amount, integer(0)))


def left_shift(x: candle.Tensor, amount: candle.Tensor) -> candle.Tensor:
    is_within, factor = _two_to_the(amount, 63)
    return choose(is_within, x * factor, integer(0))


def right_shift(x: candle.Tensor, amount: candle.Tensor) -> candle.Tensor:
    is_within, divisor = _two_to_the(amount, 62)
    is_negative = (x < integer(0)).to_dtype(candle.i64)
    # Division rounds towards zero, and a shift downwards.
    return choose(is_within, (x + is_negative) / divisor, integer(0)) - is_negative


def power(base: candle.Tensor, exponent: candle.Tensor, bits: int) -> candle.Tensor:
    """By repeated squaring. A negative power truncates to zero, unless the base is 1 or -1."""
    two, vanishes = integer(2), (exponent < integer(0)) * (base.abs() != integer(1))
    result = choose(vanishes, integer(0), integer(1))
    for _ in range(bits):
        half = exponent / two
        result = choose(half * two != exponent, result * base, result)
        base, exponent = base * base, half
    return result
