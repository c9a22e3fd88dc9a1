"""A product that reads `b` where it lies, because it was packed ahead of time or has adjacent columns anyway.

It sums the whole inner dimension in registers, so its only scratch memory is one strip of results.
"""

from typing import NamedTuple

from brazier import _lang as lang
from brazier._core.shapes import numel
from brazier._kernels.cpu.contraction import finish_row
from brazier._kernels.cpu.tiles import Tile, accumulate
from brazier._kernels.evaluation import Point
from brazier._kernels.program import Product, Program
from brazier._lang import dot, unravel, unroll


class Panels(NamedTuple):
    """How `b` is cut into panels as wide as the tile. Every panel is whole, also the last."""

    tile: Tile
    #: From one panel to the next, in elements.
    step: int
    #: How many stay in the cache while all rows pass them.
    together: int
    #: The epilogue's vector width.
    lanes: int


@lang.kernel
def direct_contraction(product: Product, epilogue: Program, panels: Panels) -> None:
    tile, rows, width = panels.tile, numel(product.rows), panels.together * panels.tile.width
    a_batch, a_rows, a_inner = product.a_strides()
    b_batch, _, b_inner = product.b_strides()
    strip = lang.allocate(product.dtype, tile.rows * width)
    item, block = unravel(lang.special("task"), (numel(product.batch), lang.pieces(product.columns, width)))
    batch, columns = unravel(item, product.batch), min(width, product.columns - block * width)
    a = product.a.buffer + product.a.offset + dot(batch, a_batch)
    b = product.b.buffer + product.b.offset + dot(batch, b_batch) + block * panels.together * panels.step
    start = Point(epilogue)
    start.hoist(unroll(len(epilogue.steps)))

    for row in range(0, rows, tile.rows):
        # Past the edge, the last row is computed again.
        lines = [a + dot(unravel(min(row + r, rows - 1), product.rows), a_rows) for r in unroll(tile.rows)]
        for panel in range(lang.pieces(columns, tile.width)):
            totals = tile.zeros(product.dtype)
            for run in range(numel(product.inner[:-1])):
                place = unravel(run, product.inner[:-1])
                left = [line + dot(place, a_inner[:-1]) for line in lines]
                right = b + panel * panels.step + dot(place, b_inner[:-1])
                totals = accumulate(tile, totals, left, a_inner[-1], right, b_inner[-1], product.inner[-1])
            for r in unroll(tile.rows):
                for v in unroll(tile.vectors):
                    strip.store(r * width + panel * tile.width + v * tile.lanes, totals[r][v])
        for r in range(min(tile.rows, rows - row)):
            coordinates = [*batch, *unravel(row + r, product.rows)]
            finish_row(start, (tile.lanes, panels.lanes), strip + r * width, coordinates, block * width, columns)
