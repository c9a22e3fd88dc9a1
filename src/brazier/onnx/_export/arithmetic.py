"""Arithmetic, comparisons, selection and bitwise ops."""

from __future__ import annotations

import functools
import operator
from typing import Any

from brazier._backends import composed
from brazier._core import dtypes
from brazier._core.dtypes import DType
from brazier._core.shapes import broadcast_shapes
from brazier._ops.arithmetic import (
    absolute,
    ceil,
    eq,
    floor,
    floor_divide,
    maximum,
    ne,
    remainder,
    right_shift,
    trunc,
    trunc_divide,
)
from brazier._ops.elementwise import cast, where
from brazier._ops.quantized import QuantValue
from brazier.onnx._export.builder import Symbol
from brazier.onnx._export.rules import ANY, BOOL, HALF, translates
from brazier.onnx._types import element_of


def broadcast(op: str, *operands: Symbol, dtype: DType | None = None, **attributes: Any) -> Symbol:
    """An elementwise node. By default it has the dtype of its last operand."""
    shape = broadcast_shapes(op, *[x.shape for x in operands])
    return operands[0].then(op, *operands[1:], shape=shape, dtype=dtype or operands[-1].dtype, **attributes)


def _by_kind(on_numbers: str, on_bools: str, *operands: Symbol) -> Symbol:
    return broadcast(on_bools if operands[0].dtype is dtypes.bool_ else on_numbers, *operands)


def _rounded(op: str, x: Symbol) -> Symbol:
    return x.then(op) if x.dtype.is_floating_point else x


for _name, _operators in {
    "add": ("Add", "Or"),
    "mul": ("Mul", "And"),
    "maximum": ("Max", "Or"),
    "clamp_min": ("Max", "Or"),
    "minimum": ("Min", "And"),
    "clamp_max": ("Min", "And"),
    "bitwise_and": ("BitwiseAnd", "And"),
    "bitwise_or": ("BitwiseOr", "Or"),
    "bitwise_xor": ("BitwiseXor", "Xor"),
    "bitwise_not": ("BitwiseNot", "Not"),
}.items():
    translates(_name, keeps=HALF | BOOL)(functools.partial(_by_kind, *_operators))
for _name, _operator in {"sub": "Sub", "div": "Div", "abs": "Abs"}.items():
    translates(_name, keeps=HALF)(functools.partial(broadcast, _operator))
for _name, _operator in {"eq": "Equal", "lt": "Less", "le": "LessOrEqual"}.items():
    translates(_name, keeps=HALF)(functools.partial(broadcast, _operator, dtype=dtypes.bool_))
for _name, _operator in {"floor": "Floor", "ceil": "Ceil", "round": "Round"}.items():
    translates(_name, keeps=HALF)(functools.partial(_rounded, _operator))
for _op in (remainder, floor_divide):
    translates(_op.name)(composed.SHARED[_op])


@translates("copy", "fence", keeps=ANY)
def _same(x: Symbol, *layout: Any) -> Symbol:
    return x


@translates("ne", keeps=ANY)
def _differs(a: Symbol, b: Symbol) -> Any:
    return ~eq(a, b)


@translates("where", keeps=HALF | BOOL)
def _where(condition: Symbol, a: Symbol, b: Symbol) -> Any:
    if a.dtype is dtypes.bool_:
        return (condition & a) | (~condition & b)
    return broadcast("Where", condition, as_signed(a), as_signed(b))


def as_signed(x: Symbol) -> Any:
    """uint64 has no carrier. But int64 gives the same bits wherever order does not matter."""
    return cast(x, dtypes.int64) if x.dtype is dtypes.uint64 else x


@translates("neg", keeps=HALF)
def _negated(x: Symbol) -> Symbol:
    return as_signed(x).then("Neg")


@translates("sign")
def _sign(x: Symbol) -> Any:
    return where(ne(x, x), 0, x.then("Sign")) if x.dtype.is_floating_point else x.then("Sign")


@translates("relu", keeps=HALF)
def _relu(x: Symbol) -> Any:
    return x.then("Relu") if x.dtype.is_floating_point else maximum(x, 0)


@translates("trunc")
def _truncated(x: Symbol) -> Any:
    return where(x < 0, ceil(x), floor(x)) if x.dtype.is_floating_point else x


@translates("trunc_divide")
def _quotient(a: Symbol, b: Symbol) -> Any:
    if a.dtype.is_floating_point:
        return trunc(a / b)
    if b.number not in (None, 0, -1):
        return broadcast("Div", a, b)
    # The processor traps on a zero divisor, and on the lowest integer divided by -1.
    traps = eq(b, 0) | eq(b, -1) if b.dtype.is_signed else eq(b, 0)
    return where(traps, a * b, broadcast("Div", a, where(traps, 1, b)))


@translates("fmod")
def _rest(a: Symbol, b: Symbol) -> Any:
    if a.dtype.is_floating_point:
        return broadcast("Mod", a, b, fmod=1)
    rest = a - trunc_divide(a, b) * b  # `Mod` with this sign may go through float64, and lose digits.
    return rest if b.number else where(eq(b, 0), 0, rest)


@translates("pow")
def _power(base: Symbol, exponent: Symbol) -> Any:
    if base.dtype.is_floating_point:
        return broadcast("Pow", base, exponent)
    # By squaring, as `Pow` of integers goes through float64 too.
    if (count := exponent.number) is not None and count > 0:
        squares = _squares(base, count.bit_length())
        return functools.reduce(operator.mul, [square for bit, square in enumerate(squares) if count >> bit & 1])
    result = where((exponent < 0) & ne(absolute(base), 1), 0, base.builder.scalar(1, base.dtype))
    for square in _squares(base, base.dtype.bits):
        result = where(eq(exponent & 1, 0), result, result * square)
        exponent = right_shift(exponent, 1)
    return result


def _squares(x: Symbol, count: int) -> list[Symbol]:
    squares = [x]
    while len(squares) < count:
        squares.append(squares[-1] * squares[-1])
    return squares


def _shifted(direction: str, x: Symbol, amount: Symbol) -> Any:
    """`BitShift` takes only unsigned integers, and amounts below their width."""
    bits = x.dtype.bits
    unsigned = dtypes.integer(bits, signed=False)
    places = cast(amount, unsigned)
    is_known = places.number is not None and places.number < bits
    safe = places if is_known else cast(where(places < bits, places, 0), unsigned)
    result = cast(broadcast("BitShift", cast(x, unsigned), safe, direction=direction), x.dtype)
    return result if is_known else where(places < bits, result, 0)


translates("bitwise_left_shift")(functools.partial(_shifted, "LEFT"))


@translates("bitwise_right_shift")
def _shifted_right(x: Symbol, amount: Symbol) -> Any:
    if not x.dtype.is_signed:
        return _shifted("RIGHT", x, amount)
    # The complement of a negative number shifts zeros in.
    moved = _shifted("RIGHT", where(x < 0, -1 - x, x), amount)
    return where(x < 0, -1 - moved, moved)


@translates("bitcast", keeps=ANY)
def _reinterpreted(x: Symbol, source: DType, dtype: DType) -> Any:
    x = cast(x, source)
    if source is dtype or (source.is_integer and dtype.is_integer):
        return x
    return x.then("BitCast", dtype=dtype, to=element_of(dtype))


@translates("unpack")
def _unpacked(word: Symbol, position: Symbol, value: QuantValue) -> Symbol:
    places = cast(position * value.bits, dtypes.uint32)
    field = broadcast("BitShift", cast(word, dtypes.uint32), places, direction="RIGHT")
    code = cast(broadcast("Mod", field, word.builder.scalar(1 << value.bits, dtypes.uint32)), dtypes.int32)
    return word.builder.constant(value.numbers).then("Gather", code, shape=code.shape)
