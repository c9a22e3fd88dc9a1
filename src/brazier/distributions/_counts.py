"""Distributions of counts: of successes among trials, of failures before one, and of rare events."""

from __future__ import annotations

import math
from collections.abc import Mapping

from brazier._tensor import creation, sampling
from brazier._tensor.base import TensorOrNumber
from brazier._tensor.pointwise import where
from brazier._tensor.tensor import Tensor
from brazier.distributions import _draws, constraints
from brazier.distributions.distribution import Distribution, Shape, require_one
from brazier.distributions.utils import lazy_property, logits_to_probs, probs_to_logits
from brazier.nn.functional import logsigmoid


class _Trials(Distribution):
    """Made of trials whose chance of success is given as `probs` or as `logits`. The other is derived on demand."""

    arg_constraints: Mapping[str, constraints.Constraint] = {
        "probs": constraints.unit_interval,
        "logits": constraints.real,
    }

    def __init__(
        self,
        probs: TensorOrNumber | None = None,
        logits: TensorOrNumber | None = None,
        validate_args: bool | None = None,
    ) -> None:
        name, value = require_one(type(self).__name__, probs=probs, logits=logits)
        self._broadcast(validate_args, **{name: value})

    @lazy_property
    def probs(self) -> Tensor:
        return logits_to_probs(self.logits, is_binary=True)

    @lazy_property
    def logits(self) -> Tensor:
        return probs_to_logits(self.probs, is_binary=True)

    @property
    def param_shape(self) -> Shape:
        return self.batch_shape

    def _log_chance(self, successes: TensorOrNumber, failures: Tensor) -> Tensor:
        """Of one sequence of trials. An outcome that never occurs adds nothing, even if it is impossible."""
        logits = self.logits
        won, lost = logsigmoid(logits), logsigmoid(-logits)
        won, lost = where(won.isinf() & (successes == 0), 0.0, won), where(lost.isinf() & (failures == 0), 0.0, lost)
        return successes * won + failures * lost


class Bernoulli(_Trials):
    """1 with the chance `probs`, and otherwise 0."""

    support = constraints.boolean
    has_enumerate_support = True

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def mode(self) -> Tensor:
        return where(self.probs == 0.5, math.nan, self.probs.detach().round())

    @property
    def variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        return self.probs.detach().expand(self._extended_shape(sample_shape)).bernoulli()

    def log_prob(self, value: Tensor) -> Tensor:
        value = self._checked(value).to(self.logits.dtype)
        return self._log_chance(value, 1 - value)

    def entropy(self) -> Tensor:
        return -self._log_chance(self.probs, 1 - self.probs)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        return self._listed(self.probs.new_tensor([0, 1]), expand)


class Binomial(_Trials):
    """The successes among `total_count` trials. A sample reads the largest count."""

    arg_constraints: Mapping[str, constraints.Constraint] = {
        "total_count": constraints.nonnegative_integer,
        **_Trials.arg_constraints,
    }
    has_enumerate_support = True
    total_count: Tensor

    def __init__(
        self,
        total_count: TensorOrNumber = 1,
        probs: TensorOrNumber | None = None,
        logits: TensorOrNumber | None = None,
        validate_args: bool | None = None,
    ) -> None:
        name, value = require_one("Binomial", probs=probs, logits=logits)
        self._broadcast(validate_args, **{name: value}, total_count=total_count)
        self.total_count = self.total_count.to(getattr(self, name).dtype)

    @property
    def support(self) -> constraints.Constraint:
        return constraints.integer_interval(0, self.total_count)

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.probs

    @property
    def mode(self) -> Tensor:
        return (self.mean + self.probs).floor().minimum(self.total_count)

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.probs)

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        trials = self.total_count.expand(self._extended_shape(sample_shape))
        return _draws.binomial(trials, self.probs).to(trials.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        failures = self.total_count - self._checked(value)
        orders = (self.total_count + 1).lgamma() - (value.to(failures.dtype) + 1).lgamma() - (failures + 1).lgamma()
        return orders + self._log_chance(value, failures)

    def entropy(self) -> Tensor:
        logs = self.log_prob(self.enumerate_support(expand=False))
        return -(logs.exp() * logs).sum(0)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        counts = self.total_count
        if counts.min() != counts.max():
            raise NotImplementedError("Binomial: the values can be listed only if the whole batch has one total_count.")
        return self._listed(creation.arange(int(counts.max()) + 1, dtype=counts.dtype, device=counts.device), expand)


class Geometric(_Trials):
    """The failures before the first success."""

    support = constraints.nonnegative_integer

    @property
    def mean(self) -> Tensor:
        return 1 / self.probs - 1

    @property
    def mode(self) -> Tensor:
        return self.probs.new_zeros(self.batch_shape)

    @property
    def variance(self) -> Tensor:
        return self.mean / self.probs

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        probs = self.probs.detach()
        return (_draws.uniform(self._extended_shape(sample_shape), probs).log() / (-probs).log1p()).floor()

    def log_prob(self, value: Tensor) -> Tensor:
        # By way of logits, a tiny chance would be clamped.
        return self.probs.log() + value * (-where(self._checked(value) == 0, 0.0, self.probs)).log1p()

    def entropy(self) -> Tensor:
        return -self._log_chance(self.probs, 1 - self.probs) / self.probs

    def _validate_parameters(self) -> None:
        super()._validate_parameters()
        if "probs" in vars(self) and not (self.probs > 0).all():
            raise ValueError(f"Geometric: probs must be positive, or no trial ever succeeds, but is {self.probs}.")


class Poisson(Distribution):
    """The count of independent events, of which `rate` are expected."""

    arg_constraints: Mapping[str, constraints.Constraint] = {"rate": constraints.nonnegative}
    support = constraints.nonnegative_integer
    rate: Tensor

    def __init__(self, rate: TensorOrNumber, validate_args: bool | None = None) -> None:
        self._broadcast(validate_args, rate=rate)

    @property
    def mean(self) -> Tensor:
        return self.rate

    @property
    def mode(self) -> Tensor:
        return self.rate.floor()

    @property
    def variance(self) -> Tensor:
        return self.rate

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        return sampling.poisson(self.rate.expand(self._extended_shape(sample_shape)))

    def log_prob(self, value: Tensor) -> Tensor:
        counts = self._checked(value).to(self.rate.dtype)
        return counts.xlogy(self.rate) - (counts + 1).lgamma() - self.rate
