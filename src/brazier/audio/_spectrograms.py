"""Spectrograms, and their values in decibels."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from brazier._core.errors import ShapeError
from brazier._ops.elementwise import widen
from brazier._ops.promotion import require_floating
from brazier._signal.short_time import stft
from brazier._signal.top_level import hann_window
from brazier._tensor.base import require_tensor
from brazier._tensor.tensor import Tensor
from brazier.nn import Module
from brazier.nn import functional as F

#: Smaller values count as this one, so that silence has a finite level.
_FLOOR = 1e-10


class Spectrogram(Module):
    """From (..., samples) to (..., frequencies, frames): the magnitudes of `stft`, to the given `power`.

    With `power=None` the result is complex. The hop is by default half of the window. `normalized` divides the spectra
    by the window's norm if it is True or "window", and by `sqrt(n_fft)` if it is "frame_length".
    """

    window: Tensor

    def __init__(
        self,
        n_fft: int = 400,
        win_length: int | None = None,
        hop_length: int | None = None,
        pad: int = 0,
        window_fn: Callable[..., Tensor] = hann_window,
        power: float | None = 2.0,
        normalized: bool | str = False,
        wkwargs: Mapping[str, Any] | None = None,
        center: bool = True,
        pad_mode: str = "reflect",
        onesided: bool = True,
    ) -> None:
        super().__init__()
        self.n_fft = n_fft
        self.win_length = n_fft if win_length is None else win_length
        self.hop_length = self.win_length // 2 if hop_length is None else hop_length
        if not 0 < self.win_length <= n_fft or self.hop_length < 1 or pad < 0:
            raise ShapeError(
                "Spectrogram: needs 0 < win_length <= n_fft, hop_length > 0 and pad >= 0, not "
                f"{self._settings('win_length', 'n_fft', 'hop_length')} and pad={pad}."
            )
        if normalized not in (False, True, "window", "frame_length"):
            raise ValueError(f'Spectrogram: normalized must be a bool, "window" or "frame_length", not {normalized!r}.')
        if power is not None and power <= 0:
            raise ValueError(f"Spectrogram: power must be positive, or None for complex values, not {power}.")
        self.pad = pad
        self.power = power
        self.normalized = normalized
        self.center = center
        self.pad_mode = pad_mode
        self.onesided = onesided
        self.register_buffer("window", window_fn(self.win_length, **(wkwargs or {})))

    def forward(self, waveform: Tensor) -> Tensor:
        require_tensor("Spectrogram", waveform)
        require_floating("Spectrogram", waveform)
        window = widen(self.window)
        spectra = stft(
            F.pad(waveform, (self.pad, self.pad)) if self.pad else waveform,
            self.n_fft,
            self.hop_length,
            self.win_length,
            window / window.square().sum().sqrt() if self.normalized in (True, "window") else window,
            self.center,
            self.pad_mode,
            normalized=self.normalized == "frame_length",
            onesided=self.onesided,
            return_complex=True,
        )
        if self.power is None:
            return spectra
        return spectra.real.square() + spectra.imag.square() if self.power == 2 else spectra.abs() ** self.power

    def extra_repr(self) -> str:
        return self._settings("n_fft", "win_length", "hop_length", "power")


class AmplitudeToDB(Module):
    """Decibels of a spectrogram, whose `stype` is "power" or "magnitude".

    `top_db` raises what lies further than that below the peak of the last three dimensions, which are one clip's
    (channels, frequencies, frames). So give a batch a dimension of channels.
    """

    def __init__(self, stype: str = "power", top_db: float | None = None) -> None:
        super().__init__()
        if stype not in ("power", "magnitude"):
            raise ValueError(f'AmplitudeToDB: stype must be "power" or "magnitude", not {stype!r}.')
        if top_db is not None and top_db < 0:
            raise ValueError(f"AmplitudeToDB: top_db cannot be negative, but is {top_db}.")
        self.stype = stype
        self.top_db = top_db

    def forward(self, x: Tensor) -> Tensor:
        require_tensor("AmplitudeToDB", x)
        require_floating("AmplitudeToDB", x)
        levels = widen(x).clamp_min(_FLOOR).log10() * (10 if self.stype == "power" else 20)
        if self.top_db is not None:
            levels = levels.maximum(levels.amax(tuple(range(x.ndim))[-3:], keepdim=True) - self.top_db)
        return levels.to(x.dtype)

    def extra_repr(self) -> str:
        return self._settings("stype", "top_db")
