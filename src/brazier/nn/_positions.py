"""Layers that tell a model where in its sequence each vector is. They have no state and no longest length."""

from __future__ import annotations

import math
from collections.abc import Callable

from brazier._core.errors import ShapeError
from brazier._ops.elementwise import cast
from brazier._ops.promotion import require_floating
from brazier._tensor.creation import arange
from brazier._tensor.shaping import stack
from brazier._tensor.tensor import Tensor
from brazier.nn._module import Module


class _Sinusoids(Module):
    def __init__(self, dim: int, base: float = 10_000.0) -> None:
        super().__init__()
        if dim < 2 or dim % 2 or base <= 0:
            raise ValueError(f"{type(self).__name__}: dim must be even and base positive, but they are {dim}, {base}.")
        self.dim = dim
        self.base = base

    def _frequencies(self, x: Tensor) -> Tensor:
        steps = arange(0, self.dim, 2, dtype=x.device._widest_float, device=x.device)
        return (steps * (-math.log(self.base) / self.dim)).exp()

    def _waves(self, x: Tensor, start: int | Tensor) -> tuple[Tensor, Tensor]:
        """Sines and cosines of (..., length, dim / 2)."""
        require_floating(type(self).__name__, x)
        if x.ndim < 2 or x.shape[-1] != self.dim:
            raise ShapeError(
                f"{type(self).__name__}: the input is {tuple(x.shape)}, but must be (..., length, {self.dim})."
            )
        if isinstance(start, Tensor):
            start = start.view(*start.shape, *[1] * (x.ndim - 1 - start.ndim)) if start.ndim else start
        # In float32, the angle of position 100,000 would be off by 0.01. So whole turns are taken off in float64.
        turns = (arange(x.shape[-2], device=x.device) + start).unsqueeze(-1) * (self._frequencies(x) / math.tau)
        angles = cast((turns - turns.round()) * math.tau, x.dtype.widened)
        return angles.sin(), angles.cos()

    def extra_repr(self) -> str:
        return self._settings("dim", "base")


class PositionalEncoding(_Sinusoids):
    """Adds to (..., length, dim) a sine and a cosine of the position, for each of `dim / 2` falling frequencies."""

    def forward(self, input: Tensor, start: int | Tensor = 0) -> Tensor:
        """`start` is the first position: one number, or a tensor with one for each sample."""
        return cast(input + stack(self._waves(input, start), -1).flatten(-2), input.dtype)


class RotaryEncoding(_Sinusoids):
    """Turns pairs of features of (..., length, dim) by angles in proportion to their position (RoPE).

    A pair is two neighbours or, without `interleaved`, one feature from each half, as in Hugging Face's Llama.
    `scaling` stretches the context: a number divides the frequencies, and a function maps them to others.
    """

    def __init__(
        self,
        dim: int,
        base: float = 10_000.0,
        scaling: float | Callable[[Tensor], Tensor] = 1.0,
        interleaved: bool = True,
    ) -> None:
        super().__init__(dim, base)
        self.scaling = scaling
        self.interleaved = interleaved

    def _frequencies(self, x: Tensor) -> Tensor:
        plain = super()._frequencies(x)
        return self.scaling(plain) if callable(self.scaling) else plain / self.scaling

    def forward(self, input: Tensor, start: int | Tensor = 0) -> Tensor:
        """`start` is the first position: one number, or a tensor with one for each sample."""
        sin, cos = self._waves(input, start)
        pair_dim, sizes = (-1, (self.dim // 2, 2)) if self.interleaved else (-2, (2, self.dim // 2))
        a, b = input.unflatten(-1, sizes).unbind(pair_dim)
        return cast(stack([a * cos - b * sin, a * sin + b * cos], pair_dim).flatten(-2), input.dtype)

    def extra_repr(self) -> str:
        return super().extra_repr() + self._changed_settings(scaling=1, interleaved=True)
