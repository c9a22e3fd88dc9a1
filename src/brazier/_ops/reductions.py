"""Reductions and scans. `dims` is always a sorted tuple of dimensions counted from the front."""

from __future__ import annotations

from typing import Any

import numpy as np

from brazier._core import dtypes
from brazier._core.dtypes import DType, Number
from brazier._core.shapes import Shape, numel
from brazier._ops import arithmetic
from brazier._ops.arithmetic import absolute, eq, ne
from brazier._ops.creation import counting_dtype, positions
from brazier._ops.elementwise import Elementwise, Gradients, cast, where, widen
from brazier._ops.op import OUT, Array, Call, Op, Operand, Result
from brazier._ops.promotion import require_floating
from brazier._ops.transcendental import exp, log
from brazier._ops.views import expand, flip, reshape

Dims = tuple[int, ...]


def reduced_shape(shape: Shape, dims: Dims, keepdim: bool) -> Shape:
    return tuple(1 if dim in dims else size for dim, size in enumerate(shape) if keepdim or dim not in dims)


def _count(x: Any, dims: Dims) -> Any:
    return numel(x.shape[dim] for dim in dims)


def _kept(result: Operand, x: Any, dims: Dims) -> Any:
    """A reduction's result, shaped to broadcast against its input."""
    return reshape(result, reduced_shape(x.shape, dims, True))


def _require_elements(op: str, x: Any, dims: Dims) -> None:
    if _count(x, dims) == 0:
        raise IndexError(f"{op}: {tuple(x.shape)} has no elements along {dims}. Reduce a dimension that has some.")


class Reduction(Op):
    """Folds dimensions with an elementwise op. Half types accumulate in float32."""

    def __init__(self, name: str, combine: Elementwise, ufunc: np.ufunc) -> None:
        super().__init__(name)
        self.combine = combine
        self._ufunc = ufunc

    def identity(self, dtype: DType) -> Number:
        raise NotImplementedError

    def infer(self, x: Any, dims: Dims, keepdim: bool) -> Result:
        return reduced_shape(x.shape, dims, keepdim), x.dtype

    def reference(self, x: Array, dims: Dims, keepdim: bool) -> Array:
        exact = np.float64 if x.dtype.kind == "f" else x.dtype  # NumPy sums down columns one by one.
        return self._ufunc.reduce(x, axis=dims, keepdims=keepdim, dtype=exact)


class Sum(Reduction):
    def identity(self, dtype: DType) -> Number:
        return 0

    def gradient(self, call: Call, grad: Operand, dims: Dims, keepdim: bool) -> Gradients:
        (x,) = call.inputs
        return (expand(_kept(grad, x, dims), x.shape),)


class Prod(Reduction):
    saves = ((0,),)

    def identity(self, dtype: DType) -> Number:
        return 1

    def gradient(self, call: Call, grad: Operand, dims: Dims, keepdim: bool) -> Gradients:
        (x,) = call.inputs
        is_zero = eq(x, 0)
        nonzero = where(is_zero, 1, x)
        # The product of the others: that of the nonzero ones, times a lone other zero (for its own gradient).
        other_zeros = sum_over(cast(is_zero, dtypes.int32), dims) - cast(is_zero, dtypes.int32)
        zeros = where(is_zero, x, 0)
        factor = where(eq(other_zeros, 0), 1, where(eq(other_zeros, 1), sum_over(zeros, dims) - zeros, 0))
        return (_kept(grad, x, dims) * (PROD(nonzero, attrs=(dims, True)) / nonzero * factor),)


class Extreme(Reduction):
    """The largest or smallest element. Ties share the gradient."""

    saves = ((0, OUT),)

    def identity(self, dtype: DType) -> Number:
        return dtype.lowest if self._ufunc is np.maximum else dtype.highest

    def infer(self, x: Any, dims: Dims, keepdim: bool) -> Result:
        _require_elements(self.name, x, dims)
        return super().infer(x, dims, keepdim)

    def gradient(self, call: Call, grad: Operand, dims: Dims, keepdim: bool) -> Gradients:
        (x,) = call.inputs
        hits = cast(eq(x, _kept(call.out, x, dims)), grad.dtype)
        return (hits * (_kept(grad, x, dims) / sum_over(hits, dims)),)


class ArgExtreme(Op):
    """The position of the first extreme element along one dimension. NaN beats every number."""

    differentiable = False

    def __init__(self, name: str, extreme: Extreme) -> None:
        super().__init__(name)
        self._extreme = extreme

    def infer(self, x: Any, dim: int, keepdim: bool) -> Result:
        _require_elements(self.name, x, (dim,))
        return reduced_shape(x.shape, (dim,), keepdim), dtypes.int64

    def decompose(self, x: Operand, dim: int, keepdim: bool) -> Any:
        size = x.shape[dim]
        is_best = eq(x, self._extreme(x, attrs=((dim,), True))) | ne(x, x)
        candidates = where(is_best, positions(x, size, len(x.shape) - dim - 1, counting_dtype(size)), size - 1)
        return cast(AMIN(candidates, attrs=((dim,), keepdim)), dtypes.int64)


class FloatReduction(Op):
    def infer(self, x: Any, dims: Dims, keepdim: bool) -> Result:
        require_floating(self.name, x)
        return reduced_shape(x.shape, dims, keepdim), x.dtype


class Mean(FloatReduction):
    def infer(self, x: Any, dims: Dims, keepdim: bool) -> Result:
        return SUM.infer(x, dims, keepdim) if x.dtype.is_complex else super().infer(x, dims, keepdim)

    def decompose(self, x: Operand, dims: Dims, keepdim: bool) -> Any:
        return cast(SUM(widen(x), attrs=(dims, keepdim)) / _count(x, dims), x.dtype)

    def gradient(self, call: Call, grad: Operand, dims: Dims, keepdim: bool) -> Gradients:
        (x,) = call.inputs
        return (expand(_kept(grad, x, dims) / _count(x, dims), x.shape),)


class LogSumExp(FloatReduction):
    saves = ((0, OUT),)

    def decompose(self, x: Operand, dims: Dims, keepdim: bool) -> Any:
        wide = widen(x)
        shift = 0 if _count(x, dims) == 0 else AMAX(wide, attrs=(dims, True))
        if isinstance(shift, Operand):
            shift = where(eq(absolute(shift), float("inf")), 0, shift)
        result = log(sum_over(exp(wide - shift), dims)) + shift
        return cast(reshape(result, reduced_shape(x.shape, dims, keepdim)), x.dtype)

    def gradient(self, call: Call, grad: Operand, dims: Dims, keepdim: bool) -> Gradients:
        (x,) = call.inputs
        return (_kept(grad, x, dims) * exp(x - _kept(call.out, x, dims)),)


class Softmax(Op):
    saves = ((OUT,),)

    def infer(self, x: Any, dims: Dims) -> Result:
        require_floating(self.name, x)
        return x.shape, x.dtype

    def decompose(self, x: Operand, dims: Dims) -> Any:
        weights = exp(below_peak(x, dims))
        return cast(weights * (1 / sum_over(weights, dims)), x.dtype)

    def gradient(self, call: Call, grad: Operand, dims: Dims) -> Gradients:
        out, wide = widen(call.out), widen(grad)
        return (out * (wide - sum_over(wide * out, dims)),)


class LogSoftmax(Softmax):
    def decompose(self, x: Operand, dims: Dims) -> Any:
        shifted = below_peak(x, dims)
        return cast(shifted - log(sum_over(exp(shifted), dims)), x.dtype)

    def gradient(self, call: Call, grad: Operand, dims: Dims) -> Gradients:
        wide = widen(grad)
        return (wide - exp(widen(call.out)) * sum_over(wide, dims),)


class CumSum(Op):
    def infer(self, x: Any, dim: int) -> Result:
        return x.shape, x.dtype

    def reference(self, x: Array, dim: int) -> Array:
        return np.cumsum(x, dim, np.float64 if x.dtype.kind == "f" else x.dtype)

    def gradient(self, call: Call, grad: Operand, dim: int) -> Gradients:
        return (flip(CUMSUM(flip(grad, dim), attrs=(dim,)), dim),)


SUM = Sum("sum", arithmetic.add, np.add)
PROD = Prod("prod", arithmetic.mul, np.multiply)
AMAX = Extreme("amax", arithmetic.maximum, np.maximum)
AMIN = Extreme("amin", arithmetic.minimum, np.minimum)
ARGMAX = ArgExtreme("argmax", AMAX)
ARGMIN = ArgExtreme("argmin", AMIN)
MEAN = Mean("mean")
LOGSUMEXP = LogSumExp("logsumexp")
SOFTMAX = Softmax("softmax")
LOG_SOFTMAX = LogSoftmax("log_softmax")
CUMSUM = CumSum("cumsum")


def sum_over(x: Operand, dims: Dims, keepdim: bool = True) -> Any:
    return SUM(x, attrs=(dims, keepdim))


def mean_over(x: Operand, dims: Dims) -> Any:
    return MEAN(x, attrs=(dims, True))


def below_peak(x: Operand, dims: Dims) -> Any:
    """`x` minus its maximum, widened, so that `exp` cannot overflow."""
    wide = widen(x)
    return wide if _count(x, dims) == 0 else wide - AMAX(wide, attrs=(dims, True))
