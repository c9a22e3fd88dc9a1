"""Probability distributions, with PyTorch's names. All are composed of tensor ops, so they fuse and have gradients."""

import re
import sys

from brazier.distributions import constraints, kl, transforms, utils
from brazier.distributions._categories import (
    Categorical,
    Multinomial,
    OneHotCategorical,
    OneHotCategoricalStraightThrough,
)
from brazier.distributions._composite import Independent, MixtureSameFamily
from brazier.distributions._counts import Bernoulli, Binomial, Geometric, Poisson
from brazier.distributions._gamma_family import Beta, Chi2, Dirichlet, Exponential, Gamma
from brazier.distributions._location_scale import Cauchy, Gumbel, Laplace, Normal, StudentT, Uniform
from brazier.distributions._multivariate_normal import MultivariateNormal
from brazier.distributions._transformed import HalfNormal, LogNormal, TransformedDistribution
from brazier.distributions.distribution import Distribution
from brazier.distributions.kl import kl_divergence, register_kl
from brazier.distributions.transforms import (
    AbsTransform,
    AffineTransform,
    ComposeTransform,
    ExpTransform,
    IndependentTransform,
    LowerCholeskyTransform,
    PowerTransform,
    ReshapeTransform,
    SigmoidTransform,
    SoftmaxTransform,
    SoftplusTransform,
    StickBreakingTransform,
    TanhTransform,
    Transform,
    identity_transform,
)

__all__ = [
    "AbsTransform",
    "AffineTransform",
    "Bernoulli",
    "Beta",
    "Binomial",
    "Categorical",
    "Cauchy",
    "Chi2",
    "ComposeTransform",
    "Dirichlet",
    "Distribution",
    "ExpTransform",
    "Exponential",
    "Gamma",
    "Geometric",
    "Gumbel",
    "HalfNormal",
    "Independent",
    "IndependentTransform",
    "Laplace",
    "LogNormal",
    "LowerCholeskyTransform",
    "MixtureSameFamily",
    "Multinomial",
    "MultivariateNormal",
    "Normal",
    "OneHotCategorical",
    "OneHotCategoricalStraightThrough",
    "Poisson",
    "PowerTransform",
    "ReshapeTransform",
    "SigmoidTransform",
    "SoftmaxTransform",
    "SoftplusTransform",
    "StickBreakingTransform",
    "StudentT",
    "TanhTransform",
    "Transform",
    "TransformedDistribution",
    "Uniform",
    "constraints",
    "identity_transform",
    "kl",
    "kl_divergence",
    "register_kl",
    "transforms",
    "utils",
]


def _alias_modules() -> None:
    """PyTorch has a module for each class, and programs say `from torch.distributions.normal import Normal`."""
    for name in __all__:
        if isinstance(value := globals()[name], type) and issubclass(value, Distribution):
            alias = "studentT" if value is StudentT else re.sub(r"(?<=.)(?=[A-Z])", "_", name).lower()
            globals()[alias] = sys.modules[f"{__name__}.{alias}"] = sys.modules[value.__module__]


_alias_modules()
