"""Activations, and dropout."""

from __future__ import annotations

from brazier._core.dtypes import DType
from brazier._ops import arithmetic, layers
from brazier._ops.promotion import require_floating
from brazier._tensor import pointwise, random
from brazier._tensor.base import apply
from brazier._tensor.tensor import Tensor


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    return input.relu_() if inplace else apply(arithmetic.relu, (), input)


def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    require_floating("leaky_relu", input)
    result = pointwise.where(input > 0, input, input * negative_slope)
    return input.copy_(result) if inplace else result


def gelu(input: Tensor, approximate: str = "none") -> Tensor:
    """`x` times the normal distribution function of `x`, or with `approximate="tanh"` an estimate of that."""
    if approximate not in ("none", "tanh"):
        raise ValueError(f'gelu: approximate must be "none" or "tanh", not {approximate!r}.')
    return apply(layers.GELU, (approximate == "tanh",), input)


def silu(input: Tensor, inplace: bool = False) -> Tensor:
    """`x * sigmoid(x)`."""
    # The gradient reads the input, so it must be kept from the write.
    return input.copy_(apply(layers.silu, (), input.clone())) if inplace else apply(layers.silu, (), input)


def _implied_dim(x: Tensor) -> int:
    """The channels, if `x` is a batch of vectors or of images, and otherwise the first dimension."""
    return 0 if x.ndim in (0, 1, 3) else 1


def softmax(input: Tensor, dim: int | None = None, *, dtype: DType | None = None) -> Tensor:
    return input.softmax(_implied_dim(input) if dim is None else dim, dtype)


def log_softmax(input: Tensor, dim: int | None = None, *, dtype: DType | None = None) -> Tensor:
    return input.log_softmax(_implied_dim(input) if dim is None else dim, dtype)


def check_probability(p: float) -> float:
    if not 0 <= p <= 1:
        raise ValueError(f"dropout: the probability must lie from 0 to 1, but is {p}.")
    return p


def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """In training, zeroes each element with probability `p`, and scales the others to keep the expected value."""
    if not check_probability(p) or not training:
        return input
    require_floating("dropout", input)
    kept = random.rand(input.shape, device=input.device) >= p
    result = input * kept * (1 / (1 - p) if p < 1 else 0.0)
    return input.copy_(result) if inplace else result
