"""The elementwise functions that differ from PyTorch's: in name, in promotion, or in what they take."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from brazier._tensor import conversion, mathematical, pointwise
from brazier._tensor.base import require_tensor
from brazier._tensor.tensor import Tensor
from brazier.array_api import _complex
from brazier.array_api._dtypes import Scalar, promoted

Unary: TypeAlias = Callable[[Tensor], Tensor]
Binary: TypeAlias = Callable[[Tensor | Scalar, Tensor | Scalar], Tensor]


def _by_kind(of_real: Unary, of_complex: Unary) -> Unary:
    def function(x: Tensor, /) -> Tensor:
        require_tensor(function.__name__, x)
        return of_complex(x) if x.is_complex() else of_real(x)

    function.__name__ = function.__qualname__ = of_real.__name__
    return function


def _promoting(operation: Callable[..., Tensor], name: str | None = None) -> Binary:
    def function(x1: Tensor | Scalar, x2: Tensor | Scalar, /) -> Tensor:
        return operation(*promoted(function.__name__, x1, x2))

    function.__name__ = function.__qualname__ = name or operation.__name__
    return function


def _logical(operation: Callable[..., Tensor]) -> Binary:
    """PyTorch's take no Python bools."""
    return _promoting(lambda x1, x2: operation(*conversion.promoted(x1, x2)), operation.__name__)


acos = _by_kind(mathematical.acos, _complex.acos)
acosh = _by_kind(mathematical.acosh, _complex.acosh)
asin = _by_kind(mathematical.asin, _complex.asin)
asinh = _by_kind(mathematical.asinh, _complex.asinh)
atan = _by_kind(mathematical.atan, _complex.atan)
atanh = _by_kind(mathematical.atanh, _complex.atanh)
cos = _by_kind(pointwise.cos, _complex.cos)
cosh = _by_kind(mathematical.cosh, _complex.cosh)
exp = _by_kind(pointwise.exp, _complex.exp)
expm1 = _by_kind(pointwise.expm1, _complex.expm1)
log1p = _by_kind(pointwise.log1p, _complex.log1p)
log2 = _by_kind(mathematical.log2, _complex.log2)
log10 = _by_kind(mathematical.log10, _complex.log10)
round = _by_kind(pointwise.round, _complex.round)
sin = _by_kind(pointwise.sin, _complex.sin)
sinh = _by_kind(mathematical.sinh, _complex.sinh)
sqrt = _by_kind(pointwise.sqrt, _complex.sqrt)
tan = _by_kind(mathematical.tan, _complex.tan)
tanh = _by_kind(pointwise.tanh, _complex.tanh)

add = _promoting(pointwise.add)
atan2 = _promoting(mathematical.atan2)
bitwise_and = _promoting(pointwise.bitwise_and)
bitwise_left_shift = _promoting(pointwise.bitwise_left_shift, "bitwise_left_shift")
bitwise_or = _promoting(pointwise.bitwise_or)
bitwise_right_shift = _promoting(pointwise.bitwise_right_shift, "bitwise_right_shift")
bitwise_xor = _promoting(pointwise.bitwise_xor)
copysign = _promoting(mathematical.copysign)
divide = _promoting(pointwise.div, "divide")
equal = _promoting(pointwise.eq, "equal")
floor_divide = _promoting(pointwise.floor_divide)
greater = _promoting(pointwise.gt, "greater")
greater_equal = _promoting(pointwise.ge, "greater_equal")
hypot = _promoting(mathematical.hypot)
less = _promoting(pointwise.lt, "less")
less_equal = _promoting(pointwise.le, "less_equal")
logaddexp = _promoting(mathematical.logaddexp)
logical_and = _logical(pointwise.logical_and)
logical_or = _logical(pointwise.logical_or)
logical_xor = _logical(pointwise.logical_xor)
maximum = _promoting(pointwise.maximum)
minimum = _promoting(pointwise.minimum)
multiply = _promoting(pointwise.mul, "multiply")
nextafter = _promoting(mathematical.nextafter)
not_equal = _promoting(pointwise.ne, "not_equal")
pow = _promoting(pointwise.pow)
remainder = _promoting(pointwise.remainder)
subtract = _promoting(pointwise.sub, "subtract")


def clip(x: Tensor, /, min: Tensor | float | None = None, max: Tensor | float | None = None) -> Tensor:
    """The result keeps the dtype of `x`."""
    require_tensor("clip", x)
    if x.dtype.is_integer:  # A bound that the dtype cannot hold would wrap around.
        min = None if isinstance(min, int) and min <= x.dtype.lowest else min
        max = None if isinstance(max, int) and max >= x.dtype.highest else max
    return x.clone() if min is None and max is None else pointwise.clamp(x, min, max).to(x.dtype)


def sign(x: Tensor, /) -> Tensor:
    """The sign of NaN is NaN, where PyTorch's is 0."""
    require_tensor("sign", x)
    return x.where(x.isnan(), x.sgn()) if x.is_floating_point() else x.sgn()
