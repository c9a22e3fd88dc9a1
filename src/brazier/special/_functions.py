"""The special functions with gradients that have no name at the top level."""

from __future__ import annotations

import math

from brazier._core.mode import MODE
from brazier._ops import formulas, special
from brazier._ops.elementwise import where
from brazier._tensor.base import TensorOrNumber, apply
from brazier._tensor.conversion import floating, widened
from brazier._tensor.keywords import common_keywords
from brazier._tensor.pointwise import binary, unary
from brazier._tensor.tensor import Tensor

erfcx = unary(special.erfcx)
ndtri = unary(special.ndtri)
log_ndtr = unary(special.log_ndtr)
i0e = unary(special.i0e)
i1 = unary(special.i1)
i1e = unary(special.i1e)
xlog1py = binary(formulas.xlog1py)


@common_keywords
def ndtr(input: Tensor) -> Tensor:
    """The standard normal distribution function."""
    x = floating(input)
    return (0.5 * (widened(x) * -math.sqrt(0.5)).erfc()).to(x.dtype)


@common_keywords
def entr(input: Tensor) -> Tensor:
    """`-x * log(x)`, which is zero at zero and -inf below it."""
    return where(input < 0, -math.inf, -formulas.xlogy(input, input))


@common_keywords
def zeta(input: TensorOrNumber, other: TensorOrNumber) -> Tensor:
    """Hurwitz's zeta function: the sum of `(k + other) ** -input` over k from 0."""
    if isinstance(input, Tensor) and input.requires_grad and MODE.enabled:
        raise NotImplementedError("zeta: there is no gradient by the exponent. Use `input.detach()`.")
    return apply(special.zeta, (), input, other)
