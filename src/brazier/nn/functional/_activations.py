"""Activations. A branch that `where` discards still gets a gradient of zero, so each is kept from overflowing."""

from __future__ import annotations

import functools
from collections.abc import Callable

from brazier._core.dtypes import DType
from brazier._core.errors import DTypeError, ShapeError
from brazier._core.native import native
from brazier._ops import arithmetic, layers
from brazier._ops.elementwise import cast, widen
from brazier._ops.promotion import require_floating, require_same_dtype
from brazier._tensor import random
from brazier._tensor.autocasting import narrowed
from brazier._tensor.base import apply, require_tensor
from brazier._tensor.creation import zeros_like
from brazier._tensor.pointwise import where
from brazier._tensor.tensor import Tensor

SELU_ALPHA, SELU_SCALE = 1.6732632423543772, 1.0507009873554805


def _activate(op: str, input: Tensor, formula: Callable[[Tensor], Tensor], inplace: bool = False) -> Tensor:
    """Computes in float32 at least, so that a half type is rounded once."""
    require_tensor(op, input)
    require_floating(op, input)
    if inplace:  # The gradient may read the input, so it must be kept from the write.
        return input.copy_(formula(widen(input.clone())))
    return cast(formula(widen(input)), input.dtype)


@native
def relu(input: Tensor, inplace: bool = False) -> Tensor:
    return input.relu_() if inplace else apply(arithmetic.relu, (), input)


@native
def hardtanh(input: Tensor, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> Tensor:
    """Like `clamp`, but an element that equals a limit gets no gradient."""
    require_tensor("hardtanh", input)
    if not min_val <= max_val:
        raise ValueError(f"hardtanh: min_val {min_val} is above max_val {max_val}, or one of them is NaN.")
    if input._spec.dtype.is_inexact:  # The gradient reads the input, so it must be kept from a write.
        x = input.clone() if inplace and input.requires_grad else input
        result = apply(layers.hardtanh, (), x, float(min_val), float(max_val))
    else:
        if (dtype := input.dtype).is_integer and not dtype.lowest <= int(min_val) <= int(max_val) <= dtype.highest:
            raise DTypeError(f"hardtanh: {dtype} cannot hold the limits {min_val} and {max_val}. Use a wider dtype.")
        result = layers.hardtanh.decompose(input, int(min_val), int(max_val))
    return input.copy_(result) if inplace else result


@native
def relu6(input: Tensor, inplace: bool = False) -> Tensor:
    return hardtanh(input, 0.0, 6.0, inplace)


def threshold(input: Tensor, threshold: float, value: float, inplace: bool = False) -> Tensor:
    """`x` where it is above `threshold`, and `value` elsewhere."""
    require_tensor("threshold", input)
    limit, fill = (threshold, value) if input.dtype.is_inexact else (int(threshold), int(value))
    result = where(input <= limit, fill, input)
    return input.copy_(result) if inplace else result


def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    require_floating("leaky_relu", input)
    result = where(input > 0, input, input * negative_slope)
    return input.copy_(result) if inplace else result


def prelu(input: Tensor, weight: Tensor) -> Tensor:
    """`leaky_relu` with one slope, or one for each channel of (batch, channels, ...)."""
    input, weight = narrowed(input), narrowed(weight)
    require_same_dtype("prelu", input=input, weight=weight)
    channels = input.shape[1] if input.ndim > 1 else 1
    if weight.ndim > 1 or weight.numel() not in (1, channels):
        raise ShapeError(
            f"prelu: the weight is {tuple(weight.shape)}, but {tuple(input.shape)} needs one of (1,) or ({channels},)."
        )
    slopes = weight.view((weight.numel(), *[1] * (input.ndim - 2)) if input.ndim > 1 else ())
    return _activate("prelu", input, lambda x: where(x > 0, x, x * slopes))


def rrelu(
    input: Tensor, lower: float = 1 / 8, upper: float = 1 / 3, training: bool = False, inplace: bool = False
) -> Tensor:
    """`leaky_relu` with slopes drawn from `lower` to `upper` in training, and otherwise with their mean."""
    if lower > upper:
        raise ValueError(f"rrelu: lower {lower} is above upper {upper}. Swap them.")
    if not training:
        return leaky_relu(input, (lower + upper) / 2, inplace)
    return _activate(
        "rrelu", input, lambda x: where(x > 0, x, x * (random.rand_like(x) * (upper - lower) + lower)), inplace
    )


def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """`x` where it is positive, and `alpha * (exp(x) - 1)` elsewhere."""
    return _activate("elu", input, lambda x: where(x > 0, x, alpha * x.clamp_max(0).expm1()), inplace)


def celu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """`x` where it is positive, and `alpha * (exp(x / alpha) - 1)` elsewhere."""
    if alpha == 0:
        raise ValueError("celu: alpha cannot be 0. Use `relu`.")
    return _activate("celu", input, lambda x: where(x > 0, x, alpha * (x.clamp_max(0) / alpha).expm1()), inplace)


def selu(input: Tensor, inplace: bool = False) -> Tensor:
    """`elu`, with the constants that keep zero mean and unit variance."""
    return _activate("selu", input, lambda x: SELU_SCALE * elu(x, SELU_ALPHA), inplace)


@native
def gelu(input: Tensor, approximate: str = "none") -> Tensor:
    """`x` times the normal distribution function of `x`, or with `approximate="tanh"` an estimate of that."""
    if approximate not in ("none", "tanh"):
        raise ValueError(f'gelu: approximate must be "none" or "tanh", not {approximate!r}.')
    return apply(layers.GELU, (approximate == "tanh",), input)


def silu(input: Tensor, inplace: bool = False) -> Tensor:
    """`x * sigmoid(x)`."""
    return _activate("silu", input, layers.silu, inplace) if inplace else apply(layers.silu, (), input)


def softplus(input: Tensor, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """`log(1 + exp(beta * x)) / beta`, or `x` itself where `beta * x` is above `threshold`."""
    return _activate("softplus", input, lambda x: where(x * beta > threshold, x, -logsigmoid(x * -beta) / beta))


def logsigmoid(input: Tensor) -> Tensor:
    """`log(sigmoid(x))`, without its underflow."""

    def formula(x: Tensor) -> Tensor:
        negative = x < 0  # `abs` and `minimum` would make the second derivative at zero wrong.
        return where(negative, x, 0) - where(negative, x, -x).exp().log1p()

    return _activate("logsigmoid", input, formula)


def mish(input: Tensor, inplace: bool = False) -> Tensor:
    """`x * tanh(softplus(x))`."""
    return _activate("mish", input, lambda x: x * softplus(x).tanh(), inplace)


def hardsigmoid(input: Tensor, inplace: bool = False) -> Tensor:
    """A straight line from 0 at -3 to 1 at 3."""
    return _activate("hardsigmoid", input, lambda x: relu6(x + 3) / 6, inplace)


def hardswish(input: Tensor, inplace: bool = False) -> Tensor:
    """`x * hardsigmoid(x)`."""
    return _activate("hardswish", input, lambda x: x * relu6(x + 3) / 6, inplace)


def hardshrink(input: Tensor, lambd: float = 0.5) -> Tensor:
    """Zero within `lambd` of zero, and `x` elsewhere."""
    return _activate("hardshrink", input, lambda x: where(x.abs() <= lambd, 0, x))


def shrink(input: Tensor, lambd: float = 0.5, bias: float = 0.0) -> Tensor:
    """Zero within `lambd` of zero, and elsewhere `x` moved towards zero by `bias`."""
    return _activate("shrink", input, lambda x: where(x.abs() <= lambd, 0, where(x > 0, x - bias, x + bias)))


def softshrink(input: Tensor, lambd: float = 0.5) -> Tensor:
    """`x` moved towards zero by `lambd`, but not past it."""
    if lambd < 0:
        raise ValueError(f"softshrink: lambd cannot be negative, but is {lambd}.")
    return shrink(input, lambd, lambd)


def tanhshrink(input: Tensor) -> Tensor:
    return input - input.tanh()


def softsign(input: Tensor) -> Tensor:
    return input / (input.abs() + 1)


def glu(input: Tensor, dim: int = -1) -> Tensor:
    """The first half along `dim`, times the sigmoid of the second."""
    if not input.ndim or input.size(dim) % 2:
        raise ShapeError(f"glu: dimension {dim} of {tuple(input.shape)} cannot be halved. Give it an even size.")
    require_floating("glu", input)
    values, gates = widen(input).chunk(2, dim)
    return cast(values * gates.sigmoid(), input.dtype)


def _implied_dim(x: Tensor) -> int:
    """The channels, if `x` is a batch of vectors or of images, and otherwise the first dimension."""
    return 0 if x.ndim in (0, 1, 3) else 1


def softmax(input: Tensor, dim: int | None = None, *, dtype: DType | None = None) -> Tensor:
    return input.softmax(_implied_dim(input) if dim is None else dim, dtype)


def log_softmax(input: Tensor, dim: int | None = None, *, dtype: DType | None = None) -> Tensor:
    return input.log_softmax(_implied_dim(input) if dim is None else dim, dtype)


def softmin(input: Tensor, dim: int | None = None, *, dtype: DType | None = None) -> Tensor:
    return softmax(-input, dim, dtype=dtype)


def quiet_softmax(input: Tensor, dim: int = -1) -> Tensor:
    """`exp(x) / (1 + sum(exp(x)))` along `dim`, so that all the results can be near zero."""
    require_floating("quiet_softmax", input)
    if not input.numel():
        return input.clone()
    x = widen(input)
    peak = x.detach().amax(dim, True).clamp_min(0)
    weights = (x - peak).exp()
    return cast(weights / ((-peak).exp() + weights.sum(dim, True)), input.dtype)


def gumbel_softmax(logits: Tensor, tau: float = 1, hard: bool = False, eps: float = 1e-10, dim: int = -1) -> Tensor:
    """A relaxed draw from `softmax(logits)`. With `hard` it is one-hot, and has the relaxed draw's gradient."""
    require_floating("gumbel_softmax", logits)
    x = widen(logits)
    soft = ((x - (eps - (1 - random.rand_like(x)).log()).log()) / tau).softmax(dim)
    if hard:
        soft = zeros_like(soft).scatter(dim, soft.argmax(dim, True), 1.0) + (soft - soft.detach())
    return cast(soft, logits.dtype)


relu_ = functools.partial(relu, inplace=True)
hardtanh_ = functools.partial(hardtanh, inplace=True)
threshold_ = functools.partial(threshold, inplace=True)
leaky_relu_ = functools.partial(leaky_relu, inplace=True)
rrelu_ = functools.partial(rrelu, inplace=True)
elu_ = functools.partial(elu, inplace=True)
celu_ = functools.partial(celu, inplace=True)
selu_ = functools.partial(selu, inplace=True)
