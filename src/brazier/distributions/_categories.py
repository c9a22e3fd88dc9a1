"""Choices among the categories along the last dimension: as an index, as a one-hot vector, or counted."""

from __future__ import annotations

import math
from collections.abc import Mapping

from brazier._core.dtypes import finfo
from brazier._tensor import creation, random
from brazier._tensor.pointwise import where
from brazier._tensor.shaping import broadcast_tensors
from brazier._tensor.sorting import searchsorted
from brazier._tensor.tensor import Tensor
from brazier.distributions import constraints
from brazier.distributions._counts import Binomial
from brazier.distributions.distribution import Distribution, Shape, require_one
from brazier.distributions.utils import lazy_property, logits_to_probs, probs_to_logits
from brazier.nn.functional import one_hot


class _Choice(Distribution):
    """The chances are given as `probs` or as `logits`, and normalised. The other is derived on demand."""

    arg_constraints: Mapping[str, constraints.Constraint] = {
        "probs": constraints.simplex,
        "logits": constraints.real_vector,
    }
    _gives_vectors = True

    def __init__(
        self, probs: Tensor | None = None, logits: Tensor | None = None, validate_args: bool | None = None
    ) -> None:
        name, given = require_one(type(self).__name__, probs=probs, logits=logits)
        if not isinstance(given, Tensor) or not given.ndim:
            raise ValueError(f"{type(self).__name__}: {name} must be a tensor with a dimension for the categories.")
        if probs is None:
            self.logits = given - given.logsumexp(-1, keepdim=True)
        else:
            self.probs = given / given.sum(-1, keepdim=True)
        self._categories = given.shape[-1]
        super().__init__(given.shape[:-1], given.shape[-1:] if self._gives_vectors else (), validate_args)

    @lazy_property
    def probs(self) -> Tensor:
        return logits_to_probs(self.logits)

    @lazy_property
    def logits(self) -> Tensor:
        return probs_to_logits(self.probs)

    @property
    def param_shape(self) -> Shape:
        return self.batch_shape + (self._categories,)

    def entropy(self) -> Tensor:
        return -(self.probs * self.logits.clamp_min(finfo(self.logits.dtype).min)).sum(-1)

    def _indices(self, sample_shape: Shape) -> Tensor:
        """By inverting the cdf, which unlike `multinomial` reads nothing. A category without a chance has no width."""
        ends = self.probs.detach()._widest().cumsum(-1).reshape(-1, self._categories)
        draws = random.rand(len(ends), math.prod(sample_shape), dtype=ends.dtype, device=ends.device)
        indices = searchsorted(ends, (1 - draws) * ends[:, -1:])
        return indices.T.reshape((*sample_shape, *self.batch_shape))

    def _log_chance(self, indices: Tensor) -> Tensor:
        indices, logits = broadcast_tensors(indices.long().unsqueeze(-1), self.logits)
        return logits.gather(-1, indices[..., :1]).squeeze(-1)


class Categorical(_Choice):
    """The index of one category."""

    has_enumerate_support = True
    _gives_vectors = False

    @property
    def support(self) -> constraints.Constraint:
        return constraints.integer_interval(0, self._categories - 1)

    @property
    def mean(self) -> Tensor:
        return self.probs.new_full(self.batch_shape, math.nan)

    @property
    def mode(self) -> Tensor:
        return self.probs.argmax(-1)

    @property
    def variance(self) -> Tensor:
        return self.mean

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        return self._indices(sample_shape)

    def log_prob(self, value: Tensor) -> Tensor:
        return self._log_chance(self._checked(value))

    def enumerate_support(self, expand: bool = True) -> Tensor:
        return self._listed(creation.arange(self._categories, device=self.probs.device), expand)


class OneHotCategorical(_Choice):
    """A vector with a 1 for one category."""

    support = constraints.one_hot
    has_enumerate_support = True

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def mode(self) -> Tensor:
        return one_hot(self.probs.argmax(-1), self._categories).to(self.probs.dtype)

    @property
    def variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        return one_hot(self._indices(sample_shape), self._categories).to(self.probs.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        return self._log_chance(self._checked(value).argmax(-1))

    def enumerate_support(self, expand: bool = True) -> Tensor:
        return self._listed(creation.eye(self._categories, dtype=self.probs.dtype, device=self.probs.device), expand)


class OneHotCategoricalStraightThrough(OneHotCategorical):
    """Its `rsample` is one-hot, but has the gradient of `probs`."""

    has_rsample = True

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        return self.sample(sample_shape) + (self.probs - self.probs.detach())


class Multinomial(_Choice):
    """How often each category comes up in `total_count` choices."""

    def __init__(
        self,
        total_count: int = 1,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        if not isinstance(total_count, int):
            raise NotImplementedError("Multinomial: total_count must be one Python integer for the whole batch.")
        if total_count < 0:
            raise ValueError(f"Multinomial: total_count cannot be negative, but is {total_count}.")
        self.total_count = total_count
        super().__init__(probs, logits, validate_args)

    @property
    def support(self) -> constraints.Constraint:
        return constraints.multinomial(self.total_count)

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.probs

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.probs)

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        indices = self._indices((self.total_count, *sample_shape)).movedim(0, -1)
        counts = indices.new_zeros(self._extended_shape(sample_shape))
        return counts.scatter_add(-1, indices, indices.new_ones(indices.shape)).to(self.probs.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        counts = self._checked(value).to(self.logits.dtype)
        logits = where((counts == 0) & self.logits.isinf(), 0.0, self.logits)
        return (counts.sum(-1) + 1).lgamma() + (counts * logits - (counts + 1).lgamma()).sum(-1)

    def entropy(self) -> Tensor:
        each = Binomial(self.total_count, self.probs, validate_args=False)
        counts = each.enumerate_support(expand=False)
        mean_log_factorials = (each.log_prob(counts).exp() * (counts + 1).lgamma()).sum((0, -1))
        return self.total_count * super().entropy() + mean_log_factorials - math.lgamma(self.total_count + 1)
