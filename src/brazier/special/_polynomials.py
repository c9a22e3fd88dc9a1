"""Orthogonal polynomials, by their recurrences. As in PyTorch, they have no gradients."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from brazier._ops.elementwise import where
from brazier._tensor.base import TensorBase, TensorOrNumber
from brazier._tensor.conversion import floating, promoted
from brazier._tensor.creation import ones_like
from brazier._tensor.keywords import common_keywords
from brazier._tensor.tensor import Tensor

#: Gives the polynomial of degree k + 1 from k, x, and those of degree k and k - 1.
Recurrence = Callable[[int, Tensor, Tensor, Tensor], Tensor]


def _family(name: str, first: Callable[[Tensor], Tensor], following: Recurrence) -> Callable[..., Tensor]:
    def function(x: TensorOrNumber, n: TensorOrNumber) -> Tensor:
        """The polynomial of degree `n` at `x`, or zero if `n` is negative. A tensor `n` is waited for."""
        given, degrees = (floating(each.detach()) for each in promoted(x, n))
        points, degrees = given._widest(), degrees.trunc()
        if name.startswith("shifted"):
            points = 2 * points - 1
        highest: Any = (
            (degrees.nan_to_num(0, 0, 0).amax() if degrees.numel() else 0) if isinstance(n, TensorBase) else n
        )
        previous, current = ones_like(points), first(points)
        result = where(degrees == 0, previous, 0)
        for k in range(1, int(highest) + 1):
            result = where(degrees == k, current, result)
            previous, current = current, following(k, points, current, previous)
        return result.to(given.dtype)

    function.__name__ = function.__qualname__ = name
    return common_keywords(function)


def _chebyshev(kind: str, slope: int, offset: int) -> list[Callable[..., Tensor]]:
    """The family on [-1, 1], and the one on [0, 1]."""
    names = (f"chebyshev_polynomial_{kind}", f"shifted_chebyshev_polynomial_{kind}")
    return [_family(name, lambda x: slope * x + offset, lambda k, x, p, q: 2 * x * p - q) for name in names]


chebyshev_polynomial_t, shifted_chebyshev_polynomial_t = _chebyshev("t", 1, 0)
chebyshev_polynomial_u, shifted_chebyshev_polynomial_u = _chebyshev("u", 2, 0)
chebyshev_polynomial_v, shifted_chebyshev_polynomial_v = _chebyshev("v", 2, -1)
chebyshev_polynomial_w, shifted_chebyshev_polynomial_w = _chebyshev("w", 2, 1)
hermite_polynomial_h = _family("hermite_polynomial_h", lambda x: 2 * x, lambda k, x, p, q: 2 * (x * p - k * q))
hermite_polynomial_he = _family("hermite_polynomial_he", lambda x: x, lambda k, x, p, q: x * p - k * q)
laguerre_polynomial_l = _family(
    "laguerre_polynomial_l", lambda x: 1 - x, lambda k, x, p, q: ((2 * k + 1 - x) * p - k * q) / (k + 1)
)
legendre_polynomial_p = _family(
    "legendre_polynomial_p", lambda x: x, lambda k, x, p, q: ((2 * k + 1) * x * p - k * q) / (k + 1)
)
