"""Random blurs."""

from __future__ import annotations

from typing import Any, ClassVar

from brazier._tensor.tensor import Tensor
from brazier.vision._filters import box_blur, median_blur
from brazier.vision.transforms._base import Transform, as_tensor_op, below, probability, uniform


class _RandomBlur(Transform):
    _blur: ClassVar[staticmethod[..., Tensor]]

    def __init__(self, kernel_size: int = 3, max_kernel_size: int | None = None, p: float = 0.5) -> None:
        super().__init__()
        largest = kernel_size if max_kernel_size is None else max_kernel_size
        if not all(isinstance(side, int) and side % 2 for side in (kernel_size, largest)) or not (
            0 < kernel_size <= largest
        ):
            raise ValueError(
                f"{self._get_name()}: kernel_size and max_kernel_size must be positive odd numbers, in that order, "
                f"not {kernel_size} and {max_kernel_size}."
            )
        self.kernel_size = kernel_size
        self.max_kernel_size = largest
        self.p = probability(self._get_name(), p)

    def _transformed(self, img: Any) -> Any:
        if not isinstance(img, Tensor) and img.palette is not None:
            raise ValueError(f'{self._get_name()}: cannot blur the indices of a palette. Use `.convert("RGB")` first.')
        if uniform() >= self.p:
            return img
        sides = range(self.kernel_size, self.max_kernel_size + 1, 2)
        side = sides[below(len(sides))]
        return as_tensor_op(lambda x: self._blur(x, side), img)


class BoxBlur(_RandomBlur):
    """With probability `p`, applies `box_blur` with an odd side from `kernel_size` to `max_kernel_size`."""

    _blur = staticmethod(box_blur)


class MedianBlur(_RandomBlur):
    """With probability `p`, applies `median_blur` with an odd side from `kernel_size` to `max_kernel_size`."""

    _blur = staticmethod(median_blur)
