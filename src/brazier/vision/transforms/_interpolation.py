"""The ways to sample between pixels."""

from __future__ import annotations

import enum
from collections.abc import Collection


class InterpolationMode(enum.Enum):
    """Each value is the mode of `interpolate`. Box and Hamming are only for Pillow's images."""

    NEAREST = "nearest"
    NEAREST_EXACT = "nearest-exact"
    BILINEAR = "bilinear"
    BICUBIC = "bicubic"
    BOX = "box"
    HAMMING = "hamming"
    LANCZOS = "lanczos"


#: A mode, its value, or one of Pillow's constants.
Interpolation = InterpolationMode | str | int

#: Pillow's constants, as numbers so that it need not be imported.
PILLOW_CODES = {
    InterpolationMode.NEAREST: 0,
    InterpolationMode.NEAREST_EXACT: 0,
    InterpolationMode.LANCZOS: 1,
    InterpolationMode.BILINEAR: 2,
    InterpolationMode.BICUBIC: 3,
    InterpolationMode.BOX: 4,
    InterpolationMode.HAMMING: 5,
}


def mode_of(op: str, given: Interpolation, allowed: Collection[InterpolationMode] = PILLOW_CODES) -> InterpolationMode:
    for mode in allowed:
        if given in (mode, mode.value, PILLOW_CODES[mode]):
            return mode
    raise ValueError(f"{op}: interpolation must be one of {[mode.value for mode in allowed]}, not {given!r}.")
