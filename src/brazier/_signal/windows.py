"""Windows, as in `torch.signal.windows`. Each takes `dtype`, `device` and `requires_grad`.

A window that is not `sym` is periodic: a symmetric one of `M + 1` samples without the last, as spectra need.
"""

# ruff: noqa: N803  (PyTorch calls the length `M`.)

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from brazier._backends.registry import DeviceLike, resolve
from brazier._core.dtypes import DType
from brazier._core.errors import DTypeError, ShapeError
from brazier._tensor import creation
from brazier._tensor.tensor import Tensor


def _window(
    name: str,
    length: int,
    sym: bool,
    profile: Callable[[Tensor, float], Tensor],
    *,
    dtype: DType | None = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
) -> Tensor:
    """`profile` takes each sample's offset from the middle, and the offset of the end."""
    dtype = dtype or creation.get_default_dtype()
    if length < 0:
        raise ShapeError(f"{name}: the window's length must not be negative, but is {length}.")
    if not dtype.is_floating_point:
        raise DTypeError(f"{name}: a window needs a floating-point dtype, not {dtype}.")
    reach = (length - 1 if sym or length == 1 else length) / 2
    offsets = creation.arange(length, dtype=resolve(device)._widest_float, device=device) - reach
    return creation.finished(profile(offsets, reach), dtype, requires_grad)


def _tapered(name: str, length: int, sym: bool, profile: Callable[[Tensor], Tensor], **options: Any) -> Tensor:
    """`profile` takes positions from -1 to 1. A single sample is 1."""
    return _window(name, length, sym, lambda x, reach: profile(x / reach) if reach else x + 1, **options)


def _cosine_sum(name: str, length: int, sym: bool, weights: Sequence[float], **options: Any) -> Tensor:
    def profile(x: Tensor) -> Tensor:
        return sum((weight * (math.pi * k * x).cos() for k, weight in enumerate(weights)), x.new_zeros(()))

    return _tapered(name, length, sym, profile, **options)


def general_cosine(M: int, *, a: Sequence[float], sym: bool = True, **options: Any) -> Tensor:
    """A sum of cosines that peak in the middle, where the one with `k` periods has the weight `a[k]`."""
    if not len(a):
        raise ValueError("general_cosine: `a` must hold at least one weight.")
    return _cosine_sum("general_cosine", M, sym, a, **options)


def general_hamming(M: int, *, alpha: float = 0.54, sym: bool = True, **options: Any) -> Tensor:
    return _cosine_sum("general_hamming", M, sym, (alpha, 1 - alpha), **options)


def hamming(M: int, *, sym: bool = True, **options: Any) -> Tensor:
    return _cosine_sum("hamming", M, sym, (0.54, 0.46), **options)


def hann(M: int, *, sym: bool = True, **options: Any) -> Tensor:
    return _cosine_sum("hann", M, sym, (0.5, 0.5), **options)


def blackman(M: int, *, sym: bool = True, **options: Any) -> Tensor:
    return _cosine_sum("blackman", M, sym, (0.42, 0.5, 0.08), **options)


def nuttall(M: int, *, sym: bool = True, **options: Any) -> Tensor:
    return _cosine_sum("nuttall", M, sym, (0.3635819, 0.4891775, 0.1365995, 0.0106411), **options)


def bartlett(M: int, *, sym: bool = True, **options: Any) -> Tensor:
    """A triangle."""
    return _tapered("bartlett", M, sym, lambda x: 1 - x.abs(), **options)


def kaiser(M: int, *, beta: float = 12.0, sym: bool = True, **options: Any) -> Tensor:
    """`i0(beta * sqrt(1 - x ** 2)) / i0(beta)`, for `x` from -1 to 1."""
    if beta < 0:
        raise ValueError(f"kaiser: beta must not be negative, but is {beta}.")

    def profile(x: Tensor) -> Tensor:
        # i0(t) is the mean of exp(t cos(angle)), which few evenly spaced angles give. Less `beta`, none overflows.
        count = 16 + math.ceil(5 * math.sqrt(beta))
        cosines = ((creation.arange(count, dtype=x.dtype, device=x.device) + 0.5) * (math.pi / count)).cos()
        heights = (1 - x * x).clamp_min(0).sqrt().unsqueeze(1)
        return (beta * (heights * cosines - 1)).exp().sum(1) / (beta * (cosines - 1)).exp().sum()

    return _tapered("kaiser", M, sym, profile, **options)


def cosine(M: int, *, sym: bool = True, **options: Any) -> Tensor:
    """Half a period of a cosine, which would reach zero half a sample beyond each end."""
    return _window("cosine", M, sym, lambda x, reach: (math.pi * x / (2 * reach + 1)).cos(), **options)


def gaussian(M: int, *, std: float = 1.0, sym: bool = True, **options: Any) -> Tensor:
    if std <= 0:
        raise ValueError(f"gaussian: std must be positive, but is {std}.")
    return _window("gaussian", M, sym, lambda x, _: (-0.5 * (x / std).square()).exp(), **options)


def exponential(M: int, *, center: float | None = None, tau: float = 1.0, sym: bool = True, **options: Any) -> Tensor:
    """Falls by a factor of e every `tau` samples, on both sides of the sample `center` or of the middle."""
    if tau <= 0 or (sym and center is not None):
        raise ValueError(f"exponential: needs tau > 0 (it is {tau}), and `sym=False` if `center` is given.")

    def profile(x: Tensor, reach: float) -> Tensor:
        return ((x if center is None else x + reach - center).abs() / -tau).exp()

    return _window("exponential", M, sym, profile, **options)
