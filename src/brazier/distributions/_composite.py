"""Distributions that regroup or mix the batch of another."""

from __future__ import annotations

from typing import Any

from brazier._autodiff.modes import no_grad
from brazier._core.shapes import Size, broadcast_shapes
from brazier._tensor.tensor import Tensor
from brazier.distributions import constraints
from brazier.distributions._categories import Categorical
from brazier.distributions.distribution import Distribution, Shape
from brazier.distributions.utils import sum_last


class Independent(Distribution):
    """Counts the last `reinterpreted_batch_ndims` dimensions of a batch as one event, so `log_prob` sums over them."""

    def __init__(
        self, base_distribution: Distribution, reinterpreted_batch_ndims: int, validate_args: bool | None = None
    ) -> None:
        batch = base_distribution.batch_shape
        if not 0 <= reinterpreted_batch_ndims <= len(batch):
            raise ValueError(f"Independent: a batch of {tuple(batch)} has no {reinterpreted_batch_ndims} dimensions.")
        self.base_dist, self.reinterpreted_batch_ndims = base_distribution, reinterpreted_batch_ndims
        self.has_rsample = base_distribution.has_rsample
        self.has_enumerate_support = base_distribution.has_enumerate_support and not reinterpreted_batch_ndims
        kept = len(batch) - reinterpreted_batch_ndims
        super().__init__(batch[:kept], batch[kept:] + base_distribution.event_shape, validate_args)

    @property
    def support(self) -> constraints.Constraint:
        return constraints.independent(self.base_dist.support, self.reinterpreted_batch_ndims)

    @property
    def mean(self) -> Tensor:
        return self.base_dist.mean

    @property
    def mode(self) -> Tensor:
        return self.base_dist.mode

    @property
    def variance(self) -> Tensor:
        return self.base_dist.variance

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        return self.base_dist.sample(sample_shape)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        return self.base_dist.rsample(sample_shape)

    def log_prob(self, value: Tensor) -> Tensor:
        return sum_last(self.base_dist.log_prob(value), self.reinterpreted_batch_ndims)

    def entropy(self) -> Tensor:
        return sum_last(self.base_dist.entropy(), self.reinterpreted_batch_ndims)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        if self.reinterpreted_batch_ndims:
            raise self._lacks("enumerate_support")
        return self.base_dist.enumerate_support(expand)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.base_dist}, {self.reinterpreted_batch_ndims})"

    def _expanded(self, batch_shape: Size) -> dict[str, Any]:
        return {"base_dist": self.base_dist.expand(batch_shape + self.event_shape[: self.reinterpreted_batch_ndims])}


class _InEveryComponent(constraints.Constraint):
    """The support of a mixture, from that of its batch of components."""

    def __init__(self, base_constraint: constraints.Constraint) -> None:
        self.base_constraint = base_constraint
        self.is_discrete, self.event_dim = base_constraint.is_discrete, base_constraint.event_dim

    def check(self, value: Tensor) -> Tensor:
        return self.base_constraint.check(value.unsqueeze(-1 - self.event_dim)).all(-1)

    def __repr__(self) -> str:
        return repr(self.base_constraint)


class MixtureSameFamily(Distribution):
    """`mixture_distribution` chooses a component along the last batch dimension of `component_distribution`."""

    def __init__(
        self, mixture_distribution: Categorical, component_distribution: Distribution, validate_args: bool | None = None
    ) -> None:
        if not isinstance(mixture_distribution, Categorical) or not isinstance(component_distribution, Distribution):
            raise ValueError("MixtureSameFamily: give a Categorical, and then a distribution of components.")
        weights, components = mixture_distribution.param_shape, component_distribution.batch_shape
        pairs = zip(weights[::-1], components[::-1], strict=False)
        if weights[-1:] != components[-1:] or any(1 not in pair and pair[0] != pair[1] for pair in pairs):
            raise ValueError(
                f"MixtureSameFamily: weights of {tuple(weights)} do not fit a batch of {tuple(components)} components."
            )
        self.mixture_distribution, self.component_distribution = mixture_distribution, component_distribution
        batch_shape = broadcast_shapes("MixtureSameFamily", mixture_distribution.batch_shape, components[:-1])
        super().__init__(batch_shape, component_distribution.event_shape, validate_args)
        self._axis = -1 - len(self.event_shape)

    @property
    def support(self) -> constraints.Constraint:
        return _InEveryComponent(self.component_distribution.support)

    @property
    def mean(self) -> Tensor:
        return self._average(self.component_distribution.mean)

    @property
    def variance(self) -> Tensor:
        components = self.component_distribution
        return self._average(components.variance + (components.mean - self.mean.unsqueeze(self._axis)) ** 2)

    @no_grad()
    def sample(self, sample_shape: Shape = ()) -> Tensor:
        full = self.expand(self.batch_shape)  # So that members of the batch that share parameters draw separately.
        chosen, draws = full.mixture_distribution.sample(sample_shape), full.component_distribution.sample(sample_shape)
        return draws.take_along_dim(chosen.reshape(*chosen.shape, *[1] * -self._axis), self._axis).squeeze(self._axis)

    def log_prob(self, value: Tensor) -> Tensor:
        each = self.component_distribution.log_prob(self._checked(value).unsqueeze(self._axis))
        return (each + self.mixture_distribution.logits.log_softmax(-1)).logsumexp(-1)

    def cdf(self, value: Tensor) -> Tensor:
        return (self.component_distribution.cdf(value.unsqueeze(self._axis)) * self.mixture_distribution.probs).sum(-1)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.mixture_distribution}, {self.component_distribution})"

    def _average(self, values: Tensor) -> Tensor:
        weights = self.mixture_distribution.probs
        return (weights.reshape(*weights.shape, *[1] * len(self.event_shape)) * values).sum(self._axis)

    def _expanded(self, batch_shape: Size) -> dict[str, Any]:
        components = self.component_distribution
        return {
            "mixture_distribution": self.mixture_distribution.expand(batch_shape),
            "component_distribution": components.expand(batch_shape + components.batch_shape[-1:]),
        }
