"""Cheaper forms of elementwise ops, which are exact enough for a result of half precision.

With two bytes to an element, NVIDIA's GPUs have time for about 25 instructions on each before memory has to wait.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from brazier import _lang as lang
from brazier._core import dtypes
from brazier._core.shapes import numel
from brazier._core.sizes import current
from brazier._lang import Value
from brazier._ops.arithmetic import div, maximum
from brazier._ops.elementwise import Elementwise
from brazier._ops.op import Op
from brazier._ops.reductions import AMAX, Extreme
from brazier._ops.transcendental import exp, sigmoid, tanh

_LOG2_E = 1 / math.log(2)


class _Rough(Elementwise):
    """Stands in for an op inside a plan. It is not among `OPS`, so no trace can name it."""

    domain = "float"
    is_primitive = True

    def __init__(self, exact: Elementwise, formula: Callable[..., Value]) -> None:
        vars(self).update(name=exact.name, arity=exact.arity, cost=exact.cost, lower=formula)


def _quotient(a: Value, b: Value) -> Value:
    """`a / b` through a reciprocal, which all elements with one divisor share. The correction keeps 6 / 3 exact."""
    scale = lang.where(abs(b) < 2.0**-64, 2.0**64, 1.0)  # Or the reciprocal could overflow.
    a, b = a * scale, b * scale
    estimate = a * (reciprocal := 1.0 / b)
    corrected = lang.fma(lang.fma(-b, estimate, a), reciprocal, estimate)
    # At zeros and infinities the correction loses the sign or is NaN, and the estimate is right.
    return lang.where(abs(corrected) > 0.0, corrected, estimate)


_EXP = _Rough(exp, lambda x: lang.intrinsic("exp2", x * _LOG2_E))
_SIGMOID = _Rough(sigmoid, lambda x: lang.intrinsic("fast_reciprocal", 1.0 + lang.intrinsic("fast_exp2", x * -_LOG2_E)))
_TANH = _Rough(tanh, lambda x: lang.intrinsic("fast_tanh", x))
_DIV = _Rough(div, _quotient)
#: It is exact in float32 too: one instruction for each element instead of three. Nor is this one among `OPS`.
_AMAX = object.__new__(Extreme)
vars(_AMAX).update(vars(AMAX), combine=_Rough(maximum, lambda a, b: lang.intrinsic("max_or_nan", a, b)))


def cheaper(op: Op, attrs: tuple[Any, ...], inputs: Sequence[Any]) -> Any:
    """The op's result by a cheaper form, or None if it has none for these operands."""
    if op is AMAX and inputs[0].dtype.widened is dtypes.float32:
        return _AMAX(*inputs, attrs=attrs)
    if op not in (exp, sigmoid, tanh, div) or not (dtype := op.infer(*inputs)[1]).is_half:
        return None
    if op is div:
        a, b = inputs
        return _DIV(a, b) if current(numel(a.shape)) >= 8 * current(numel(b.shape)) else None
    if op is tanh:  # The hardware's has 11 good bits, which is too few for float16.
        return _TANH(*inputs) if dtype is dtypes.bfloat16 else None
    return (_EXP if op is exp else _SIGMOID)(*inputs)
