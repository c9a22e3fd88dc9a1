"""The short-time Fourier transform and its inverse."""

from __future__ import annotations

from collections.abc import Callable

from brazier._core.errors import DTypeError, ShapeError
from brazier._ops.views import pad
from brazier._signal.transform import FORWARD, INVERSE, from_real, in_full_precision, resized, to_real, transform
from brazier._tensor import creation
from brazier._tensor.base import require_tensor
from brazier._tensor.complex import view_as_real
from brazier._tensor.tensor import Tensor

#: For positions that may lie beyond a signal of some length, the samples that they stand for.
_PADDINGS: dict[str, Callable[[Tensor, int], Tensor]] = {
    "reflect": lambda positions, length: length - 1 - (length - 1 - positions.abs()).abs(),
    "replicate": lambda positions, length: positions.clamp(0, length - 1),
    "circular": lambda positions, length: positions % length,
}
#: Where the squares of the overlapping windows add up to less, the signal is lost.
_LEAST_COVER = 1e-11


def _hop_and_window(
    op: str, x: Tensor, n_fft: int, hop_length: int | None, win_length: int | None, window: Tensor | None
) -> tuple[int, Tensor]:
    """With the defaults filled in, and the window in the middle of `n_fft` samples."""
    hop, width = n_fft // 4 if hop_length is None else hop_length, n_fft if win_length is None else win_length
    if hop < 1 or not 0 < width <= n_fft:
        raise ShapeError(f"{op}: needs hop_length > 0 and 0 < win_length <= n_fft, not {hop}, {width} and {n_fft}.")
    if window is None:
        window = x.new_ones(width, dtype=x.dtype.real)
    if window.shape != (width,):
        raise ShapeError(f"{op}: the window is {tuple(window.shape)}, but must be ({width},). Set `win_length` to fit.")
    before = (n_fft - width) // 2
    return hop, pad(in_full_precision(window), {0: (before, n_fft - width - before)})


def _frame_positions(x: Tensor, frames: int, n_fft: int, hop: int) -> Tensor:
    """The position in the signal of each sample of each frame, in one dimension."""
    starts, offsets = (creation.arange(count, device=x.device) for count in (frames, n_fft))
    return (starts.unsqueeze(1) * hop + offsets).flatten()


def _centred(x: Tensor, margin: int, mode: str) -> Tensor:
    length = x.shape[-1]
    if mode == "constant":
        return pad(x, {x.ndim - 1: (margin, margin)})
    if mode not in _PADDINGS:
        raise ValueError(f"stft: pad_mode must be one of {('constant', *_PADDINGS)}, not {mode!r}.")
    if mode == "reflect" and margin >= length:
        raise ShapeError(f'stft: {tuple(x.shape)} is too short to reflect {margin} samples. Use pad_mode="constant".')
    return x.index_select(-1, _PADDINGS[mode](creation.arange(-margin, length + margin, device=x.device), length))


def stft(
    input: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    pad_mode: str = "reflect",
    normalized: bool = False,
    onesided: bool | None = None,
    return_complex: bool | None = None,
    align_to_window: bool | None = None,
) -> Tensor:
    """The spectra (..., frequencies, frames) of windowed frames of the signals (..., samples).

    With `return_complex=False`, a last dimension of 2 holds the real and imaginary parts.
    """
    require_tensor("stft", input)
    if not input.ndim:
        raise ShapeError("stft: a tensor of rank 0 is no signal. Give it a dimension of samples.")
    x = in_full_precision(input)
    hop, window = _hop_and_window("stft", x, n_fft, hop_length, win_length, window)
    is_complex = x.is_complex() or window.is_complex()
    if return_complex is None and not is_complex:
        raise DTypeError("stft: a real signal needs `return_complex`. Pass `return_complex=True`.")
    if onesided and is_complex:
        raise DTypeError("stft: a complex signal or window has no one-sided spectrum. Pass `onesided=False`.")
    if center and align_to_window is not None:
        raise ValueError("stft: `align_to_window` applies only with `center=False`.")
    if center:
        x = _centred(x, n_fft // 2, pad_mode)
    elif align_to_window:
        x = _centred(x, (n_fft - (win_length or n_fft)) // 2, "constant")
    if x.shape[-1] < n_fft:
        raise ShapeError(f"stft: {tuple(input.shape)} is shorter than a frame of {n_fft}. Pad it, or lower `n_fft`.")
    count = 1 + (x.shape[-1] - n_fft) // hop
    frames = x.index_select(-1, _frame_positions(x, count, n_fft, hop)).unflatten(-1, (count, n_fft)) * window
    spectra = (transform if is_complex or onesided is False else from_real)(frames, -1, FORWARD)
    spectra = (spectra * n_fft**-0.5 if normalized else spectra).mT
    return view_as_real(spectra) if return_complex is False else spectra


def istft(
    input: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    normalized: bool = False,
    onesided: bool | None = None,
    length: int | None = None,
    return_complex: bool = False,
) -> Tensor:
    """The signals whose `stft` is nearest to `input`. It waits for the device, to check that the windows overlap."""
    require_tensor("istft", input)
    if not input.is_complex():
        raise DTypeError(
            f"istft: needs complex spectra, but {tuple(input.shape)} is {input.dtype}. Use `view_as_complex`."
        )
    hop, window = _hop_and_window("istft", input, n_fft, hop_length, win_length, window)
    onesided = input.shape[-2:-1] != (n_fft,) if onesided is None else onesided
    frequencies = n_fft // 2 + 1 if onesided else n_fft
    if input.shape[-2:-1] != (frequencies,) or not input.shape[-1]:
        raise ShapeError(
            f"istft: for n_fft={n_fft}, the input must be (..., {frequencies}, frames), not {tuple(input.shape)}."
        )
    if (onesided and return_complex) or (window.is_complex() and not return_complex):
        raise DTypeError(
            "istft: `return_complex` needs two-sided spectra, and a complex window needs `return_complex`."
        )
    frames = transform(input.mT, -1, INVERSE) if return_complex else to_real(input.mT, -1, n_fft, INVERSE)
    count = input.shape[-1]
    positions, covered = _frame_positions(input, count, n_fft, hop), n_fft + hop * (count - 1)
    start = n_fft // 2 if center else 0
    kept = slice(start, covered - start if length is None else start + length)

    def overlapped(x: Tensor) -> Tensor:
        return x.new_zeros(*x.shape[:-2], covered).index_add(-1, positions, x.flatten(-2))[..., kept]

    cover = overlapped(window.square().expand(count, n_fft))
    if (cover.abs() < _LEAST_COVER).any():
        raise ShapeError(
            f"istft: the window is zero at some samples in every frame, with hop_length={hop} and center={center}. "
            "Use a shorter hop, `center=True`, or a window without zeros."
        )
    signal = overlapped(frames * (window * n_fft ** (-0.5 if normalized else -1))) / cover
    return signal if length is None else resized(signal, -1, length)
