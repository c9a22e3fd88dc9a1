"""Ops that make or rearrange elements at positions that are known when the model is exported."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from brazier._core import dtypes
from brazier._core.dtypes import Number
from brazier._core.shapes import Order, Shape, numel, with_size
from brazier._ops.chains import CAT
from brazier._ops.elementwise import cast
from brazier._ops.views import Span, expand, full, narrow, permute, reshape
from brazier._ops.windows import Window
from brazier.onnx._export.arithmetic import as_signed
from brazier.onnx._export.builder import Builder, Symbol
from brazier.onnx._export.reductions import top_positions
from brazier.onnx._export.rules import ANY, HALF, translates

#: As the end of a backward `Slice`, it lies before the first element. -1 would be the last.
_BEFORE_ALL = -(1 << 63)


@translates("iota")
def _range(builder: Builder, shape: Shape) -> Any:
    bounds = [builder.integers(bound) for bound in (0, numel(shape), 1)]
    return reshape(bounds[0].then("Range", *bounds[1:], shape=(numel(shape),)), shape)


@translates("reshape", keeps=ANY)
def _reshape(x: Symbol, shape: Shape) -> Symbol:
    if earlier := x.made_by("Reshape"):
        x = earlier.inputs[0]
    return x if x.shape == shape else x.then("Reshape", x.builder.integers(shape), shape=shape)


@translates("permute", keeps=ANY)
def _permute(x: Symbol, order: Order) -> Any:
    if earlier := x.made_by("Transpose"):
        return permute(earlier.inputs[0], [earlier.attributes["perm"][dim] for dim in order])
    shape, moved = tuple(x.shape[dim] for dim in order), [dim for dim in order if x.shape[dim] != 1]
    return reshape(x, shape) if moved == sorted(moved) else x.then("Transpose", shape=shape, perm=tuple(order))


@translates("expand", keeps=ANY - {dtypes.bfloat16})
def _expand(x: Symbol, shape: Shape) -> Any:
    return (
        reshape(x, shape)
        if numel(shape) == numel(x.shape)
        else x.then("Expand", x.builder.integers(shape), shape=shape)
    )


@translates("slice", keeps=ANY)
def _slice(x: Symbol, dim: int, bounds: Shape, step: int) -> Symbol:
    start, length = bounds
    sort = x.made_by("TopK")
    if sort and (sort.attributes["axis"], start, step) == (dim, 0, 1):
        return top_positions(sort.inputs[0], dim, bool(sort.attributes["largest"]), length)
    end = start + (length - 1) * step + (1 if step > 0 else -1)
    arguments = [x.builder.integers([n]) for n in (start, _BEFORE_ALL if end < 0 else end, dim, step)]
    return x.then("Slice", *arguments, shape=with_size(x.shape, dim, length))


@translates("pad", keeps=HALF)
def _pad(x: Symbol, margins: Shape, fill: Number) -> Any:
    shape = tuple(
        size + before + after for size, before, after in zip(x.shape, margins[::2], margins[1::2], strict=True)
    )
    if 0 in x.shape:
        return full(x, shape, fill)
    value = as_signed(x.builder.scalar(fill, x.dtype))
    return as_signed(x).then("Pad", x.builder.integers([*margins[::2], *margins[1::2]]), value, shape=shape)


@translates("cat", keeps=ANY)
def _cat(*args: Any) -> Symbol:
    *parts, dim = args
    return _joined(parts, dim)


def _joined(parts: Sequence[Symbol], dim: int) -> Symbol:
    first, *others = (cast(part, parts[0].dtype) for part in parts if part.shape[dim])
    return first.then("Concat", *others, shape=CAT.infer(*parts, dim)[0], axis=dim) if others else first


def _picked(x: Symbol, dim: int, places: Any) -> Symbol:
    shape = (*x.shape[:dim], *places.shape, *x.shape[dim + 1 :])
    return x.then("Gather", x.builder.integers(places), shape=shape, axis=dim)


def _pasted(base: Symbol, piece: Symbol, region: Sequence[Span]) -> Any:
    if not region:
        return expand(cast(piece, base.dtype), base.shape)
    (dim, (start, length), step), size = region[0], base.shape[region[0][0]]
    piece = _pasted(narrow(base, dim, start, length, step), piece, region[1:])
    if step == 1 or length == 1:
        return _joined(
            [narrow(base, dim, 0, start), piece, narrow(base, dim, start + length, size - start - length)], dim
        )
    sources = np.arange(size)
    sources[start + step * np.arange(length)] = size + np.arange(length)
    return _picked(_joined([base, piece], dim), dim, sources)


@translates("paste", keeps=ANY)
def _paste(base: Symbol, *args: Any) -> Symbol:
    *pieces, regions = args
    for piece, region in zip(pieces, regions, strict=True):
        if 0 not in piece.shape:
            base = _pasted(base, piece, region)
    return base


@translates("unfold", keeps=ANY)
def _unfold(x: Symbol, dim: int, window: Window, count: Shape) -> Any:
    taps = _picked(x, dim, np.arange(count[0])[:, None] * window.stride + np.arange(window.size) * window.dilation)
    return permute(taps, (*range(dim + 1), *range(dim + 2, len(taps.shape)), dim + 1))
