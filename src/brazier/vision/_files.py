"""Reads and writes image files, through Pillow."""

from __future__ import annotations

import enum
import os
from collections.abc import Sequence
from typing import Any, BinaryIO

from brazier._core import dtypes
from brazier._core.errors import DTypeError
from brazier._lookalikes import lookalike_at
from brazier._tensor import creation
from brazier._tensor.tensor import Tensor
from brazier.vision._grid import make_grid
from brazier.vision._images import as_float, require_image
from brazier.vision._pillow import in_mode, picture_of, pillow, pixels_of

File = str | os.PathLike[str] | BinaryIO


class ImageReadMode(enum.Enum):
    """The channels that `read_image` gives. Each value is Pillow's mode."""

    UNCHANGED = None
    GRAY = "L"
    GRAY_ALPHA = "LA"
    RGB = "RGB"
    RGB_ALPHA = "RGBA"
    RGBA = RGB_ALPHA


def read_image(
    path: File, mode: ImageReadMode | str = ImageReadMode.UNCHANGED, apply_exif_orientation: bool = False
) -> Tensor:
    """A file's pixels as uint8 of (channels, height, width). `mode` is an `ImageReadMode`, or the name of one.

    Unchanged, an image with a palette gives its indices, and a grey one of 16 or 32 bits keeps them.
    """
    if isinstance(mode, str):
        if mode.upper() not in ImageReadMode.__members__:
            raise ValueError(f"read_image: the mode must be one of {tuple(ImageReadMode.__members__)}, not {mode!r}.")
        mode = ImageReadMode[mode.upper()]
    try:
        with pillow().open(path) as stored:
            stored.load()
            picture = pillow("ImageOps").exif_transpose(stored) if apply_exif_orientation else stored
    except (FileNotFoundError, PermissionError):
        raise
    except (OSError, SyntaxError, ValueError) as error:  # Pillow's decoders raise all three.
        cause = lookalike_at(path) or f"{error}. Replace or remove it."
        raise OSError(f"read_image: cannot read {path} as an image: {cause}") from error
    if mode.value is not None and pillow("ImageMode").getmode(picture.mode).typestr[-1] != "1":
        raise DTypeError(
            f"read_image: {path} has more than 8 bits for each pixel, which {mode.name} would clip. Read it unchanged."
        )
    return creation.tensor(pixels_of(picture if mode.value is None else in_mode(picture, mode.value)))


def save_image(tensor: Tensor | Sequence[Tensor], fp: File, format: str | None = None, **kwargs: Any) -> None:
    """Writes an image, or a batch as `make_grid(tensor, **kwargs)`. Values run from 0 to 1, or for uint8 to 255."""
    grid = make_grid(tensor, **kwargs)
    require_image("save_image", grid, (1, 3, 4))
    if grid.dtype is not dtypes.uint8:
        grid = (as_float(grid) * 255 + 0.5).nan_to_num().clamp(0, 255).to(dtypes.uint8)
    picture_of(grid.numpy(), "RGB" if len(grid) == 3 else "RGBA").save(fp, format)
