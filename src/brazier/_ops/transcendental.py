"""Powers, exponentials, logarithms and trigonometry."""

from __future__ import annotations

import math
from typing import Any, ClassVar

import numpy as np

from brazier import _lang as lang
from brazier._lang import Value
from brazier._ops.arithmetic import eq
from brazier._ops.elementwise import Elementwise, Gradients, cast, where
from brazier._ops.op import OPS, OUT, Array, Call, Operand


class Transcendental(Elementwise):
    domain = "float"
    cost = 16
    saves: ClassVar[tuple[tuple[int, ...], ...]] = ((0,),)


class Sqrt(Transcendental):
    cost = 6
    saves = ((OUT,),)

    def reference(self, x: Array) -> Array:
        return np.sqrt(x)

    def gradient(self, call: Call, grad: Operand) -> Gradients:
        return (grad / (2 * call.out),)

    def lower(self, x: Value) -> Value:
        return lang.sqrt(x)


class Rsqrt(Sqrt):
    cost = 10

    def reference(self, x: Array) -> Array:
        return 1 / np.sqrt(x)

    def gradient(self, call: Call, grad: Operand) -> Gradients:
        return (-0.5 * grad * (call.out * call.out * call.out),)

    def lower(self, x: Value) -> Value:
        return 1.0 / lang.sqrt(x)


class Exp(Transcendental):
    saves = ((OUT,),)

    def reference(self, x: Array) -> Array:
        return np.exp(x)

    def gradient(self, call: Call, grad: Operand) -> Gradients:
        return (grad * call.out,)

    def lower(self, x: Value) -> Value:
        return lang.exp(x)


class Expm1(Transcendental):
    saves = ((OUT,),)

    def reference(self, x: Array) -> Array:
        return np.expm1(x)

    def gradient(self, call: Call, grad: Operand) -> Gradients:
        return (grad * (call.out + 1),)

    def lower(self, x: Value) -> Value:
        half = lang.tanh(0.5 * x)  # Near zero, `exp(x) - 1` would cancel.
        return lang.where(abs(x) < 0.5, 2.0 * half / (1.0 - half), lang.exp(x) - 1.0)


class Log(Transcendental):
    def reference(self, x: Array) -> Array:
        return np.log(x)

    def gradient(self, call: Call, grad: Operand) -> Gradients:
        return (grad / call.inputs[0],)

    def lower(self, x: Value) -> Value:
        return lang.log(x)


class Log1p(Transcendental):
    def reference(self, x: Array) -> Array:
        return np.log1p(x)

    def gradient(self, call: Call, grad: Operand) -> Gradients:
        return (grad / (call.inputs[0] + 1),)

    def lower(self, x: Value) -> Value:
        rounded = 1.0 + x  # The ratio below corrects for this rounding.
        return lang.where((rounded == 1.0) | (x == math.inf), x, lang.log(rounded) * (x / (rounded - 1.0)))


class Sin(Transcendental):
    def reference(self, x: Array) -> Array:
        return np.sin(x)

    def gradient(self, call: Call, grad: Operand) -> Gradients:
        return (grad * cos(call.inputs[0]),)

    def lower(self, x: Value) -> Value:
        return lang.sin(x)


class Cos(Transcendental):
    def reference(self, x: Array) -> Array:
        return np.cos(x)

    def gradient(self, call: Call, grad: Operand) -> Gradients:
        return (-grad * sin(call.inputs[0]),)

    def lower(self, x: Value) -> Value:
        return lang.cos(x)


class Tanh(Transcendental):
    saves = ((OUT,),)

    def reference(self, x: Array) -> Array:
        return np.tanh(x)

    def gradient(self, call: Call, grad: Operand) -> Gradients:
        return (grad * (1 - call.out * call.out),)

    def lower(self, x: Value) -> Value:
        return lang.tanh(x)


class Sigmoid(Transcendental):
    saves = ((OUT,),)

    def reference(self, x: Array) -> Array:
        return 1 / (1 + np.exp(-x))

    def gradient(self, call: Call, grad: Operand) -> Gradients:
        return (grad * (call.out * (1 - call.out)),)

    def lower(self, x: Value) -> Value:
        return 1.0 / (1.0 + lang.exp(-x))


class Erf(Transcendental):
    def reference(self, x: Array) -> Array:
        return np.asarray(np.frompyfunc(math.erf, 1, 1)(x), x.dtype)  # NumPy has none.

    def gradient(self, call: Call, grad: Operand) -> Gradients:
        (x,) = call.inputs
        return (grad * (2 / math.sqrt(math.pi) * exp(-(x * x))),)

    def lower(self, x: Value) -> Value:
        return lang.erf(x)


class NormalCdf(Transcendental):
    """GELU's gate. Its error is absolute, so it is no use far down the tail."""

    def reference(self, x: Array) -> Array:
        return np.asarray(0.5 + 0.5 * erf.reference(x * math.sqrt(0.5)), x.dtype)

    def gradient(self, call: Call, grad: Operand) -> Gradients:
        return (grad * normal_density(call.inputs[0]),)

    def lower(self, x: Value) -> Value:
        return lang.normal_cdf(x)


def normal_density(x: Operand) -> Any:
    return exp(-0.5 * (x * x)) * (1 / math.sqrt(2 * math.pi))


@lang.function
def _integer_power(base: Value, exponent: Value) -> Value:
    # A negative power truncates to zero, unless the base is 1 or -1; there its lowest bit decides.
    result = lang.where((exponent < 0) & (abs(base) != 1), 0, base * 0 + 1)
    for bit in range(base.dtype.bits):
        result = lang.where((exponent >> bit.to(base.dtype)) & 1 != 0, result * base, result)  # type: ignore[attr-defined]
        base = base * base
    return result


class Pow(Elementwise):
    arity = 2
    domain = "numeric"
    cost = 60
    saves = ((0, 1), (0, 1, OUT))

    def reference(self, base: Array, exponent: Array) -> Array:
        if base.dtype.kind == "f":
            return np.power(base, exponent)
        negative = exponent < 0
        return np.where(negative & (np.abs(base) != 1), 0, np.power(base, np.where(negative, exponent & 1, exponent)))

    def gradient(self, call: Call, grad: Operand) -> Gradients:
        base, exponent = call.inputs
        by_base = by_exponent = None
        if call.needs[0]:
            zero = eq(exponent, 0) if isinstance(exponent, Operand) else exponent == 0
            by_base = where(zero, 0, grad * (exponent * power(base, exponent - 1)))
        if call.needs[1]:
            base = cast(where(True, base, call.out), grad.dtype)  # A number, too, becomes a tensor.
            along = OPS["part"](exponent, attrs=(False,)) if exponent.dtype.is_complex else exponent
            by_exponent = where(eq(base, 0) & (along >= 0), 0, grad * (call.out * log(base)))
        return by_base, by_exponent

    def lower(self, base: Value, exponent: Value) -> Value:
        if base.dtype.is_floating_point:
            return lang.intrinsic("pow", base, exponent)
        lanes = max(base.lanes, exponent.lanes)
        return _integer_power(lang.convert(base, lanes=lanes), exponent)


sqrt = Sqrt("sqrt")
rsqrt = Rsqrt("rsqrt")
exp = Exp("exp")
expm1 = Expm1("expm1")
log = Log("log")
log1p = Log1p("log1p")
sin = Sin("sin")
cos = Cos("cos")
tanh = Tanh("tanh")
sigmoid = Sigmoid("sigmoid")
erf = Erf("erf")
normal_cdf = NormalCdf("normal_cdf")
power = Pow("pow")
