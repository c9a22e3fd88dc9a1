"""Elementwise functions."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from brazier._core import dtypes
from brazier._core.errors import DTypeError, ShapeError
from brazier._core.native import native
from brazier._ops import arithmetic, elementwise, transcendental
from brazier._ops.op import Op
from brazier._ops.promotion import require_same_dtype, result_type
from brazier._tensor import creation, indexing, reductions, shaping
from brazier._tensor.base import TensorBase, TensorOrNumber, apply, as_number
from brazier._tensor.complex import magnitude
from brazier._tensor.conversion import check_fits, clone, converted, floating, item
from brazier._tensor.keywords import common_keywords, written_to
from brazier._tensor.naming import named

if TYPE_CHECKING:
    from brazier._tensor.tensor import Tensor


def unary(op: Op, name: str | None = None) -> Callable[..., Tensor]:
    @native
    def function(input: Tensor, *, out: Tensor | None = None) -> Tensor:
        return apply(op, (), input) if out is None else written_to(out, function(input), function.__name__)

    return named(function, name or op.name)


def binary(op: Op, name: str | None = None, *, swapped: bool = False) -> Callable[..., Tensor]:
    @native
    def function(input: TensorOrNumber, other: TensorOrNumber, *, out: Tensor | None = None) -> Tensor:
        result = apply(op, (), other, input) if swapped else apply(op, (), input, other)
        return result if out is None else written_to(out, result, function.__name__)

    return named(function, name or op.name)


neg = unary(arithmetic.neg)
floor = unary(arithmetic.floor)
ceil = unary(arithmetic.ceil)
trunc = unary(arithmetic.trunc)
sign = unary(arithmetic.sign)
relu = unary(arithmetic.relu)
bitwise_not = unary(arithmetic.bitwise_not)
sqrt = unary(transcendental.sqrt)
rsqrt = unary(transcendental.rsqrt)
exp = unary(transcendental.exp)
expm1 = unary(transcendental.expm1)
log = unary(transcendental.log)
log1p = unary(transcendental.log1p)
sin = unary(transcendental.sin)
cos = unary(transcendental.cos)
tanh = unary(transcendental.tanh)
sigmoid = unary(transcendental.sigmoid)
erf = unary(transcendental.erf)

mul = binary(arithmetic.mul)
true_divide = binary(arithmetic.div, "true_divide")
floor_divide = binary(arithmetic.floor_divide)
fmod = binary(arithmetic.fmod)
remainder = binary(arithmetic.remainder)
maximum = binary(arithmetic.maximum)
minimum = binary(arithmetic.minimum)
eq = binary(arithmetic.eq)
ne = binary(arithmetic.ne)
lt = binary(arithmetic.lt)
le = binary(arithmetic.le)
gt = binary(arithmetic.lt, "gt", swapped=True)
ge = binary(arithmetic.le, "ge", swapped=True)
bitwise_and = binary(arithmetic.bitwise_and)
bitwise_or = binary(arithmetic.bitwise_or)
bitwise_xor = binary(arithmetic.bitwise_xor)
bitwise_left_shift = binary(arithmetic.left_shift)
bitwise_right_shift = binary(arithmetic.right_shift)


@common_keywords
def abs(input: Tensor) -> Tensor:
    return magnitude(input) if input.dtype.is_complex else apply(arithmetic.absolute, (), input)


def _factor_first(op: str, keyword: Any, factor: Any, *tensors: Any) -> tuple[Any, ...]:
    """Checks a call in PyTorch's old form, which gives the factor before the tensors, as in `p.add_(-lr, grad)`."""
    are_tensors = all(isinstance(x, TensorBase) for x in tensors)
    if not are_tensors or getattr(factor, "ndim", 0) > 0 or keyword != 1:
        raise TypeError(f"{op}: there are too many positional arguments. Give the factor by its keyword, and once.")
    return factor, *tensors


@native
def add(
    input: TensorOrNumber,
    other: TensorOrNumber,
    older: Tensor | None = None,
    *,
    alpha: float = 1,
    out: Tensor | None = None,
) -> Tensor:
    """`input + alpha * other`. The older form is `add(input, alpha, other)`."""
    if older is not None:
        alpha, other = _factor_first("add", alpha, other, older)
    result = apply(arithmetic.add, (), input, other if alpha == 1 else other * alpha)
    return result if out is None else written_to(out, result, "add")


@native
def sub(
    input: TensorOrNumber,
    other: TensorOrNumber,
    older: Tensor | None = None,
    *,
    alpha: float = 1,
    out: Tensor | None = None,
) -> Tensor:
    """`input - alpha * other`. The older form is `sub(input, alpha, other)`."""
    if older is not None:
        alpha, other = _factor_first("sub", alpha, other, older)
    result = apply(arithmetic.sub, (), input, other if alpha == 1 else other * alpha)
    return result if out is None else written_to(out, result, "sub")


_DIVISIONS = {None: arithmetic.div, "trunc": arithmetic.trunc_divide, "floor": arithmetic.floor_divide}


def div(
    input: TensorOrNumber, other: TensorOrNumber, *, rounding_mode: str | None = None, out: Tensor | None = None
) -> Tensor:
    if rounding_mode not in _DIVISIONS:
        raise ValueError(f'div: rounding_mode must be None, "trunc" or "floor", not {rounding_mode!r}.')
    result = apply(_DIVISIONS[rounding_mode], (), input, other)
    return result if out is None else written_to(out, result, "div")


def _rounded_once(formula: Callable[..., Tensor], *operands: Any) -> Tensor:
    """Computes a half type's formula in float32, as its steps may overflow or vanish where its result does not."""
    dtype = result_type(*[x._spec for x in operands if isinstance(x, TensorBase)])
    if not dtype.is_floating_point:
        return formula(*operands)
    wide = [converted(x, dtype.widened) if isinstance(x, TensorBase) else x for x in operands]  # type: ignore[arg-type]
    return converted(formula(*wide), dtype)


@common_keywords
def round(input: Tensor, *, decimals: int = 0) -> Tensor:
    """To the nearest, and halves to the even neighbour."""
    if decimals == 0:
        return apply(arithmetic.round_even, (), input)
    scale = 10.0 ** math.fabs(decimals)
    return _rounded_once(lambda x: round(x * scale) / scale if decimals > 0 else round(x / scale) * scale, input)


@common_keywords
def reciprocal(input: Tensor) -> Tensor:
    return apply(arithmetic.div, (), 1, input)


@common_keywords
def square(input: Tensor) -> Tensor:
    return pow(input, 2)


_SMALL_POWERS: dict[float, Callable[[Any], Any]] = {
    1: clone,
    2: lambda x: x * x,
    3: lambda x: x * x * x,
    # A root saves its result, but a program may write over the result of a power.
    0.5: lambda x: clone(sqrt(x)),
    -0.5: lambda x: clone(rsqrt(x)),
    -1: reciprocal,
    -2: lambda x: reciprocal(x * x),
}


def pow(input: TensorOrNumber, exponent: TensorOrNumber, *, out: Tensor | None = None) -> Tensor:
    if out is not None:
        return written_to(out, pow(input, exponent), "pow")
    if isinstance(input, TensorBase) and isinstance(exponent, int | float):
        if not input.dtype.is_inexact:
            if isinstance(exponent, int) and exponent < 0:
                raise DTypeError(f"pow: {input.dtype} has no negative powers. Convert with `.float()`.")
            input = converted(input, dtypes.default if isinstance(exponent, float) else None)
            input = converted(input, dtypes.int64 if input.dtype is dtypes.bool_ else None)
        if exponent in _SMALL_POWERS:
            return converted(_SMALL_POWERS[exponent](converted(input, input.dtype.widened)), input.dtype)
    return apply(transcendental.power, (), input, exponent)


@common_keywords
def clamp(input: Tensor, min: TensorOrNumber | None = None, max: TensorOrNumber | None = None) -> Tensor:
    if min is None and max is None:
        raise ValueError("clamp: give at least one of `min` and `max`.")
    raised = input if min is None else clamp_min(input, min)
    return raised if max is None else clamp_max(raised, max)


def _check_integer(op: str, number: int, beside: Any) -> None:
    if isinstance(beside, TensorBase) and beside._spec.dtype.is_integer:
        check_fits(op, number, beside._spec.dtype)


def clamp_min(input: Tensor, min: TensorOrNumber) -> Tensor:
    if type(min) is int and min:
        _check_integer("clamp", min, input)
    return apply(arithmetic.clamp_min, (), input, min)


def clamp_max(input: Tensor, max: TensorOrNumber) -> Tensor:
    if type(max) is int and max:
        _check_integer("clamp", max, input)
    return apply(arithmetic.clamp_max, (), input, max)


def where(
    condition: Tensor,
    input: TensorOrNumber | None = None,
    other: TensorOrNumber | None = None,
    *,
    out: Tensor | None = None,
) -> Any:
    """`input` where the condition holds and `other` elsewhere. Alone, the condition gives its true coordinates."""
    if input is None and other is None:
        return indexing.nonzero(condition, as_tuple=True)
    if type(input) is int and input:
        _check_integer("where", input, other)
    elif type(other) is int and other:
        _check_integer("where", other, input)
    result = apply(elementwise.where, (), condition, input, other)
    return result if out is None else written_to(out, result, "where")


def with_gradient_of(surrogate: Tensor, value: Tensor) -> Tensor:
    """The elements of `value`, which has no gradient of its own, with that of `surrogate` where it is finite."""
    return value - where(isfinite(surrogate), surrogate.detach() - surrogate, 0) if surrogate.requires_grad else value


def masked_fill(input: Tensor, mask: Tensor, value: TensorOrNumber) -> Tensor:
    if isinstance(value, TensorBase):
        if value.shape:
            raise ShapeError(
                f"masked_fill: the value must have no dimensions, but is {tuple(value.shape)}. Use `where`."
            )
        return where(mask, converted(value, input.dtype), input)
    check_fits("masked_fill", as_number("masked_fill", value), input.dtype)
    return where(mask, creation.full((), value, dtype=input.dtype, device=input.device), input)


def _lerp(start: Tensor, end: Tensor, weight: TensorOrNumber) -> Tensor:
    gap = end - start  # From the nearer end, so that both ends are exact.
    return apply(elementwise.where, (), weight < 0.5, start + weight * gap, end - gap * (1 - weight))


@common_keywords
def lerp(input: Tensor, end: Tensor, weight: TensorOrNumber) -> Tensor:
    require_same_dtype("lerp", input=input, end=end)
    return _rounded_once(_lerp, input, end, weight)


@common_keywords
def addcmul(
    input: Tensor, tensor1: Tensor, tensor2: Tensor, older: Tensor | None = None, *, value: float = 1
) -> Tensor:
    if older is not None:
        value, tensor1, tensor2 = _factor_first("addcmul", value, tensor1, tensor2, older)
    return _rounded_once(lambda x, a, b: x + value * a * b, input, tensor1, tensor2)


@common_keywords
def addcdiv(
    input: Tensor, tensor1: Tensor, tensor2: Tensor, older: Tensor | None = None, *, value: float = 1
) -> Tensor:
    if older is not None:
        value, tensor1, tensor2 = _factor_first("addcdiv", value, tensor1, tensor2, older)
    return _rounded_once(lambda x, a, b: x + value * a / b, input, tensor1, tensor2)


@common_keywords
def logical_not(input: Tensor) -> Tensor:
    return bitwise_not(converted(input, dtypes.bool_))


@common_keywords
def logical_and(input: Tensor, other: Tensor) -> Tensor:
    return bitwise_and(converted(input, dtypes.bool_), converted(other, dtypes.bool_))


@common_keywords
def logical_or(input: Tensor, other: Tensor) -> Tensor:
    return bitwise_or(converted(input, dtypes.bool_), converted(other, dtypes.bool_))


@common_keywords
def logical_xor(input: Tensor, other: Tensor) -> Tensor:
    return bitwise_xor(converted(input, dtypes.bool_), converted(other, dtypes.bool_))


def isnan(input: Tensor) -> Tensor:
    return ne(input, input)


def isinf(input: Tensor) -> Tensor:
    if input.dtype.is_complex:
        return isinf(input.real) | isinf(input.imag)
    return eq(input, math.inf) | eq(input, -math.inf)


def isfinite(input: Tensor) -> Tensor:
    if input.dtype.is_complex:
        return isfinite(input.real) & isfinite(input.imag)
    return (input < math.inf) & (input > -math.inf)


def isclose(input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> Tensor:
    """As in PyTorch, integers are compared exactly, but the gap between unequal ones is taken in the default dtype."""
    dtype = require_same_dtype("isclose", input=input, other=other)
    if rtol < 0 or atol < 0:
        raise ValueError(f"isclose: rtol and atol cannot be negative, but are {rtol} and {atol}.")
    close = eq(input, other)
    if rtol or atol:
        a, b = (converted(x, dtype.widened) if dtype.is_inexact else floating(x) for x in (input, other))
        gap = abs(a - b)
        close = close | (isfinite(gap) & (gap <= atol + rtol * abs(b)))
    return close | (isnan(input) & isnan(other)) if equal_nan else close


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


@common_keywords
def tril(input: Tensor, diagonal: int = 0) -> Tensor:
    return where(_diagonals("tril", input) <= diagonal, input, False)


@common_keywords
def triu(input: Tensor, diagonal: int = 0) -> Tensor:
    return where(_diagonals("triu", input) >= diagonal, input, False)
