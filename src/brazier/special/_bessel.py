"""The Bessel functions J, Y and K, and their relatives. As in PyTorch, they have no gradients."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

from brazier._ops.elementwise import where
from brazier._ops.formulas import polynomial
from brazier._ops.special import bessel_series, hankel_series, i0, i1
from brazier._tensor.conversion import floating
from brazier._tensor.creation import arange
from brazier._tensor.keywords import common_keywords
from brazier._tensor.tensor import Tensor

_EULER = 0.5772156649015329
#: Here the power series has lost as many digits as the asymptotic expansion still lacks. About 11 remain.
_FAR = 12.5
_TERMS, _NODES = 32, 128


def _in_double_precision(compute: Callable[[Tensor], Tensor]) -> Callable[..., Tensor]:
    @functools.wraps(compute)
    def function(input: Tensor) -> Tensor:
        x = floating(input.detach())
        return compute(x._widest()).to(x.dtype)

    return common_keywords(function)


def _waves(order: float, x: Tensor) -> tuple[Any, Any]:
    """J and Y for large `x`."""
    series, phase = hankel_series(order, 24), x - (order / 2 + 0.25) * math.pi
    even, odd = polynomial(-1 / (x * x), series[::2]), polynomial(-1 / (x * x), series[1::2]) / x
    sine, cosine, size = phase.sin(), phase.cos(), (2 / math.pi / x).sqrt()
    return size * (even * cosine - odd * sine), size * (even * sine + odd * cosine)


def _j(order: int, x: Tensor) -> Any:
    near = polynomial(-0.25 * x * x, bessel_series(order, _TERMS)) * (0.5 * x) ** order
    return where(x.abs() < _FAR, near, _waves(order, x.abs())[0] * x.sign() ** order)


def _y(order: int, x: Tensor) -> Any:
    digammas = list(itertools.accumulate([1 / k for k in range(1, _TERMS + 1)], initial=-_EULER))
    series = [term * (digammas[k] + digammas[k + order]) for k, term in enumerate(bessel_series(order, _TERMS))]
    near = 2 * (0.5 * x).log() * _j(order, x) - polynomial(-0.25 * x * x, series) * (0.5 * x) ** order - 2 * order / x
    return where(x == 0, -math.inf, where(x < _FAR, near / math.pi, _waves(order, x)[1]))


def _scaled_k(order: float, x: Tensor) -> Any:
    """exp(x) * K(order, x): the integral of exp(x - x cosh t) cosh(order t), by the midpoint rule."""
    step = 2 * (20 / x).sqrt().asinh() / _NODES  # Past its last node, the integrand is below exp(-40).
    t = step.unsqueeze(-1) * (arange(_NODES, dtype=x.dtype, device=x.device) + 0.5)
    integral = ((-2 * x.unsqueeze(-1) * (0.5 * t).sinh() ** 2).exp() * (order * t).cosh()).sum(-1) * step
    leading = 0.5 * math.gamma(order) * (2 / x) ** order if order else -(0.5 * x).log() - _EULER
    return where(x == math.inf, 0, where((x >= 0) & (x < 1e-12), leading, integral))


@_in_double_precision
def bessel_j0(x: Tensor) -> Tensor:
    return _j(0, x)


@_in_double_precision
def bessel_j1(x: Tensor) -> Tensor:
    return _j(1, x)


@_in_double_precision
def bessel_y0(x: Tensor) -> Tensor:
    return _y(0, x)


@_in_double_precision
def bessel_y1(x: Tensor) -> Tensor:
    return _y(1, x)


@_in_double_precision
def spherical_bessel_j0(x: Tensor) -> Tensor:
    return where(x == 0, 1, where(x.isinf(), 0, x.sin() / x))


@_in_double_precision
def modified_bessel_i0(x: Tensor) -> Tensor:
    return i0(x)


@_in_double_precision
def modified_bessel_i1(x: Tensor) -> Tensor:
    return i1(x)


@_in_double_precision
def modified_bessel_k0(x: Tensor) -> Tensor:
    return _scaled_k(0, x) * (-x).exp()


@_in_double_precision
def modified_bessel_k1(x: Tensor) -> Tensor:
    return _scaled_k(1, x) * (-x).exp()


@_in_double_precision
def scaled_modified_bessel_k0(x: Tensor) -> Tensor:
    return _scaled_k(0, x)


@_in_double_precision
def scaled_modified_bessel_k1(x: Tensor) -> Tensor:
    return _scaled_k(1, x)


@_in_double_precision
def airy_ai(x: Tensor) -> Tensor:
    size = x.abs()
    argument = 2 / 3 * size * size.sqrt()
    # The two power series in x**3 that solve y'' = x y.
    even, odd = (
        [1 / math.prod((3 * n + s) * (3 * n + s - 1) for n in range(1, k + 1)) for k in range(_TERMS)] for s in (0, 1)
    )
    near = polynomial(x**3, even) / (3 ** (2 / 3) * math.gamma(2 / 3))
    near = near - x * polynomial(x**3, odd) / (3 ** (1 / 3) * math.gamma(1 / 3))
    j, y = _waves(1 / 3, argument)
    waving = 0.5 * size.sqrt() * (j - y / math.sqrt(3))
    fading = (size / 3).sqrt() / math.pi * _scaled_k(1 / 3, argument) * (-argument).exp()
    return where(x > 1, fading, where(argument < _FAR, near, waving))
