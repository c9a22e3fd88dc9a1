"""Between Cartesian and polar coordinates."""

from __future__ import annotations

import numpy as np

from brazier import _lang as lang
from brazier._lang import Value
from brazier._ops.arithmetic import eq
from brazier._ops.elementwise import Gradients, where
from brazier._ops.op import OUT, Array, Call, Operand
from brazier._ops.transcendental import Transcendental


class Atan2(Transcendental):
    arity = 2
    saves = ((0, 1), (0, 1))

    def reference(self, y: Array, x: Array) -> Array:
        return np.arctan2(y, x)

    def gradient(self, call: Call, grad: Operand) -> Gradients:
        y, x = call.inputs
        squares = y * y + x * x
        scaled = where(eq(squares, 0), 0, grad / where(eq(squares, 0), 1, squares))
        return scaled * x, -scaled * y

    def lower(self, y: Value, x: Value) -> Value:
        return lang.intrinsic("atan2", y, x)


class Hypot(Transcendental):
    arity = 2
    saves = ((0, OUT), (1, OUT))

    def reference(self, a: Array, b: Array) -> Array:
        return np.hypot(a, b)

    def gradient(self, call: Call, grad: Operand) -> Gradients:
        return [grad * (x / call.out) if needed else None for x, needed in zip(call.inputs, call.needs, strict=True)]

    def lower(self, a: Value, b: Value) -> Value:
        a, b = abs(a), abs(b)  # A side this short adds nothing, and CUDA's function overflows at the largest double.
        return lang.where(b < a * 2.0**-27, a, lang.where(a < b * 2.0**-27, b, lang.intrinsic("hypot", a, b)))


atan2 = Atan2("atan2")
hypot = Hypot("hypot")
