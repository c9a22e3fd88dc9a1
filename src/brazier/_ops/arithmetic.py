"""Arithmetic, comparisons and bitwise ops."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from brazier import _lang as lang
from brazier._core import dtypes
from brazier._lang import Value
from brazier._ops.elementwise import Elementwise, Gradients, where
from brazier._ops.op import OUT, Array, Call, Operand


class Add(Elementwise):
    arity = 2

    def reference(self, a: Array, b: Array) -> Array:
        return a + b

    def gradient(self, call: Call, grad: Operand) -> Gradients:
        return grad, grad

    def lower(self, a: Value, b: Value) -> Value:
        return a | b if a.dtype is dtypes.bool_ else a + b


class Sub(Elementwise):
    arity = 2
    domain = "numeric"

    def reference(self, a: Array, b: Array) -> Array:
        return a - b

    def gradient(self, call: Call, grad: Operand) -> Gradients:
        return grad, -grad

    def lower(self, a: Value, b: Value) -> Value:
        return a - b


class Mul(Elementwise):
    arity = 2
    saves = ((1,), (0,))

    def reference(self, a: Array, b: Array) -> Array:
        return a * b

    def gradient(self, call: Call, grad: Operand) -> Gradients:
        a, b = call.inputs
        return grad * b, grad * a

    def lower(self, a: Value, b: Value) -> Value:
        return a & b if a.dtype is dtypes.bool_ else a * b


class Div(Elementwise):
    arity = 2
    domain = "float"
    cost = 4
    saves = ((1,), (0, 1))

    def reference(self, a: Array, b: Array) -> Array:
        return a / b

    def gradient(self, call: Call, grad: Operand) -> Gradients:
        a, b = call.inputs
        return grad / b, -grad * (a / b / b) if call.needs[1] else None

    def minds_writes(self, inputs: Sequence[Any]) -> bool:
        return not inputs[0].weak  # A number over a tensor is a reciprocal.

    def lower(self, a: Value, b: Value) -> Value:
        return a / b


def _safe_divisor(b: Value) -> Value:
    """The processor traps on a zero divisor, and on the lowest integer divided by -1."""
    return lang.where((b == 0) | (b == -1) if b.dtype.is_signed else b == 0, 1, b)


class Fmod(Elementwise):
    """The remainder with the sign of the dividend. An integer's remainder by zero is zero."""

    arity = 2
    domain = "numeric"
    cost = 20
    saves = ((), (0, 1))

    def reference(self, a: Array, b: Array) -> Array:
        return np.fmod(a, b)

    def gradient(self, call: Call, grad: Operand) -> Gradients:
        return grad, -grad * trunc_divide(*call.inputs) if call.needs[1] else None

    def lower(self, a: Value, b: Value) -> Value:
        return lang.intrinsic("fmod", a, b) if a.dtype.is_floating_point else lang.binary("rem", a, _safe_divisor(b))


class Remainder(Fmod):
    """The remainder with the sign of the divisor."""

    def reference(self, a: Array, b: Array) -> Array:
        rest = np.fmod(a, b)  # Unlike NumPy's, PyTorch's zero keeps the sign of the dividend.
        return np.where(rest == 0, rest, np.remainder(a, b))

    def gradient(self, call: Call, grad: Operand) -> Gradients:
        return grad, -grad * floor_divide(*call.inputs) if call.needs[1] else None

    def lower(self, a: Value, b: Value) -> Value:
        rest = super().lower(a, b)
        return lang.where((rest != 0) & ((rest < 0) != (b < 0)), rest + b, rest)


class Stepped(Elementwise):
    """An op whose result is constant between jumps, so that its gradient is zero."""

    def gradient(self, call: Call, grad: Operand) -> Gradients:
        return (where(False, grad, 0),) * self.arity


class TruncDivide(Stepped):
    """Division rounded towards zero. An integer divided by zero is zero."""

    arity = 2
    domain = "numeric"
    cost = 20

    def reference(self, a: Array, b: Array) -> Array:
        return np.trunc(a / b) if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b

    def lower(self, a: Value, b: Value) -> Value:
        if a.dtype.is_floating_point:
            return lang.intrinsic("trunc", a / b)
        divisor = _safe_divisor(b)
        return lang.where(divisor == b, lang.binary("div", a, divisor), a * b)


class FloorDivide(TruncDivide):
    def reference(self, a: Array, b: Array) -> Array:
        return a // b

    def lower(self, a: Value, b: Value) -> Value:
        rest = fmod.lower(a, b)
        rounded_up = (rest != 0) & ((rest < 0) != (b < 0))
        if a.dtype.is_floating_point:  # Python's method: `floor(a / b)` is wrong where the quotient rounds up.
            whole = lang.intrinsic("roundeven", (a - rest) / b) - rounded_up
            return lang.where(b == 0, a / b, lang.where(whole == 0, a / b * 0.0, whole))  # Zero, too, has a sign.
        return super().lower(a, b) - rounded_up


class Neg(Elementwise):
    domain = "numeric"

    def reference(self, x: Array) -> Array:
        return -x

    def gradient(self, call: Call, grad: Operand) -> Gradients:
        return (-grad,)

    def lower(self, x: Value) -> Value:
        return -x


class Abs(Elementwise):
    domain = "numeric"
    saves = ((0,),)

    def reference(self, x: Array) -> Array:
        return np.abs(x)

    def gradient(self, call: Call, grad: Operand) -> Gradients:
        return (grad * sign(call.inputs[0]),)

    def lower(self, x: Value) -> Value:
        return abs(x)


class Sign(Stepped):
    def reference(self, x: Array) -> Array:
        return (x > 0).astype(np.int8) - (x < 0)

    def lower(self, x: Value) -> Value:
        return ((x > 0) - (x < 0)).to(x.dtype)


class Rounding(Stepped):
    def __init__(self, name: str, reference: Callable[[Array], Array], intrinsic: str) -> None:
        super().__init__(name)
        self._reference = reference
        self._intrinsic = intrinsic

    def reference(self, x: Array) -> Array:
        return self._reference(x) if x.dtype.kind == "f" else x

    def lower(self, x: Value) -> Value:
        return lang.intrinsic(self._intrinsic, x) if x.dtype.is_floating_point else x


class Extremum(Elementwise):
    """The larger or the smaller operand, or NaN if either is. Equal operands share the gradient."""

    arity = 2
    saves = ((0, 1), (0, 1))

    def __init__(self, name: str, beats: Callable[[Any, Any], Any]) -> None:
        super().__init__(name)
        self.beats = beats

    def reference(self, a: Array, b: Array) -> Array:
        return np.where(self.beats(b, a) | (b != b), b, a)

    def gradient(self, call: Call, grad: Operand) -> Gradients:
        a, b = call.inputs
        share = where(eq(a, b), grad * 0.5, grad)
        return where(self.beats(b, a), 0, share), where(self.beats(a, b), 0, share)

    def lower(self, a: Value, b: Value) -> Value:
        best = lang.where(self.beats(b, a), b, a)
        return lang.where(b != b, b, best) if a.dtype.is_floating_point else best


class Clamp(Extremum):
    """One-sided clamping. Unlike `maximum`, an element that equals the limit keeps its whole gradient."""

    def gradient(self, call: Call, grad: Operand) -> Gradients:
        x, limit = call.inputs
        return where(self.beats(x, limit) | eq(x, limit), grad, 0), where(self.beats(limit, x), grad, 0)


class Relu(Elementwise):
    domain = "numeric"
    saves = ((OUT,),)

    def reference(self, x: Array) -> Array:
        return np.where(x < 0, 0, x)

    def gradient(self, call: Call, grad: Operand) -> Gradients:
        return (where(call.out <= 0, 0, grad),)

    def lower(self, x: Value) -> Value:
        return lang.maximum(0, x)


class Operator(Elementwise):
    """An op without a gradient that NumPy and the kernel language spell the same way."""

    arity = 2
    differentiable = False

    def __init__(self, name: str, compute: Callable[..., Any]) -> None:
        super().__init__(name)
        self._compute = compute

    def reference(self, *operands: Array) -> Array:
        return self._compute(*operands)

    def lower(self, *operands: Value) -> Value:
        return self._compute(*operands)


class Comparison(Operator):
    is_predicate = True


class Bitwise(Operator):
    domain = "integer"


class BitwiseNot(Bitwise):
    arity = 1


class Shift(Bitwise):
    """A shift by a negative amount, or by the width or more, shifts every bit out."""

    def operand_types(self, *inputs: Any) -> list[dtypes.DType]:
        sub.operand_types(*inputs)  # It refuses bools, which the other bitwise ops take.
        return super().operand_types(*inputs)

    def lower(self, *operands: Value) -> Value:
        x, amount = operands
        top = x.dtype.bits - 1
        in_range = lang.within(amount, top + 1)
        shifted = self._compute(x, lang.where(in_range, amount, top))
        return lang.where(in_range, shifted, self._compute(shifted, 1))


add = Add("add")
sub = Sub("sub")
mul = Mul("mul")
div = Div("div")
fmod = Fmod("fmod")
remainder = Remainder("remainder")
trunc_divide = TruncDivide("trunc_divide")
floor_divide = FloorDivide("floor_divide")
neg = Neg("neg")
absolute = Abs("abs")
sign = Sign("sign")
floor = Rounding("floor", np.floor, "floor")
ceil = Rounding("ceil", np.ceil, "ceil")
trunc = Rounding("trunc", np.trunc, "trunc")
round_even = Rounding("round", np.rint, "roundeven")
maximum = Extremum("maximum", operator.gt)
minimum = Extremum("minimum", operator.lt)
clamp_min = Clamp("clamp_min", operator.gt)
clamp_max = Clamp("clamp_max", operator.lt)
relu = Relu("relu")
eq = Comparison("eq", operator.eq)
ne = Comparison("ne", operator.ne)
lt = Comparison("lt", operator.lt)
le = Comparison("le", operator.le)
bitwise_and = Bitwise("bitwise_and", operator.and_)
bitwise_or = Bitwise("bitwise_or", operator.or_)
bitwise_xor = Bitwise("bitwise_xor", operator.xor)
bitwise_not = BitwiseNot("bitwise_not", operator.invert)
left_shift = Shift("bitwise_left_shift", operator.lshift)
right_shift = Shift("bitwise_right_shift", operator.rshift)
