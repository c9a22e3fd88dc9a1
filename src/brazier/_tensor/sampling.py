"""More distributions, made from the uniform and normal draws of `random`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from brazier._backends.registry import DeviceLike
from brazier._core import dtypes
from brazier._core.dtypes import DType
from brazier._core.errors import ShapeError
from brazier._core.shapes import broadcast_shapes
from brazier._ops.elementwise import where
from brazier._ops.promotion import require_floating
from brazier._tensor import creation, random
from brazier._tensor.base import TensorBase, TensorOrNumber
from brazier._tensor.conversion import as_dtype, converted
from brazier._tensor.keywords import common_keywords
from brazier._tensor.random import Generator

if TYPE_CHECKING:
    from brazier._tensor.tensor import Tensor


@common_keywords
def randperm(
    n: int,
    *,
    generator: Generator | None = None,
    dtype: DType | None = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """The whole numbers below `n` in a random order."""
    if n < 0 or (dtype is not None and n - 1 > as_dtype(dtype).highest):
        raise ShapeError(f"randperm: n must not be negative, and must fit the dtype, but is {n}.")
    keys = (generator or random.default_generator)._bits(creation.shape_from((n,)), device)
    return creation.finished(keys.argsort(), dtype, requires_grad)


def randint_like(input: Tensor, *bounds: int, **options: Any) -> Tensor:
    """`randint_like(input, [low,] high)`."""
    return random.randint(*bounds, size=input.shape, **creation.like(input, **options))


@common_keywords
def normal(
    mean: TensorOrNumber = 0.0, std: TensorOrNumber = 1.0, size: Sequence[int] | None = None, **options: Any
) -> Tensor:
    """Normal numbers, in the shape of the tensors among `mean` and `std`, or else in `size`. No gradient passes."""
    tensors: list[Any] = [x for x in (mean, std) if isinstance(x, TensorBase)]
    if bool(tensors) == (size is not None):
        raise TypeError("normal: give a tensor as `mean` or `std`, or two numbers and a `size`.")
    if not isinstance(std, TensorBase) and std < 0:
        raise ValueError(f"normal: std cannot be negative, but is {std}.")
    if tensors:
        size, options = broadcast_shapes("normal", *[x.shape for x in tensors]), creation.like(tensors[0], **options)
    requires_grad = options.pop("requires_grad", False)
    return creation.finished((random.randn(size, **options) * std + mean).detach(), None, requires_grad)


def _open_uniform(x: Tensor, generator: Generator | None, dtype: DType | None = None) -> Tensor:
    """Draws for `x` that are neither 0 nor 1, so that their logarithms are finite and not zero."""
    dtype = dtype or (x.dtype.widened if x.dtype.is_floating_point else x.device._widest_float)
    return random.rand_like(x, dtype=dtype, generator=generator).clamp_min(dtypes.finfo(dtype).eps / 4)


def _require_positive(op: str, **parameters: float) -> None:
    for name, value in parameters.items():
        if not value > 0:
            raise ValueError(f"{op}: {name} must be positive, but is {value}.")


def exponential_(self: Tensor, lambd: float = 1.0, *, generator: Generator | None = None) -> Tensor:
    require_floating("exponential_", self)
    _require_positive("exponential_", lambd=lambd)
    return self.copy_(_open_uniform(self, generator).log() / -lambd)


def cauchy_(self: Tensor, median: float = 0.0, sigma: float = 1.0, *, generator: Generator | None = None) -> Tensor:
    require_floating("cauchy_", self)
    _require_positive("cauchy_", sigma=sigma)
    return self.copy_(median + sigma * (math.pi * (_open_uniform(self, generator) - 0.5)).tan())


def log_normal_(self: Tensor, mean: float = 1.0, std: float = 2.0, *, generator: Generator | None = None) -> Tensor:
    """`mean` and `std` are those of the logarithm."""
    require_floating("log_normal_", self)
    _require_positive("log_normal_", std=std)
    return self.copy_((random.randn_like(self, dtype=self.dtype.widened, generator=generator) * std + mean).exp())


def geometric_(self: Tensor, p: float, *, generator: Generator | None = None) -> Tensor:
    """The number of trials up to the first success, which has the probability `p`."""
    if not 0 < p < 1:
        raise ValueError(f"geometric_: p must lie between 0 and 1, but is {p}.")
    return self.copy_((_open_uniform(self, generator).log() / math.log1p(-p)).ceil())


def random_(self: Tensor, *bounds: int | None, to: int | None = None, generator: Generator | None = None) -> Tensor:
    """`random_([[from,] to])`: whole numbers, by default from 0 to the largest below which the dtype has them all."""
    low, high = (0, 0, *bounds, *[to] * (to is not None))[-2:] if bounds or to is not None else (0, None)
    if high is None:
        high = 1 + int(2 / dtypes.finfo(self.dtype).eps if self.dtype.is_floating_point else self.dtype.highest)
    return self.copy_(random.randint(low, high, self.shape, dtype=self.dtype, device=self.device, generator=generator))


def poisson(input: Tensor, generator: Generator | None = None) -> Tensor:
    """Counts with the rates in `input`. A rate that is negative or not finite gives NaN."""
    require_floating("poisson", input)
    rate = input.detach()._widest()
    level, deviation = _open_uniform(rate, generator), rate.sqrt()
    # The count is the first whose cumulative probability reaches `level`. Its normal approximation, corrected for
    # skew, lies so near that only the neighbours need testing.
    z = (2 * level - 1).erfinv() * math.sqrt(2)
    first = ((rate + deviation * z + (z * z - 1) / 6).round() - 8).clamp_min(0)
    counts, rates = first.unsqueeze(-1) + creation.arange(12, device=rate.device), rate.unsqueeze(-1)
    chances = (counts.xlogy(rates) - rates - (counts + 1).lgamma()).exp()
    result = first + (chances.cumsum(-1) < (level - first.igammac(rate)).unsqueeze(-1)).sum(-1)
    return converted(where(rate == 0, 0, where(rate.isfinite(), result, math.nan)), input.dtype)
