"""Transforms that resize."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from typing import Any

from brazier._tensor.tensor import Tensor
from brazier.nn import functional as F
from brazier.nn.functional._windows import Sizes
from brazier.vision._images import as_float, restored
from brazier.vision.transforms._base import Transform, below, size_of, span, uniform
from brazier.vision.transforms._crops import cropped, positive_size
from brazier.vision.transforms._interpolation import PILLOW_CODES, Interpolation, InterpolationMode, mode_of

_ATTEMPTS = 10


def _resized(op: str, img: Any, size: Sequence[int], mode: InterpolationMode, antialias: bool | None) -> Any:
    is_nearest = mode.value.startswith("nearest")
    if not isinstance(img, Tensor):
        if antialias is False and not is_nearest:
            warnings.warn(f"{op}: Pillow always antialiases. For `antialias=False`, pass a tensor.", stacklevel=2)
        return img.resize((size[1], size[0]), PILLOW_CODES[mode])
    if mode in (InterpolationMode.BOX, InterpolationMode.HAMMING):
        raise ValueError(f"{op}: {mode.value} is only for Pillow's images. Resize before `ToTensor()`.")
    planes = img.reshape(1, math.prod(img.shape[:-2]), *size_of(img))
    if is_nearest:
        planes = F.interpolate(planes, size, mode=mode.value)
    else:
        planes = restored(F.interpolate(as_float(planes), size, mode=mode.value, antialias=bool(antialias)), img.dtype)
    return planes.reshape(*img.shape[:-2], *size)


class Resize(Transform):
    """Resizes to (height, width). One number is the shorter side, as far as the longer stays within `max_size`."""

    def __init__(
        self,
        size: Sizes,
        interpolation: Interpolation = InterpolationMode.BILINEAR,
        max_size: int | None = None,
        antialias: bool | None = True,
    ) -> None:
        super().__init__()
        self._sides = positive_size("Resize", size)
        self._keeps_ratio = not isinstance(size, Sequence) or len(size) == 1
        if max_size is not None and not (self._keeps_ratio and max_size > self._sides[0]):
            raise ValueError(f"Resize: max_size={max_size} needs one smaller number as the size, not {size}.")
        self.size = size
        self.interpolation = mode_of("Resize", interpolation)
        self.max_size = max_size
        self.antialias = antialias

    def _size_for(self, height: int, width: int) -> tuple[int, ...]:
        if not self._keeps_ratio:
            return self._sides
        short = self._sides[0]
        long = short * max(height, width) // min(height, width)
        if self.max_size is not None and long > self.max_size:
            short, long = max(self.max_size * short // long, 1), self.max_size
        return (long, short) if width <= height else (short, long)

    def _transformed(self, img: Any) -> Any:
        size = self._size_for(*size_of(img))
        return img if size == size_of(img) else _resized("Resize", img, size, self.interpolation, self.antialias)


class RandomResizedCrop(Transform):
    """Resizes a random crop. `scale` bounds its share of the area, and `ratio` its width over its height."""

    def __init__(
        self,
        size: Sizes,
        scale: Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        interpolation: Interpolation = InterpolationMode.BILINEAR,
        antialias: bool | None = True,
    ) -> None:
        super().__init__()
        op = "RandomResizedCrop"
        self.size = positive_size(op, size)
        self.scale = span(op, "scale", scale, 0)
        self.ratio = span(op, "ratio", ratio, 1e-6)
        self.interpolation = mode_of(op, interpolation)
        self.antialias = antialias

    @staticmethod
    def get_params(img: Any, scale: Sequence[float], ratio: Sequence[float]) -> tuple[int, int, int, int]:
        """Draws a top, left, height and width. If no draw fits, it is the largest central crop of an allowed ratio."""
        height, width = size_of(img)
        for _ in range(_ATTEMPTS):
            area, aspect = height * width * uniform(*scale), math.exp(uniform(*map(math.log, ratio)))
            rows, columns = round(math.sqrt(area / aspect)), round(math.sqrt(area * aspect))
            if 0 < rows <= height and 0 < columns <= width:
                return below(height - rows + 1), below(width - columns + 1), rows, columns
        rows, columns = min(height, round(width / ratio[0]) or 1), min(width, round(height * ratio[1]) or 1)
        return (height - rows) // 2, (width - columns) // 2, rows, columns

    def _transformed(self, img: Any) -> Any:
        crop = cropped(img, *self.get_params(img, self.scale, self.ratio))
        return _resized("RandomResizedCrop", crop, self.size, self.interpolation, self.antialias)
