"""The elementwise functions beyond everyday arithmetic: trigonometry, special functions, and the parts of floats."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NamedTuple

from brazier._core import dtypes
from brazier._core.errors import DTypeError
from brazier._ops import angles, formulas, special
from brazier._ops.complex import make_complex
from brazier._ops.elementwise import where
from brazier._ops.promotion import require_floating, require_same_dtype
from brazier._tensor import creation, pointwise
from brazier._tensor.base import TensorBase, TensorOrNumber
from brazier._tensor.complex import direction
from brazier._tensor.conversion import converted, floating, promoted, reinterpreted, widened
from brazier._tensor.keywords import common_keywords
from brazier._tensor.pointwise import binary, unary

if TYPE_CHECKING:
    from brazier._tensor.tensor import Tensor

tan = unary(formulas.tan)
asin = unary(formulas.asin)
acos = unary(formulas.acos)
atan = unary(formulas.atan)
sinh = unary(formulas.sinh)
cosh = unary(formulas.cosh)
asinh = unary(formulas.asinh)
acosh = unary(formulas.acosh)
atanh = unary(formulas.atanh)
sinc = unary(formulas.sinc)
exp2 = unary(formulas.exp2)
log2 = unary(formulas.log2)
log10 = unary(formulas.log10)
cbrt = unary(formulas.cbrt)
erfc = unary(special.erfc)
erfinv = unary(special.erfinv)
lgamma = unary(special.lgamma)
digamma = unary(special.digamma)
i0 = unary(special.i0)

atan2 = binary(angles.atan2)
hypot = binary(angles.hypot)
copysign = binary(formulas.copysign)
logaddexp = binary(formulas.logaddexp)
logaddexp2 = binary(formulas.logaddexp2)
xlogy = binary(formulas.xlogy)


@common_keywords
def deg2rad(input: Tensor) -> Tensor:
    return input * (math.pi / 180)


@common_keywords
def rad2deg(input: Tensor) -> Tensor:
    return input * (180 / math.pi)


def positive(input: Tensor) -> Tensor:
    if input.dtype is dtypes.bool_:
        raise DTypeError("positive: does not take bool tensors. Convert with `.int()`.")
    return input


def rsub(input: Tensor, other: TensorOrNumber, *, alpha: float = 1) -> Tensor:
    """`other - alpha * input`."""
    return pointwise.sub(other, input, alpha=alpha)


@common_keywords
def frac(input: Tensor) -> Tensor:
    require_floating("frac", input)
    return input - input.trunc()


@common_keywords
def sgn(input: Tensor) -> Tensor:
    """`sign`, or for a complex number the point on the unit circle in its direction."""
    return direction(input) if input.dtype.is_complex else input.sign()


@common_keywords
def signbit(input: Tensor) -> Tensor:
    return (copysign(1, input.detach()) if input.dtype.is_floating_point else input) < 0


@common_keywords
def heaviside(input: Tensor, values: Tensor) -> Tensor:
    """0 below zero, 1 above it, and `values` at it."""
    return where(input == 0, values, converted(input > 0, require_same_dtype("heaviside", input=input, values=values)))


@common_keywords
def fmax(input: Tensor, other: Tensor) -> Tensor:
    """Like `maximum`, but a number beats NaN."""
    return where((input >= other) | other.isnan(), input, other)


@common_keywords
def fmin(input: Tensor, other: Tensor) -> Tensor:
    """Like `minimum`, but a number beats NaN."""
    return where((input <= other) | other.isnan(), input, other)


@common_keywords
def isposinf(input: Tensor) -> Tensor:
    return input == math.inf


@common_keywords
def isneginf(input: Tensor) -> Tensor:
    return input == -math.inf


@common_keywords
def nan_to_num(
    input: Tensor, nan: float | None = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Tensor:
    """Replaces NaN and the infinities: by default with zero and with the dtype's limits."""
    if input.dtype.is_complex:
        return make_complex(*[nan_to_num(part, nan, posinf, neginf) for part in (input.real, input.imag)])
    if not input.dtype.is_floating_point:
        return input.clone()
    limit = dtypes.finfo(input.dtype).max
    result = where(isposinf(input), limit if posinf is None else posinf, input)
    result = where(isneginf(input), -limit if neginf is None else neginf, result)
    return where(input.isnan(), nan or 0.0, result)


@common_keywords
def float_power(input: TensorOrNumber, exponent: TensorOrNumber) -> Tensor:
    """`pow` in double precision."""
    operands: list[Any] = [
        converted(x, dtypes.promote_types(x.dtype, dtypes.float64)) if isinstance(x, TensorBase) else x
        for x in (input, exponent)
    ]
    return pointwise.pow(*operands)


@common_keywords
def logit(input: Tensor, eps: float | None = None) -> Tensor:
    """The inverse of `sigmoid`. With `eps`, the input is first clamped to lie that far from 0 and 1."""
    x = floating(input)
    p = widened(x) if eps is None else widened(x).clamp(eps, 1 - eps)
    return converted((p / (1 - p)).log(), x.dtype)


@common_keywords
def polygamma(n: int, input: Tensor) -> Tensor:
    """The `n`-th derivative of `digamma`."""
    if n < 0:
        raise ValueError(f"polygamma: n counts derivatives, so it cannot be {n}.")
    if n == 0:
        return digamma(input)
    x = floating(input)
    return converted(special.zeta(n + 1, x._widest()) * ((-1.0) ** (n + 1) * math.factorial(n)), x.dtype)


@common_keywords
def mvlgamma(input: Tensor, p: int) -> Tensor:
    """The logarithm of the gamma function of dimension `p`."""
    if p < 1:
        raise ValueError(f"mvlgamma: the dimension p must be at least 1, not {p}.")
    x = floating(input)
    terms = lgamma(widened(x).unsqueeze(-1) - creation.arange(p, dtype=x.dtype.widened, device=x.device) / 2)
    return converted(terms.sum(-1) + p * (p - 1) / 4 * math.log(math.pi), x.dtype)


def _incomplete_gamma(input: Tensor, other: Tensor, *, upper: bool) -> Tensor:
    """Integrates the smaller tail over u, where t = x * exp(u) or x * exp(-u), by the double exponential rule."""
    pair = [floating(each) for each in promoted(input, other)]
    a, limit = (each._widest() for each in pair)
    is_inside = (a > 0) & (limit > 0) & a.isfinite() & limit.isfinite()
    s, x = (where(is_inside, each, 1).unsqueeze(-1) for each in (a, limit))
    is_upper = x > s.clamp_min(1)
    grid = creation.arange(-4, 4, 1 / 32, dtype=a.dtype, device=a.device)
    reach = (math.pi / 2 * sinh(grid)).exp() / ((x - s).abs() + x.sqrt()).detach()
    u = where(is_upper, reach.clamp_max(50), -reach)
    density = (s * (x.log() + u) - x * u.exp() - lgamma(s)).exp()
    tail = (density * reach * cosh(grid)).sum(-1) * (math.pi / 64)
    result = where(is_upper.squeeze(-1) == upper, tail, 1 - tail)
    at_edge = converted(a > limit if upper else a < limit, a.dtype)
    at_edge = where((a >= 0) & (limit >= 0) & (a != limit), at_edge, math.nan)
    return converted(where(is_inside, result, at_edge), pair[0].dtype)


@common_keywords
def igamma(input: Tensor, other: Tensor) -> Tensor:
    """The regularised lower incomplete gamma function."""
    return _incomplete_gamma(input, other, upper=False)


@common_keywords
def igammac(input: Tensor, other: Tensor) -> Tensor:
    """`1 - igamma`, which keeps its digits where it is small."""
    return _incomplete_gamma(input, other, upper=True)


class MantissaAndExponent(NamedTuple):
    mantissa: Tensor
    exponent: Tensor


@common_keywords
def ldexp(input: Tensor, other: Tensor) -> Tensor:
    """`input * 2**other`."""
    x = floating(input)
    if other.dtype.is_inexact:
        return x * exp2(other)
    # In three steps, as the power alone may overflow. Past the limit, nothing is left but zeros and infinities.
    limit = 3 * (1020 if x.device._widest_float is dtypes.float64 else 125)
    whole = other.long().clamp(-limit, limit)
    third = whole.div(3, rounding_mode="trunc")
    step = exp2(third._widest())
    return converted(x * exp2((whole - 2 * third)._widest()) * step * step, x.dtype)


@common_keywords
def frexp(input: Tensor) -> MantissaAndExponent:
    """The mantissa, from 0.5 up to 1 in size, and the exponent that `ldexp` joins to give `input`."""
    require_floating("frexp", input)
    size = input.detach()._widest().abs()
    digits, bias = (52, 1022) if size.dtype is dtypes.float64 else (23, 126)
    is_subnormal = size < dtypes.finfo(size.dtype).tiny
    bits = reinterpreted(where(is_subnormal, size * 2.0**54, size), dtypes.integer(size.dtype.bits, signed=True))
    exponent = where((size == 0) | ~size.isfinite(), 0, (bits >> digits) - bias - 54 * is_subnormal).int()
    return MantissaAndExponent(ldexp(input, -exponent), exponent)


@common_keywords
def nextafter(input: Tensor, other: Tensor) -> Tensor:
    """The neighbour of `input` among the floats, in the direction of `other`."""
    x, target = promoted(input, other)
    require_floating("nextafter", x)
    start = where(x == 0, copysign(x, target), x)
    bits = reinterpreted(start, dtypes.integer(x.dtype.bits, signed=True))
    stepped = reinterpreted(where((x == 0) | ((x < target) == (x > 0)), bits + 1, bits - 1), x.dtype)
    result = where(x.isnan() | target.isnan(), math.nan, where(x == target, target.detach(), stepped))
    return pointwise.with_gradient_of(where(x == target, 0, x), result.detach())


@common_keywords
def gcd(input: Tensor, other: Tensor) -> Tensor:
    a, b = promoted(input, other)
    if not a.dtype.is_integer:
        raise DTypeError(f"gcd: takes integer tensors, not {a.dtype}. Convert with `.long()`.")
    a, b = a.abs(), b.abs()
    # Euclid's algorithm with the nearer remainder, which at least halves on each step.
    for _ in range(a.dtype.bits + 1):
        rest = a.fmod(b).abs()
        a, b = where(b == 0, a, b), rest.minimum((b - rest).abs())
    return a


@common_keywords
def lcm(input: Tensor, other: Tensor) -> Tensor:
    return (input.div(gcd(input, other), rounding_mode="trunc") * other).abs()
