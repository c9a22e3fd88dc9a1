"""Reading and writing at positions that tensors give."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from brazier._core import dtypes
from brazier._core.shapes import numel
from brazier._ops.creation import positions
from brazier._ops.elementwise import cast
from brazier._ops.indexing import Lookup, along
from brazier._ops.views import expand, narrow, reshape, total
from brazier.onnx._export.arithmetic import as_signed
from brazier.onnx._export.builder import Symbol
from brazier.onnx._export.rules import ANY, translates


def _as_index(index: Symbol) -> Any:
    return index if index.dtype is dtypes.int32 else cast(index, dtypes.int64)


def _replaced_dim(lookup: Lookup) -> int | None:
    """The dimension, if the lookup is that of `gather` and `scatter`."""
    dims = range(len(lookup.shape))
    return next((dim for dim in dims if lookup.follows == along(lookup.shape, dim, lookup.name).follows), None)


def _flat_positions(x: Symbol, indices: Sequence[Symbol], lookup: Lookup) -> Any:
    """Where each element of the selection lies in `x` flattened."""
    terms, given = [x.builder.integers(0)], iter(indices)
    for dim, follows in enumerate(lookup.follows):
        stride = numel(x.shape[dim + 1 :])
        if follows is None:  # By a table, so that the runtime wraps and checks each index against its own dimension.
            index = _as_index(next(given))
            terms.append((positions(x, x.shape[dim]) * stride).then("Gather", index, shape=index.shape))
        else:
            terms.append(positions(x, lookup.shape[follows], len(lookup.shape) - follows - 1) * stride)
    return expand(total(terms[1:] or terms), lookup.shape)


def _whole_slices(x: Symbol, index: Symbol, lookup: Lookup) -> Symbol | None:
    """One `Gather`, if the index is the same all along the other dimensions, and those stay in their order."""
    dim, rank = lookup.follows.index(None), len(lookup.shape)
    end = rank - (len(x.shape) - dim - 1)
    sizes = (*[1] * (rank - len(index.shape)), *index.shape)
    if lookup.follows != (*range(dim), None, *range(end, rank)) or end < dim or numel(sizes[dim:end]) != numel(sizes):
        return None
    for axis, follows in enumerate(lookup.follows):
        x = x if follows is None else narrow(x, axis, 0, lookup.shape[follows])
    index = expand(reshape(_as_index(index), sizes[dim:end]), lookup.shape[dim:end])
    return x.then("Gather", index, shape=lookup.shape, axis=dim)


@translates("take", keeps=ANY)
def _take(x: Symbol, *args: Any) -> Any:
    *indices, lookup = args
    if len(indices) == 1 and (slices := _whole_slices(x, indices[0], lookup)):
        return slices
    if (dim := _replaced_dim(lookup)) is not None:
        return x.then("GatherElements", expand(_as_index(indices[0]), lookup.shape), shape=lookup.shape, axis=dim)
    return reshape(x, (numel(x.shape),)).then("Gather", _flat_positions(x, indices, lookup), shape=lookup.shape)


@translates("put")
def _put(base: Symbol, values: Symbol, *args: Any) -> Any:
    *indices, lookup, accumulate = args
    if 0 in lookup.shape:
        return base
    if accumulate:
        base.builder.require_opset(16, "A scatter that adds")
    options = {"reduction": "add"} if accumulate else {}
    base = as_signed(base)
    values = expand(cast(values, base.dtype), lookup.shape)
    if (dim := _replaced_dim(lookup)) is not None:
        return base.then("ScatterElements", expand(_as_index(indices[0]), lookup.shape), values, axis=dim, **options)
    flat, *update = (reshape(x, (numel(x.shape),)) for x in (base, _flat_positions(base, indices, lookup), values))
    return reshape(flat.then("ScatterElements", *update, **options), base.shape)
