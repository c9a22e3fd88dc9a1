"""Tiles as warpgroups multiply them, and the two ways to fill one: by the copy engine, or piece by piece."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from brazier import _lang as lang
from brazier._core.shapes import Shape, numel
from brazier._kernels.gpu.hardware import all_multiples
from brazier._kernels.launch import Strided, TensorMap
from brazier._lang import WARPGROUP, Expr, Pointer, Slab, Value, dot, unravel

#: The 16-bit elements in a row of a panel, and in one piece of it.
PANEL, PIECE = 64, 8

#: The sizes and strides of some axes that are counted through as one.
Axes = tuple[Shape, Shape]


class Panels(NamedTuple):
    start: Pointer
    rows: int
    columns: int

    def slabs(self, first_line: Expr = 0, *, lines_are_rows: bool, depth: int | None = None) -> list[Slab]:
        """The operands of a product, along the whole of the other direction or its first `depth` positions."""
        if lines_are_rows:
            corner, steps = self.start + first_line * PANEL, range(0, depth or self.columns, 16)
            return [Slab(corner, k // PANEL * self.rows * PANEL + k % PANEL, 0) for k in steps]
        corner = self.start + first_line * self.rows
        return [Slab(corner, k * PANEL, 2 * self.rows * PANEL) for k in range(0, depth or self.rows, 16)]


class Mapped(NamedTuple):
    """A batch of matrices with adjacent columns, for the copy engine."""

    map: TensorMap | Pointer
    #: The batch axes that the matrices differ along.
    batch: tuple[int, ...]

    def fetch(self, tile: Panels, gate: Pointer, batch: Sequence[Expr], row: Expr, column: Expr) -> None:
        assert isinstance(self.map, Pointer)
        for first in range(0, tile.columns, PANEL):
            corner = [column + first, row, *[batch[axis] for axis in self.batch]]
            lang.copy_box(tile.start + first * tile.rows, self.map, gate, corner)


class Gathered(NamedTuple):
    """Matrices whose rows or columns have several axes, such as a convolution's patches."""

    place: Strided
    rows: Axes
    columns: Axes

    def fetch(self, tile: Panels, gate: Pointer, batch: Sequence[Expr], row: Expr, column: Expr) -> None:
        """The first warpgroup calls this together."""
        start = self.place.buffer + self.place.offset + dot(batch, self.place.strides[: len(batch)])
        line, piece = lang.split(lang.special("thread"), PANEL // PIECE)
        corner = tile.start + (line * PANEL + (piece ^ (line & 7)) * PIECE)
        for down in range(0, tile.rows, WARPGROUP * PIECE // PANEL):
            for across in range(0, tile.columns, PANEL):
                (i, has_row), (j, has_column) = (
                    _offset(self.rows, row + line + down),
                    _offset(self.columns, column + piece * PIECE + across),
                )
                lang.copy_async(corner + (across * tile.rows + down * PANEL), start + (i + j), has_row & has_column)


def _offset(axes: Axes, position: Value) -> tuple[Expr, Value]:
    inside = position < numel(axes[0])
    return lang.where(inside, dot(unravel(position, axes[0]), axes[1]), 0), inside


def _collapsed(axes: Axes) -> Axes:
    merged: list[tuple[Expr, Expr]] = []
    for size, stride in zip(*axes, strict=True):
        if merged and merged[-1][1] == size * stride:
            size *= merged.pop()[0]
        if size != 1:
            merged.append((size, stride))
    return tuple(size for size, _ in merged), tuple(stride for _, stride in merged)


def source_of(place: Strided, batch: Shape, rows: Axes, columns: Axes, box_rows: int) -> Mapped | Gathered | None:
    """How to fetch matrices whose strides begin with the batch's, if their columns come in aligned pieces."""
    rows, columns = _collapsed(rows), _collapsed(columns)
    moving = tuple(axis for axis, size in enumerate(batch) if size != 1 and place.strides[axis] != 0)
    sizes = (*rows[0], *[batch[axis] for axis in moving])
    strides = (*rows[1], *[place.strides[axis] for axis in moving])
    if columns[1][-1:] != (1,) or not all_multiples([place.offset, *strides, *columns[1][:-1]], PIECE):
        return None
    if len(rows[0]) == len(columns[0]) == 1 and len(moving) <= 3 and all(stride > 0 for stride in strides):
        return Mapped(TensorMap(place.buffer, place.offset, (*columns[0], *sizes), strides, (PANEL, box_rows)), moving)
    return Gathered(place, rows, columns) if all_multiples(columns[0][-1:], PIECE) else None
