"""Layers that add noise in training, and do nothing in evaluation."""

from __future__ import annotations

from typing import ClassVar

from brazier._tensor.random import randn_like
from brazier._tensor.tensor import Tensor
from brazier.nn import functional as F
from brazier.nn._module import Module
from brazier.nn.functional._dropout import check_probability


class _Dropout(Module):
    _function: ClassVar[staticmethod[..., Tensor]]

    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        super().__init__()
        self.p = check_probability(p)
        self.inplace = inplace

    def forward(self, input: Tensor) -> Tensor:
        return self._function(input, self.p, self.training, self.inplace)

    def extra_repr(self) -> str:
        return self._settings("p", "inplace")


class Dropout(_Dropout):
    """Zeroes each element with probability `p`, and scales the others to keep the expected value."""

    _function = staticmethod(F.dropout)


class Dropout1d(_Dropout):
    """`Dropout` of whole channels of ([batch,] channels, length)."""

    _function = staticmethod(F.dropout1d)


class Dropout2d(_Dropout):
    """`Dropout` of whole channels of (batch, channels, height, width)."""

    _function = staticmethod(F.dropout2d)


class Dropout3d(_Dropout):
    """`Dropout` of whole channels of ([batch,] channels, depth, height, width)."""

    _function = staticmethod(F.dropout3d)


class AlphaDropout(_Dropout):
    """Dropout for `SELU`, which keeps zero mean and unit variance."""

    _function = staticmethod(F.alpha_dropout)


class FeatureAlphaDropout(_Dropout):
    """`AlphaDropout` of whole channels of (batch, channels, ...)."""

    _function = staticmethod(F.feature_alpha_dropout)


class GaussianNoise(Module):
    """Adds normal noise with the deviation `std`."""

    def __init__(self, std: float) -> None:
        super().__init__()
        if std < 0:
            raise ValueError(f"GaussianNoise: std cannot be negative, but is {std}.")
        self.std = std

    def forward(self, input: Tensor) -> Tensor:
        return input + randn_like(input) * self.std if self.training and self.std else input

    def extra_repr(self) -> str:
        return self._settings("std")
