"""A product of few rows with a weight whose rows are adjacent, as `linear` is on a short prompt or a small batch.

Packing the weight would cost as much as the arithmetic. So vectors run along the inner dimension, where both operands
are read as they lie, and each result is summed across its lanes at the end.
"""

import math
from typing import Any, NamedTuple

from brazier import _lang as lang
from brazier._core.shapes import numel
from brazier._core.sizes import ceil_div, round_up
from brazier._kernels.cpu.contraction import finish_row
from brazier._kernels.cpu.tiles import LINE, Tile
from brazier._kernels.evaluation import Point
from brazier._kernels.launch import Launch, launch
from brazier._kernels.program import Product, Program, is_multiple
from brazier._lang import Expr, Pointer, Value, dot, first_lanes, unravel, unroll

#: With more rows, packing pays. With a shorter sum, adding up the lanes costs too much.
_MOST_ROWS, _LEAST_DEPTH = 32, 256
_MOST_DEPTH = 1024


class Dots(NamedTuple):
    #: The results that are summed at once, each in a register of `lanes` lanes.
    rows: int
    columns: int
    lanes: int
    #: A task's columns, and the rows that its scratch memory is sized for.
    width: int
    most_rows: int
    #: The inner positions of a block, whose rows of `a` stay in the first cache.
    depth: int
    #: The epilogue's vector width.
    epilogue_lanes: int


def _advance(dots: Dots, totals: list[Value], a: list[Pointer], b: list[Pointer], k: Expr, mask: Any) -> list[Value]:
    right = [line.load(k, dots.lanes, mask).to(totals[0].dtype) for line in b]
    running, result = iter(totals), []
    for line in a:
        left = line.load(k, dots.lanes, mask)
        result += [lang.fma(left, each, next(running)) for each in right]
    return result


def _sums(vectors: list[Value]) -> list[Value]:
    """Vectors whose lanes are the sums of the given ones, in order. Each round halves two vectors into one."""
    lanes = span = vectors[0].lanes
    while span > 1:
        low = [at for at in range(2 * lanes) if at % span < span // 2]
        high, span = [at + span // 2 for at in low], span // 2
        pairs = zip(vectors[::2], [*vectors[1::2], vectors[-1]], strict=False)
        vectors = [lang.shuffle(x, y, low) + lang.shuffle(x, y, high) for x, y in pairs]
    return vectors


def _keep(corner: Pointer, dots: Dots, totals: list[Value], adds: Expr) -> None:
    sums = _sums(totals)
    for n in range(len(totals)):
        spot = n // dots.columns * dots.width + n % dots.columns
        corner[spot] = sums[n // dots.lanes][n % dots.lanes] + lang.where(adds, corner[spot], 0)


@lang.kernel
def dot_products(product: Product, epilogue: Program, dots: Dots) -> None:
    rows, (length,), dtype = numel(product.rows), product.inner, product.dtype
    (a_batch, a_rows, _), (b_batch, b_column, _) = product.a_strides(), product.b_strides()
    results = lang.allocate(dtype, dots.most_rows * dots.width)
    item, block = unravel(lang.special("task"), (numel(product.batch), lang.pieces(product.columns, dots.width)))
    batch, first_column = unravel(item, product.batch), block * dots.width
    columns = min(dots.width, product.columns - first_column)
    a = product.a.buffer + product.a.offset + dot(batch, a_batch)
    b = product.b.buffer + product.b.offset + dot(batch, b_batch) + first_column * b_column
    # The next block is fetched evenly over the passes through this one.
    passes = lang.pieces(rows, dots.rows)
    pace, share = lang.pieces(LINE, passes), lang.pieces(dots.depth, passes)

    for first in range(0, length, dots.depth):
        end = min(first + dots.depth, length)
        whole = first + lang.split(end - first, LINE)[0] * LINE
        ahead = lang.where(end < length, end, dots.width * b_column)
        for row in range(0, rows, dots.rows):
            # Past the edges, the last row and column are computed again.
            left = [a + dot(unravel(min(row + r, rows - 1), product.rows), a_rows) for r in unroll(dots.rows)]
            for column in range(0, columns, dots.columns):
                right = [b + min(column + c, columns - 1) * b_column for c in unroll(dots.columns)]
                totals, fetched = [lang.constant(0, dtype, dots.lanes)] * (dots.rows * dots.columns), ahead
                for k in range(first, whole, LINE):
                    for line in right:
                        line.prefetch(fetched)
                    fetched = fetched + pace
                    for at in unroll(0, LINE, dots.lanes):
                        totals = _advance(dots, totals, left, right, k + at, None)
                if not is_multiple(length, LINE):
                    for k in range(whole, end, dots.lanes):
                        totals = _advance(dots, totals, left, right, k, first_lanes(end - k, dots.lanes))
                _keep(results + row * dots.width + column, dots, totals, first > 0)
            ahead = ahead + share

    start = Point(epilogue)
    start.hoist(unroll(len(epilogue.steps)))
    for row in range(rows):
        coordinates, widths = [*batch, *unravel(row, product.rows)], (dots.lanes, dots.epilogue_lanes)
        finish_row(start, widths, results + row * dots.width, coordinates, first_column, columns)


def suits(product: Product) -> bool:
    if product.codes is not None or len(product.inner) != 1 or not isinstance(length := product.inner[0], int):
        return False
    is_adjacent = product.a.strides[-1] == 1 and product.b.strides[-1] == 1
    return length >= _LEAST_DEPTH and is_adjacent and numel(product.rows) <= _MOST_ROWS


def launch_dots(product: Product, epilogue: Program, full: Tile, epilogue_lanes: int) -> Launch:
    """It uses as many registers for its sums as a full tile has."""
    rows, (length,) = numel(product.rows), product.inner
    height, columns = 4, full.rows * full.vectors // 4
    width = round_up(24, math.lcm(columns, full.lanes))
    most_rows = round_up(rows if isinstance(rows, int) else _MOST_ROWS, height)
    depth = round_up(ceil_div(length, ceil_div(length, _MOST_DEPTH)), LINE)
    dots = Dots(height, columns, full.lanes, width, most_rows, depth, epilogue_lanes)
    tasks = numel(product.batch) * ceil_div(product.columns, width)
    return launch(dot_products, product, epilogue, dots, tasks=tasks, work=product.work())
