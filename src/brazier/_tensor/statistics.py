"""Statistics and distances that are made of the reductions."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NamedTuple

from brazier._core.dtypes import DType
from brazier._core.errors import ShapeError
from brazier._core.shapes import wrap_dim
from brazier._ops.elementwise import where
from brazier._ops.promotion import require_floating, require_same_dtype
from brazier._tensor import reductions
from brazier._tensor.autocasting import exempt
from brazier._tensor.conversion import converted, floating, widened
from brazier._tensor.keywords import common_keywords
from brazier._tensor.reductions import Dims

if TYPE_CHECKING:
    from brazier._tensor.tensor import Tensor


class MinAndMax(NamedTuple):
    min: Tensor
    max: Tensor


@common_keywords
def aminmax(input: Tensor, *, dim: int | None = None, keepdim: bool = False) -> MinAndMax:
    return MinAndMax(input.amin(dim, keepdim), input.amax(dim, keepdim))


@common_keywords
def count_nonzero(input: Tensor, dim: Dims = None) -> Tensor:
    return input.bool().sum(dim)


@common_keywords
def nansum(input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None) -> Tensor:
    return where(input.isnan(), False, input).sum(dim, keepdim, dtype=dtype)


@common_keywords
def nanmean(input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None) -> Tensor:
    x = converted(input, dtype)
    require_floating("nanmean", x.real)
    return converted(nansum(widened(x), dim, keepdim) / (~x.isnan()).sum(dim, keepdim), x.dtype)


@common_keywords
def var_mean(
    input: Tensor, dim: Dims = None, unbiased: bool | None = None, keepdim: bool = False, **correction: Any
) -> tuple[Tensor, Tensor]:
    """It takes the arguments of `var`."""
    variance = reductions.var(input, dim, unbiased, keepdim, **correction)
    return variance, input.mean(None if isinstance(dim, bool) else dim, keepdim)


@common_keywords
def std_mean(
    input: Tensor, dim: Dims = None, unbiased: bool | None = None, keepdim: bool = False, **correction: Any
) -> tuple[Tensor, Tensor]:
    """It takes the arguments of `std`."""
    deviation = reductions.std(input, dim, unbiased, keepdim, **correction)
    return deviation, input.mean(None if isinstance(dim, bool) else dim, keepdim)


def cov(
    input: Tensor, *, correction: int = 1, fweights: Tensor | None = None, aweights: Tensor | None = None
) -> Tensor:
    """The covariance of rows. `fweights` says how often each column was seen, and `aweights` how much it matters."""
    if input.ndim > 2:
        raise ShapeError(f"cov: {tuple(input.shape)} needs a row for each variable and a column for each observation.")
    x = floating(input if input.ndim == 2 else input.view(1, input.numel()))
    rows = widened(x)
    weights = rows.real.new_ones(rows.shape[1])
    for given in (fweights, aweights):
        if given is not None:
            if given.numel() != len(weights) or given.ndim > 1:
                raise ShapeError(f"cov: {len(weights)} observations need as many weights, not {tuple(given.shape)}.")
            weights = weights * given.to(weights.dtype)
    total = weights.sum()
    lost = correction if aweights is None else correction * (weights * aweights.to(weights.dtype)).sum() / total
    centred = rows - (rows * weights).sum(1, keepdim=True) / total
    return converted(centred @ (centred * weights).mH / (total - lost).clamp_min(0), x.dtype).squeeze()


def corrcoef(input: Tensor) -> Tensor:
    """The correlation of rows."""
    covariance = cov(input)
    if not covariance.shape:
        return covariance / covariance
    deviations = covariance.diagonal().real.sqrt()
    result = covariance / deviations.unsqueeze(1) / deviations
    return result if result.dtype.is_complex else result.clamp(-1, 1)


def vector_norm(x: Tensor, order: float, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """The p-norm, in the real dtype that sums are kept in. Where it or an element is zero, so is the gradient."""
    x = x.abs() if x.dtype.is_complex else widened(x)
    if order == 0:
        return where(x == 0, x, 1).sign().sum(dim, keepdim)  # Unlike a comparison, this stays on the tape.
    if order == 1 or (order > 0 and not x.numel()):
        return x.abs().sum(dim, keepdim)
    if math.isinf(order):
        return x.abs().amax(dim, keepdim) if order > 0 else x.abs().amin(dim, keepdim)
    # The selections stop the infinite slope that a power below 1 has at zero.
    powers = x * x if order == 2 else (x if order > 1 else where(x == 0, 0, x)).abs() ** order
    total = powers.sum(dim, keepdim)
    if total.requires_grad and order > 0:
        return where(total == 0, 0, where(total == 0, 1, total) ** (1 / order))
    return total ** (1 / order)


def dist(input: Tensor, other: Tensor, p: float = 2) -> Tensor:
    """The p-norm of the difference."""
    gap = input - other
    require_floating("dist", gap.real)
    return converted(vector_norm(gap, p), gap.dtype.real)


_MODES = ("use_mm_for_euclid_dist_if_necessary", "use_mm_for_euclid_dist", "donot_use_mm_for_euclid_dist")
#: With more rows than this, PyTorch too trades some digits for the speed of a matrix product.
_FEW_ROWS = 25


@exempt()
def cdist(x1: Tensor, x2: Tensor, p: float = 2.0, compute_mode: str = _MODES[0]) -> Tensor:
    """The distance from each row of `x1` (..., m, d) to each row of `x2` (..., n, d)."""
    require_floating("cdist", x1)
    dtype = require_same_dtype("cdist", x1=x1, x2=x2)
    if min(x1.ndim, x2.ndim) < 2 or x1.shape[-1] != x2.shape[-1]:
        raise ShapeError(f"cdist: {tuple(x1.shape)} and {tuple(x2.shape)} must be matrices with as many columns.")
    if p < 0 or compute_mode not in _MODES:
        raise ValueError(f"cdist: p cannot be negative, and compute_mode must be one of {_MODES}.")
    a, b = widened(x1), widened(x2)
    is_large = max(a.shape[-2], b.shape[-2]) > _FEW_ROWS
    if p != 2 or compute_mode == _MODES[2] or (compute_mode == _MODES[0] and not is_large):
        return converted(vector_norm(a.unsqueeze(-2) - b.unsqueeze(-3), p, -1), dtype)
    squares = (a * a).sum(-1, keepdim=True) + (b * b).sum(-1).unsqueeze(-2) - 2 * (a @ b.mT)
    return converted(where(squares <= 0, 0, squares).sqrt(), dtype)


@common_keywords
def renorm(input: Tensor, p: float, dim: int, maxnorm: float) -> Tensor:
    """Each slice along `dim`, scaled down if its p-norm is above `maxnorm`."""
    require_floating("renorm", input.real)
    if input.ndim < 2 or p <= 0 or maxnorm < 0:
        raise ValueError(f"renorm: {tuple(input.shape)} needs two dimensions, p > 0 and maxnorm >= 0.")
    dim = wrap_dim("renorm", dim, input.ndim)
    norms = vector_norm(input.movedim(dim, 0).flatten(1), p, 1)
    scales = where(norms > maxnorm, maxnorm / (norms + 1e-7), 1)
    return converted(input * scales.view(len(scales), *[1] * (input.ndim - dim - 1)), input.dtype)
