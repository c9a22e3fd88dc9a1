"""Every primitive on PyTorch's tensors. None writes to an operand, or leaves a dtype or a device to the defaults."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from brazier._backends import composed
from brazier._backends.composed import Rule
from brazier._backends.eager import Elements
from brazier._backends.pytorch.precision import full_precision
from brazier._backends.pytorch.storage import namesake
from brazier._core.device import Device
from brazier._core.dtypes import DType, Number
from brazier._core.shapes import Shape, numel
from brazier._ops import angles, arithmetic, formulas, reductions, special, transcendental, views
from brazier._ops.creation import IOTA
from brazier._ops.elementwise import BITCAST, where
from brazier._ops.indexing import PUT, TAKE, Lookup
from brazier._ops.op import Op
from brazier._ops.products import CONTRACT, Roles
from brazier._ops.quantized import UNPACK, QuantValue
from brazier._ops.reductions import Dims
from brazier._ops.sorting import ARGSORT
from brazier._ops.views import Span
from brazier._ops.windows import UNFOLD, Window

#: Those whose namesake in PyTorch has the very same meaning.
_SAME = (
    *(arithmetic.add, arithmetic.sub, arithmetic.mul, arithmetic.div, arithmetic.neg, arithmetic.absolute),
    *(arithmetic.eq, arithmetic.ne, arithmetic.lt, arithmetic.le, where),
    *(arithmetic.bitwise_and, arithmetic.bitwise_or, arithmetic.bitwise_xor, arithmetic.bitwise_not),
    *(arithmetic.left_shift, arithmetic.right_shift),
    *(transcendental.sqrt, transcendental.rsqrt, transcendental.exp, transcendental.expm1, transcendental.log),
    *(transcendental.log1p, transcendental.sin, transcendental.cos, transcendental.tanh, transcendental.sigmoid),
    *(transcendental.erf, transcendental.power, angles.atan2, angles.hypot),
    *(formulas.copysign, formulas.log2, formulas.log10, special.erfc, special.lgamma),
)
_ROUNDINGS = (arithmetic.floor, arithmetic.ceil, arithmetic.trunc, arithmetic.round_even)


def _on_data(function: Callable[..., torch.Tensor]) -> Rule:
    return lambda *args: function(*[x.data if isinstance(x, Elements) else x for x in args])


def _rounded(op: Op, x: Elements) -> torch.Tensor:
    return getattr(torch, op.name)(x.data) if x.dtype.is_floating_point else x.data


def _trunc_divide(a: Elements, b: Elements) -> Any:
    if a.dtype.is_floating_point:
        return torch.trunc(a.data / b.data)
    return composed.integer_quotient(a, b, functools.partial(torch.div, rounding_mode="trunc"))


def _fmod(a: Elements, b: Elements) -> Any:
    if not a.dtype.is_floating_point:
        return composed.integer_rest(a, b)
    # The CPU's kernel gives NaN where the quotient overflows, so huge multiples of the divisor are taken off first.
    stride = 2.0 ** (900 if a.dtype.bits == 64 else 100)
    return a.data.fmod(b.data * stride * stride).fmod(b.data * stride).fmod(b.data)


def _cbrt(x: torch.Tensor) -> torch.Tensor:
    root = torch.copysign(x.abs() ** (1 / 3), x)
    # One of Newton's steps makes up for the rounding of 1/3.
    return torch.where((root == 0) | root.isinf(), root, root + (x / (root * root) - root) / 3)


def _bitcast(x: torch.Tensor, source: DType, dtype: DType) -> torch.Tensor:
    return x.to(namesake(source)).view(namesake(dtype))


def _unpack(word: Elements, position: Elements, value: QuantValue) -> torch.Tensor:
    numbers = word.backend.constant(value.numbers).data
    return torch.take(numbers, ((word.data >> position.data * value.bits) & len(numbers) - 1).long())


def _iota(shape: Shape, dtype: DType, device: Device) -> torch.Tensor:
    return torch.arange(numel(shape), dtype=torch.int64, device=device.location).reshape(shape)


def _ascending(x: torch.Tensor, dim: int, bounds: Shape, step: int) -> torch.Tensor:
    """A view of a span's elements from the lowest position up, as PyTorch has no negative strides."""
    start, length = bounds
    first, last = sorted((start, start + (length - 1) * step))
    return x[(*[slice(None)] * dim, slice(first, last + 1, abs(step)) if length else slice(0))]


def _slice(x: torch.Tensor, dim: int, bounds: Shape, step: int) -> torch.Tensor:
    part = _ascending(x, dim, bounds, step)
    return part.flip(dim) if step < 0 else part


def _pad(x: torch.Tensor, margins: Shape, fill: Number) -> torch.Tensor:
    shape = [size + margins[2 * dim] + margins[2 * dim + 1] for dim, size in enumerate(x.shape)]
    result = x.new_full(shape, fill)  # PyTorch's `pad` would round an integer's fill through a float.
    result[tuple(slice(before, before + size) for before, size in zip(margins[::2], x.shape, strict=True))] = x
    return result


def _paste(base: torch.Tensor, *args: Any) -> torch.Tensor:
    *pieces, regions = args
    result = base.clone(memory_format=torch.contiguous_format)
    for piece, region in zip(pieces, regions, strict=True):
        _fill(result, region, piece)
    return result


def _fill(target: torch.Tensor, region: Sequence[Span], piece: torch.Tensor) -> None:
    for span in region:
        target = _ascending(target, *span)
    backwards = [dim for dim, _, step in region if step < 0]
    target.copy_(piece.expand(target.shape).flip(backwards) if backwards else piece)


def _unfold(x: torch.Tensor, dim: int, window: Window, count: Shape) -> torch.Tensor:
    return x.unfold(dim, window.span, window.stride)[..., :: window.dilation].narrow(dim, 0, count[0])


def _key(x: Elements, indices: Sequence[Elements], lookup: Lookup) -> tuple[torch.Tensor, ...]:
    """Indexes `x` with one more dimension in front, so that even a tensor of rank 0 gives the selection's shape."""
    front = torch.zeros((), dtype=torch.int64, device=x.data.device)
    found = [front, *[each.data for each in composed.coordinates(x, indices, lookup)]]
    return tuple(each.expand(lookup.shape) for each in found)


def _take(x: Elements, *args: Any) -> torch.Tensor:
    *indices, lookup = args
    return x.data.new_empty(lookup.shape) if 0 in lookup.shape else x.data[None][_key(x, indices, lookup)]


def _put(base: Elements, values: Elements, *args: Any) -> torch.Tensor:
    *indices, lookup, accumulate = args
    if 0 in lookup.shape:
        return base.data
    result = base.data.clone(memory_format=torch.contiguous_format)
    result[None].index_put_(_key(base, indices, lookup), values.data.to(result.dtype), accumulate)
    return result


def _reducing(reduce: Callable[..., torch.Tensor]) -> Rule:
    """To PyTorch, no dimensions at all would mean every one."""
    return _on_data(lambda x, dims, keepdim: reduce(x, dims, keepdim) if dims else x)


def _prod(x: torch.Tensor, dims: Dims, keepdim: bool) -> torch.Tensor:
    for dim in reversed(dims):
        x = x.prod(dim, keepdim)
    return x


def _contract(a: torch.Tensor, b: torch.Tensor, roles: Roles) -> torch.Tensor:
    batch, rows, columns, inner = roles.split(a.shape, b.shape)
    left, right = (x.reshape(numel(batch), numel(own), numel(inner)) for x, own in ((a, rows), (b, columns)))
    with full_precision(a.device):
        return torch.bmm(left.to(b.dtype), right.mT).reshape((*batch, *rows, *columns))


def _argsort(x: torch.Tensor, dim: int, descending: bool) -> torch.Tensor:
    return (x.to(torch.uint8) if x.dtype is torch.bool else x).argsort(dim=dim, descending=descending, stable=True)


#: Each gives a tensor of PyTorch, or `Elements` that hold one.
RULES: dict[Op, Rule] = {
    **composed.SHARED,
    **{op: _on_data(getattr(torch, op.name)) for op in _SAME},
    **{op: functools.partial(_rounded, op) for op in _ROUNDINGS},
    arithmetic.trunc_divide: _trunc_divide,
    arithmetic.fmod: _fmod,
    formulas.cbrt: _on_data(_cbrt),
    BITCAST: _on_data(_bitcast),
    UNPACK: _unpack,
    IOTA: _iota,
    views.RESHAPE: _on_data(torch.reshape),
    views.PERMUTE: _on_data(torch.permute),
    views.EXPAND: _on_data(torch.broadcast_to),
    views.SLICE: _on_data(_slice),
    views.PAD: _on_data(_pad),
    views.PASTE: _on_data(_paste),
    UNFOLD: _on_data(_unfold),
    TAKE: _take,
    PUT: _put,
    reductions.SUM: _reducing(torch.sum),
    reductions.PROD: _reducing(_prod),
    reductions.AMAX: _reducing(torch.amax),
    reductions.AMIN: _reducing(torch.amin),
    reductions.CUMSUM: _on_data(torch.cumsum),
    CONTRACT: _on_data(_contract),
    ARGSORT: _on_data(_argsort),
}
