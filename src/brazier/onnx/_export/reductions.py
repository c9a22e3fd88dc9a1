"""Reductions, scans and sorting."""

from __future__ import annotations

import functools
from typing import Any

from brazier._core import dtypes
from brazier._core.shapes import numel, with_size
from brazier._ops.reductions import CUMSUM, Dims, reduced_shape
from brazier._ops.views import full, narrow, permute, reshape
from brazier.onnx._export.arithmetic import as_signed
from brazier.onnx._export.builder import Symbol
from brazier.onnx._export.rules import HALF, translates

#: Adding it, with wraparound, maps the order of uint64 onto that of int64, and back.
_OFFSET = dtypes.int64.lowest


def _ordered(x: Symbol) -> Any:
    return as_signed(x) + _OFFSET if x.dtype is dtypes.uint64 else x


def _reduce(op: str, x: Symbol, dims: Dims, keepdim: bool) -> Symbol:
    if not dims:  # To ONNX, no axes means all of them.
        return x
    shape = reduced_shape(x.shape, dims, keepdim)
    if op == "ReduceSum" or x.builder.opset >= 18:
        return x.then(op, x.builder.integers(dims), shape=shape, keepdims=int(keepdim))
    return x.then(op, shape=shape, axes=tuple(dims), keepdims=int(keepdim))


def _as_rows(x: Symbol, dims: Dims) -> Any:
    """A matrix with one row for each element of the result."""
    kept = [dim for dim in range(len(x.shape)) if dim not in dims]
    return reshape(permute(x, (*kept, *dims)), [numel(x.shape[dim] for dim in part) for part in (kept, dims)])


@translates("sum")
def _sum(x: Symbol, dims: Dims, keepdim: bool) -> Any:
    shape = reduced_shape(x.shape, dims, keepdim)
    if 0 in x.shape:
        return full(x, shape, 0)
    if x.dtype.is_floating_point:
        return _reduce("ReduceSum", x, dims, keepdim)
    rows = _as_rows(x, dims)  # Runtimes may reduce integers in float64, which neither wraps nor keeps 64 bits.
    return reshape(narrow(CUMSUM(rows, attrs=(1,)), 1, rows.shape[1] - 1, 1), shape)


@translates("prod")
def _product(x: Symbol, dims: Dims, keepdim: bool) -> Any:
    shape = reduced_shape(x.shape, dims, keepdim)
    if 0 in x.shape:
        return full(x, shape, 1)
    if x.dtype.is_floating_point:
        return _reduce("ReduceProd", x, dims, keepdim)
    rows, odd = _as_rows(x, dims), []  # By halves, for the same reason as in a sum.
    while (size := rows.shape[1]) > 1:
        odd += [narrow(rows, 1, size - 1, 1)] * (size % 2)
        rows = narrow(rows, 1, 0, size // 2) * narrow(rows, 1, size // 2, size // 2)
    return reshape(functools.reduce(Symbol.__mul__, odd, rows), shape)


def _extreme(op: str, x: Symbol, dims: Dims, keepdim: bool) -> Any:
    result = _reduce(op, _ordered(x), dims, keepdim)
    return result + _OFFSET if x.dtype is dtypes.uint64 else result


def _position(op: str, x: Symbol, dim: int, keepdim: bool) -> Symbol:
    shape = reduced_shape(x.shape, (dim,), keepdim)
    return _ordered(x).then(op, shape=shape, dtype=dtypes.int64, axis=dim, keepdims=int(keepdim))


def _normalised(op: str, x: Symbol, dims: Dims) -> Symbol | None:
    """ONNX Runtime's kernel for float64 treats infinity in another way than its others."""
    return x.then(op, axis=dims[0]) if len(dims) == 1 and x.dtype is not dtypes.float64 else None


translates("amax", keeps=HALF)(functools.partial(_extreme, "ReduceMax"))
translates("amin", keeps=HALF)(functools.partial(_extreme, "ReduceMin"))
translates("argmax", keeps=HALF)(functools.partial(_position, "ArgMax"))
translates("argmin", keeps=HALF)(functools.partial(_position, "ArgMin"))
translates("mean")(functools.partial(_reduce, "ReduceMean"))
translates("softmax", keeps=HALF)(functools.partial(_normalised, "Softmax"))
translates("log_softmax", keeps=HALF)(functools.partial(_normalised, "LogSoftmax"))


@translates("cumsum")
def _running_sums(x: Symbol, dim: int) -> Any:
    return as_signed(x).then("CumSum", x.builder.integers(dim))


def top_positions(x: Symbol, dim: int, descending: bool, count: int) -> Symbol:
    """The first positions of a sort. `TopK` keeps equal elements in their order."""
    shape = with_size(x.shape, dim, count)
    results = [(shape, x.dtype), (shape, dtypes.int64)]
    return x.builder.add("TopK", (x, x.builder.integers([count])), results, axis=dim, largest=int(descending))[1]


@translates("argsort")
def _argsort(x: Symbol, dim: int, descending: bool) -> Symbol:
    return top_positions(_ordered(x), dim, descending, x.shape[dim])
