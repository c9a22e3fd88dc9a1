"""Matrix products and convolutions on tensor cores, with the elementwise work that follows them.

A block owns one tile of the result. It keeps several tiles of both operands on their way into shared memory while
its warps multiply the oldest. The result then passes through shared memory, so that the epilogue reads and writes
whole runs of a row.
"""

from typing import NamedTuple

from brazier import _lang as lang
from brazier._core.shapes import numel
from brazier._kernels.evaluation import Point
from brazier._kernels.gpu.tiles import Matrix, Staging, fetch, on_tensor_cores, spill
from brazier._kernels.program import Product, Program
from brazier._lang import WARP, Expr, dot, split, unravel, unroll

# Blocks that run together take a patch this many tiles high, so that they share operands in the L2 cache.
_PATCH = 8


class Tiling(NamedTuple):
    a: Staging
    b: Staging
    #: The grid of warps over the tile.
    warp_rows: int
    warp_columns: int
    stages: int
    #: The epilogue's vector width.
    lanes: int

    @property
    def threads(self) -> int:
        return WARP * self.warp_rows * self.warp_columns


def tile_of(task: Expr, down: Expr, across: Expr) -> tuple[Expr, Expr, Expr]:
    item, tile = split(task, down * across)
    patch, within = split(tile, _PATCH * across)
    column, row = split(within, lang.minimum(_PATCH, down - patch * _PATCH))
    return item, patch * _PATCH + row, column


def operands_of(product: Product, batch: list[Expr]) -> tuple[Matrix, Matrix]:
    (a_batch, a_rows, a_inner), (b_batch, b_column, b_inner) = product.a_strides(), product.b_strides()
    a, b = (x.buffer + x.offset + dot(batch, strides) for x, strides in ((product.a, a_batch), (product.b, b_batch)))
    return (
        Matrix(a, product.rows, a_rows, product.inner, a_inner),
        Matrix(b, (product.columns,), (b_column,), product.inner, b_inner),
    )


@lang.kernel
def contraction(product: Product, epilogue: Program, tiling: Tiling) -> None:
    height, width, depth, stages = tiling.a.lines, tiling.b.lines, tiling.a.depth, tiling.stages
    rows, thread, element = numel(product.rows), lang.special("thread"), product.a.buffer.dtype
    item, down, across = tile_of(lang.special("task"), lang.pieces(rows, height), lang.pieces(product.columns, width))
    batch, first_row, first_column = unravel(item, product.batch), down * height, across * width
    a, b = operands_of(product, batch)

    stage_size, pitch = tiling.a.size + tiling.b.size, width + 8
    shared = lang.allocate(
        element, max(stages * stage_size, height * pitch * product.dtype.itemsize // element.itemsize)
    )
    steps = lang.pieces(numel(product.inner), depth)

    def request(step: Expr) -> None:
        if step < steps:
            stage = shared + split(step, stages)[1] * stage_size
            fetch(stage, tiling.a, a, first_row, step * depth, tiling.threads)
            fetch(stage + tiling.a.size, tiling.b, b, first_column, step * depth, tiling.threads)
        lang.commit_copies()

    warp_height, warp_width = height // tiling.warp_rows, width // tiling.warp_columns
    warp_row, warp_column = split(thread >> 5, tiling.warp_columns)
    row, column = warp_row * warp_height, warp_column * warp_width
    totals = [[lang.constant(0, product.dtype, 4)] * (warp_width // 8) for _ in unroll(warp_height // 16)]
    for step in range(stages - 1):
        request(step)
    for step in range(steps):
        lang.await_copies(stages - 2)
        lang.barrier()
        request(step + (stages - 1))
        stage = shared + split(step, stages)[1] * stage_size
        totals = on_tensor_cores(totals, (stage, tiling.a, row), (stage + tiling.a.size, tiling.b, column))

    lang.barrier()
    results = shared.reinterpret(product.dtype)
    spill(results, pitch, totals, row, column)
    lang.barrier()
    runs = width // tiling.lanes
    first_line, run = split(thread, runs)
    last_axis = len(epilogue.outer) - 1
    point = (
        Point(epilogue).at(dict(enumerate(batch))).across(last_axis, first_column + run * tiling.lanes, tiling.lanes)
    )
    if first_column + run * tiling.lanes < product.columns:
        point.hoist(unroll(len(epilogue.steps)))
        for line in range(first_line, min(height, rows - first_row), tiling.threads // runs):
            here = point.at(dict(enumerate(unravel(first_row + line, product.rows), len(batch))))
            result = results.load(line * pitch + run * tiling.lanes, tiling.lanes)
            here.values.update({n: result for n, each in enumerate(epilogue.steps) if each.kind == "product"})
            here.store(epilogue.stores)
