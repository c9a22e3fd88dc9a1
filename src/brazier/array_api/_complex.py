"""The elementwise functions of complex numbers that the ops lack, or give less exactly than the standard asks.

Each is written in real parts, so that the sign of a zero picks the side of a branch cut. The inverse sine and cosines
are Kahan's formulas, which do not cancel.
"""

from __future__ import annotations

import math

from brazier._tensor.complex import complex as from_parts
from brazier._tensor.tensor import Tensor


def _root(real: Tensor, imag: Tensor) -> Tensor:
    return from_parts(real, imag).sqrt()


def _swapped(z: Tensor) -> Tensor:
    """The mirror image in the diagonal, which turns an odd circular function into its hyperbolic one."""
    return from_parts(z.imag, z.real)


def asin(z: Tensor) -> Tensor:
    below, above = _root(1 - z.real, -z.imag), _root(1 + z.real, z.imag)
    return from_parts(z.real.atan2((below * above).real), (below.conj() * above).imag.asinh())


def acos(z: Tensor) -> Tensor:
    below, above = _root(1 - z.real, -z.imag), _root(1 + z.real, z.imag)
    return from_parts(2 * below.real.atan2(above.real), (above.conj() * below).imag.asinh())


def acosh(z: Tensor) -> Tensor:
    below, above = _root(z.real - 1, z.imag), _root(z.real + 1, z.imag)
    return from_parts((below.conj() * above).real.asinh(), 2 * below.imag.atan2(above.real))


def atanh(z: Tensor) -> Tensor:
    side = z.real.new_ones(()).copysign(z.real.detach())  # The real part is odd, and only the right half is stable.
    x, y = z.real * side, z.imag
    distance = (1 - x).hypot(y)
    return from_parts((4 * x / distance / distance).log1p() * side / 4, (2 * y).atan2((1 - x) * (1 + x) - y * y) / 2)


def asinh(z: Tensor) -> Tensor:
    return _swapped(asin(_swapped(z)))


def atan(z: Tensor) -> Tensor:
    return _swapped(atanh(_swapped(z)))


def log1p(z: Tensor) -> Tensor:
    x, y = z.real, z.imag
    is_small = z.abs() < 0.5
    excess = (x * (2 + x) + y * y).where(is_small, 0)  # The square of the size of `1 + z`, less 1.
    return from_parts((excess.log1p() / 2).where(is_small, (1 + x).hypot(y).log()), y.atan2(1 + x))


def log2(z: Tensor) -> Tensor:
    return z.log() / math.log(2)


def log10(z: Tensor) -> Tensor:
    return z.log() / math.log(10)


def round(z: Tensor) -> Tensor:
    return from_parts(z.real.round(), z.imag.round())
