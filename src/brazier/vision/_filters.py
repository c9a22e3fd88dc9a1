"""Linear and median filters, with OpenCV's results."""

from __future__ import annotations

from typing import Any

from brazier._core.errors import ShapeError
from brazier._tensor.tensor import Tensor
from brazier.nn.functional._windows import Sizes, per_dimension
from brazier.vision._borders import kernel_of, neighbourhoods
from brazier.vision._images import as_float, require_image, restored


def filter2d(
    input: Tensor, kernel: Any, anchor: Sizes | None = None, border: str = "reflect", border_value: float | None = None
) -> Tensor:
    """Correlates each (height, width) plane with one kernel, whose (row, column) `anchor` lies on the pixel.

    Beyond the edges, `abcd` goes on by `border`: "reflect" as `cb|abcd|cb`, "symmetric" as `ba|abcd|dc`, "replicate"
    as `aa|abcd|dd`, "circular" as `cd|abcd|ab`, and "constant" with `border_value` or 0. The result has the input's
    shape and dtype, so whole numbers are rounded and saturate.
    """
    require_image("filter2d", input)
    weights, x = kernel_of("filter2d", kernel, input), as_float(input)
    near = neighbourhoods("filter2d", x, weights.shape, anchor, border, border_value)
    return restored((near * weights.to(x.dtype)).sum((-2, -1)), input.dtype)


def box_blur(input: Tensor, kernel_size: Sizes, border: str = "reflect") -> Tensor:
    """The mean of the box around each pixel of (..., height, width)."""
    require_image("box_blur", input)
    height, width = per_dimension("box_blur", "kernel_size", kernel_size, 2)
    if min(height, width) < 1:
        raise ShapeError(f"box_blur: kernel_size must be positive, not {kernel_size}.")
    x = as_float(input)
    for line in (height, 1), (1, width):  # Two passes add height + width pixels, and not their product.
        x = neighbourhoods("box_blur", x, line, None, border).sum((-2, -1))
    return restored(x / (height * width), input.dtype)


def median_blur(input: Tensor, kernel_size: Sizes, border: str = "replicate") -> Tensor:
    """The median of the box around each pixel of (..., height, width). The box's sides are odd."""
    require_image("median_blur", input)
    size = per_dimension("median_blur", "kernel_size", kernel_size, 2)
    if any(side < 1 or side % 2 == 0 for side in size):
        raise ShapeError(f"median_blur: kernel_size must be positive and odd, not {kernel_size}.")
    return neighbourhoods("median_blur", input, size, None, border).flatten(-2).median(-1).values
