"""Operators that select or write elements by their positions. A negative index counts from the end."""

from __future__ import annotations

import math
from typing import Any

import brazier as bz
from brazier import Tensor
from brazier._core.shapes import wrap_dim
from brazier.onnx._operators.registry import Runs, choose, converts, one

_REDUCTIONS = {"add": "sum", "mul": "prod", "max": "amax", "min": "amin", "mean": "mean"}


def _from_start(indices: Tensor, length: int) -> Tensor:
    return bz.where(indices < 0, indices + length, indices).long()


def positions(x: Tensor, dim: int) -> Tensor:
    """The positions along one dimension of `x`, in a shape that broadcasts to it."""
    return bz.arange(x.shape[dim], device=x.device).reshape(-1, *[1] * (x.ndim - 1 - dim % x.ndim))


@converts("Gather", numbers="indices", on_host=lambda x, indices, axis=0: x.take(indices, axis))
def gather(x: Tensor, indices: Any, *, axis: int = 0) -> Tensor:
    if not isinstance(indices, Tensor):
        return x.select(axis, indices)
    dim = wrap_dim("Gather", axis, x.ndim)
    if indices.ndim == 0:  # As a key, a scalar would be read from the device.
        return gather(x, indices[None], axis=dim).squeeze(dim)
    return x[(*[slice(None)] * dim, indices)]


@converts("GatherElements")
def gather_elements(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    return x.gather(axis, _from_start(indices, x.shape[axis]))


@converts("GatherND")
def gather_nd(x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    columns = indices[None].unbind(-1)  # With a dimension more, no column is a scalar.
    return x[(*(positions(columns[0], 1 + dim) for dim in range(batch_dims)), *columns)][0]


def _scattered(x: Tensor, dim: int, indices: Tensor, updates: Tensor, reduction: str) -> Tensor:
    if reduction == "none":
        return x.scatter(dim, indices, updates)
    return x.scatter_reduce(dim, indices, updates, choose("reduction", reduction, _REDUCTIONS))


@converts("Scatter", "ScatterElements")
def scatter_elements(x: Tensor, indices: Tensor, updates: Tensor, *, axis: int = 0, reduction: str = "none") -> Tensor:
    return _scattered(x, axis, _from_start(indices, x.shape[axis]), updates, reduction)


@converts("ScatterND")
def scatter_nd(x: Tensor, indices: Tensor, updates: Tensor, *, reduction: str = "none") -> Tensor:
    count, depth = math.prod(indices.shape[:-1]), indices.shape[-1]
    columns, updates = indices.reshape(count, depth).unbind(1), updates.reshape(count, *x.shape[depth:])
    if reduction in ("none", "add"):
        return x.index_put(columns, updates, accumulate=reduction == "add")
    rows = bz.arange(math.prod(x.shape[:depth]), device=x.device).reshape(x.shape[:depth])[columns]
    rows = rows.reshape(count, *[1] * (x.ndim - depth)).expand(updates.shape)
    return _scattered(x.flatten(0, depth - 1), 0, rows, updates, reduction).reshape(x.shape)


@converts("TensorScatter")
def tensor_scatter(
    cache: Tensor, update: Tensor, starts: Tensor | None = None, *, axis: int = -2, mode: str = "linear"
) -> Tensor:
    at = positions(update, axis)
    if starts is not None:
        at = at + starts.reshape(-1, *[1] * (update.ndim - 1))
    if choose("mode", mode, {"linear": False, "circular": True}):
        at = at % cache.shape[axis]
    return cache.scatter(axis, at.expand(update.shape), update)


@converts("Compress")
def compress(x: Tensor, condition: Tensor, *, axis: int | None = None) -> Tensor:
    return (x.flatten() if axis is None else x).index_select(axis or 0, condition.nonzero()[:, 0])


@converts("NonZero")
def non_zero(x: Tensor) -> Tensor:
    return x.nonzero().T


@converts("OneHot", reads="depth", fixed="values", runs=Runs.ON_HOST_IF_WANTED)
def one_hot(indices: Tensor, depth: Any, values: Tensor, *, axis: int = -1) -> Tensor:
    depth = int(one(depth))
    is_hot = _from_start(indices.long(), depth)[..., None] == bz.arange(depth, device=indices.device)
    return bz.where(is_hot, values[1], values[0]).movedim(-1, axis)


@converts("ReverseSequence")
def reverse_sequence(x: Tensor, lengths: Tensor, *, batch_axis: int = 1, time_axis: int = 0) -> Tensor:
    at, ends = positions(x, time_axis), lengths.reshape(-1, *[1] * (x.ndim - 1 - batch_axis))
    return x.gather(time_axis, bz.where(at < ends, ends - 1 - at, at).expand(x.shape))


@converts("TopK", reads="k")
def top_k(x: Tensor, k: Any, *, axis: int = -1, largest: int = 1, sorted: int = 1) -> tuple[Tensor, ...]:
    return tuple(x.topk(one(k), axis, bool(largest), bool(sorted)))


@converts("Unique")
def unique(x: Tensor, *, axis: int | None = None, sorted: int = 1) -> tuple[Tensor, ...]:
    values, inverse, counts = bz.unique(x, return_inverse=True, return_counts=True, dim=axis)
    inverse = inverse.flatten()
    firsts = bz.zeros_like(counts).scatter_reduce(0, inverse, positions(inverse, 0), "amin", include_self=False)
    if sorted:
        return values, firsts, inverse, counts
    order = firsts.argsort()
    return values.index_select(axis or 0, order), firsts[order], order.argsort()[inverse], counts[order]
