"""Roots, exponentials, logarithms and trigonometry. Those that ONNX lacks are formulas that keep their digits."""

from __future__ import annotations

import functools
import math
from typing import Any

from brazier._backends import composed
from brazier._core import dtypes
from brazier._ops.arithmetic import absolute, eq, maximum, minimum, ne, round_even
from brazier._ops.elementwise import cast, where
from brazier._ops.formulas import copysign
from brazier._ops.transcendental import cos, exp, log, normal_cdf, power, sin, sqrt, tanh
from brazier.onnx._export.builder import Symbol
from brazier.onnx._export.rules import HALF, translates


def _unary(op: str, x: Symbol) -> Symbol:
    return x.then(op)


def _single_precision(op: str, x: Symbol) -> Symbol | None:
    """Runtimes have these in float32 at most, so float64 takes the op's own formula."""
    return None if x.dtype is dtypes.float64 else x.then(op)


for _name in ("sqrt", "exp", "log", "sin", "cos", "tanh", "sigmoid"):
    translates(_name, keeps=HALF)(functools.partial(_unary, _name.capitalize()))
for _name in ("tan", "asin", "acos", "atan", "sinh", "cosh", "asinh", "acosh", "atanh"):
    translates(_name, keeps=HALF)(functools.partial(_single_precision, _name.capitalize()))
translates("normal_cdf")(composed.SHARED[normal_cdf])


@translates("rsqrt")
def _rsqrt(x: Symbol) -> Any:
    return sqrt(x).then("Reciprocal")


@translates("expm1")
def _expm1(x: Symbol) -> Any:
    half = tanh(0.5 * x)  # Near zero, `exp(x) - 1` would cancel.
    return where(absolute(x) < 0.5, 2 * half / (1 - half), exp(x) - 1)


@translates("log1p")
def _log1p(x: Symbol) -> Any:
    rounded = 1 + x  # The ratio below corrects for this rounding.
    return where(eq(rounded, 1) | eq(x, math.inf), x, log(rounded) * (x / (rounded - 1)))


def _logarithm(base: float, x: Symbol) -> Any:
    """The quotient alone would miss the whole numbers of exact powers."""
    quotient = log(x) / math.log(base)
    whole = round_even(quotient)
    return where(eq(power(base, whole), x), whole, quotient)


translates("log2")(functools.partial(_logarithm, 2.0))
translates("log10")(functools.partial(_logarithm, 10.0))


def _is_negative(x: Symbol) -> Any:
    """True of -0.0 too. No operator reads the sign of a NaN."""
    return (x < 0) | (x.then("Reciprocal") < 0)


@translates("copysign")
def _copysign(size: Symbol, sign: Symbol) -> Any:
    return absolute(size) * (1 - 2 * cast(_is_negative(sign), size.dtype))


@translates("cbrt")
def _cbrt(x: Symbol) -> Any:
    size = absolute(x)
    root = power(size, 1 / 3)
    closer = root - (root - size / root / root) / 3  # A step of Newton's method undoes the rounding of 1/3.
    return copysign(where(eq(closer, closer), closer, root), x)


@translates("hypot")
def _hypot(a: Symbol, b: Symbol) -> Any:
    a, b = absolute(a), absolute(b)
    longer = maximum(a, b)
    ratio = where(eq(a, b), 1, minimum(a, b) / longer)
    return where(eq(a, math.inf) | eq(b, math.inf), math.inf, longer * sqrt(1 + ratio * ratio))


@translates("atan2")
def _atan2(y: Symbol, x: Symbol) -> Any:
    """The angle within the first octant, and then its reflections."""
    height, width = absolute(y), absolute(x)
    is_steep = height > width
    slope = where(eq(height, width), cast(ne(height, 0), y.dtype), where(is_steep, width / height, height / width))
    angle = cast(cast(slope, dtypes.float32).then("Atan"), y.dtype)
    if y.dtype is dtypes.float64:  # A step of Newton's method cubes the error.
        angle = angle - (sin(angle) - slope * cos(angle)) / (cos(angle) + slope * sin(angle))
    angle = where(is_steep, math.pi / 2 - angle, angle)
    return copysign(where(_is_negative(x), math.pi - angle, angle), y)
