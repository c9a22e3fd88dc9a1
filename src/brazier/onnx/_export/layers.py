"""Products, convolutions, pooling, norms and attention, as the operators that runtimes have fast kernels for.

Many of those kernels lack float64, and a scalar attribute is float32. So most layers decompose in float64.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from brazier._core import dtypes
from brazier._core.shapes import Shape, numel
from brazier._ops.arithmetic import eq
from brazier._ops.attention import ATTENTION
from brazier._ops.convolution import CONVOLUTION
from brazier._ops.creation import positions
from brazier._ops.elementwise import cast, where
from brazier._ops.op import Input
from brazier._ops.products import Roles, linear, matmul
from brazier._ops.reductions import AMAX, SOFTMAX, Dims
from brazier._ops.transcendental import sigmoid
from brazier._ops.views import full, reshape, transpose
from brazier._ops.windows import MAX_POOL, Window, padded, slid_shape
from brazier.onnx._export.arithmetic import as_signed
from brazier.onnx._export.builder import Symbol
from brazier.onnx._export.rules import HALF, translates

Windows = Sequence[Window]


def _has_kernels(x: Symbol) -> bool:
    return x.dtype in (dtypes.float16, dtypes.float32)


@translates("matmul", keeps=HALF)
def _matmul(a: Symbol, b: Symbol) -> Any:
    return as_signed(a).then("MatMul", as_signed(b), shape=matmul.infer(a, b)[0])


@translates("contract")
def _contract(a: Symbol, b: Symbol, roles: Roles) -> Any:
    batch, rows, columns, inner = roles.split(a.shape, b.shape)
    if 0 in inner:
        return full(b, (), 0)
    left, right = (
        reshape(cast(x, b.dtype), (*batch, numel(own), numel(inner))) for x, own in ((a, rows), (b, columns))
    )
    return reshape(matmul(left, transpose(right)), (*batch, *rows, *columns))


@translates("linear", keeps=HALF)
def _linear(x: Symbol, weight: Symbol, *bias: Symbol) -> Any:
    """`Gemm` reads the weight as it is stored, so that it keeps its name and a tied one is written once."""
    if not x.dtype.is_floating_point:
        return sum(bias, matmul(x, transpose(weight)))
    rows = reshape(x, (numel(x.shape[:-1]), x.shape[-1]))
    inside, after = (bias, ()) if bias and len(bias[0].shape) == 1 else ((), bias)
    product = rows.then("Gemm", weight, *inside, shape=(rows.shape[0], weight.shape[0]), transB=1)
    return sum(after, reshape(product, linear.infer(x, weight)[0]))


def _sliding(windows: Windows) -> dict[str, Any]:
    sizes, strides, before, after, dilations = zip(*windows, strict=True)
    attributes = {"kernel_shape": sizes, "strides": strides, "pads": before + after}
    return attributes | {"dilations": dilations} if max(dilations) > 1 else attributes


@translates("convolution", keeps=HALF)
def _convolution(x: Symbol, weight: Symbol, *args: Any) -> Symbol | None:
    *bias, windows, groups = args
    shape, _ = CONVOLUTION.infer(x, weight, *args)
    return x.then("Conv", weight, *bias, shape=shape, group=groups, **_sliding(windows)) if _has_kernels(x) else None


@translates("conv_transpose", keeps=HALF)
def _conv_transpose(x: Symbol, weight: Symbol, windows: Windows, groups: int, shape: Shape) -> Symbol | None:
    # How far the result goes on past the last window's reach. If negative, it is cropped.
    extras = [
        length - _reach(window, count) for window, count, length in zip(windows, x.shape[2:], shape[2:], strict=True)
    ]
    if not _has_kernels(x) or any(extra >= window.stride for extra, window in zip(extras, windows, strict=True)):
        return None
    cropping = [window._replace(after=max(-extra, 0)) for window, extra in zip(windows, extras, strict=True)]
    added = tuple(max(extra, 0) for extra in extras)
    return x.then("ConvTranspose", weight, shape=shape, group=groups, output_padding=added, **_sliding(cropping))


def _reach(window: Window, count: int) -> int:
    """Where the last of `count` windows ends, counted from the first element."""
    return (count - 1) * window.stride + window.span - window.before


def _extended(x: Symbol, windows: Windows, counts: Shape) -> list[Window]:
    """The windows with `ceil_mode`'s overhang as padding, since opsets differ on what that mode means."""
    rows = zip(windows, counts, x.shape[-len(windows) :], strict=True)
    return [window._replace(after=max(window.after, _reach(window, count) - length)) for window, count, length in rows]


def _pool(op: str, x: Symbol, windows: Windows, counts: Shape, **attributes: Any) -> Any:
    lead, lengths = x.shape[: -len(windows)], x.shape[-len(windows) :]
    batched = (1, *lead)[-2:]
    pooled = reshape(x, (*batched, *lengths)).then(op, shape=(*batched, *counts), **_sliding(windows), **attributes)
    return reshape(pooled, (*lead, *counts))


@translates("max_pool", keeps=HALF)
def _max_pool(x: Symbol, windows: Windows, ceil_mode: bool) -> Any:
    if not _has_kernels(x):
        return None
    counts = slid_shape("max_pool", x.shape, windows, ceil_mode)
    _, codes = MAX_POOL.decompose(x, windows, ceil_mode)
    windows = _extended(x, windows, counts)
    if any(window.after >= window.size for window in windows):  # More than the operator may pad by.
        x, windows = padded(x, windows, counts, -math.inf), [w._replace(before=0, after=0) for w in windows]
    return [_pool("MaxPool", x, windows, counts), codes]


@translates("avg_pool", keeps=HALF)
def _average_pool(x: Symbol, windows: Windows, ceil_mode: bool, count_padding: bool, divisor: int | None) -> Any:
    counts = slid_shape("avg_pool", x.shape, windows, ceil_mode)
    extended = _extended(x, windows, counts)
    count_padding = count_padding and any(window.before or window.after for window in windows)
    if not _has_kernels(x) or divisor or (count_padding and extended != list(windows)):  # An overhang never counts.
        return None
    return _pool("AveragePool", x, extended, counts, count_include_pad=int(count_padding))


@translates("gelu", keeps=HALF)
def _gelu(x: Symbol, approximate: bool) -> Symbol | None:
    if not _has_kernels(x) or not x.builder.has("Gelu"):
        return None
    return x.then("Gelu", approximate="tanh" if approximate else "none")


@translates("silu", keeps=HALF)
def _silu(x: Symbol) -> Any:
    return x * sigmoid(x)


def _parameters(x: Symbol, shape: Shape, *given: Input) -> list[Symbol]:
    return [cast(p, x.dtype) if isinstance(p, Symbol) else full(x, shape, p) for p in given]


@translates("normalize", keeps=HALF)
def _normalize(x: Symbol, eps: Input, weight: Input, bias: Input, dims: Dims, per_channel: bool) -> Any:
    rank = len(x.shape)
    if not _has_kernels(x) or isinstance(eps, Symbol) or not dims or dims != tuple(range(dims[0], rank)):
        return None
    shape = x.shape[1:2] if per_channel else x.shape[dims[0] :]
    parameters = _parameters(x, shape, weight, bias)
    if per_channel:
        return x.then("InstanceNormalization", *parameters, epsilon=float(eps)) if dims[0] == 2 else None
    if not x.builder.has("LayerNormalization"):
        return None
    options: dict[str, Any] = {"axis": dims[0] - rank, "epsilon": float(eps)}
    if all(p.shape == shape for p in parameters):
        return x.then("LayerNormalization", *parameters, **options)
    return x.then("LayerNormalization", full(x, shape, 1), **options) * weight + bias  # As in group norm.


@translates("fixed_normalize", keeps=HALF)
def _fixed_normalize(x: Symbol, eps: Input, *given: Input) -> Symbol | None:
    if (
        not _has_kernels(x)
        or isinstance(eps, Symbol)
        or any(isinstance(p, Symbol) and p.dtype is not x.dtype for p in given)
    ):
        return None
    return x.then("BatchNormalization", *_parameters(x, x.shape[1:2], *given), epsilon=float(eps))


@translates("attention", keeps=HALF)
def _attention(query: Symbol, key: Symbol, value: Symbol, scale: Input, *args: Any) -> Any:
    *given, causal = args
    _, normalisers = ATTENTION.decompose(query, key, value, scale, *args)
    mask = cast(given[0], query.dtype) if given else None
    if causal:
        is_seen = positions(query, key.shape[-2]) <= positions(query, query.shape[-2], 1)
        mask = where(is_seen, mask or full(query, (), 0), -math.inf)
    scores = matmul(query * scale, transpose(key))  # Scaled first, or float16 scores may overflow.
    weights = SOFTMAX(scores + mask if mask else scores, attrs=((len(scores.shape) - 1,),))
    result = matmul(weights, value)
    if given:  # A query that sees no key gets zeros.
        peak = AMAX(mask, attrs=((len(mask.shape) - 1,), True)) if mask and mask.shape else mask
        result = where(eq(peak, -math.inf), 0, result)
    return [result, normalisers]
