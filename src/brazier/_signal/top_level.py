"""The signal functions at PyTorch's top level. `stft` and `istft` are also methods.

Unlike those of `windows`, these windows are periodic by default. Each takes `dtype`, `device` and `requires_grad`.
"""

from __future__ import annotations

from typing import Any

from brazier._signal import windows
from brazier._signal.short_time import istft, stft
from brazier._tensor.tensor import Tensor

__all__ = ["bartlett_window", "blackman_window", "hamming_window", "hann_window", "istft", "kaiser_window", "stft"]


def hann_window(window_length: int, periodic: bool = True, **options: Any) -> Tensor:
    return windows.hann(window_length, sym=not periodic, **options)


def hamming_window(
    window_length: int, periodic: bool = True, alpha: float = 0.54, beta: float = 0.46, **options: Any
) -> Tensor:
    return windows.general_cosine(window_length, a=(alpha, beta), sym=not periodic, **options)


def blackman_window(window_length: int, periodic: bool = True, **options: Any) -> Tensor:
    return windows.blackman(window_length, sym=not periodic, **options)


def bartlett_window(window_length: int, periodic: bool = True, **options: Any) -> Tensor:
    return windows.bartlett(window_length, sym=not periodic, **options)


def kaiser_window(window_length: int, periodic: bool = True, beta: float = 12.0, **options: Any) -> Tensor:
    return windows.kaiser(window_length, beta=abs(beta), sym=not periodic, **options)
