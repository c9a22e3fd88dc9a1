"""Between Pillow's images, arrays of (height, width, channels), and tensors of (channels, height, width)."""

from __future__ import annotations

from typing import Any

import numpy as np

from brazier._core.errors import ShapeError
from brazier._ops.op import Array
from brazier._tensor.conversion import plain_array
from brazier._tensor.creation import get_default_dtype, tensor
from brazier._tensor.tensor import Tensor
from brazier.vision._pillow import picture_of, pillow, pixels_of

#: The modes that `ToPILImage` picks from, by their channels and dtype.
_USUAL_MODES = ("L", "LA", "RGB", "RGBA", "I;16", "I")


def _channels_first(op: str, array: Array) -> Array:
    if array.ndim not in (2, 3):
        raise ShapeError(f"{op}: the array is {array.shape}, but must be (height, width[, channels]). Pass one image.")
    return np.atleast_3d(array).transpose(2, 0, 1)


def _pixels(op: str, pic: Any) -> Array:
    if isinstance(pic, np.ndarray):
        return _channels_first(op, pic)
    if isinstance(pic, Tensor) or not isinstance(pic, pillow().Image):
        fix = f"Leave out `{op}()`." if isinstance(pic, Tensor) else "Open a file with `PIL.Image.open`."
        raise TypeError(f"{op}: expected a Pillow image or a NumPy array, not {type(pic).__name__}. {fix}")
    return pixels_of(pic)


class ToTensor:
    """A tensor on the default device. Bytes become floats from 0 to 1, and other dtypes keep their values."""

    def __call__(self, pic: Any) -> Tensor:
        pixels = _pixels("ToTensor", pic)
        if pixels.dtype != np.uint8:
            return tensor(pixels)
        dtype = get_default_dtype()
        return tensor(np.divide(pixels, 255, dtype=dtype.widened.numpy, order="C"), dtype=dtype)

    def __repr__(self) -> str:
        return "ToTensor()"


class PILToTensor:
    """A tensor on the default device, with the image's own dtype and values."""

    def __call__(self, pic: Any) -> Tensor:
        return tensor(_pixels("PILToTensor", pic))

    def __repr__(self) -> str:
        return "PILToTensor()"


class ToPILImage:
    """A Pillow image, whose mode follows the channels unless given. Floats run from 0 to 1, except in the mode "F"."""

    def __init__(self, mode: str | None = None) -> None:
        self.mode = mode

    def __call__(self, pic: Any) -> Any:
        if isinstance(pic, np.ndarray):
            pixels = _channels_first("ToPILImage", pic)
        elif isinstance(pic, Tensor):
            pixels = plain_array(pic[None] if pic.ndim == 2 else pic)
        else:
            raise TypeError(f"ToPILImage: expected a tensor or a NumPy array, not {type(pic).__name__}.")
        if pixels.dtype.kind in "fb":
            pixels = pixels.astype(np.float32) if self.mode == "F" else (pixels * 255.0).clip(0, 255).astype(np.uint8)
        for mode in _USUAL_MODES if self.mode is None else (self.mode,):
            layout = pillow("ImageMode").getmode(mode)
            if pixels.shape[:-2] == (len(layout.bands),) and pixels.dtype == layout.typestr:
                return picture_of(pixels, mode)
        raise ShapeError(
            f"ToPILImage: {tuple(pic.shape)} of {pic.dtype} fits no image of mode {self.mode or _USUAL_MODES}. Pass "
            "one image of floats or uint8, with up to 4 channels: first in a tensor, and last in an array."
        )

    def __repr__(self) -> str:
        return "ToPILImage()" if self.mode is None else f"ToPILImage(mode={self.mode!r})"
