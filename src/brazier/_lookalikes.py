"""The files that users have in place of the one that they meant, told by their first bytes."""

import os
import re

#: What `lookalike` needs of a file's start.
START_BYTES = 512

_CAUSES = {
    rb"\Z": "it is empty. Save or download it again.",
    rb"version https://git-lfs": "it is a Git LFS pointer. Fetch the real file with `git lfs pull`.",
    rb"(?i)\s*<(!doctype|html)\b": "it is an HTML page. Download the file that the page links to.",
    rb"\x1f\x8b": "it is compressed with gzip. Unpack it first.",
    rb"\xfd7zXZ\0|BZh\d1AY&SY|\x28\xb5\x2f\xfd": "it is compressed with xz, bzip2 or Zstandard. Unpack it first.",
    rb"\x93NUMPY": "it is a NumPy array. Read it with `numpy.load`.",
    rb"\x89HDF\r\n": "it is an HDF5 file, as Keras writes. Read it with h5py.",
    rb"GGUF.\0\0\0": "it is a GGUF model. Download the model's safetensors instead.",
    rb"PAR1\x15": "it is a Parquet table. Read it with Polars or pandas, and give the frame to `DataFrameDataset`.",
    rb"(?s)\0...ftyp(hei[cxms]|mif1)": "it is a HEIC photo. Convert it to JPEG or PNG.",
    rb"(?s)\0...ftyp(M4A |mp4\d|isom)|\x1aE\xdf\xa3": "it is an M4A, MP4 or WebM recording. Convert it with ffmpeg.",
}


def lookalike(start: bytes) -> str | None:
    """What a file that begins so is and what to do about it, if that is known."""
    return next((cause for mark, cause in _CAUSES.items() if re.match(mark, start)), None)


def lookalike_at(source: object) -> str | None:
    """The same for a path. A stream or a pipe may not be readable twice, so it gives None."""
    if not isinstance(source, str | os.PathLike):
        return None
    if not os.path.isfile(source):
        return "it is a folder. Name a file in it." if os.path.isdir(source) else None
    with open(source, "rb") as file:
        return lookalike(file.read(START_BYTES))
