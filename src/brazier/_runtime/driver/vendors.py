"""The problems that a GPU vendor's libraries solve, as plain data. Strides count elements."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from brazier._core.dtypes import DType
from brazier._core.shapes import Shape

#: Queues a solution for the operands at some addresses, and appends a receipt.
Solver = Callable[[Sequence[int], list[Any]], None]


class Matrices(NamedTuple):
    """A batch of them, in which rows or columns are adjacent."""

    dtype: DType
    #: Each is for the batch, the rows and the columns.
    sizes: Shape
    strides: Shape

    @property
    def is_row_major(self) -> bool:
        return self.strides[2] == 1 and self.strides[1] >= self.sizes[2]

    @property
    def is_column_major(self) -> bool:
        return self.strides[1] == 1 and self.strides[2] >= self.sizes[1]


class Gemm(NamedTuple):
    """The operands are `a`, `b`, the row-major `out` and, if there is one, a bias for its columns in its dtype."""

    a: Matrices
    b: Matrices
    out: Matrices
    has_bias: bool


class Convolution(NamedTuple):
    """Without padding. The operands are channels-last images, the filters, and a channels-last result."""

    dtype: DType
    #: Each is (count, channels, height, width).
    images: tuple[int, int, int, int]
    filters: tuple[int, int, int, int]
    out: tuple[int, int, int, int]
    filter_strides: tuple[int, int, int, int]
    steps: tuple[int, int]
