"""Elementwise functions."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from brazier._core import dtypes
from brazier._core.errors import DTypeError, ShapeError
from brazier._ops import arithmetic, elementwise, transcendental
from brazier._ops.op import Op
from brazier._ops.promotion import require_same_dtype
from brazier._tensor import creation, indexing, reductions, shaping
from brazier._tensor.base import TensorBase, TensorOrNumber, apply
from brazier._tensor.complex import magnitude
from brazier._tensor.conversion import clone, converted, item

if TYPE_CHECKING:
    from brazier._tensor.tensor import Tensor


def _unary(op: Op, name: str | None = None) -> Callable[[Tensor], Tensor]:
    def function(input: Tensor) -> Tensor:
        return apply(op, (), input)

    function.__name__ = function.__qualname__ = name or op.name
    return function


def _binary(op: Op, name: str | None = None, *, swapped: bool = False) -> Callable[[Any, Any], Tensor]:
    def function(input: TensorOrNumber, other: TensorOrNumber) -> Tensor:
        return apply(op, (), other, input) if swapped else apply(op, (), input, other)

    function.__name__ = function.__qualname__ = name or op.name
    return function


neg = _unary(arithmetic.neg)
floor = _unary(arithmetic.floor)
ceil = _unary(arithmetic.ceil)
trunc = _unary(arithmetic.trunc)
sign = _unary(arithmetic.sign)
relu = _unary(arithmetic.relu)
bitwise_not = _unary(arithmetic.bitwise_not)
sqrt = _unary(transcendental.sqrt)
rsqrt = _unary(transcendental.rsqrt)
exp = _unary(transcendental.exp)
expm1 = _unary(transcendental.expm1)
log = _unary(transcendental.log)
log1p = _unary(transcendental.log1p)
sin = _unary(transcendental.sin)
cos = _unary(transcendental.cos)
tanh = _unary(transcendental.tanh)
sigmoid = _unary(transcendental.sigmoid)
erf = _unary(transcendental.erf)

mul = _binary(arithmetic.mul)
true_divide = _binary(arithmetic.div, "true_divide")
floor_divide = _binary(arithmetic.floor_divide)
fmod = _binary(arithmetic.fmod)
remainder = _binary(arithmetic.remainder)
maximum = _binary(arithmetic.maximum)
minimum = _binary(arithmetic.minimum)
eq = _binary(arithmetic.eq)
ne = _binary(arithmetic.ne)
lt = _binary(arithmetic.lt)
le = _binary(arithmetic.le)
gt = _binary(arithmetic.lt, "gt", swapped=True)
ge = _binary(arithmetic.le, "ge", swapped=True)
bitwise_and = _binary(arithmetic.bitwise_and)
bitwise_or = _binary(arithmetic.bitwise_or)
bitwise_xor = _binary(arithmetic.bitwise_xor)
bitwise_left_shift = _binary(arithmetic.left_shift)
bitwise_right_shift = _binary(arithmetic.right_shift)


def abs(input: Tensor) -> Tensor:
    return magnitude(input) if input.dtype.is_complex else apply(arithmetic.absolute, (), input)


def add(input: TensorOrNumber, other: TensorOrNumber, *, alpha: float = 1) -> Tensor:
    """`input + alpha * other`."""
    return apply(arithmetic.add, (), input, other if alpha == 1 else other * alpha)


def sub(input: TensorOrNumber, other: TensorOrNumber, *, alpha: float = 1) -> Tensor:
    """`input - alpha * other`."""
    return apply(arithmetic.sub, (), input, other if alpha == 1 else other * alpha)


_DIVISIONS = {None: arithmetic.div, "trunc": arithmetic.trunc_divide, "floor": arithmetic.floor_divide}


def div(input: TensorOrNumber, other: TensorOrNumber, *, rounding_mode: str | None = None) -> Tensor:
    if rounding_mode not in _DIVISIONS:
        raise ValueError(f'div: rounding_mode must be None, "trunc" or "floor", not {rounding_mode!r}.')
    return apply(_DIVISIONS[rounding_mode], (), input, other)


def round(input: Tensor, *, decimals: int = 0) -> Tensor:
    """To the nearest, and halves to the even neighbour."""
    if decimals == 0:
        return apply(arithmetic.round_even, (), input)
    scale = 10.0 ** math.fabs(decimals)
    return round(input * scale) / scale if decimals > 0 else round(input / scale) * scale


def reciprocal(input: Tensor) -> Tensor:
    return apply(arithmetic.div, (), 1, input)


def square(input: Tensor) -> Tensor:
    return pow(input, 2)


_SMALL_POWERS: dict[float, Callable[[Any], Any]] = {
    1: clone,
    2: lambda x: x * x,
    3: lambda x: x * x * x,
    0.5: sqrt,
    -0.5: rsqrt,
    -1: reciprocal,
    -2: lambda x: reciprocal(x * x),
}


def pow(input: TensorOrNumber, exponent: TensorOrNumber) -> Tensor:
    if isinstance(input, TensorBase) and isinstance(exponent, int | float):
        if not input.dtype.is_inexact:
            if isinstance(exponent, int) and exponent < 0:
                raise DTypeError(f"pow: {input.dtype} has no negative powers. Convert with `.float()`.")
            input = converted(input, dtypes.float32 if isinstance(exponent, float) else None)
            input = converted(input, dtypes.int64 if input.dtype is dtypes.bool_ else None)
        if exponent in _SMALL_POWERS:
            return converted(_SMALL_POWERS[exponent](converted(input, input.dtype.widened)), input.dtype)
    return apply(transcendental.power, (), input, exponent)


def clamp(input: Tensor, min: TensorOrNumber | None = None, max: TensorOrNumber | None = None) -> Tensor:
    if min is None and max is None:
        raise ValueError("clamp: give at least one of `min` and `max`.")
    raised = input if min is None else clamp_min(input, min)
    return raised if max is None else clamp_max(raised, max)


def clamp_min(input: Tensor, min: TensorOrNumber) -> Tensor:
    return apply(arithmetic.clamp_min, (), input, min)


def clamp_max(input: Tensor, max: TensorOrNumber) -> Tensor:
    return apply(arithmetic.clamp_max, (), input, max)


def where(condition: Tensor, input: TensorOrNumber | None = None, other: TensorOrNumber | None = None) -> Any:
    """`input` where the condition holds and `other` elsewhere. Alone, the condition gives its true coordinates."""
    if input is None and other is None:
        return indexing.nonzero(condition, as_tuple=True)
    return apply(elementwise.where, (), condition, input, other)


def masked_fill(input: Tensor, mask: Tensor, value: TensorOrNumber) -> Tensor:
    if isinstance(value, TensorBase):
        if value.shape:
            raise ShapeError(
                f"masked_fill: the value must have no dimensions, but is {tuple(value.shape)}. Use `where`."
            )
        return where(mask, converted(value, input.dtype), input)
    return where(mask, creation.full((), value, dtype=input.dtype, device=input.device), input)


def lerp(input: Tensor, end: Tensor, weight: TensorOrNumber) -> Tensor:
    require_same_dtype("lerp", input=input, end=end)
    gap = end - input  # From the nearer end, so that both ends are exact.
    return apply(elementwise.where, (), weight < 0.5, input + weight * gap, end - gap * (1 - weight))


def addcmul(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: float = 1) -> Tensor:
    return input + value * tensor1 * tensor2


def addcdiv(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: float = 1) -> Tensor:
    return input + value * tensor1 / tensor2


def logical_not(input: Tensor) -> Tensor:
    return bitwise_not(converted(input, dtypes.bool_))


def logical_and(input: Tensor, other: Tensor) -> Tensor:
    return bitwise_and(converted(input, dtypes.bool_), converted(other, dtypes.bool_))


def logical_or(input: Tensor, other: Tensor) -> Tensor:
    return bitwise_or(converted(input, dtypes.bool_), converted(other, dtypes.bool_))


def logical_xor(input: Tensor, other: Tensor) -> Tensor:
    return bitwise_xor(converted(input, dtypes.bool_), converted(other, dtypes.bool_))


def isnan(input: Tensor) -> Tensor:
    return ne(input, input)


def isinf(input: Tensor) -> Tensor:
    return eq(input, math.inf) | eq(input, -math.inf)


def isfinite(input: Tensor) -> Tensor:
    return (input < math.inf) & (input > -math.inf)


def isclose(input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> Tensor:
    wide = require_same_dtype("isclose", input=input, other=other)
    a, b = (converted(x, wide.widened if wide.is_inexact else dtypes.float64) for x in (input, other))
    gap = abs(a - b)
    close = eq(a, b) | (isfinite(gap) & (gap <= atol + rtol * abs(b)))
    return close | (isnan(a) & isnan(b)) if equal_nan else close


def allclose(input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> bool:
    return bool(item(reductions.all(isclose(input, other, rtol, atol, equal_nan))))


def equal(input: Tensor, other: Tensor) -> bool:
    """Whether two tensors have the same shape and elements."""
    return input.shape == other.shape and bool(item(reductions.all(eq(input, other))))


def _diagonals(op: str, x: Tensor) -> Tensor:
    """For each element of the last two dimensions, how far it lies above the main diagonal."""
    if len(x.shape) < 2:
        raise ShapeError(f"{op}: {tuple(x.shape)} is not a matrix. Give it at least two dimensions.")
    rows, columns = (creation.arange(size, device=x.device) for size in x.shape[-2:])
    return columns - shaping.unsqueeze(rows, 1)


def tril(input: Tensor, diagonal: int = 0) -> Tensor:
    return where(_diagonals("tril", input) <= diagonal, input, False)


def triu(input: Tensor, diagonal: int = 0) -> Tensor:
    return where(_diagonals("triu", input) >= diagonal, input, False)
