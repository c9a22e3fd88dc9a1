"""Run-time numbers and vectors, and arithmetic on them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from brazier._core import dtypes
from brazier._core.dtypes import DType, Number
from brazier._core.errors import KernelError
from brazier._lang.builder import active
from brazier._lang.ir import Register, Type

#: A `Value`, or a Python number that is known at compile time. Kernels are written the same way for both.
Expr: TypeAlias = Any


class Value(Register):
    """A scalar or a vector. A Python number takes the type of the value it meets, and a scalar fills a vector."""

    __slots__ = ()
    __hash__ = Register.__hash__

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    @property
    def lanes(self) -> int:
        return self.type.lanes

    def to(self, dtype: DType) -> Value:
        """The same number in another type."""
        if dtype is self.dtype:
            return self
        if (self.dtype.is_half or dtype.is_half) and dtypes.float32 not in (self.dtype, dtype):
            return self.to(dtypes.float32).to(dtype)
        if dtype is dtypes.bool_:
            return self != 0
        return active().pure(Value, "cast", Type(dtype, self.lanes), self)

    def bitcast(self, dtype: DType) -> Value:
        """The same bits read as another type. The number of lanes changes to keep the size."""
        lanes, spare = divmod(self.lanes * self.dtype.bits, dtype.bits)
        if spare:
            raise KernelError(f"bitcast: {self.type} does not fill a whole number of {dtype.name} lanes.")
        return self if dtype is self.dtype else active().pure(Value, "bitcast", Type(dtype, lanes), self)

    def __bool__(self) -> bool:
        raise KernelError("This value is not known until the kernel runs, but is needed at compile time.")

    def __getitem__(self, lane: int) -> Value:
        if not 0 <= lane < self.lanes:
            raise IndexError(f"{self.type} has no lane {lane}.")
        return self if self.lanes == 1 else active().pure(Value, "extract", Type(self.dtype), self, attr=lane)

    def _is_neutral(self, other: Expr, neutral: int) -> bool:
        return type(other) is int and other == neutral and self.dtype.is_integer

    def __add__(self, other: Expr) -> Value:
        return self if self._is_neutral(other, 0) else binary("add", self, other)

    def __sub__(self, other: Expr) -> Value:
        return self if self._is_neutral(other, 0) else binary("sub", self, other)

    def __rsub__(self, other: Expr) -> Value:
        return binary("sub", other, self)

    def __mul__(self, other: Expr) -> Value:
        return self if self._is_neutral(other, 1) else binary("mul", self, other)

    def __truediv__(self, other: Expr) -> Value:
        return binary("div", as_float(self), other)

    def __rtruediv__(self, other: Expr) -> Value:
        return binary("div", other, as_float(self))

    def __floordiv__(self, other: Expr) -> Value:
        return _floor_divmod(self, other)[0]

    def __rfloordiv__(self, other: Expr) -> Value:
        return _floor_divmod(other, self)[0]

    def __mod__(self, other: Expr) -> Value:
        return _floor_divmod(self, other)[1]

    def __rmod__(self, other: Expr) -> Value:
        return _floor_divmod(other, self)[1]

    def __neg__(self) -> Value:
        (value,) = unify(self)
        return active().pure(Value, "neg", value.type, value)

    def __abs__(self) -> Value:
        if self.dtype.is_floating_point:
            return intrinsic("fabs", self)
        return where(self < 0, -self, self) if self.dtype.is_signed else self

    def __and__(self, other: Expr) -> Value:
        return binary("and", self, other)

    def __or__(self, other: Expr) -> Value:
        return binary("or", self, other)

    def __xor__(self, other: Expr) -> Value:
        return binary("xor", self, other)

    def __invert__(self) -> Value:
        return self ^ (True if self.dtype is dtypes.bool_ else -1)

    def __lshift__(self, other: Expr) -> Value:
        return binary("shl", self, other)

    def __rlshift__(self, other: Expr) -> Value:
        return binary("shl", other, self)

    def __rshift__(self, other: Expr) -> Value:
        return binary("shr", self, other)

    def __lt__(self, other: Expr) -> Value:
        return _compare("lt", self, other)

    def __le__(self, other: Expr) -> Value:
        return _compare("le", self, other)

    def __gt__(self, other: Expr) -> Value:
        return _compare("lt", other, self)

    def __ge__(self, other: Expr) -> Value:
        return _compare("le", other, self)

    def __eq__(self, other: Expr) -> Value:  # type: ignore[override]
        return _compare("eq", self, other)

    def __ne__(self, other: Expr) -> Value:  # type: ignore[override]
        return _compare("ne", self, other)

    __radd__ = __add__
    __rmul__ = __mul__
    __rand__ = __and__
    __ror__ = __or__
    __rxor__ = __xor__


def is_static(x: Expr, number: Number | None = None) -> bool:
    """Whether `x` is known at compile time and, if `number` is given, equal to it."""
    return not isinstance(x, Register) and (number is None or x == number)


def constant(number: Number, dtype: DType, lanes: int = 1) -> Value:
    """A number in every lane. An integer wraps around to fit."""
    if dtype.is_half:
        return constant(number, dtypes.float32, lanes).to(dtype)
    if dtype.is_integer:
        number = (int(number) - dtype.lowest) % (1 << dtype.bits) + dtype.lowest
    else:
        number = float(number) if dtype.is_floating_point else bool(number)
    return active().pure(Value, "const", Type(dtype, lanes), attr=number)


def default_dtype(number: Number) -> DType:
    """The type of a Python number that meets no value."""
    if not isinstance(number, int | float):
        raise KernelError(f"A kernel computes with numbers, not with {type(number).__name__}.")
    if isinstance(number, bool):
        return dtypes.bool_
    return active().dialect.index if isinstance(number, int) else dtypes.float32


def convert(x: Expr, dtype: DType | None = None, lanes: int = 1) -> Value:
    """`x` as a value of `dtype`, and spread over `lanes` if it is a scalar."""
    if not isinstance(x, Value):
        natural = default_dtype(x)
        return constant(x, dtype or natural, lanes)
    x = x.to(dtype or x.dtype)
    if lanes in (1, x.lanes):
        return x
    if x.lanes != 1:
        raise KernelError(f"Vectors of {x.lanes} and {lanes} lanes cannot be combined.")
    return active().pure(Value, "splat", Type(x.dtype, lanes), x)


def unify(*operands: Expr) -> list[Value]:
    """The operands in one type. Half types become float32."""
    match operands:  # Most of a kernel is arithmetic on indices.
        case (Value() as a, b) if a.dtype.is_integer:
            if type(b) is int:
                return [a, constant(b, a.dtype, a.lanes)]
            if isinstance(b, Value) and b.type == a.type:
                return [a, b]
    values = [x for x in operands if isinstance(x, Value)]
    dtype = functools.reduce(dtypes.promote_types, [x.dtype.widened for x in values], dtypes.bool_)
    for x in operands:
        if not isinstance(x, Value) and default_dtype(x).category > dtype.category:
            dtype = default_dtype(x)
    lanes = max([x.lanes for x in values], default=1)
    return [convert(x, dtype, lanes) for x in operands]


def as_float(x: Expr) -> Value:
    """`x` as float32, unless it is float64."""
    value = convert(x)
    return value if value.dtype is dtypes.float64 else value.to(dtypes.float32)


def binary(op: str, a: Expr, b: Expr) -> Value:
    """One arithmetic instruction."""
    a, b = unify(a, b)
    if op in ("and", "or", "xor", "shl", "shr"):
        if a.dtype.is_floating_point:
            raise KernelError(f"`{op}` takes integers, not {a.type}.")
    elif a.dtype is dtypes.bool_:
        a, b = a.to(dtypes.int32), b.to(dtypes.int32)
    return active().pure(Value, op, a.type, a, b)


def _compare(op: str, a: Expr, b: Expr) -> Value:
    a, b = unify(a, b)
    return active().pure(Value, op, Type(dtypes.bool_, a.lanes), a, b)


def _floor_divmod(a: Expr, b: Expr) -> tuple[Value, Value]:
    a, b = unify(a, b)
    if a.dtype.is_floating_point:
        quotient = intrinsic("floor", a / b)
        return quotient, a - quotient * b
    quotient, rest = binary("div", a, b), binary("rem", a, b)
    if not a.dtype.is_signed:
        return quotient, rest
    rounded_up = (rest != 0) & ((rest < 0) != (b < 0))
    return where(rounded_up, quotient - 1, quotient), where(rounded_up, rest + b, rest)


def intrinsic(name: str, *operands: Expr) -> Value:
    """A function of the C math library, by its double-precision name."""
    args = [as_float(x) for x in unify(*operands)]
    if (result := active().dialect.library(name, args)) is not None:
        return result
    return active().pure(Value, "math", args[0].type, *args, attr=name)


def where(condition: Expr, a: Expr, b: Expr) -> Expr:
    """`a` in the lanes where `condition` holds and `b` elsewhere. Both are computed."""
    if is_static(condition):
        return a if condition else b
    a, b = unify(a, b)
    lanes = max(condition.lanes, a.lanes)
    args = [convert(condition, dtypes.bool_, lanes), convert(a, None, lanes), convert(b, None, lanes)]
    return active().pure(Value, "select", args[1].type, *args)


def minimum(a: Expr, b: Expr) -> Expr:
    """The smaller; `b` if either is NaN."""
    return min(a, b) if is_static(a) and is_static(b) else binary("min", a, b)


def maximum(a: Expr, b: Expr) -> Expr:
    """The larger; `b` if either is NaN."""
    return max(a, b) if is_static(a) and is_static(b) else binary("max", a, b)


def fma(a: Expr, b: Expr, c: Expr) -> Value:
    """`a * b + c`, rounded once where the hardware can."""
    return intrinsic("fma", a, b, c)


def ramp(lanes: int, dtype: DType | None = None) -> Value:
    """The vector 0, 1, 2, ..."""
    dtype = dtype or active().dialect.index
    return constant(0, dtype) if lanes == 1 else active().pure(Value, "ramp", Type(dtype, lanes))


def pack(scalars: Sequence[Value]) -> Value:
    """A vector from its lanes."""
    if len(scalars) == 1:
        return scalars[0]
    return active().pure(Value, "pack", Type(scalars[0].dtype, len(scalars)), *scalars)


def shuffle(a: Value, b: Value, lanes: Sequence[int]) -> Value:
    """Picks lanes from `a` followed by `b`."""
    if len(lanes) == 1:
        return (a, b)[lanes[0] // a.lanes][lanes[0] % a.lanes]
    return active().pure(Value, "shuffle", Type(a.dtype, len(lanes)), a, b, attr=tuple(lanes))


def fold_lanes(vector: Value, combine: Callable[[Value, Value], Value]) -> Value:
    """Combines the lanes of a vector, by halves."""
    while vector.lanes > 1:
        half = vector.lanes // 2
        vector = combine(shuffle(vector, vector, range(half)), shuffle(vector, vector, range(half, 2 * half)))
    return vector


def special(name: str) -> Expr:
    """One of the launch's own indices."""
    return active().pure(Value, "special", Type(active().dialect.index), attr=name)


def parameter(position: int, dtype: DType, beyond: Value | None = None) -> Value:
    """A scalar argument, which is passed as an int64 or a float64. `beyond` is added to the position."""
    return active().pure(Value, "param", Type(dtype), *[] if beyond is None else [beyond], attr=position)
