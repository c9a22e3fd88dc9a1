"""Arithmetic, comparisons and logic."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

import brazier as bz
from brazier import Tensor
from brazier.onnx._operators.registry import choose, converts
from brazier.onnx._types import Array

_UNARY: dict[str, Callable[..., Tensor]] = {
    "Abs": bz.abs,
    "Acos": bz.acos,
    "Acosh": bz.acosh,
    "Asin": bz.asin,
    "Asinh": bz.asinh,
    "Atan": bz.atan,
    "Atanh": bz.atanh,
    "BitwiseNot": bz.bitwise_not,
    "Ceil": bz.ceil,
    "Cos": bz.cos,
    "Cosh": bz.cosh,
    "Exp": bz.exp,
    "Expm1": bz.expm1,
    "Floor": bz.floor,
    "IsNaN": bz.isnan,
    "Log": bz.log,
    "Log1p": bz.log1p,
    "Neg": bz.neg,
    "Not": bz.logical_not,
    "Reciprocal": bz.reciprocal,
    "Round": bz.round,
    "Sign": bz.sign,
    "Sin": bz.sin,
    "Sinh": bz.sinh,
    "Sqrt": bz.sqrt,
    "Tan": bz.tan,
}
#: Python's operators serve tensors, numbers and arrays alike.
_BINARY: dict[str, Callable[[Any, Any], Any]] = {
    "Add": operator.add,
    "And": operator.and_,
    "BitwiseAnd": operator.and_,
    "BitwiseOr": operator.or_,
    "BitwiseXor": operator.xor,
    "Equal": operator.eq,
    "Greater": operator.gt,
    "GreaterOrEqual": operator.ge,
    "Less": operator.lt,
    "LessOrEqual": operator.le,
    "Mul": operator.mul,
    "Or": operator.or_,
    "Sub": operator.sub,
    "Xor": operator.xor,
}


def _register_binary(op: str, function: Callable[[Any, Any], Any], **options: Any) -> None:
    def aligned(a: Tensor, b: Tensor, *, axis: int | None = None, broadcast: int = 0) -> Tensor:
        """Before opset 7, `axis` says where the dimensions of `b` start among those of `a`."""
        if broadcast and axis is not None:
            b = b.reshape(*b.shape, *[1] * (a.ndim - axis % a.ndim - b.ndim))
        return function(a, b)

    converts(op)(aligned)
    converts(op, since=7, **options)(function)


def _divide(a: Any, b: Any) -> Tensor:
    is_integer = (a if isinstance(a, Tensor) else b).dtype.is_integer
    return bz.div(a, b, rounding_mode="trunc" if is_integer else None)


@np.errstate(all="ignore")
def _divide_arrays(a: Array, b: Array) -> Array:
    return (a - np.fmod(a, b)) // b if a.dtype.kind in "iu" else a / b


def _power(a: Tensor, b: Any) -> Tensor:
    return (a**b).to(a.dtype)


for _op, _unary in _UNARY.items():
    converts(_op)(_unary)
for _op, _binary in _BINARY.items():
    _register_binary(_op, _binary, numbers="a b", on_host=np.errstate(all="ignore")(_binary))
_register_binary("Div", _divide, numbers="a b", on_host=_divide_arrays)
_register_binary("Pow", _power, numbers="b")


@converts("Erf")
def erf(x: Tensor) -> Tensor:
    return x.erf().to(x.dtype)


@converts("IsInf")
def is_inf(x: Tensor, *, detect_negative: int = 1, detect_positive: int = 1) -> Tensor:
    return (x.isneginf() & bool(detect_negative)) | (x.isposinf() & bool(detect_positive))


@converts("Mod")
def mod(a: Tensor, b: Tensor, *, fmod: int = 0) -> Tensor:
    if fmod:
        return a.fmod(b)
    rest = a % b
    return rest.copysign(b) if rest.is_floating_point() else rest


@converts("BitShift")
def bit_shift(x: Tensor, count: Tensor, *, direction: str) -> Tensor:
    shift = choose("direction", direction, {"LEFT": operator.lshift, "RIGHT": operator.rshift})
    fits = (count >= 0) & (count < x.dtype.bits)
    all_shifted_out = x >> (x.dtype.bits - 1) if direction == "RIGHT" and x.dtype.is_signed else 0
    return bz.where(fits, shift(x, bz.where(fits, count, 0)), all_shifted_out)


@converts("Max")
def maximum(*inputs: Tensor) -> Tensor:
    return functools.reduce(bz.maximum, inputs)


@converts("Min")
def minimum(*inputs: Tensor) -> Tensor:
    return functools.reduce(bz.minimum, inputs)


@converts("Sum")
def total(*inputs: Tensor) -> Tensor:
    return functools.reduce(operator.add, inputs)


@converts("Mean")
def mean(*inputs: Tensor) -> Tensor:
    return total(*inputs) / len(inputs)


@converts("Clip", numbers="min max")
def clip(x: Tensor, min: Any = None, max: Any = None) -> Tensor:
    return x if min is None and max is None else x.clamp(min, max)


@converts("Where", on_host=np.where)
def where(condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
    return bz.where(condition, a, b)
