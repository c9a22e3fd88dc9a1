"""Crops and flips, which only move pixels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from brazier._core.errors import ShapeError
from brazier._tensor.pointwise import where
from brazier._tensor.tensor import Tensor
from brazier.nn.functional._windows import Sizes, per_dimension
from brazier.vision._borders import extended
from brazier.vision._pillow import pillow
from brazier.vision.transforms._base import (
    Fill,
    Transform,
    as_tensor_op,
    below,
    fill_for,
    probability,
    size_of,
    uniform,
)

#: The border for each of torchvision's modes of padding.
_BORDERS = {"constant": "constant", "edge": "replicate", "reflect": "reflect", "symmetric": "symmetric"}


def positive_size(op: str, size: Sizes) -> tuple[int, ...]:
    sides = per_dimension(op, "the size", size, 2)
    if min(sides) < 1:
        raise ShapeError(f"{op}: the size must be positive, not {size}.")
    return sides


def cropped(img: Any, top: int, left: int, height: int, width: int) -> Any:
    if isinstance(img, Tensor):
        return img[..., top : top + height, left : left + width]
    return img.crop((left, top, left + width, top + height))


def _padded(op: str, img: Any, margins: Sequence[tuple[int, int]], fill: Fill = 0, mode: str = "constant") -> Any:
    (top, bottom), (left, right) = margins
    if not (top or bottom or left or right):
        return img
    if mode != "constant":
        return as_tensor_op(lambda x: extended(op, x, margins, _BORDERS[mode]), img)
    if not isinstance(img, Tensor):
        return pillow("ImageOps").expand(img, (left, top, right, bottom), fill_for(op, img, fill))
    if not isinstance(fill, Sequence):
        return extended(op, img, margins, mode, fill)
    inside = extended(op, img.new_ones(size_of(img)).bool(), margins, mode)
    return where(inside, extended(op, img, margins, mode), fill_for(op, img, fill))


class CenterCrop(Transform):
    """The middle (height, width) of an image. A smaller image is padded with zeros."""

    def __init__(self, size: Sizes) -> None:
        super().__init__()
        self.size = positive_size("CenterCrop", size)

    def _transformed(self, img: Any) -> Any:
        lacking = [max(wanted - length, 0) for wanted, length in zip(self.size, size_of(img), strict=True)]
        img = _padded("CenterCrop", img, [(count // 2, count - count // 2) for count in lacking])
        top, left = (round((length - wanted) / 2) for wanted, length in zip(self.size, size_of(img), strict=True))
        return cropped(img, top, left, *self.size)


class RandomCrop(Transform):
    """A (height, width) from anywhere in the image, after `padding`.

    The padding is one width, (sideways, up and down), or (left, top, right, bottom). Its mode is "constant", "edge",
    "reflect" or "symmetric". `pad_if_needed` also pads an image that is too small.
    """

    def __init__(
        self,
        size: Sizes,
        padding: Sizes | None = None,
        pad_if_needed: bool = False,
        fill: Fill = 0,
        padding_mode: str = "constant",
    ) -> None:
        super().__init__()
        widths = list(padding) if isinstance(padding, Sequence) else [padding or 0]
        if len(widths) not in (1, 2, 4) or min(widths) < 0:
            raise ValueError(f"RandomCrop: padding must be 1, 2 or 4 widths that are not negative, not {padding}.")
        if padding_mode not in _BORDERS:
            raise ValueError(f"RandomCrop: padding_mode must be one of {tuple(_BORDERS)}, not {padding_mode!r}.")
        if fill and padding_mode != "constant":
            raise ValueError(f'RandomCrop: only the padding_mode "constant" takes a fill, not {padding_mode!r}.')
        self.size = positive_size("RandomCrop", size)
        self.padding = tuple(widths * (4 // len(widths)))
        self.pad_if_needed = pad_if_needed
        self.fill = fill
        self.padding_mode = padding_mode

    @staticmethod
    def get_params(img: Any, output_size: Sequence[int]) -> tuple[int, int, int, int]:
        """Draws a top, left, height and width."""
        (height, width), (rows, columns) = size_of(img), output_size
        if rows > height or columns > width:
            raise ShapeError(
                f"RandomCrop: cannot take {(rows, columns)} from an image of {(height, width)}. "
                "Resize it first, or pass `pad_if_needed=True`."
            )
        return below(height - rows + 1), below(width - columns + 1), rows, columns

    def _transformed(self, img: Any) -> Any:
        left, top, right, bottom = self.padding
        img = _padded("RandomCrop", img, [(top, bottom), (left, right)], self.fill, self.padding_mode)
        if self.pad_if_needed:  # On both sides, so that the image may land anywhere in the crop.
            lacking = [max(wanted - length, 0) for wanted, length in zip(self.size, size_of(img), strict=True)]
            img = _padded("RandomCrop", img, [(count, count) for count in lacking], self.fill, self.padding_mode)
        return cropped(img, *self.get_params(img, self.size))


class _RandomFlip(Transform):
    _dim: int
    _method: str

    def __init__(self, p: float = 0.5) -> None:
        super().__init__()
        self.p = probability(self._get_name(), p)

    def _transformed(self, img: Any) -> Any:
        if uniform() >= self.p:
            return img
        return img.flip(self._dim) if isinstance(img, Tensor) else img.transpose(pillow().Transpose[self._method])


class RandomHorizontalFlip(_RandomFlip):
    """Swaps left and right, with probability `p`."""

    _dim, _method = -1, "FLIP_LEFT_RIGHT"


class RandomVerticalFlip(_RandomFlip):
    """Swaps top and bottom, with probability `p`."""

    _dim, _method = -2, "FLIP_TOP_BOTTOM"
