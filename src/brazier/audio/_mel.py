"""The mel scale of pitch, and spectrograms on it."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from brazier._core.errors import ShapeError
from brazier._ops.op import Array
from brazier._ops.promotion import require_floating
from brazier._signal.top_level import hann_window
from brazier._tensor.base import require_tensor
from brazier._tensor.creation import get_default_dtype, tensor
from brazier._tensor.tensor import Tensor
from brazier.audio._spectrograms import Spectrogram
from brazier.nn import Module

#: Slaney's scale is linear up to a knee, and then multiplies the frequency by 6.4 in each 27 mels.
_KNEE_HERTZ, _KNEE_MELS, _LOG_STEP = 1000, 15, math.log(6.4) / 27


def _spaced(low: float, high: float, count: int, mel_scale: str) -> Array:
    """Frequencies at equal steps of pitch."""
    if mel_scale == "htk":  # Its mels are proportional to log(700 + hertz), plus a constant.
        return np.geomspace(700 + low, 700 + high, count) - 700
    first, last = (
        _KNEE_MELS * hertz / _KNEE_HERTZ
        if hertz < _KNEE_HERTZ
        else _KNEE_MELS + math.log(hertz / _KNEE_HERTZ) / _LOG_STEP
        for hertz in (low, high)
    )
    mels = np.linspace(first, last, count)
    return _KNEE_HERTZ * np.where(mels < _KNEE_MELS, mels / _KNEE_MELS, np.exp((mels - _KNEE_MELS) * _LOG_STEP))


def melscale_fbanks(
    n_freqs: int,
    f_min: float,
    f_max: float,
    n_mels: int,
    sample_rate: int,
    norm: str | None = None,
    mel_scale: str = "htk",
) -> Tensor:
    """Triangular filters of (n_freqs, n_mels), on the scale "htk" or "slaney". `norm="slaney"` makes their areas 1."""
    op = "melscale_fbanks"
    if norm not in (None, "slaney") or mel_scale not in ("htk", "slaney"):
        raise ValueError(
            f'{op}: norm is None or "slaney" and mel_scale "htk" or "slaney", not {norm!r}, {mel_scale!r}.'
        )
    if not 0 <= f_min < f_max:
        raise ValueError(f"{op}: needs 0 <= f_min < f_max, not {f_min} and {f_max}.")
    if min(n_freqs, n_mels, sample_rate) < 1:
        raise ValueError(f"{op}: n_freqs, n_mels and sample_rate must be positive, not {n_freqs, n_mels, sample_rate}.")
    hertz, knots = np.linspace(0, sample_rate // 2, n_freqs)[:, None], _spaced(f_min, f_max, n_mels + 2, mel_scale)
    starts, peaks, ends = knots[:-2], knots[1:-1], knots[2:]
    filters = np.minimum((hertz - starts) / (peaks - starts), (ends - hertz) / (ends - peaks)).clip(0)
    if empty := np.count_nonzero(~filters.any(0)):
        warnings.warn(
            f"{op}: {empty} of the {n_mels} filters cover none of the {n_freqs} frequencies, and will give zeros. "
            "Lower n_mels, or raise n_fft.",
            stacklevel=2,
        )
    return tensor(filters * 2 / (ends - starts) if norm else filters, dtype=get_default_dtype())


class MelScale(Module):
    """From a spectrogram of (..., n_stft, frames) to (..., n_mels, frames), by `melscale_fbanks`."""

    fb: Tensor

    def __init__(
        self,
        n_mels: int = 128,
        sample_rate: int = 16000,
        f_min: float = 0.0,
        f_max: float | None = None,
        n_stft: int = 201,
        norm: str | None = None,
        mel_scale: str = "htk",
    ) -> None:
        super().__init__()
        self.n_mels = n_mels
        self.sample_rate = sample_rate
        self.f_min = f_min
        self.f_max = float(sample_rate // 2) if f_max is None else f_max
        self.register_buffer("fb", melscale_fbanks(n_stft, f_min, self.f_max, n_mels, sample_rate, norm, mel_scale))

    def forward(self, specgram: Tensor) -> Tensor:
        require_tensor("MelScale", specgram)
        require_floating("MelScale", specgram)
        if specgram.shape[-2:-1] != self.fb.shape[:1]:
            raise ShapeError(
                f"MelScale: the spectrogram is {tuple(specgram.shape)}, but must be (..., {len(self.fb)}, frames). "
                "Set n_stft to n_fft // 2 + 1."
            )
        return (specgram.mT @ self.fb.to(specgram.dtype)).mT

    def extra_repr(self) -> str:
        return self._settings("n_mels", "sample_rate", "f_min", "f_max")


class MelSpectrogram(Module):
    """From (..., samples) to (..., n_mels, frames): a `Spectrogram`, and then a `MelScale`."""

    def __init__(
        self,
        sample_rate: int = 16000,
        n_fft: int = 400,
        win_length: int | None = None,
        hop_length: int | None = None,
        f_min: float = 0.0,
        f_max: float | None = None,
        pad: int = 0,
        n_mels: int = 128,
        window_fn: Callable[..., Tensor] = hann_window,
        power: float = 2.0,
        normalized: bool | str = False,
        wkwargs: Mapping[str, Any] | None = None,
        center: bool = True,
        pad_mode: str = "reflect",
        *,
        norm: str | None = None,
        mel_scale: str = "htk",
    ) -> None:
        super().__init__()
        self.spectrogram = Spectrogram(
            n_fft, win_length, hop_length, pad, window_fn, power, normalized, wkwargs, center, pad_mode
        )
        self.mel_scale = MelScale(n_mels, sample_rate, f_min, f_max, n_fft // 2 + 1, norm, mel_scale)
        self.sample_rate = sample_rate
        self.n_fft = n_fft
        self.win_length = self.spectrogram.win_length
        self.hop_length = self.spectrogram.hop_length
        self.n_mels = n_mels

    def forward(self, waveform: Tensor) -> Tensor:
        return self.mel_scale(self.spectrogram(waveform))
