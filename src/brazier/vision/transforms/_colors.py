"""Transforms that change each pixel's values."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from brazier._core.errors import ShapeError
from brazier._ops.promotion import require_floating
from brazier._tensor.tensor import Tensor
from brazier.nn import Module
from brazier.vision._color import hsv_to_rgb, rgb_to_grayscale, rgb_to_hsv
from brazier.vision._images import as_float, require_image
from brazier.vision._pillow import pillow
from brazier.vision.transforms._base import Transform, span, uniform

#: The class of Pillow's `ImageEnhance` for each property.
_ENHANCERS = {"brightness": "Brightness", "contrast": "Contrast", "saturation": "Color"}


class Normalize(Module):
    """`(x - mean) / std` for floats of (..., channels, height, width), with one entry or one for each channel."""

    def __init__(self, mean: Any, std: Any, inplace: bool = False) -> None:
        super().__init__()
        self.mean, self.std = (np.asarray(given, np.float64).ravel().tolist() for given in (mean, std))
        if 0 in self.std:
            raise ValueError(f"Normalize: std is {self.std}, which would divide by zero.")
        self.inplace = inplace

    def forward(self, tensor: Tensor) -> Tensor:
        if not isinstance(tensor, Tensor):
            raise TypeError(f"Normalize: expected a tensor, not {type(tensor).__name__}. Put `ToTensor()` before it.")
        require_floating("Normalize", tensor)
        if tensor.ndim < 3 or not {len(self.mean), len(self.std)} <= {1, tensor.shape[-3]}:
            raise ShapeError(
                f"Normalize: the image is {tuple(tensor.shape)}, with {len(self.mean)} means and {len(self.std)} "
                "deviations. It must be (..., channels, height, width), with one of each or one for each channel."
            )
        mean, std = (tensor.new_tensor(values).view(-1, 1, 1) for values in (self.mean, self.std))
        return tensor.sub_(mean).div_(std) if self.inplace else (tensor - mean) / std

    def extra_repr(self) -> str:
        return self._settings("mean", "std")


class Grayscale(Transform):
    """The image's luma, in 1 or 3 channels."""

    def __init__(self, num_output_channels: int = 1) -> None:
        super().__init__()
        if num_output_channels not in (1, 3):
            raise ValueError(f"Grayscale: num_output_channels must be 1 or 3, not {num_output_channels}.")
        self.num_output_channels = num_output_channels

    def _transformed(self, img: Any) -> Any:
        if isinstance(img, Tensor):
            return rgb_to_grayscale(img, self.num_output_channels)
        return img.convert("L") if self.num_output_channels == 1 else img.convert("L").convert("RGB")


def _adjusted_picture(picture: Any, name: str, amount: float) -> Any:
    if name != "hue":
        return getattr(pillow("ImageEnhance"), _ENHANCERS[name])(picture).enhance(amount)
    if pillow().getmodebase(picture.mode) == "L":
        return picture
    hue, *others = picture.convert("HSV").split()
    turned = hue.point([(level + int(amount * 255)) % 256 for level in range(256)])
    result = pillow().merge("HSV", (turned, *others)).convert(picture.mode)
    if "A" in picture.getbands():
        result.putalpha(picture.getchannel("A"))
    return result


def _adjusted_tensor(img: Tensor, name: str, amount: float) -> Tensor:
    if img.shape[-3] == 1 and name in ("saturation", "hue"):
        return img
    x, white = as_float(img), 1.0 if img.is_floating_point() else float(img.dtype.highest)
    if name == "hue":
        turned = hsv_to_rgb(rgb_to_hsv(x / white) + x.new_tensor([amount, 0, 0]).view(3, 1, 1))
        # Each whole number gets an equal share of the range, so that truncation leaves unchanged levels alone.
        return (turned if img.is_floating_point() else turned * (white + 0.999)).to(img.dtype)
    # The rest blend with black, the mean grey or each pixel's grey. As one formula, all their orders share kernels.
    grey = as_float(rgb_to_grayscale(img))
    other = grey.mean((-2, -1), keepdim=True) * float(name == "contrast") + grey * float(name == "saturation")
    return (x * amount + other * (1 - amount)).clamp(0, white).to(img.dtype)


def _jitter(name: str, given: float | Sequence[float]) -> tuple[float, float] | None:
    """The range to draw from, or None where nothing would change."""
    neutral, least, most = (0, -0.5, 0.5) if name == "hue" else (1, 0, math.inf)
    bounds = given if isinstance(given, Sequence) else (max(neutral - given, least), neutral + given)
    low, high = span("ColorJitter", name, bounds, least, most)
    return None if low == high == neutral else (low, high)


class ColorJitter(Transform):
    """Changes four properties by random amounts, in a random order. Floats run from 0 to 1.

    The first three are scaled by a factor within 1 ± the argument. The hue turns by up to ± that share of the circle,
    at most 0.5. Each may also be a range.
    """

    def __init__(
        self,
        brightness: float | Sequence[float] = 0,
        contrast: float | Sequence[float] = 0,
        saturation: float | Sequence[float] = 0,
        hue: float | Sequence[float] = 0,
    ) -> None:
        super().__init__()
        self.brightness = _jitter("brightness", brightness)
        self.contrast = _jitter("contrast", contrast)
        self.saturation = _jitter("saturation", saturation)
        self.hue = _jitter("hue", hue)

    def _transformed(self, img: Any) -> Any:
        if isinstance(img, Tensor):
            require_image("ColorJitter", img, (1, 3))
        adjusted = _adjusted_tensor if isinstance(img, Tensor) else _adjusted_picture
        wanted = [name for name in (*_ENHANCERS, "hue") if getattr(self, name) is not None]
        for name in sorted(wanted, key=lambda _: uniform()):
            img = adjusted(img, name, uniform(*getattr(self, name)))
        return img
