"""Reads and writes sound files, through soundfile."""

from __future__ import annotations

import os
import re
from typing import BinaryIO

from brazier._core import dtypes
from brazier._core.errors import ShapeError
from brazier._core.extras import from_extra
from brazier._lookalikes import lookalike_at
from brazier._ops.promotion import require_floating
from brazier._tensor.base import require_tensor
from brazier._tensor.creation import tensor
from brazier._tensor.tensor import Tensor

File = str | os.PathLike[str] | BinaryIO

# libsndfile reads a WAV or AIFF file that was cut short as a shorter sound, and says so only in its log.
_SHORT_CHUNK = re.compile(r"^ *(?:data|SSND) : (\d+) \(should be (\d+)\)", re.MULTILINE)
#: Some writers count the header among the samples, and those that write to a pipe claim about 2 or 4 GiB.
_SLACK_BYTES, _UNKNOWN_BYTES = 256, 0x7F000000


def load(uri: File, frame_offset: int = 0, num_frames: int = -1, *, channels_first: bool = True) -> tuple[Tensor, int]:
    """A file's samples, as float32 of (channels, frames) from -1 to 1, and its sample rate.

    It reads `num_frames` from `frame_offset` on, or with -1 all that are left.
    """
    if frame_offset < 0 or num_frames < -1:
        raise ValueError(f"load: needs frame_offset >= 0 and num_frames >= -1, not {frame_offset} and {num_frames}.")
    soundfile = from_extra("audio", "soundfile")
    if isinstance(uri, str | os.PathLike):
        os.stat(uri)  # For a missing file, libsndfile would say only "System error".
    try:
        with soundfile.SoundFile(uri) as file:
            if frame_offset:
                file.seek(min(frame_offset, file.frames))
            samples = file.read(file.frames if num_frames < 0 else num_frames, "float32", always_2d=True)
            rate, log = file.samplerate, file.extra_info
    except soundfile.LibsndfileError as error:
        cause = lookalike_at(uri) or f"{error.error_string} Replace or remove it."
        raise OSError(f"load: cannot read {uri} as sound: {cause}") from error
    if len(samples) != num_frames and (sizes := _SHORT_CHUNK.search(log)):
        claimed, held = map(int, sizes.groups())
        if held + _SLACK_BYTES < claimed < _UNKNOWN_BYTES:
            raise OSError(
                f"load: {uri} is truncated: it has {held:,} of its {claimed:,} bytes of samples. Copy it again, or "
                "ask for the part that is there with `num_frames=`."
            )
    return tensor(samples.T if channels_first else samples), rate


def save(
    uri: File,
    src: Tensor,
    sample_rate: int,
    channels_first: bool = True,
    format: str | None = None,
    *,
    bits_per_sample: int | None = None,
) -> None:
    """Writes samples of (channels, frames) from -1 to 1, in the format that the file's extension names.

    WAV and FLAC files hold 16-bit integers, unless `bits_per_sample` says otherwise.
    """
    require_tensor("save", src)
    require_floating("save", src)
    if src.ndim not in (1, 2):
        raise ShapeError(f"save: the samples are {tuple(src.shape)}, but must be (channels, frames). Save each alone.")
    soundfile = from_extra("audio", "soundfile")
    samples = src.detach().to(dtypes.float64 if src.dtype is dtypes.float64 else dtypes.float32).numpy()
    subtype = None if bits_per_sample is None else f"PCM_{bits_per_sample}"
    try:
        soundfile.write(uri, samples.T if channels_first else samples, sample_rate, subtype, format=format)
    except soundfile.LibsndfileError as error:
        raise OSError(
            f"save: cannot write {tuple(src.shape)} with channels_first={channels_first} to {uri}: "
            f"{error.error_string} Check the folder, the sample rate and which dimension holds the channels."
        ) from error
