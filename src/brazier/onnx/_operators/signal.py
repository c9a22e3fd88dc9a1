"""Fourier transforms. ONNX keeps the two parts of a complex number in a last dimension."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from onnx import TensorProto

import brazier as bz
from brazier import Tensor
from brazier.onnx._operators.registry import converts, one
from brazier.onnx._types import dtype_of

if TYPE_CHECKING:
    from brazier.onnx._program import Frame


@converts("DFT", since=20, reads="length axis")
def dft(x: Tensor, length: Any = None, axis: Any = -2, *, inverse: int = 0, onesided: int = 0) -> Tensor:
    wide, length, dim = x.to(x.dtype.widened), one(length), one(axis) % x.ndim
    signal = wide[..., 0] if x.shape[-1] == 1 else bz.complex(wide[..., 0], wide[..., 1])
    if inverse and onesided:
        return bz.fft.irfft(signal, length, dim)[..., None].to(x.dtype)
    transform = bz.fft.ifft if inverse else bz.fft.rfft if onesided else bz.fft.fft
    return bz.view_as_real(transform(signal, length, dim)).to(x.dtype)


@converts("DFT", reads="length")
def dft_along_attribute(x: Tensor, length: Any = None, *, axis: int = 1, inverse: int = 0, onesided: int = 0) -> Tensor:
    return dft(x, length, axis, inverse=inverse, onesided=onesided)


@converts("STFT", reads="step length", fixed="window")
def stft(x: Tensor, step: Any, window: Tensor | None = None, length: Any = None, *, onesided: int = 1) -> Tensor:
    if length is None:
        length = x.shape[1] if window is None else len(window)
    frames = (x[..., None] if x.ndim == 2 else x).unfold(1, one(length), one(step))
    return dft((frames if window is None else frames * window).mT, onesided=onesided)


@converts("MelWeightMatrix", reads="bands length sample_rate lowest highest")
def mel_weight_matrix(
    bands: Any,
    length: Any,
    sample_rate: Any,
    lowest: Any,
    highest: Any,
    *,
    output_datatype: int = TensorProto.FLOAT,
    frame: Frame,
) -> Tensor:
    """Triangles whose corners are evenly spaced in mels, which are the logarithm of 700 plus the frequency."""
    corners, low, high = one(bands) + 2, 700 + one(lowest), 700 + one(highest)
    hertz = (
        low * (high / low) ** (bz.arange(corners, dtype=frame.device._widest_float, device=frame.device) / corners)
        - 700
    )
    edges = (hertz * (one(length) + 1) / one(sample_rate)).floor()
    left, peak, right = edges[:-2], edges[1:-1], edges[2:]
    at = bz.arange(one(length) // 2 + 1, device=frame.device)[:, None]
    slopes = bz.where(at < peak, (at - left) / (peak - left), (right - at) / (right - peak))
    return bz.where(at == peak, 1, slopes.clamp_min(0)).to(dtype_of(output_datatype))
