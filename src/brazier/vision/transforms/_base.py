"""What transforms share: the two kinds of image, and random choices."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any

from brazier._tensor.creation import tensor
from brazier._tensor.random import default_generator
from brazier._tensor.tensor import Tensor
from brazier.nn import Module
from brazier.vision._images import require_image
from brazier.vision._pillow import picture_of, pillow, pixels_of

#: One value for all channels, or one for each.
Fill = float | Sequence[float]


def uniform(low: float = 0.0, high: float = 1.0) -> float:
    """Drawn without a tensor, so that no device is waited for and no trace is cut."""
    return low + (high - low) * default_generator._fraction()


def below(count: int) -> int:
    return int(uniform() * count)


def probability(op: str, p: float) -> float:
    if not 0 <= p <= 1:
        raise ValueError(f"{op}: p is a probability, from 0 to 1, not {p}.")
    return p


def span(op: str, name: str, given: Any, least: float = -math.inf, most: float = math.inf) -> tuple[float, float]:
    """Checks a range of (low, high)."""
    if not isinstance(given, Sequence) or len(given) != 2 or not least <= given[0] <= given[1] <= most:
        raise ValueError(f"{op}: {name} gives {given}, but must be a range (low, high) from {least} to {most}.")
    return given[0], given[1]


def size_of(img: Any) -> tuple[int, int]:
    """The height and width."""
    return (img.shape[-2], img.shape[-1]) if isinstance(img, Tensor) else (img.height, img.width)


def fill_for(op: str, img: Any, fill: Fill) -> Any:
    """`fill` as Pillow takes it for a picture, or as a tensor that broadcasts to the image."""
    channels = math.prod(img.shape[-3:-2]) if isinstance(img, Tensor) else len(img.getbands())
    values = list(fill) if isinstance(fill, Sequence) else [fill]
    if len(values) not in (1, channels):
        raise ValueError(f"{op}: fill is {fill}, but the image has {channels} channels. Give one value, or one each.")
    if isinstance(img, Tensor):
        return img.new_tensor(values).view((-1, 1, 1) if len(values) > 1 else ())
    colour = tuple(map(float if img.mode == "F" else int, values * (channels // len(values))))
    return colour if channels > 1 else colour[0]


def as_tensor_op(op: Callable[[Tensor], Tensor], img: Any) -> Any:
    """Applies an op that Pillow lacks to either kind of image. A picture's pixels are on the `numpy` device."""
    if isinstance(img, Tensor):
        return op(img)
    result = picture_of(op(tensor(pixels_of(img), device="numpy")).numpy(), img.mode)
    if img.palette is not None:
        result.putpalette(img.palette)
    return result


class Transform(Module):
    """Takes a Pillow image or a tensor of (..., channels, height, width), and gives the same kind."""

    def forward(self, img: Any) -> Any:
        if isinstance(img, Tensor):
            require_image(self._get_name(), img)
        elif not isinstance(img, pillow().Image):
            raise TypeError(
                f"{self._get_name()}: expected a Pillow image or a tensor, not {type(img).__name__}. "
                "Put `ToTensor()` or `ToPILImage()` before it."
            )
        return self._transformed(img)

    def _transformed(self, img: Any) -> Any:
        raise NotImplementedError

    def extra_repr(self) -> str:
        return self._settings(*(name for name in inspect.signature(type(self)).parameters if hasattr(self, name)))
