"""What the planner asks of a class of hardware."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from brazier._core.dtypes import DType
from brazier._core.shapes import Order, Shape
from brazier._core.sizes import Extent, current
from brazier._kernels.launch import Buffer, Launch
from brazier._kernels.program import Product, Program
from brazier._ops.op import Op
from brazier._ops.products import Roles

#: The shape, dtype and layout of each result.
Results = list[tuple[Shape, DType, Order | None]]


class Routine(ABC):
    """Work that has kernels of its own and fuses with nothing. It is applied like an op, and gives a list."""

    #: Whether it honours any aligned strides of its results that keep the adjacent axis.
    writes_anywhere = False

    @abstractmethod
    def results(self, *args: Any) -> Results:
        """From the operands, which have `strides` and an `order`, and the attributes."""

    @abstractmethod
    def launches(
        self, nodes: Sequence[Any], operands: Sequence[Any], results: Sequence[Any], *attrs: Any, **_: Any
    ) -> list[Launch]:
        """`operands` and `results` are `Strided`s, or numbers. `nodes` has the operands' shapes and dtypes."""

    def overwrites(self, *attrs: Any) -> Sequence[int]:
        """For each result, the operand in whose memory it lies, if results do. Nothing else may read that operand."""
        return ()

    def checks(self, nodes: Sequence[Any], *attrs: Any) -> Sequence[tuple[str, Extent]] | None:
        """The name and limit of each index check. Unless it is None, `launches` gets their flags as `flags`."""
        return None

    def flops(self, nodes: Sequence[Any], *attrs: Any) -> Shape:
        """The factors of the arithmetic in its products."""
        return (0,)

    def __call__(self, *inputs: Any, attrs: tuple[Any, ...] = ()) -> Any:
        return inputs[0]._apply(self, attrs, *inputs)


class Target(ABC):
    #: Unrelated stages of up to so many points share a kernel, as a launch costs more than they do.
    small_stage = 0
    #: Whether that goes for the parts of a tensor too. They lie at even distances, which crowds a CPU's cache sets.
    gathers_pieces = True
    #: Whether small reductions that nothing reads yet wait for later ones, as a weight's gradients in a recurrence can.
    postpones_sums = False
    #: If a plan replaces so many inputs, it leaves their updates to `bundled`.
    fewest_updates = math.inf
    #: Whether a temporary may lie in the memory of an output that is written later.
    lends_outputs = False
    #: Stages are not joined into a kernel that reads more buffers than this.
    most_loads = 40
    #: Whether an image that overlapping windows read gets its margins and its layout in memory first.
    stores_windowed_images = False
    #: From so many elements on, a backward pass reads a saved result in the form that keeps the least memory.
    least_to_recall = math.inf

    @abstractmethod
    def rewrite(self, op: Op, attrs: tuple[Any, ...], inputs: Sequence[Any]) -> Any:
        """The result of an op by other means, or None to leave it as it is."""

    def repeated_product(self, a: Any, b: Any, roles: Roles) -> Any:
        """Like `rewrite`, for a contraction whose `b` an earlier one has read."""
        return None

    @abstractmethod
    def reduction_parts(self, kept: Extent, reduced: Extent, *, by_columns: bool) -> int:
        """Into how many independent parts to cut a reduction. With `by_columns`, a kept axis is the adjacent one."""

    @abstractmethod
    def loops(self, program: Program) -> Launch:
        """The launch of a program of elementwise work, reductions and scatters."""

    @abstractmethod
    def contraction(self, product: Product, epilogue: Program) -> Launch:
        """The launch of a matrix product and the program that follows it."""

    def bundled(self, launches: Sequence[Launch], outside: set[Buffer]) -> list[tuple[Launch, list[int]]]:
        """Launches that do the same work, each with the positions of those that it stands for.

        `outside` has the plan's inputs and outputs.
        """
        return [(each, [position]) for position, each in enumerate(launches)]


def order_of(shape: Shape, strides: Shape) -> Order:
    """Dimensions from the largest stride to the smallest. One that has no stride stays behind its predecessor."""
    keys, key = [], float("inf")
    for size, stride in zip(shape, strides, strict=True):
        key = key if size == 1 or stride == 0 else abs(current(stride))
        keys.append(-key)
    return tuple(sorted(range(len(shape)), key=keys.__getitem__))
