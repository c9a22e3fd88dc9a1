"""Standard draws, which distributions shift and scale. Each takes its dtype and device from `like`."""

from __future__ import annotations

from brazier._core.dtypes import finfo
from brazier._tensor import random
from brazier._tensor.pointwise import where
from brazier._tensor.tensor import Tensor
from brazier.distributions.distribution import Shape

#: Each is accepted with a chance above 0.95, so that all fail less than once in 10**13 draws.
_CANDIDATES = 10


def normal(shape: Shape, like: Tensor) -> Tensor:
    return random.randn(shape, dtype=like.dtype, device=like.device)


def uniform(shape: Shape, like: Tensor) -> Tensor:
    """From 0 to 1, with neither end."""
    return random.rand(shape, dtype=like.dtype, device=like.device).clamp_min(finfo(like.dtype).eps / 2)


def log_gamma(concentration: Tensor) -> Tensor:
    """The logarithm of a gamma draw of rate 1, in float64 and with gradients. The draw itself may underflow."""
    given = concentration._widest()
    is_small = given < 1
    shape = where(is_small, given + 1, given)
    draw = _accepted_gamma(shape.detach())
    if shape.requires_grad:
        draw = draw + (shape - shape.detach()) * _gamma_slope(shape.detach(), draw)
    # Gamma(a) is distributed as Gamma(a + 1) * U ** (1 / a).
    return draw.log() + where(is_small, uniform(given.shape, given).log() / given, 0.0)


def _accepted_gamma(shape: Tensor) -> Tensor:
    """Marsaglia and Tsang's rejection method, for shapes from 1. A fixed count of candidates spares it any read."""
    centre = shape.unsqueeze(-1) - 1 / 3
    size = (*shape.shape, _CANDIDATES)
    z = normal(size, shape)
    factor = (1 + z * (9 * centre).rsqrt()).clamp_min(0) ** 3
    is_accepted = uniform(size, shape).log() < z * z / 2 + centre * (1 - factor + factor.log())
    first = is_accepted.byte().argmax(-1, keepdim=True)
    return (centre * where(is_accepted, factor, 1.0).gather(-1, first)).squeeze(-1)


def _gamma_slope(shape: Tensor, draw: Tensor) -> Tensor:
    """How a draw moves with its shape at a fixed quantile: -(d cdf / d shape) / density, by central differences."""
    step = finfo(shape.dtype).eps ** 0.25 * shape.sqrt()
    density = ((shape - 1) * draw.log() - draw - shape.lgamma()).exp()
    return ((shape - step).igamma(draw) - (shape + step).igamma(draw)) / (2 * step * density)


def binomial(trials: Tensor, chance: Tensor) -> Tensor:
    """How many of `trials` uniform numbers lie below `chance`. Their median is a beta draw, and settles half."""
    left, chance = trials.detach()._widest(), chance.detach()._widest()
    count = left * 0
    for _ in range(int(left.max()).bit_length() if left.numel() else 0):
        rank = (left / 2).ceil()
        median = (log_gamma(rank.clamp_min(1)) - log_gamma(left + 1 - rank)).sigmoid()
        is_below = median < chance
        count = count + where(is_below, rank, 0.0)
        left = where(is_below, left - rank, (rank - 1).clamp_min(0))
        chance = where(is_below, (chance - median) / (1 - median), chance / median)
    return count
