"""Reductions and softmax over the elements where `mask`, which broadcasts to the input, is true.

The other elements change no result and get a gradient of zero, even if they are NaN.
"""

from __future__ import annotations

import math

from brazier import linalg
from brazier._core.dtypes import DType, Number
from brazier._core.errors import DTypeError
from brazier._ops.promotion import require_floating
from brazier._tensor.base import require_tensor
from brazier._tensor.conversion import converted, floating, widened
from brazier._tensor.pointwise import where
from brazier._tensor.reductions import Dims
from brazier._tensor.tensor import Tensor

__all__ = [
    "amax",
    "amin",
    "argmax",
    "argmin",
    "cumprod",
    "cumsum",
    "log_softmax",
    "logaddexp",
    "logsumexp",
    "mean",
    "median",
    "norm",
    "normalize",
    "prod",
    "softmax",
    "softmin",
    "std",
    "sum",
    "var",
]

Mask = Tensor | None


def _kept(x: Tensor, mask: Mask) -> Tensor:
    if mask is None:
        return x.new_ones(x.shape).bool()
    require_tensor("masked", mask)
    return mask.bool().broadcast_to(x.shape)


def _filled(x: Tensor, mask: Mask, neutral: Number) -> Tensor:
    return x if mask is None else where(_kept(x, mask), x, x.new_full((), neutral))


def _lowered(x: Tensor, mask: Mask) -> Tensor:
    return _filled(x, mask, -math.inf if x.is_floating_point() else x.dtype.lowest)


def _raised(x: Tensor, mask: Mask) -> Tensor:
    return _filled(x, mask, math.inf if x.is_floating_point() else x.dtype.highest)


def sum(
    input: Tensor, dim: Dims = None, *, keepdim: bool = False, dtype: DType | None = None, mask: Mask = None
) -> Tensor:
    return _filled(input, mask, 0).sum(dim, keepdim, dtype=dtype)


def prod(
    input: Tensor, dim: Dims = None, *, keepdim: bool = False, dtype: DType | None = None, mask: Mask = None
) -> Tensor:
    return _filled(input, mask, 1).prod(dim, keepdim, dtype=dtype)


def cumsum(input: Tensor, dim: int, *, dtype: DType | None = None, mask: Mask = None) -> Tensor:
    """Unlike `brazier.cumsum`, it keeps a narrow integer dtype."""
    return _filled(input, mask, 0).cumsum(dim).to(dtype or input.dtype)


def cumprod(input: Tensor, dim: int, *, dtype: DType | None = None, mask: Mask = None) -> Tensor:
    return _filled(input, mask, 1).cumprod(dim).to(dtype or input.dtype)


def amax(
    input: Tensor, dim: Dims = None, *, keepdim: bool = False, dtype: DType | None = None, mask: Mask = None
) -> Tensor:
    return converted(_lowered(input, mask).amax(dim, keepdim), dtype)


def amin(
    input: Tensor, dim: Dims = None, *, keepdim: bool = False, dtype: DType | None = None, mask: Mask = None
) -> Tensor:
    return converted(_raised(input, mask).amin(dim, keepdim), dtype)


def argmax(
    input: Tensor, dim: int | None = None, *, keepdim: bool = False, dtype: DType | None = None, mask: Mask = None
) -> Tensor:
    """As in PyTorch, the positions have the dtype of the input unless another is given."""
    return _lowered(input, mask).argmax(dim, keepdim).to(dtype or input.dtype)


def argmin(
    input: Tensor, dim: int | None = None, *, keepdim: bool = False, dtype: DType | None = None, mask: Mask = None
) -> Tensor:
    return _raised(input, mask).argmin(dim, keepdim).to(dtype or input.dtype)


def mean(
    input: Tensor, dim: Dims = None, *, keepdim: bool = False, dtype: DType | None = None, mask: Mask = None
) -> Tensor:
    """NaN where no element is kept."""
    x = converted(input, dtype)
    require_floating("masked.mean", x.real)
    total = sum(widened(x), dim, keepdim=keepdim, mask=mask)
    return converted(total / _kept(x, mask).sum(dim, keepdim), x.dtype)


def median(
    input: Tensor, dim: int = -1, *, keepdim: bool = False, dtype: DType | None = None, mask: Mask = None
) -> Tensor:
    """The lower of two middle values. NaN is skipped, and is the result where no element is kept."""
    x = converted(input, dtype)
    if x.is_floating_point():
        return _filled(x, mask, math.nan).nanmedian(dim, keepdim).values
    counts = _kept(x, mask).sum(dim, keepdim=True)
    if not counts.all():
        raise DTypeError(f"masked.median: a row keeps no element, and {x.dtype} has no NaN. Convert with `.float()`.")
    middle = _raised(x, mask).sort(dim).values.gather(dim, (counts - 1) // 2)
    return middle if keepdim else middle.squeeze(dim)


def _variance(
    x: Tensor, dim: Dims, unbiased: bool | None, correction: float | None, keepdim: bool, mask: Mask
) -> Tensor:
    if unbiased is not None and correction is not None:
        raise ValueError("masked: `unbiased` and `correction` say the same. Give only one.")
    lost = correction if correction is not None else 0 if unbiased is False else 1
    x = _filled(widened(floating(x)), mask, 0)
    centred = _filled(x - mean(x, dim, keepdim=True, mask=mask), mask, 0)
    counts = _kept(x, mask).sum(dim, keepdim).to(x.dtype.real)
    return (centred * centred.conj()).real.sum(dim, keepdim) / (counts - lost).clamp_min(0)


def var(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool | None = None,
    *,
    correction: float | None = None,
    keepdim: bool = False,
    dtype: DType | None = None,
    mask: Mask = None,
) -> Tensor:
    x = floating(converted(input, dtype))
    return converted(_variance(x, dim, unbiased, correction, keepdim, mask), dtype or x.dtype.real)


def std(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool | None = None,
    *,
    correction: float | None = None,
    keepdim: bool = False,
    dtype: DType | None = None,
    mask: Mask = None,
) -> Tensor:
    x = floating(converted(input, dtype))
    return converted(_variance(x, dim, unbiased, correction, keepdim, mask).sqrt(), dtype or x.dtype.real)


def norm(
    input: Tensor,
    ord: float = 2.0,
    dim: Dims = None,
    *,
    keepdim: bool = False,
    dtype: DType | None = None,
    mask: Mask = None,
) -> Tensor:
    neutral = math.inf if ord < 0 else 0
    return linalg.vector_norm(_filled(input, mask, neutral), ord, dim, keepdim, dtype=dtype)


def normalize(
    input: Tensor, ord: float, dim: int, *, eps: float = 1e-12, dtype: DType | None = None, mask: Mask = None
) -> Tensor:
    x = converted(input, dtype)
    return _filled(x, mask, 0) / norm(x, ord, dim, keepdim=True, mask=mask).clamp_min(eps)


def logsumexp(
    input: Tensor, dim: Dims = None, *, keepdim: bool = False, dtype: DType | None = None, mask: Mask = None
) -> Tensor:
    return _lowered(floating(input), mask).logsumexp(dim, keepdim).to(dtype or input.dtype)


def logaddexp(
    input: Tensor, other: Tensor, *, dtype: DType | None = None, input_mask: Mask = None, other_mask: Mask = None
) -> Tensor:
    return (
        _lowered(floating(input), input_mask).logaddexp(_lowered(floating(other), other_mask)).to(dtype or input.dtype)
    )


def softmax(input: Tensor, dim: int, *, dtype: DType | None = None, mask: Mask = None) -> Tensor:
    return _lowered(converted(input, dtype), mask).softmax(dim)


def log_softmax(input: Tensor, dim: int, *, dtype: DType | None = None, mask: Mask = None) -> Tensor:
    return _lowered(converted(input, dtype), mask).log_softmax(dim)


def softmin(input: Tensor, dim: int, *, dtype: DType | None = None, mask: Mask = None) -> Tensor:
    return softmax(-converted(input, dtype), dim, mask=mask)
