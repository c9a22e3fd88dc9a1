"""Products of a few rows with a weight that a plan reads again and again, as a recurrent layer does.

The weight is packed once, into panels that are the product's batch. With no packing left to share, threads can divide
the rows, as the work before and after does. Each row then stays in one core's cache from step to step.
"""

from typing import Any

from brazier import _lang as lang
from brazier._core.shapes import numel
from brazier._core.sizes import ceil_div, current, larger, round_up
from brazier._kernels.cpu.contraction import fetch_tile, finish_row
from brazier._kernels.cpu.tiles import Tile, accumulate
from brazier._kernels.evaluation import Point
from brazier._kernels.launch import Launch, Runtime, launch
from brazier._kernels.program import Product, Program
from brazier._lang import Expr, dot, unravel, unroll
from brazier._ops.elementwise import arrange, widen
from brazier._ops.products import CONTRACT, Roles
from brazier._ops.views import expand, permute, reshape

# Past these, packing is a small part of each product, and a packed copy a large part of memory.
_MOST_ROWS, _MOST_DEPTH, _MOST_ELEMENTS = 128, 4096, 1 << 22
#: A task has at least so many rows, so that each load of the weight is worth its time.
_LEAST_ROWS = 8


def by_panels(a: Any, b: Any, roles: Roles, width: int) -> Any:
    """The contraction with `b` cut into panels of `width` columns, or None where that does not pay."""
    _, rows, (columns,), inner = roles.split(a.shape, b.shape)
    if roles.batch or roles.order or len(inner) != 1 or not all(isinstance(size, int) for size in b.shape):
        return None
    # More rows than inner positions mark a weight's gradient, whose `b` is an activation that a few weights share.
    if columns % width or columns == width or current(numel(rows)) > min(_MOST_ROWS, inner[0]):
        return None
    if inner[0] > _MOST_DEPTH or numel(b.shape) > _MOST_ELEMENTS:
        return None
    count, order = columns // width, (*range(1, len(rows) + 1), 0, len(rows) + 1)
    panels = arrange(reshape(widen(b), (count, width, *inner)), (0, 2, 1))
    product = CONTRACT(expand(a, (count, *a.shape)), panels, attrs=(Roles(1, len(rows), 1, order),))
    return reshape(permute(product, order), (*rows, columns))


def has_panels(product: Product, width: int) -> bool:
    """Whether it has the form that `by_panels` gives."""
    sizes = (*product.batch, product.columns, *product.inner, *product.b.strides, *product.a.strides[:1])
    return (
        len(product.batch) == len(product.inner) == 1
        and all(isinstance(size, int) for size in sizes)
        and (product.columns, product.a.strides[0], *product.b.strides[1:]) == (width, 0, 1, width)
        and product.b.buffer.dtype is product.dtype
        and product.codes is None
    )


@lang.kernel
def panel_contraction(
    product: Product, epilogue: Program, tile: Tile, lanes: int, task_rows: Expr, task_panels: Expr
) -> None:
    all_rows, (all_panels,), (depth,) = numel(product.rows), product.batch, product.inner
    _, a_rows, (a_step,) = product.a_strides()
    results = lang.allocate(product.dtype, tile.rows * tile.width)
    grid = (lang.pieces(all_rows, task_rows), lang.pieces(all_panels, task_panels))
    row_block, panel_block = unravel(lang.special("task"), grid)
    first_row, first_panel = row_block * task_rows, panel_block * task_panels
    a, b = product.a.buffer + product.a.offset, product.b.buffer + product.b.offset
    start = Point(epilogue)
    start.hoist(unroll(len(epilogue.steps)))

    for row in range(first_row, min(first_row + task_rows, all_rows), tile.rows):
        # Past the edge, the last row is computed again.
        lines = [a + dot(unravel(min(row + r, all_rows - 1), product.rows), a_rows) for r in unroll(tile.rows)]
        for panel in range(first_panel, min(first_panel + task_panels, all_panels)):
            fetch_tile(start, tile.width, [panel], product.rows, (row, min(row + tile.rows, all_rows)), 0)
            right = b + panel * product.b.strides[0]
            totals = accumulate(tile, tile.zeros(product.dtype), lines, a_step, right, tile.width, depth)
            for r in unroll(tile.rows):
                for v in unroll(tile.vectors):
                    results.store(r * tile.width + v * tile.lanes, totals[r][v])
            for r in range(min(tile.rows, all_rows - row)):
                coordinates = [panel, *unravel(row + r, product.rows)]
                finish_row(start, (tile.lanes, lanes), results + r * tile.width, coordinates, 0, tile.width)


def launch_panels(product: Product, epilogue: Program, full: Tile, lanes: int, threads: int, cache: int) -> Launch:
    """If the whole weight fits a core's `cache`, threads divide the rows before they divide the panels."""
    rows, (panels,) = numel(product.rows), product.batch
    fits = numel((panels, product.columns, *product.inner)) * product.dtype.itemsize <= cache // 2
    row_cuts = max(1, min(threads, current(rows) // _LEAST_ROWS)) if fits else 1
    share = ceil_div(current(rows), row_cuts)
    # With under eight running sums, each waits for the one before.
    heights = range(full.rows, 0, -1)
    tile = full._replace(rows=min(heights, key=lambda n: ceil_div(share, n) * (max(n * full.vectors, 8) + 0.5)))
    height = larger(tile.rows, round_up(ceil_div(rows, row_cuts), tile.rows))
    each = ceil_div(panels, ceil_div(threads, row_cuts))
    arguments = (product, epilogue, tile, lanes, Runtime(height), Runtime(each))
    tasks = ceil_div(rows, height) * ceil_div(panels, each)
    return launch(panel_contraction, *arguments, tasks=tasks, work=product.work())
