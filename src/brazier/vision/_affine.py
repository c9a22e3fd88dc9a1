"""Affine maps of the image plane."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from brazier._core.errors import ShapeError
from brazier._ops.op import Array
from brazier._tensor.tensor import Tensor
from brazier.nn import functional as F
from brazier.nn.functional._windows import Sizes, per_dimension
from brazier.vision._images import as_float, require_image, restored


class Transform2D:
    """Moves the point (x, y) to `matrix @ (x, y, 1)`. Without a matrix of (2, 3), it moves nothing.

    Points are in pixels from the image's centre, with x to the right and y down. `a @ b` does `b` and then `a`, so a
    chain of any length resamples the image once.
    """

    def __init__(self, matrix: Any = ((1, 0, 0), (0, 1, 0))) -> None:
        self.matrix: Array = np.asarray(matrix).astype(np.float64)
        if self.matrix.shape != (2, 3):
            raise ShapeError(f"Transform2D: the matrix is {self.matrix.shape}, but must be (2, 3).")

    @classmethod
    def translation(cls, x: float, y: float) -> Transform2D:
        return cls([[1, 0, x], [0, 1, y]])

    @classmethod
    def rotation(cls, degrees: float, center: Sequence[float] = (0, 0)) -> Transform2D:
        """Turns the image anticlockwise."""
        cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
        return cls([[cos, sin, 0], [-sin, cos, 0]]).about(center)

    @classmethod
    def scale(cls, x: float, y: float | None = None, center: Sequence[float] = (0, 0)) -> Transform2D:
        """A factor above 1 enlarges, and a negative one mirrors. One factor serves both directions."""
        return cls([[x, 0, 0], [0, x if y is None else y, 0]]).about(center)

    @classmethod
    def shear(cls, x: float, y: float, center: Sequence[float] = (0, 0)) -> Transform2D:
        """Moves a point right by `x` times its depth below the centre, and down by `y` times its way to the right."""
        return cls([[1, x, 0], [y, 1, 0]]).about(center)

    def about(self, center: Sequence[float]) -> Transform2D:
        """The same map with its origin moved to the point `center`."""
        x, y = center
        return self.translation(x, y) @ self @ self.translation(-x, -y)

    def inverse(self) -> Transform2D:
        if not abs(np.linalg.det(self.matrix[:, :2])) > 0:
            raise ValueError(f"Transform2D: {self.matrix.tolist()} flattens the image. Check for a scale of 0.")
        return Transform2D(np.linalg.inv(self._square())[:2])

    def _square(self) -> Array:
        return np.vstack([self.matrix, [0, 0, 1]])

    def __matmul__(self, first: Transform2D) -> Transform2D:
        if not isinstance(first, Transform2D):
            return NotImplemented
        return Transform2D(self.matrix @ first._square())

    def __call__(
        self, input: Tensor, size: Sizes | None = None, mode: str = "bilinear", padding_mode: str = "zeros"
    ) -> Tensor:
        """Warps (..., height, width) onto a canvas of `size` with the same centre. The modes are `grid_sample`'s."""
        require_image("Transform2D", input)
        height, width = input.shape[-2:]
        rows, columns = (height, width) if size is None else per_dimension("Transform2D", "the size", size, 2)
        planes = as_float(input).reshape(1, math.prod(input.shape[:-2]), height, width)
        # The grid runs from -1 to 1 across both the canvas and the image.
        backwards = self.scale(2 / width, 2 / height) @ self.inverse() @ self.scale(columns / 2, rows / 2)
        grid = F.affine_grid(planes.new_tensor(backwards.matrix[None]), (1, 1, rows, columns))
        warped = F.grid_sample(planes, grid, mode, padding_mode)
        return restored(warped, input.dtype).reshape(*input.shape[:-2], rows, columns)

    def __repr__(self) -> str:
        return f"Transform2D({self.matrix.tolist()})"
