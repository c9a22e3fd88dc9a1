"""The elementwise functions of complex numbers that the ops lack, or give less exactly than the standard asks.

Each is written in real parts, so that the sign of a zero picks the side of a branch cut. The inverse sine and cosines
are Kahan's formulas, which do not cancel. Where a part is infinite or NaN, the standard's special cases take over.
"""

from __future__ import annotations

import math

from brazier._tensor.complex import complex as from_parts
from brazier._tensor.tensor import Tensor


def _signed(size: float, sign: Tensor) -> Tensor:
    return sign.new_full((), size).copysign(sign.detach())


def _swapped(z: Tensor) -> Tensor:
    """The mirror image in the diagonal, which turns an odd circular function into its hyperbolic one."""
    return from_parts(z.imag, z.real)


def _unless(is_special: Tensor, special: Tensor | float, usual: Tensor) -> Tensor:
    return usual.where(~is_special, special.detach() if isinstance(special, Tensor) else special)


def _times(a: Tensor, b: Tensor) -> Tensor:
    """A product in which zero wins over infinity and NaN."""
    return _unless(((a == 0) | (b == 0)) & (a * b).isnan(), 0, a * b)


def _grown(size: Tensor, turn: Tensor) -> Tensor:
    """A product in which infinity wins over NaN."""
    return _unless(size.isinf() & turn.isnan(), math.inf, size * turn)


def sqrt(z: Tensor) -> Tensor:
    x, y = z.real, z.imag
    scale = _unless(x.abs().maximum(y.abs()) > 1, 2, x.new_ones(()))  # The size of `z` may overflow.
    root = (z / (scale * scale)).sqrt() * scale
    return _unless(y.isinf(), from_parts(y.abs(), y), root)


def exp(z: Tensor) -> Tensor:
    size, y = z.real.exp(), z.imag
    return from_parts(_unless(size == 0, 0, _grown(size, y.cos())), _times(size, y.sin()))


def expm1(z: Tensor) -> Tensor:
    return _unless(z.real.isinf(), exp(z) - 1, z.expm1())


def cosh(z: Tensor) -> Tensor:
    x, y = z.real, z.imag
    return from_parts(_grown(x.cosh(), y.cos()), _times(x.sinh(), y.sin()))


def sinh(z: Tensor) -> Tensor:
    x, y = z.real, z.imag
    real = _unless((x == 0) & ~y.isfinite(), x, _grown(x.sinh(), y.cos()))
    return from_parts(real, _times(x.cosh(), y.sin()))


def tanh(z: Tensor) -> Tensor:
    x, y = z.real, z.imag
    result, is_far = z.tanh(), x.isinf()
    return from_parts(
        _unless(is_far | ((x == 0) & ~y.isfinite()), x.sign(), result.real),
        _unless(is_far | (x.isnan() & (y == 0)), _signed(0, y), result.imag),
    )


def cos(z: Tensor) -> Tensor:
    return cosh(from_parts(-z.imag, z.real))


def sin(z: Tensor) -> Tensor:
    return _swapped(sinh(_swapped(z)))


def tan(z: Tensor) -> Tensor:
    return _swapped(tanh(_swapped(z)))


def asin(z: Tensor) -> Tensor:
    x, y = z.real, z.imag
    below, above = from_parts(1 - x, -y).sqrt(), from_parts(1 + x, y).sqrt()
    real = _unless((x == 0) & y.isnan(), x, x.atan2((below * above).real))
    result = from_parts(real, (below.conj() * above).imag.asinh())
    return _unless(z.isinf(), from_parts(x.atan2(y.abs()), _signed(math.inf, y)), result)


def acos(z: Tensor) -> Tensor:
    x, y = z.real, z.imag
    below, above = from_parts(1 - x, -y).sqrt(), from_parts(1 + x, y).sqrt()
    real = _unless((x == 0) & y.isnan(), math.pi / 2, 2 * below.real.atan2(above.real))
    result = from_parts(real, (above.conj() * below).imag.asinh())
    return _unless(z.isinf(), from_parts(y.abs().atan2(x), _signed(math.inf, -y)), result)


def acosh(z: Tensor) -> Tensor:
    turned = acos(z)
    side = _signed(1, z.imag)
    return from_parts(-turned.imag * side, turned.real * side)


def atanh(z: Tensor) -> Tensor:
    side = _signed(1, z.real)  # The real part is odd, and only the right half is stable.
    x, y = z.real * side, z.imag
    distance = (1 - x).hypot(y)
    real = _unless(z.isinf() | ((x == 0) & y.isnan()), 0, (4 * (x / distance) / distance).log1p() / 4)
    imag = _unless(z.isinf() & ~y.isnan(), _signed(math.pi, y), y.atan2(1 + x) + y.atan2(1 - x))
    return from_parts(real * side, imag / 2)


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
