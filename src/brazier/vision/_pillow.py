"""Pillow's images, and their pixels as arrays of (channels, height, width)."""

from __future__ import annotations

from typing import Any

import numpy as np

from brazier._core.extras import from_extra
from brazier._ops.op import Array


def pillow(module: str = "Image") -> Any:
    return from_extra("vision", f"PIL.{module}")


def pixels_of(picture: Any) -> Array:
    """A picture of single bits gives bytes of 0 and 255."""
    return np.atleast_3d(np.asarray(picture.convert("L") if picture.mode == "1" else picture)).transpose(2, 0, 1)


def picture_of(pixels: Array, mode: str) -> Any:
    """Undoes `pixels_of`. The channels and the dtype must be those of the mode."""
    if mode == "1":
        return picture_of(pixels, "L").convert("1", dither=pillow().Dither.NONE)
    stored = pixels.transpose(1, 2, 0).astype(pillow("ImageMode").getmode(mode).typestr, copy=False)
    return pillow().frombytes(mode, (pixels.shape[2], pixels.shape[1]), stored.tobytes())


def in_mode(picture: Any, mode: str) -> Any:
    """Pillow's own conversion clips 16 bits at 255, which leaves most such pictures white."""
    if picture.mode.startswith("I;16") or (picture.mode, picture.format) == ("I", "PPM"):
        picture = pillow().fromarray((np.asarray(picture) >> 8).astype(np.uint8))
    return picture.convert(mode)
