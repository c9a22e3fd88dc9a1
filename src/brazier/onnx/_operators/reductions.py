"""Reductions and scans."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import brazier as bz
from brazier import Tensor
from brazier.onnx._operators.registry import converts, one
from brazier.onnx._operators.shapes import listed


def _or_if_empty(reduce: Callable[..., Tensor], limit: str) -> Callable[..., Tensor]:
    """ONNX gives the largest of no elements as the dtype's lowest value, and so on."""

    def reduced(x: Tensor, dims: Sequence[int], keep: bool) -> Tensor:
        if x.numel():
            return reduce(x, dims, keep)
        return bz.full_like(x.sum(dims, keep), getattr(x.dtype, limit), dtype=x.dtype)

    return reduced


def _mean(x: Tensor, dims: Sequence[int], keep: bool) -> Tensor:
    return (x if x.is_floating_point() else x._widest()).mean(dims, keep)


_REDUCTIONS: dict[str, Callable[..., Tensor]] = {
    "ReduceL1": lambda x, *how: x.abs().sum(*how),
    "ReduceL2": lambda x, *how: x.to(x.dtype.widened).square().sum(*how).sqrt(),
    "ReduceLogSum": lambda x, *how: x.to(x.dtype.widened).sum(*how).log(),
    "ReduceLogSumExp": _or_if_empty(bz.logsumexp, "lowest"),
    "ReduceMax": _or_if_empty(bz.amax, "lowest"),
    "ReduceMean": _mean,
    "ReduceMin": _or_if_empty(bz.amin, "highest"),
    "ReduceProd": bz.prod,
    "ReduceSum": bz.sum,
    "ReduceSumSquare": lambda x, *how: x.to(x.dtype.widened).square().sum(*how),
}


def _register_reduction(op: str, reduce: Callable[..., Tensor]) -> None:
    @converts(op, reads="axes")
    def reduction(x: Tensor, axes: Any = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Tensor:
        dims = () if axes is None else tuple(listed(axes))
        if not dims and (noop_with_empty_axes or not x.ndim):  # Each element is reduced alone.
            return reduce(x[..., None], (-1,), False).to(x.dtype)
        return reduce(x, dims or tuple(range(x.ndim)), bool(keepdims)).to(x.dtype)


def _register_position(op: str, find: Callable[..., Tensor]) -> None:
    @converts(op)
    def position(x: Tensor, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Tensor:
        if select_last_index:
            return x.shape[axis] - 1 - find(x.flip(axis), axis, bool(keepdims))
        return find(x, axis, bool(keepdims))


def _register_scan(op: str, scan: Callable[..., Tensor], neutral: int) -> None:
    @converts(op, reads="axis")
    def running(x: Tensor, axis: Any, *, exclusive: int = 0, reverse: int = 0) -> Tensor:
        dim = one(axis)
        result = scan(x.flip(dim) if reverse else x, dim).to(x.dtype)
        if exclusive and x.shape[dim]:
            result = bz.cat([bz.full_like(x.narrow(dim, 0, 1), neutral), result.narrow(dim, 0, x.shape[dim] - 1)], dim)
        return result.flip(dim) if reverse else result


for _op, _reduce in _REDUCTIONS.items():
    _register_reduction(_op, _reduce)
_register_position("ArgMax", bz.argmax)
_register_position("ArgMin", bz.argmin)
_register_scan("CumSum", bz.cumsum, 0)
_register_scan("CumProd", bz.cumprod, 1)


@converts("LogCumSumExp")
def log_cum_sum_exp(x: Tensor, *, axis: int = 0) -> Tensor:
    return x.logcumsumexp(axis)
