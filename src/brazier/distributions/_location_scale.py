"""Distributions that shift and scale a standard one."""

from __future__ import annotations

import math
from collections.abc import Mapping

from brazier._tensor.base import TensorOrNumber
from brazier._tensor.pointwise import where
from brazier._tensor.tensor import Tensor
from brazier.distributions import _draws, constraints
from brazier.distributions.distribution import Distribution, Shape
from brazier.distributions.utils import log_beta

HALF_LOG_TAU = math.log(math.tau) / 2
EULER = 0.5772156649015329


class _LocationScale(Distribution):
    """`loc + scale * z`. A subclass describes `z`, whose mode is 0."""

    arg_constraints: Mapping[str, constraints.Constraint] = {"loc": constraints.real, "scale": constraints.positive}
    support = constraints.real
    has_rsample = True
    loc: Tensor
    scale: Tensor

    def __init__(self, loc: TensorOrNumber, scale: TensorOrNumber, validate_args: bool | None = None) -> None:
        self._broadcast(validate_args, loc=loc, scale=scale)

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        return self.loc + self.scale * self._draw(self._extended_shape(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        return self._log_density((self._checked(value) - self.loc) / self.scale) - self.scale.log()

    def cdf(self, value: Tensor) -> Tensor:
        return self._cdf((self._checked(value) - self.loc) / self.scale)

    def icdf(self, value: Tensor) -> Tensor:
        return self.loc + self.scale * self._quantile(value)

    def _draw(self, shape: Shape) -> Tensor:
        return self._quantile(_draws.uniform(shape, self.scale))

    def _log_density(self, z: Tensor) -> Tensor:
        raise self._lacks("log_prob")

    def _cdf(self, z: Tensor) -> Tensor:
        raise self._lacks("cdf")

    def _quantile(self, p: Tensor) -> Tensor:
        raise self._lacks("icdf")


class Normal(_LocationScale):
    """The Gaussian with the mean `loc` and the standard deviation `scale`."""

    @property
    def stddev(self) -> Tensor:
        return self.scale

    @property
    def variance(self) -> Tensor:
        return self.scale**2

    def entropy(self) -> Tensor:
        return self.scale.log() + (0.5 + HALF_LOG_TAU)

    def _draw(self, shape: Shape) -> Tensor:
        return _draws.normal(shape, self.scale)

    def _log_density(self, z: Tensor) -> Tensor:
        return -0.5 * z * z - HALF_LOG_TAU

    def _cdf(self, z: Tensor) -> Tensor:
        return (z * -math.sqrt(0.5)).erfc() / 2

    def _quantile(self, p: Tensor) -> Tensor:
        return math.sqrt(2) * (2 * p - 1).erfinv()


class Laplace(_LocationScale):
    """The density falls as `exp(-|x - loc| / scale)`."""

    @property
    def variance(self) -> Tensor:
        return 2 * self.scale**2

    def entropy(self) -> Tensor:
        return (2 * self.scale).log() + 1

    def _log_density(self, z: Tensor) -> Tensor:
        return -z.abs() - math.log(2)

    def _cdf(self, z: Tensor) -> Tensor:
        return (1 - z.sign() * (-z.abs()).expm1()) / 2

    def _quantile(self, p: Tensor) -> Tensor:
        return where(p < 0.5, 1.0, -1.0) * (2 * where(p < 0.5, p, 1 - p)).log()


class Cauchy(_LocationScale):
    """The median is `loc`, and the quartiles lie `scale` from it. It has no mean."""

    @property
    def mean(self) -> Tensor:
        return self.scale.new_full(self.batch_shape, math.nan)

    @property
    def variance(self) -> Tensor:
        return self.scale.new_full(self.batch_shape, math.inf)

    def entropy(self) -> Tensor:
        return (4 * math.pi * self.scale).log()

    def _log_density(self, z: Tensor) -> Tensor:
        return -(z * z).log1p() - math.log(math.pi)

    def _cdf(self, z: Tensor) -> Tensor:
        return 0.5 + z.atan() / math.pi

    def _quantile(self, p: Tensor) -> Tensor:
        return ((p - 0.5) * math.pi).tan()


class Gumbel(_LocationScale):
    """The limit of maxima, whose standard form has the cdf `exp(-exp(-z))`."""

    @property
    def mean(self) -> Tensor:
        return self.loc + EULER * self.scale

    @property
    def variance(self) -> Tensor:
        return (math.pi * self.scale) ** 2 / 6

    def entropy(self) -> Tensor:
        return self.scale.log() + (EULER + 1)

    def _log_density(self, z: Tensor) -> Tensor:
        return -z - (-z).exp()

    def _cdf(self, z: Tensor) -> Tensor:
        return (-(-z).exp()).exp()

    def _quantile(self, p: Tensor) -> Tensor:
        return -(-p.log()).log()


class StudentT(_LocationScale):
    """Student's t with `df` degrees of freedom."""

    arg_constraints: Mapping[str, constraints.Constraint] = {
        "df": constraints.positive,
        **_LocationScale.arg_constraints,
    }
    df: Tensor

    def __init__(
        self,
        df: TensorOrNumber,
        loc: TensorOrNumber = 0.0,
        scale: TensorOrNumber = 1.0,
        validate_args: bool | None = None,
    ) -> None:
        self._broadcast(validate_args, df=df, loc=loc, scale=scale)

    @property
    def mean(self) -> Tensor:
        return where(self.df > 1, self.loc, math.nan)

    @property
    def variance(self) -> Tensor:
        df = where(self.df > 2, self.df, 3.0)  # The branch that is not taken must not put NaN in the gradient.
        return where(self.df > 2, self.scale**2 * df / (df - 2), where(self.df > 1, math.inf, math.nan))

    def entropy(self) -> Tensor:
        half = self.df / 2
        return self.scale.log() + (half + 0.5) * ((half + 0.5).digamma() - half.digamma()) + self._log_normalizer()

    def _log_normalizer(self) -> Tensor:
        return self.df.log() / 2 + log_beta(self.df / 2, self.df.new_full((), 0.5))

    def _draw(self, shape: Shape) -> Tensor:
        half = (self.df / 2).expand(shape)
        return _draws.normal(shape, half) * ((half.log() - _draws.log_gamma(half)) / 2).exp().to(half.dtype)

    def _log_density(self, z: Tensor) -> Tensor:
        return -(self.df + 1) / 2 * (z * z / self.df).log1p() - self._log_normalizer()


class Uniform(Distribution):
    """Even from `low` up to but without `high`."""

    has_rsample = True
    low: Tensor
    high: Tensor

    def __init__(self, low: TensorOrNumber, high: TensorOrNumber, validate_args: bool | None = None) -> None:
        self._broadcast(validate_args, low=low, high=high)

    @property
    def arg_constraints(self) -> Mapping[str, constraints.Constraint]:  # type: ignore[override]
        return {"low": constraints.less_than(self.high), "high": constraints.greater_than(self.low)}

    @property
    def support(self) -> constraints.Constraint:
        return constraints.interval(self.low, self.high)

    @property
    def mean(self) -> Tensor:
        return (self.low + self.high) / 2

    @property
    def mode(self) -> Tensor:
        return self.high * math.nan

    @property
    def variance(self) -> Tensor:
        return (self.high - self.low) ** 2 / 12

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        return self.icdf(_draws.uniform(self._extended_shape(sample_shape), self.low))

    def log_prob(self, value: Tensor) -> Tensor:
        is_inside = constraints.half_open_interval(self.low, self.high).check(self._checked(value))
        return where(is_inside, 0.0, -math.inf).to(self.low.dtype) - self.entropy()

    def cdf(self, value: Tensor) -> Tensor:
        return ((self._checked(value) - self.low) / (self.high - self.low)).clamp(0, 1)

    def icdf(self, value: Tensor) -> Tensor:
        return self.low + (self.high - self.low) * value

    def entropy(self) -> Tensor:
        return (self.high - self.low).log()
