"""The standard's `fft` extension: `brazier.fft`, with axes for its dimensions."""

from __future__ import annotations

from collections.abc import Sequence

from brazier import fft as transforms
from brazier._tensor.tensor import Tensor
from brazier.fft import fftfreq, rfftfreq

__all__ = [
    "fft",
    "fftfreq",
    "fftn",
    "fftshift",
    "hfft",
    "ifft",
    "ifftn",
    "ifftshift",
    "ihfft",
    "irfft",
    "irfftn",
    "rfft",
    "rfftfreq",
    "rfftn",
]

_Ints = Sequence[int] | None


def fft(x: Tensor, /, *, n: int | None = None, axis: int = -1, norm: str = "backward") -> Tensor:
    return transforms.fft(x, n, axis, norm)


def ifft(x: Tensor, /, *, n: int | None = None, axis: int = -1, norm: str = "backward") -> Tensor:
    return transforms.ifft(x, n, axis, norm)


def rfft(x: Tensor, /, *, n: int | None = None, axis: int = -1, norm: str = "backward") -> Tensor:
    return transforms.rfft(x, n, axis, norm)


def irfft(x: Tensor, /, *, n: int | None = None, axis: int = -1, norm: str = "backward") -> Tensor:
    return transforms.irfft(x, n, axis, norm)


def hfft(x: Tensor, /, *, n: int | None = None, axis: int = -1, norm: str = "backward") -> Tensor:
    return transforms.hfft(x, n, axis, norm)


def ihfft(x: Tensor, /, *, n: int | None = None, axis: int = -1, norm: str = "backward") -> Tensor:
    return transforms.ihfft(x, n, axis, norm)


def fftn(x: Tensor, /, *, s: _Ints = None, axes: _Ints = None, norm: str = "backward") -> Tensor:
    return transforms.fftn(x, s, axes, norm)


def ifftn(x: Tensor, /, *, s: _Ints = None, axes: _Ints = None, norm: str = "backward") -> Tensor:
    return transforms.ifftn(x, s, axes, norm)


def rfftn(x: Tensor, /, *, s: _Ints = None, axes: _Ints = None, norm: str = "backward") -> Tensor:
    return transforms.rfftn(x, s, axes, norm)


def irfftn(x: Tensor, /, *, s: _Ints = None, axes: _Ints = None, norm: str = "backward") -> Tensor:
    return transforms.irfftn(x, s, axes, norm)


def fftshift(x: Tensor, /, *, axes: int | _Ints = None) -> Tensor:
    return transforms.fftshift(x, axes)


def ifftshift(x: Tensor, /, *, axes: int | _Ints = None) -> Tensor:
    return transforms.ifftshift(x, axes)
