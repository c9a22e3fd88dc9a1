"""Discrete Fourier transforms, as in `torch.fft`: at any length, on the device, and differentiable to any order.

`n` or `s` cuts the signal or fills it up with zeros. `norm` says which direction divides by the number of samples:
"backward" (the default), "forward", or "ortho" for its root in both. Half types and integers compute in float32.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import NamedTuple

from brazier._backends.registry import DeviceLike
from brazier._core import dtypes
from brazier._core.dtypes import DType
from brazier._core.errors import DTypeError, ShapeError
from brazier._core.shapes import wrap_dim, wrap_dims
from brazier._signal.transform import FORWARD, INVERSE, from_real, in_full_precision, resized, to_real, transform
from brazier._tensor import creation
from brazier._tensor.base import require_tensor
from brazier._tensor.keywords import common_keywords
from brazier._tensor.reductions import Dims
from brazier._tensor.tensor import Tensor

__all__ = [
    "fft",
    "fft2",
    "fftfreq",
    "fftn",
    "fftshift",
    "hfft",
    "hfft2",
    "hfftn",
    "ifft",
    "ifft2",
    "ifftn",
    "ifftshift",
    "ihfft",
    "ihfft2",
    "ihfftn",
    "irfft",
    "irfft2",
    "irfftn",
    "rfft",
    "rfft2",
    "rfftfreq",
    "rfftn",
]

_Sizes = Sequence[int] | None
#: The power of the number of samples that divides the forward transform. The inverse takes the rest.
_NORMS = {None: 0.0, "backward": 0.0, "ortho": 0.5, "forward": 1.0}


class _Kind(NamedTuple):
    name: str
    sign: int
    #: Which side is real. The other holds only the first half of the last transformed dimension.
    real_input: bool = False
    real_output: bool = False


_FFT, _IFFT = _Kind("fft", FORWARD), _Kind("ifft", INVERSE)
_RFFT, _IRFFT = _Kind("rfft", FORWARD, real_input=True), _Kind("irfft", INVERSE, real_output=True)
_HFFT, _IHFFT = _Kind("hfft", FORWARD, real_output=True), _Kind("ihfft", INVERSE, real_input=True)


def _lengths(op: str, x: Tensor, sizes: _Sizes, dim: Dims, halved: bool) -> dict[int, int]:
    """The number of samples along each dimension to transform."""
    if dim is None:
        dim = range(x.ndim) if sizes is None else range(-len(sizes), 0)
    dims = [wrap_dim(op, each, x.ndim) for each in (dim if isinstance(dim, Sequence) else [dim])]
    if (dims and not x.ndim) or len(set(dims)) != len(dims) or (sizes is not None and len(sizes) != len(dims)):
        raise ShapeError(f"{op}: dim={dim} must name distinct dimensions of {tuple(x.shape)}, one for each size given.")
    lengths = {each: 2 * (x.shape[each] - 1) if halved and each == dims[-1] else x.shape[each] for each in dims}
    lengths |= {each: operator.index(size) for each, size in zip(dims, sizes or (), strict=False) if size != -1}
    if min(lengths.values(), default=1) < 1:
        raise ShapeError(
            f"{op}: cannot transform {tuple(lengths.values())} samples of {tuple(x.shape)}. Use 1 or more."
        )
    return lengths


def _run(kind: _Kind, suffix: str, input: Tensor, sizes: _Sizes, dim: Dims, norm: str | None) -> Tensor:
    op = f"fft.{kind.name}{suffix}"
    require_tensor(op, input)
    if norm not in _NORMS:
        raise ValueError(f'{op}: norm must be "backward", "forward" or "ortho", not {norm!r}.')
    if kind.real_input and input.is_complex():
        raise DTypeError(f"{op}: needs a real tensor, but {tuple(input.shape)} is {input.dtype}. Use `fft.fft`.")
    x = in_full_precision(input)
    lengths = _lengths(op, x, sizes, dim, kind.real_output)
    if not lengths:
        if kind.real_input or kind.real_output:
            raise ShapeError(f"{op}: needs a dimension of {tuple(x.shape)} to transform. Name one in `dim`.")
        return x.to(dtypes.complex_of(x.dtype), copy=True)
    *others, last = lengths
    if not kind.real_output:
        x = (from_real if kind.real_input else transform)(resized(x, last, lengths[last]), last, kind.sign)
    for each in others:
        x = transform(resized(x, each, lengths[each]), each, kind.sign)
    if kind.real_output:
        x = to_real(x, last, lengths[last], kind.sign)
    power = _NORMS[norm] if kind.sign == FORWARD else 1 - _NORMS[norm]
    return x / math.prod(lengths.values()) ** power if power else x.contiguous()


def _along(kind: _Kind, input: Tensor, n: int | None, dim: int, norm: str | None) -> Tensor:
    return _run(kind, "", input, None if n is None else [n], dim, norm)


@common_keywords
def fft(input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None) -> Tensor:
    """The spectrum of a signal."""
    return _along(_FFT, input, n, dim, norm)


@common_keywords
def fft2(input: Tensor, s: _Sizes = None, dim: Dims = (-2, -1), norm: str | None = None) -> Tensor:
    return _run(_FFT, "2", input, s, dim, norm)


@common_keywords
def fftn(input: Tensor, s: _Sizes = None, dim: Dims = None, norm: str | None = None) -> Tensor:
    return _run(_FFT, "n", input, s, dim, norm)


@common_keywords
def ifft(input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None) -> Tensor:
    """The signal that has a spectrum."""
    return _along(_IFFT, input, n, dim, norm)


@common_keywords
def ifft2(input: Tensor, s: _Sizes = None, dim: Dims = (-2, -1), norm: str | None = None) -> Tensor:
    return _run(_IFFT, "2", input, s, dim, norm)


@common_keywords
def ifftn(input: Tensor, s: _Sizes = None, dim: Dims = None, norm: str | None = None) -> Tensor:
    return _run(_IFFT, "n", input, s, dim, norm)


@common_keywords
def rfft(input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None) -> Tensor:
    """The `n // 2 + 1` frequencies of a real signal that are not negative."""
    return _along(_RFFT, input, n, dim, norm)


@common_keywords
def rfft2(input: Tensor, s: _Sizes = None, dim: Dims = (-2, -1), norm: str | None = None) -> Tensor:
    return _run(_RFFT, "2", input, s, dim, norm)


@common_keywords
def rfftn(input: Tensor, s: _Sizes = None, dim: Dims = None, norm: str | None = None) -> Tensor:
    return _run(_RFFT, "n", input, s, dim, norm)


@common_keywords
def irfft(input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None) -> Tensor:
    """The inverse of `rfft`. A signal of odd length needs `n`."""
    return _along(_IRFFT, input, n, dim, norm)


@common_keywords
def irfft2(input: Tensor, s: _Sizes = None, dim: Dims = (-2, -1), norm: str | None = None) -> Tensor:
    return _run(_IRFFT, "2", input, s, dim, norm)


@common_keywords
def irfftn(input: Tensor, s: _Sizes = None, dim: Dims = None, norm: str | None = None) -> Tensor:
    return _run(_IRFFT, "n", input, s, dim, norm)


@common_keywords
def hfft(input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None) -> Tensor:
    """The real spectrum of a Hermitian signal, from its first half."""
    return _along(_HFFT, input, n, dim, norm)


@common_keywords
def hfft2(input: Tensor, s: _Sizes = None, dim: Dims = (-2, -1), norm: str | None = None) -> Tensor:
    return _run(_HFFT, "2", input, s, dim, norm)


@common_keywords
def hfftn(input: Tensor, s: _Sizes = None, dim: Dims = None, norm: str | None = None) -> Tensor:
    return _run(_HFFT, "n", input, s, dim, norm)


@common_keywords
def ihfft(input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None) -> Tensor:
    """The inverse of `hfft`."""
    return _along(_IHFFT, input, n, dim, norm)


@common_keywords
def ihfft2(input: Tensor, s: _Sizes = None, dim: Dims = (-2, -1), norm: str | None = None) -> Tensor:
    return _run(_IHFFT, "2", input, s, dim, norm)


@common_keywords
def ihfftn(input: Tensor, s: _Sizes = None, dim: Dims = None, norm: str | None = None) -> Tensor:
    return _run(_IHFFT, "n", input, s, dim, norm)


def _frequencies(steps: Tensor, span: float, dtype: DType | None, requires_grad: bool) -> Tensor:
    return creation.finished(steps._widest() / span, dtype or creation.get_default_dtype(), requires_grad)


@common_keywords
def fftfreq(
    n: int, d: float = 1.0, *, dtype: DType | None = None, device: DeviceLike = None, requires_grad: bool = False
) -> Tensor:
    """The frequency of each element of `fft`, for `n` samples that are `d` apart."""
    steps = creation.arange(n, device=device)
    return _frequencies(steps.where(2 * steps < n, steps - n), n * d, dtype, requires_grad)


@common_keywords
def rfftfreq(
    n: int, d: float = 1.0, *, dtype: DType | None = None, device: DeviceLike = None, requires_grad: bool = False
) -> Tensor:
    """The frequency of each element of `rfft`, for `n` samples that are `d` apart."""
    return _frequencies(creation.arange(n // 2 + 1, device=device), n * d, dtype, requires_grad)


def _shifted(op: str, x: Tensor, dim: Dims, direction: int) -> Tensor:
    require_tensor(op, x)
    dims = () if isinstance(dim, Sequence) and not dim else wrap_dims(op, dim, x.ndim)
    return x.roll([direction * (x.shape[each] // 2) for each in dims], dims) if dims else x.clone()


def fftshift(input: Tensor, dim: Dims = None) -> Tensor:
    """Moves frequency zero to the middle of `dim`, or of every dimension."""
    return _shifted("fft.fftshift", input, dim, 1)


def ifftshift(input: Tensor, dim: Dims = None) -> Tensor:
    """The inverse of `fftshift`."""
    return _shifted("fft.ifftshift", input, dim, -1)
