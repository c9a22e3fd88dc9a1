"""What kernels take for granted beyond the shape rules, because the tensor API never records anything else.

A client is not bound by that API. So each op that a device may run whole, without decomposing it, has its premises
here, as a function of the op's operands and attributes.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

from brazier._core import dtypes
from brazier._core.dtypes import DType
from brazier._core.shapes import Order, Shape, Size, broadcasts_to, numel
from brazier._ops.attention import ATTENTION
from brazier._ops.convolution import CONVOLUTION, Windows
from brazier._ops.indexing import Lookup
from brazier._ops.products import Roles
from brazier._ops.quantized import Packing, block_counts
from brazier._ops.views import Span
from brazier._ops.windows import Window

#: The most elements in a tensor, and the longest step. Below it, kernels' 64-bit addresses cannot overflow.
MAX_EXTENT = 1 << 44


def _is_order(order: Order, rank: int) -> bool:
    return sorted(order) == list(range(rank))


def _is_inside(shape: Shape, dim: int, bounds: Size, step: int) -> bool:
    start, length = bounds
    if not (0 <= dim < len(shape) and 0 < abs(step) < MAX_EXTENT):
        return False
    if length <= 0:
        return length == 0 and abs(start) < MAX_EXTENT
    return 0 <= start < shape[dim] and 0 <= start + (length - 1) * step < shape[dim]


def _slice(x: Any, *span: Any) -> bool:
    return _is_inside(x.shape, *span)


def _pad(x: Any, margins: Size, fill: Any) -> bool:
    return len(margins) == 2 * len(x.shape) and min(margins, default=0) >= 0


def _fits(base: Any, piece: Any, region: Sequence[Span]) -> bool:
    lengths = {dim: bounds[1] for dim, bounds, _ in region}
    return (
        len(lengths) == len(region)
        and all(_is_inside(base.shape, *span) for span in region)
        and piece.shape == tuple(itertools.starmap(lengths.get, enumerate(base.shape)))
        and piece.dtype is base.dtype
    )


def _paste(base: Any, *args: Any) -> bool:
    *pieces, regions = args
    return len(pieces) == len(regions) > 0 and all(map(_fits, itertools.repeat(base), pieces, regions))


def _selects(x: Any, indices: Sequence[Any], lookup: Lookup) -> bool:
    followed = [(dim, size) for dim, size in zip(lookup.follows, x.shape, strict=True) if dim is not None]
    return (
        len(indices) == lookup.follows.count(None)
        and all(broadcasts_to(index.shape, lookup.shape) for index in indices)
        and all(0 <= dim < len(lookup.shape) and lookup.shape[dim] <= size for dim, size in followed)
        and len({dim for dim, _ in followed}) == len(followed)
        and min(lookup.shape, default=0) >= 0
        and math.prod(filter(None, lookup.shape)) < MAX_EXTENT
    )


def _take(x: Any, *args: Any) -> bool:
    return _selects(x, args[:-1], args[-1])


def _put(base: Any, values: Any, *args: Any) -> bool:
    *indices, lookup, _ = args
    return _selects(base, indices, lookup) and values.dtype is base.dtype and broadcasts_to(values.shape, lookup.shape)


def _unfold(x: Any, dim: int, window: Window, count: Size) -> bool:
    steps = (window.size, window.stride, window.dilation)
    return (
        0 <= dim < len(x.shape)
        and len(count) == 1
        and all(0 < each < MAX_EXTENT for each in steps)
        and (count[0] - 1) * window.stride + window.span <= x.shape[dim]
    )


def _contract(a: Any, b: Any, roles: Roles) -> bool:
    batch, rows, columns, inner = roles.split(a.shape, b.shape)
    rank = roles.batch + roles.rows + roles.columns
    return (
        (len(batch), len(rows), len(columns)) == roles[:3]
        and b.shape == (*batch, *columns, *inner)
        and a.dtype.is_floating_point
        and a.dtype is b.dtype
        and (0 in (*a.shape, *b.shape) or (numel(inner) > 1 and numel(columns) > 1))
        and (roles.order is None or (_is_order(roles.order, rank) and roles.order[-1] == rank - 1))
    )


def _reduction(x: Any, dims: Order, keepdim: bool) -> bool:
    return list(dims) == sorted(set(dims) & set(range(len(x.shape))))


def _along(x: Any, dim: int, *_: Any) -> bool:
    return 0 <= dim < len(x.shape)


def _copy(x: Any, order: Order | None = None) -> bool:
    return order is None or _is_order(order, len(x.shape))


def _bitcast(x: Any, source: DType, dtype: DType) -> bool:
    return x.dtype is source


def _full(fill: Any, *_: Any) -> bool:
    return not fill.shape


def _attention(query: Any, key: Any, value: Any, scale: Any, *args: Any) -> bool:
    *masks, _ = args
    return scale.weak and len(masks) <= 1 and all(m.dtype.is_floating_point and not m.weak for m in masks)


def _attention_backward(grad: Any, out: Any, normalisers: Any, *args: Any) -> bool:
    result, logs = ATTENTION.infer(*args)
    return _attention(*args) and [(x.shape, x.dtype) for x in (grad, out, normalisers)] == [result, result, logs]


def _convolution(x: Any, weight: Any, *args: Any) -> bool:
    *bias, windows, _ = args
    return len(bias) <= 1 and len(windows) > 0 and weight.shape[2:] == tuple(window.size for window in windows)


class _Like:
    def __init__(self, shape: Shape, like: Any) -> None:
        self.shape, self.dtype = tuple(shape), like.dtype


def _conv_transpose(grad: Any, weight: Any, windows: Windows, groups: int, shape: Size) -> bool:
    x = _Like(shape, grad)
    return _convolution(x, weight, windows, groups) and CONVOLUTION.infer(x, weight, windows, groups)[0] == grad.shape


def _conv_weight(grad: Any, x: Any, windows: Windows, groups: int) -> bool:
    weight = _Like((grad.shape[1], x.shape[1] // groups, *[window.size for window in windows]), grad)
    return len(windows) > 0 and CONVOLUTION.infer(x, weight, windows, groups)[0] == grad.shape


def _dequantize(words: Any, scales: Any, packing: Packing, length: Shape) -> bool:
    return (
        words.dtype is dtypes.int32
        and len(length) == 1
        and words.shape[-1] == -(-length[0] // packing.value.per_word)
        and all(0 < each < MAX_EXTENT for each in packing.block)
        and scales.shape == block_counts((*words.shape[:-1], *length), packing.block)
    )


def _quantized_linear(x: Any, words: Any, scales: Any, *args: Any) -> bool:
    *bias, packing = args
    return len(words.shape) == 2 and len(bias) <= 1 and _dequantize(words, scales, packing, x.shape[-1:])


PREMISES: dict[str, Callable[..., bool]] = {
    "slice": _slice,
    "pad": _pad,
    "paste": _paste,
    "take": _take,
    "put": _put,
    "unfold": _unfold,
    "contract": _contract,
    **dict.fromkeys(("sum", "prod", "amax", "amin"), _reduction),
    **dict.fromkeys(("cumsum", "argsort"), _along),
    "copy": _copy,
    "bitcast": _bitcast,
    "full": _full,
    "attention": _attention,
    "attention_backward": _attention_backward,
    "convolution": _convolution,
    "conv_transpose": _conv_transpose,
    "conv_weight": _conv_weight,
    "dequantize": _dequantize,
    "quantized_linear": _quantized_linear,
}
