"""Every primitive that the binding has, or that can be composed from those."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import candle
import numpy as np
from candle import functional

from brazier._backends import composed
from brazier._backends.candle import arranging, floats, integers, scans, special
from brazier._backends.candle.selection import choose, looked_up
from brazier._backends.candle.storage import integer, stored
from brazier._backends.composed import Rule
from brazier._backends.eager import Elements
from brazier._core import dtypes
from brazier._core.device import Device
from brazier._core.dtypes import DType
from brazier._core.shapes import Shape, broadcast_shapes, numel
from brazier._ops import angles, arithmetic, formulas, reductions, transcendental, views
from brazier._ops.creation import IOTA
from brazier._ops.elementwise import cast, where
from brazier._ops.indexing import PUT, TAKE
from brazier._ops.op import Op
from brazier._ops.products import CONTRACT, Roles
from brazier._ops.quantized import UNPACK, QuantValue
from brazier._ops.sorting import ARGSORT
from brazier._ops.special import erfc, lgamma
from brazier._ops.windows import UNFOLD

_OF_TENSORS: dict[Op, Callable[..., Any]] = {
    where: choose,
    arithmetic.add: operator.add,
    arithmetic.sub: operator.sub,
    arithmetic.mul: operator.mul,
    arithmetic.div: operator.truediv,
    arithmetic.absolute: candle.Tensor.abs,
    arithmetic.eq: operator.eq,
    arithmetic.ne: operator.ne,
    arithmetic.lt: operator.lt,
    arithmetic.le: operator.le,
    arithmetic.left_shift: integers.left_shift,
    arithmetic.right_shift: integers.right_shift,
    transcendental.sqrt: candle.Tensor.sqrt,
    transcendental.exp: candle.Tensor.exp,
    transcendental.log: candle.Tensor.log,
    transcendental.sin: candle.Tensor.sin,
    transcendental.cos: candle.Tensor.cos,
    transcendental.tanh: functional.tanh,
    transcendental.expm1: floats.expm1,
    transcendental.log1p: floats.log1p,
    transcendental.erf: special.erf,
    erfc: special.erfc,
    lgamma: special.lgamma,
    formulas.log2: floats.log2,
    formulas.log10: floats.log10,
    formulas.cbrt: floats.cbrt,
    formulas.copysign: floats.copysign,
    angles.atan2: floats.atan2,
    angles.hypot: floats.hypot,
}
_ROUNDINGS = {
    arithmetic.floor: floats.floor,
    arithmetic.ceil: floats.ceil,
    arithmetic.trunc: floats.trunc,
    arithmetic.round_even: floats.round_even,
}
#: Each on integers, and on bools, which are held as 0 and 1.
_BITWISE = {
    arithmetic.bitwise_and: (operator.and_, operator.mul),
    arithmetic.bitwise_or: (operator.or_, operator.add),
    arithmetic.bitwise_xor: (operator.xor, operator.ne),
}


def _broadcast(*operands: Elements) -> list[candle.Tensor]:
    shape = tuple(broadcast_shapes("broadcast", *[x.shape for x in operands]))
    return [x.data.broadcast_as(shape) for x in operands]


def _elementwise(function: Callable[..., Any], *operands: Elements) -> candle.Tensor:
    return function(*_broadcast(*operands))


def _rounded(function: Callable[..., Any], x: Elements) -> candle.Tensor:
    return function(x.data) if x.dtype.is_floating_point else x.data


def _bitwise(on_integers: Callable[..., Any], on_bools: Callable[..., Any], a: Elements, b: Elements) -> candle.Tensor:
    left, right = _broadcast(a, b)
    if a.dtype is dtypes.bool_:
        return on_bools(left, right)
    return integers.bitwise(on_integers, left, right, a.dtype.bits)


def _trunc_divide(a: Elements, b: Elements) -> Any:
    return arithmetic.trunc(a / b) if a.dtype.is_floating_point else composed.integer_quotient(a, b, operator.truediv)


def _fmod(a: Elements, b: Elements) -> Any:
    return floats.fmod(*_broadcast(a, b)) if a.dtype.is_floating_point else composed.integer_rest(a, b)


def _power(base: Elements, exponent: Elements) -> candle.Tensor:
    x, y = _broadcast(base, exponent)
    return floats.power(x, y) if base.dtype.is_floating_point else integers.power(x, y, base.dtype.bits)


def _unpack(word: Elements, position: Elements, value: QuantValue) -> candle.Tensor:
    code = (word >> position * value.bits) & (1 << value.bits) - 1
    return looked_up(stored(value.numbers, dtypes.float32), code.data)


def _iota(shape: Shape, dtype: DType, device: Device) -> candle.Tensor:
    return stored(np.arange(numel(shape)).reshape(shape), dtypes.int64)


def _contract(a: Elements, b: Elements, roles: Roles) -> Any:
    batch, rows, columns, inner = roles.split(a.shape, b.shape)
    if 0 in inner:
        return views.full(b, (), 0)
    left, right = (
        cast(x, b.dtype).data.contiguous().reshape((numel(batch), numel(own), numel(inner)))
        for x, own in ((a, rows), (b, columns))
    )
    return left.matmul(right.t()).reshape((*batch, *rows, *columns))


#: Each gives a tensor of Candle, or `Elements` that hold one. Only `bitcast` has no rule.
RULES: dict[Op, Rule] = {
    **composed.SHARED,
    **{op: functools.partial(_elementwise, function) for op, function in _OF_TENSORS.items()},
    **{op: functools.partial(_rounded, function) for op, function in _ROUNDINGS.items()},
    **{op: functools.partial(_bitwise, *functions) for op, functions in _BITWISE.items()},
    arithmetic.neg: lambda x: x * -1,
    arithmetic.bitwise_not: lambda x: x.data == 0 if x.dtype is dtypes.bool_ else integer(-1) - x.data,
    arithmetic.trunc_divide: _trunc_divide,
    arithmetic.fmod: _fmod,
    transcendental.rsqrt: lambda x: x.data.sqrt().recip(),
    transcendental.sigmoid: lambda x: 1 / (1 + transcendental.exp(-x)),
    transcendental.power: _power,
    UNPACK: _unpack,
    IOTA: _iota,
    views.RESHAPE: lambda x, shape: x.data.reshape(tuple(shape)),
    views.PERMUTE: lambda x, order: arranging.permute(x.data, order),
    views.EXPAND: lambda x, shape: x,
    views.SLICE: arranging.slice_of,
    views.PAD: arranging.pad,
    views.PASTE: arranging.paste,
    UNFOLD: arranging.unfold,
    TAKE: arranging.take,
    PUT: arranging.put,
    reductions.SUM: scans.total,
    reductions.PROD: scans.product,
    reductions.AMAX: functools.partial(scans.extreme, "max_keepdim"),
    reductions.AMIN: functools.partial(scans.extreme, "min_keepdim"),
    reductions.CUMSUM: scans.running_sums,
    CONTRACT: _contract,
    ARGSORT: scans.argsort,
}
