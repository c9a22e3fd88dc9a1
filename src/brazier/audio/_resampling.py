"""Changes the sample rate, by interpolating with a windowed sinc."""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

import numpy as np

from brazier._core.errors import ShapeError
from brazier._ops.elementwise import widen
from brazier._ops.op import Array
from brazier._ops.promotion import require_floating
from brazier._tensor.base import require_tensor
from brazier._tensor.creation import arange
from brazier._tensor.tensor import Tensor
from brazier.nn import Module
from brazier.nn import functional as F

_HANN, _KAISER = "sinc_interp_hann", "sinc_interp_kaiser"
#: torchaudio's default.
_BETA = 14.769656459379492


class _Filter(NamedTuple):
    """Each `taken` samples become `given` samples, whose places between the old ones then repeat."""

    taken: int
    given: int
    #: (given, 2 * reach + 1), for the old samples around the last one at or before the new one.
    weights: Array


@functools.lru_cache(16)
def _filter(op: str, old: float, new: float, zeros: int, rolloff: float, method: str, beta: float | None) -> _Filter:
    if min(old, new) <= 0 or old % 1 or new % 1:
        raise ValueError(f"{op}: the rates must be positive whole numbers, not {old} and {new}. Only the ratio counts.")
    if zeros <= 0 or not 0 < rolloff <= 1:
        raise ValueError(f"{op}: needs lowpass_filter_width > 0 and 0 < rolloff <= 1, not {zeros} and {rolloff}.")
    if method not in (_HANN, _KAISER):
        raise ValueError(f"{op}: resampling_method must be {_HANN!r} or {_KAISER!r}, not {method!r}.")
    if beta is not None and method != _KAISER:
        raise ValueError(f"{op}: beta shapes only the window of {_KAISER!r}. Choose that method, or leave beta out.")
    taken, given = (int(rate) // math.gcd(int(old), int(new)) for rate in (old, new))
    cutoff = rolloff * min(1, given / taken)
    reach = math.ceil(zeros / cutoff)
    fractions = np.arange(given)[:, None] * taken % given / given
    crossings = ((np.arange(-reach, reach + 1) - fractions) * cutoff).clip(-zeros, zeros)
    if method == _HANN:
        window = np.cos(crossings / zeros * np.pi / 2) ** 2
    else:
        beta = _BETA if beta is None else beta
        window = np.i0(beta * np.sqrt(1 - (crossings / zeros) ** 2)) / np.i0(beta)
    return _Filter(taken, given, cutoff * np.sinc(crossings) * window)


def _resampled(op: str, waveform: Tensor, filter: _Filter) -> Tensor:
    require_tensor(op, waveform)
    require_floating(op, waveform)
    if not waveform.ndim:
        raise ShapeError(f"{op}: a tensor of rank 0 is no signal. It must be (..., samples).")
    taken, given, weights = filter
    if taken == given:
        return waveform
    x, taps = widen(waveform), weights.shape[1]
    # Each new sample gathers its own taps. One strided convolution would need a table of taken * given entries.
    places = arange(-(-x.shape[-1] * given // taken), device=x.device)
    sources = (places * taken // given).unsqueeze(1) + arange(taps, device=x.device)
    near = F.pad(x, (taps // 2, taps // 2))[..., sources]
    return (near * x.new_tensor(weights)[places % given]).sum(-1).to(waveform.dtype)


def resample(
    waveform: Tensor,
    orig_freq: int,
    new_freq: int,
    lowpass_filter_width: int = 6,
    rolloff: float = 0.99,
    resampling_method: str = _HANN,
    beta: float | None = None,
) -> Tensor:
    """From (..., samples) to (..., ceil(samples * new_freq / orig_freq)).

    The filter passes `rolloff` of the band that both rates hold. It spans `lowpass_filter_width` zero crossings on each
    side, so a wider one is sharper. The method "sinc_interp_kaiser" has a Kaiser window, whose shape is `beta`.
    """
    settings = orig_freq, new_freq, lowpass_filter_width, rolloff, resampling_method, beta
    return _resampled("resample", waveform, _filter("resample", *settings))


class Resample(Module):
    """`resample` as a layer."""

    def __init__(
        self,
        orig_freq: int = 16000,
        new_freq: int = 16000,
        resampling_method: str = _HANN,
        lowpass_filter_width: int = 6,
        rolloff: float = 0.99,
        beta: float | None = None,
    ) -> None:
        super().__init__()
        self.orig_freq = orig_freq
        self.new_freq = new_freq
        self._filter = _filter("Resample", orig_freq, new_freq, lowpass_filter_width, rolloff, resampling_method, beta)

    def forward(self, waveform: Tensor) -> Tensor:
        return _resampled("Resample", waveform, self._filter)

    def extra_repr(self) -> str:
        return self._settings("orig_freq", "new_freq")
