"""The images of distributions under transforms."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from brazier._autodiff.modes import no_grad
from brazier._core.shapes import Size
from brazier._tensor.base import TensorOrNumber
from brazier._tensor.pointwise import where
from brazier._tensor.tensor import Tensor
from brazier.distributions import constraints
from brazier.distributions._composite import Independent
from brazier.distributions._location_scale import Normal
from brazier.distributions.distribution import Distribution, Shape
from brazier.distributions.transforms import AbsTransform, ComposeTransform, ExpTransform, Transform
from brazier.distributions.utils import sum_last


class TransformedDistribution(Distribution):
    """The distribution of draws from `base_distribution` after each of `transforms` in turn."""

    def __init__(
        self,
        base_distribution: Distribution,
        transforms: Transform | Sequence[Transform],
        validate_args: bool | None = None,
    ) -> None:
        self.transforms = list(transforms) if isinstance(transforms, Sequence) else [transforms]
        if not all(isinstance(each, Transform) for each in self.transforms):
            raise ValueError(f"TransformedDistribution: give a Transform or a list of them, not {transforms!r}.")
        base, whole = base_distribution, ComposeTransform(self.transforms)
        base_shape, needed = base._extended_shape(), whole.domain.event_dim
        if len(base_shape) < needed:
            raise ValueError(f"{whole} needs {needed} dimensions, but the base's draws are {tuple(base_shape)}.")

        # The transforms' parameters may widen the batch, and their events may take in some of its dimensions.
        shape = whole.forward_shape(base_shape)
        if (widened := tuple(whole.inverse_shape(shape))) != base_shape:
            base = base.expand(widened[: len(widened) - len(base.event_shape)])
        if needed > len(base.event_shape):
            base = Independent(base, needed - len(base.event_shape))
        self.base_dist: Distribution = base
        rank = len(base.batch_shape)
        super().__init__(shape[:rank], shape[rank:], validate_args)

    @property
    def has_rsample(self) -> bool:  # type: ignore[override]
        return self.base_dist.has_rsample

    @property
    def support(self) -> constraints.Constraint:
        if not self.transforms:
            return self.base_dist.support
        image = self.transforms[-1].codomain
        extra = len(self.event_shape) - image.event_dim
        return constraints.independent(image, extra) if extra else image

    @no_grad()
    def sample(self, sample_shape: Shape = ()) -> Tensor:
        return ComposeTransform(self.transforms)(self.base_dist.sample(sample_shape))

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        return ComposeTransform(self.transforms)(self.base_dist.rsample(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        y, rank = self._checked(value), len(self.event_shape)
        stretches = []
        for transform in reversed(self.transforms):
            x = transform.inv(y)
            stretches.append(sum_last(transform.log_abs_det_jacobian(x, y), rank - transform.codomain.event_dim))
            y, rank = x, rank + transform.domain.event_dim - transform.codomain.event_dim
        return self.base_dist.log_prob(y) - sum(stretches)

    def cdf(self, value: Tensor) -> Tensor:
        return self._oriented(self.base_dist.cdf(ComposeTransform(self.transforms).inv(value)))

    def icdf(self, value: Tensor) -> Tensor:
        return ComposeTransform(self.transforms)(self.base_dist.icdf(self._oriented(value)))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.base_dist}, {self.transforms})"

    def _oriented(self, p: Tensor) -> Tensor:
        """A falling map swaps the tails."""
        sign = ComposeTransform(self.transforms).sign
        return sign * p + (1 - sign) / 2

    def _expanded(self, batch_shape: Size) -> dict[str, Any]:
        return {"base_dist": self.base_dist.expand(batch_shape)}


class LogNormal(TransformedDistribution):
    """The exponential of `Normal(loc, scale)`."""

    base_dist: Normal

    def __init__(self, loc: TensorOrNumber, scale: TensorOrNumber, validate_args: bool | None = None) -> None:
        super().__init__(Normal(loc, scale, validate_args), ExpTransform(), validate_args)

    @property
    def loc(self) -> Tensor:
        return self.base_dist.loc

    @property
    def scale(self) -> Tensor:
        return self.base_dist.scale

    @property
    def mean(self) -> Tensor:
        return (self.loc + self.base_dist.variance / 2).exp()

    @property
    def mode(self) -> Tensor:
        return (self.loc - self.base_dist.variance).exp()

    @property
    def variance(self) -> Tensor:
        return self.mean**2 * self.base_dist.variance.expm1()

    def entropy(self) -> Tensor:
        return self.loc + self.base_dist.entropy()


class HalfNormal(TransformedDistribution):
    """The magnitude of `Normal(0, scale)`."""

    support = constraints.nonnegative
    base_dist: Normal

    def __init__(self, scale: TensorOrNumber, validate_args: bool | None = None) -> None:
        super().__init__(Normal(0, scale, validate_args), AbsTransform(), validate_args)

    @property
    def scale(self) -> Tensor:
        return self.base_dist.scale

    @property
    def mean(self) -> Tensor:
        return math.sqrt(2 / math.pi) * self.scale

    @property
    def mode(self) -> Tensor:
        return self.base_dist.loc

    @property
    def variance(self) -> Tensor:
        return (1 - 2 / math.pi) * self.scale**2

    def log_prob(self, value: Tensor) -> Tensor:
        return where(self._checked(value) < 0, -math.inf, self.base_dist.log_prob(value) + math.log(2))

    def cdf(self, value: Tensor) -> Tensor:
        return (self._checked(value) / (math.sqrt(2) * self.scale)).erf()

    def icdf(self, value: Tensor) -> Tensor:
        return math.sqrt(2) * self.scale * value.erfinv()

    def entropy(self) -> Tensor:
        return self.base_dist.entropy() - math.log(2)
