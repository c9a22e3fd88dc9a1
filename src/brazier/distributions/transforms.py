"""Maps with an inverse and a Jacobian, from which `TransformedDistribution` makes new distributions."""

from __future__ import annotations

import math
from typing import Any

from brazier._core.dtypes import finfo
from brazier._core.shapes import Size, broadcast_shapes
from brazier._tensor import creation
from brazier._tensor.base import TensorOrNumber
from brazier._tensor.tensor import Tensor
from brazier.distributions import constraints
from brazier.distributions._transform import ComposeTransform, IndependentTransform, Transform
from brazier.distributions.distribution import Shape
from brazier.distributions.utils import broadcast_all, sum_last
from brazier.nn.functional import logsigmoid, pad, softplus

__all__ = [
    "AbsTransform",
    "AffineTransform",
    "ComposeTransform",
    "ExpTransform",
    "IndependentTransform",
    "LowerCholeskyTransform",
    "PowerTransform",
    "ReshapeTransform",
    "SigmoidTransform",
    "SoftmaxTransform",
    "SoftplusTransform",
    "StickBreakingTransform",
    "TanhTransform",
    "Transform",
    "identity_transform",
]

identity_transform = ComposeTransform([])


def _inside_unit(p: Tensor) -> Tensor:
    return p.clamp(finfo(p.dtype).tiny, 1 - finfo(p.dtype).eps)


class _Parametric(Transform):
    """Equal to another of its class with the same parameters, which broadcast against the argument."""

    _parameters: tuple[Any, ...] = ()

    def forward_shape(self, shape: Shape) -> Shape:
        shapes = [x.shape for x in self._parameters if isinstance(x, Tensor)]
        return broadcast_shapes(type(self).__name__, Size(shape), *shapes)

    def inverse_shape(self, shape: Shape) -> Shape:
        return self.forward_shape(shape)

    def __eq__(self, other: Any) -> bool:
        return type(other) is type(self) and all(
            a is b or bool(creation.as_tensor(a == b).all())
            for a, b in zip(self._parameters, other._parameters, strict=True)
        )


class _Rising(_Parametric):
    """A strictly increasing function of any number."""

    domain = constraints.real
    bijective = True
    sign = 1


class ExpTransform(_Rising):
    codomain = constraints.positive

    def _call(self, x: Tensor) -> Tensor:
        return x.exp()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.log()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return x


class SigmoidTransform(_Rising):
    codomain = constraints.unit_interval

    def _call(self, x: Tensor) -> Tensor:
        return _inside_unit(x.sigmoid())

    def _inverse(self, y: Tensor) -> Tensor:
        return _inside_unit(y).logit()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return logsigmoid(x) + logsigmoid(-x)


class SoftplusTransform(_Rising):
    codomain = constraints.positive

    def _call(self, x: Tensor) -> Tensor:
        return softplus(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return y + (-(-y).expm1()).log()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return logsigmoid(x)


class TanhTransform(_Rising):
    """Results can round to 1 or -1, whose inverses are infinite. `cache_size=1` avoids that for samples."""

    codomain = constraints.interval(-1.0, 1.0)

    def _call(self, x: Tensor) -> Tensor:
        return x.tanh()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.atanh()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return math.log(4) + logsigmoid(2 * x) + logsigmoid(-2 * x)  # As tanh(x) = 2 * sigmoid(2 * x) - 1.


class AbsTransform(_Parametric):
    """Its inverse picks the argument that is not negative."""

    domain = constraints.real
    codomain = constraints.positive

    def _call(self, x: Tensor) -> Tensor:
        return x.abs()

    def _inverse(self, y: Tensor) -> Tensor:
        return y


class PowerTransform(_Parametric):
    domain = codomain = constraints.positive
    bijective = True

    def __init__(self, exponent: TensorOrNumber, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        (self.exponent,) = self._parameters = broadcast_all(exponent)

    @property
    def sign(self) -> Tensor:
        return self.exponent.sign()

    def _call(self, x: Tensor) -> Tensor:
        return x**self.exponent

    def _inverse(self, y: Tensor) -> Tensor:
        return y ** (1 / self.exponent)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return (y / x * self.exponent).abs().log()


class AffineTransform(_Parametric):
    """`loc + scale * x`, on events of `event_dim` dimensions."""

    bijective = True

    def __init__(self, loc: TensorOrNumber, scale: TensorOrNumber, event_dim: int = 0, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.loc, self.scale, self._parameters = loc, scale, (loc, scale, event_dim)
        numbers = constraints.real
        self.domain = self.codomain = constraints.independent(numbers, event_dim) if event_dim else numbers

    @property
    def sign(self) -> Any:
        return self.scale.sign() if isinstance(self.scale, Tensor) else int(self.scale > 0) - int(self.scale < 0)

    def _call(self, x: Tensor) -> Tensor:
        return x * self.scale + self.loc

    def _inverse(self, y: Tensor) -> Tensor:
        return (y - self.loc) / self.scale

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return sum_last((x.new_ones(x.shape) * self.scale).abs().log(), self.event_dim)


class SoftmaxTransform(_Parametric):
    domain = constraints.real_vector
    codomain = constraints.simplex

    def _call(self, x: Tensor) -> Tensor:
        return x.softmax(-1)

    def _inverse(self, y: Tensor) -> Tensor:
        return y.log()


class StickBreakingTransform(_Parametric):
    """From `n` numbers to `n + 1` shares: each says how much to take of what is left. Zeros give equal shares."""

    domain = constraints.real_vector
    codomain = constraints.simplex
    bijective = True

    def forward_shape(self, shape: Shape) -> Shape:
        return Size((*shape[:-1], shape[-1] + 1))

    def inverse_shape(self, shape: Shape) -> Shape:
        return Size((*shape[:-1], shape[-1] - 1))

    def _call(self, x: Tensor) -> Tensor:
        logits = x - self._offsets(x)
        return (pad(logsigmoid(logits), (0, 1)) + pad(logsigmoid(-logits).cumsum(-1), (1, 0))).exp()

    def _inverse(self, y: Tensor) -> Tensor:
        taken, left = y[..., :-1], y[..., 1:].flip(-1).cumsum(-1).flip(-1)
        return taken.log() - left.clamp_min(finfo(y.dtype).tiny).log() + self._offsets(taken)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return (y[..., :-1].log() + logsigmoid(self._offsets(x) - x)).sum(-1)

    @staticmethod
    def _offsets(x: Tensor) -> Tensor:
        return creation.arange(x.shape[-1], 0, -1, dtype=x.dtype, device=x.device).log()


class LowerCholeskyTransform(_Parametric):
    """Keeps the lower triangle of a matrix, with the exponential of its diagonal."""

    domain = constraints.independent(constraints.real, 2)
    codomain = constraints.lower_cholesky

    def _call(self, x: Tensor) -> Tensor:
        return x.tril(-1) + x.diagonal(0, -2, -1).exp().diag_embed()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.tril(-1) + y.diagonal(0, -2, -1).log().diag_embed()


class ReshapeTransform(Transform):
    """Gives events of `in_shape` the shape `out_shape`."""

    bijective = True

    def __init__(self, in_shape: Shape, out_shape: Shape, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.in_shape, self.out_shape = Size(in_shape), Size(out_shape)
        if self.in_shape.numel() != self.out_shape.numel():
            raise ValueError(f"ReshapeTransform: {tuple(in_shape)} and {tuple(out_shape)} differ in size.")
        self.domain = constraints.independent(constraints.real, len(in_shape))
        self.codomain = constraints.independent(constraints.real, len(out_shape))

    def forward_shape(self, shape: Shape) -> Shape:
        return self._batch(shape, self.in_shape) + self.out_shape

    def inverse_shape(self, shape: Shape) -> Shape:
        return self._batch(shape, self.out_shape) + self.in_shape

    def _call(self, x: Tensor) -> Tensor:
        return x.reshape(self.forward_shape(x.shape))

    def _inverse(self, y: Tensor) -> Tensor:
        return y.reshape(self.inverse_shape(y.shape))

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return x.new_zeros(self._batch(x.shape, self.in_shape))

    @staticmethod
    def _batch(shape: Shape, event: Size) -> Size:
        rank = len(shape) - len(event)
        if rank < 0 or tuple(shape[rank:]) != event:
            raise ValueError(f"ReshapeTransform: the shape {tuple(shape)} does not end in {tuple(event)}.")
        return Size(shape[:rank])
