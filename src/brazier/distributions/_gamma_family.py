"""The gamma distribution, its special cases, and the shares that gamma draws have in their sum."""

from __future__ import annotations

from collections.abc import Mapping

from brazier._core.dtypes import finfo
from brazier._tensor.base import TensorOrNumber
from brazier._tensor.pointwise import where
from brazier._tensor.shaping import stack
from brazier._tensor.tensor import Tensor
from brazier.distributions import _draws, constraints
from brazier.distributions.distribution import Distribution, Shape
from brazier.distributions.utils import log_beta
from brazier.nn.functional import one_hot


def _strictly_inside(shares: Tensor, like: Tensor) -> Tensor:
    """Shares in the dtype of `like`, kept from rounding to 0 or 1, where a log-density may be infinite."""
    limits = finfo(like.dtype)
    return shares.to(like.dtype).clamp(limits.tiny, 1 - limits.eps / 2)


class Exponential(Distribution):
    """The wait for an event that happens `rate` times in a unit of time."""

    arg_constraints: Mapping[str, constraints.Constraint] = {"rate": constraints.positive}
    support = constraints.nonnegative
    has_rsample = True
    rate: Tensor

    def __init__(self, rate: TensorOrNumber, validate_args: bool | None = None) -> None:
        self._broadcast(validate_args, rate=rate)

    @property
    def mean(self) -> Tensor:
        return 1 / self.rate

    @property
    def mode(self) -> Tensor:
        return self.rate.new_zeros(self.batch_shape)

    @property
    def variance(self) -> Tensor:
        return self.mean**2

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        return self.icdf(_draws.uniform(self._extended_shape(sample_shape), self.rate))

    def log_prob(self, value: Tensor) -> Tensor:
        return self.rate.log() - self._checked(value) * self.rate

    def cdf(self, value: Tensor) -> Tensor:
        return -(self._checked(value) * -self.rate).expm1()

    def icdf(self, value: Tensor) -> Tensor:
        return (-value).log1p() / -self.rate

    def entropy(self) -> Tensor:
        return 1 - self.rate.log()


class Gamma(Distribution):
    """The density is proportional to `x ** (concentration - 1) * exp(-rate * x)`."""

    arg_constraints: Mapping[str, constraints.Constraint] = {
        "concentration": constraints.positive,
        "rate": constraints.positive,
    }
    support = constraints.nonnegative
    has_rsample = True
    concentration: Tensor
    rate: Tensor

    def __init__(self, concentration: TensorOrNumber, rate: TensorOrNumber, validate_args: bool | None = None) -> None:
        self._broadcast(validate_args, concentration=concentration, rate=rate)

    @property
    def mean(self) -> Tensor:
        return self.concentration / self.rate

    @property
    def mode(self) -> Tensor:
        return (self.concentration - 1).clamp_min(0) / self.rate

    @property
    def variance(self) -> Tensor:
        return self.mean / self.rate

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        draws = _draws.log_gamma(self.concentration.expand(self._extended_shape(sample_shape))).exp()
        return (draws / self.rate).to(self.rate.dtype).clamp_min(finfo(self.rate.dtype).tiny)

    def log_prob(self, value: Tensor | float) -> Tensor:
        x = self._checked(value if isinstance(value, Tensor) else self.rate.new_tensor(value))
        shape = self.concentration
        return (shape - 1).xlogy(x) - self.rate * x + shape * self.rate.log() - shape.lgamma()

    def cdf(self, value: Tensor) -> Tensor:
        return self.concentration.igamma(self._checked(value) * self.rate)

    def entropy(self) -> Tensor:
        shape = self.concentration
        return shape + shape.lgamma() - (shape - 1) * shape.digamma() - self.rate.log()


class Chi2(Gamma):
    """The sum of the squares of `df` standard normal draws."""

    def __init__(self, df: TensorOrNumber, validate_args: bool | None = None) -> None:
        super().__init__(df / 2, 0.5, validate_args)

    @property
    def df(self) -> Tensor:
        return 2 * self.concentration


class Beta(Distribution):
    """The density is proportional to `x ** (concentration1 - 1) * (1 - x) ** (concentration0 - 1)`."""

    arg_constraints: Mapping[str, constraints.Constraint] = {
        "concentration1": constraints.positive,
        "concentration0": constraints.positive,
    }
    support = constraints.unit_interval
    has_rsample = True
    concentration1: Tensor
    concentration0: Tensor

    def __init__(
        self, concentration1: TensorOrNumber, concentration0: TensorOrNumber, validate_args: bool | None = None
    ) -> None:
        self._broadcast(validate_args, concentration1=concentration1, concentration0=concentration0)

    @property
    def mean(self) -> Tensor:
        return self.concentration1 / (self.concentration1 + self.concentration0)

    @property
    def mode(self) -> Tensor:
        return self._shares().mode[..., 0]

    @property
    def variance(self) -> Tensor:
        return self._shares().variance[..., 0]

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        return self._shares().rsample(sample_shape)[..., 0]

    def log_prob(self, value: Tensor) -> Tensor:
        a, b = self.concentration1, self.concentration0
        return (a - 1).xlogy(self._checked(value)) + (b - 1).xlogy(1 - value) - log_beta(a, b)

    def entropy(self) -> Tensor:
        return self._shares().entropy()

    def _shares(self) -> Dirichlet:
        """The distribution of `(x, 1 - x)`."""
        return Dirichlet(stack([self.concentration1, self.concentration0], -1), validate_args=False)


class Dirichlet(Distribution):
    """Shares that add up to 1 along the last dimension."""

    arg_constraints: Mapping[str, constraints.Constraint] = {
        "concentration": constraints.independent(constraints.positive, 1)
    }
    support = constraints.simplex
    has_rsample = True

    def __init__(self, concentration: Tensor, validate_args: bool | None = None) -> None:
        if not concentration.ndim:
            raise ValueError("Dirichlet: concentration needs a dimension for the shares.")
        self.concentration = concentration
        super().__init__(concentration.shape[:-1], concentration.shape[-1:], validate_args)

    @property
    def mean(self) -> Tensor:
        return self.concentration / self.concentration.sum(-1, keepdim=True)

    @property
    def mode(self) -> Tensor:
        """If every concentration is below 1, the density peaks at each corner, and this is the likeliest."""
        excess = (self.concentration - 1).clamp_min(0)
        corner = one_hot(self.concentration.argmax(-1), self.event_shape[0])
        return where((self.concentration < 1).all(-1, keepdim=True), corner, excess / excess.sum(-1, keepdim=True))

    @property
    def variance(self) -> Tensor:
        total = self.concentration.sum(-1, keepdim=True)
        return self.mean * (total - self.concentration) / (total * (total + 1))

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        logs = _draws.log_gamma(self.concentration.expand(self._extended_shape(sample_shape)))
        return _strictly_inside(logs.softmax(-1), self.concentration)

    def log_prob(self, value: Tensor) -> Tensor:
        return (self.concentration - 1).xlogy(self._checked(value)).sum(-1) - self._log_normalizer()

    def entropy(self) -> Tensor:
        return self._log_normalizer() - ((self.concentration - 1) * self._mean_log()).sum(-1)

    def _log_normalizer(self) -> Tensor:
        return self.concentration.lgamma().sum(-1) - self.concentration.sum(-1).lgamma()

    def _mean_log(self) -> Tensor:
        """The expected logarithm of each share."""
        return self.concentration.digamma() - self.concentration.sum(-1, keepdim=True).digamma()
