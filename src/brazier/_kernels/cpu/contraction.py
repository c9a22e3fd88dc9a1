"""Matrix products and convolutions, with the elementwise work that follows them.

A task owns a block of the result. For each block of the inner dimension it packs its columns of `b` into panels that
stay in the core's own cache, and streams rows of `a` past them, a tile's height at a time. Rows and inner positions
may have several axes, which is all that sets a convolution apart. When a strip of rows is complete, the epilogue
reads it from scratch memory.
"""

from typing import NamedTuple

from brazier import _lang as lang
from brazier._core.shapes import Shape, numel
from brazier._kernels.cpu import pairs
from brazier._kernels.cpu.quantized import decode_panel
from brazier._kernels.cpu.tiles import Tile, accumulate, pack
from brazier._kernels.evaluation import Point
from brazier._kernels.program import Product, Program, is_multiple
from brazier._lang import Expr, Pointer, dot, first_lanes, split, unravel, unroll

#: The tiles of `a` that are packed together, so that whole cache lines of it are read at once.
_PACKED_TILES = 8
#: The spare positions after a packed tile. A store of 8 elements reaches this far past a tile of two rows.
_SPILL = 3


class Blocking(NamedTuple):
    tile: Tile
    #: The most rows, columns and inner positions that scratch memory is sized for.
    rows: int
    columns: int
    depth: int
    #: A block of the inner dimension is `runs` runs of its last axis, each cut to `run` positions.
    runs: Expr
    run: Expr
    #: Whether one such block covers the inner dimension.
    is_single: bool
    packs_a: bool
    #: If not, the tiles read `b` where it lies.
    packs_b: bool
    #: Whether `b` comes from beyond the core's cache, so that each block is fetched while the one before is used.
    looks_ahead: bool
    #: Whether the same goes for what the epilogue reads and writes.
    fetches_tiles: bool
    #: The epilogue's vector width.
    lanes: int


@lang.function
def finish_row(
    start: Point, widths: tuple[int, int], totals: Pointer, coordinates: list[Expr], first: Expr, count: Expr
) -> None:
    """The epilogue, for a run of columns of one row. `widths` has the lanes of a register, and those to work in."""
    program, (lanes, wide) = start.program, widths
    point = start.at(dict(enumerate(coordinates)))
    point.hoist(unroll(len(program.steps)))

    def finish(column: Expr, lanes: int, mask: lang.Value | None) -> None:
        here = point.across(len(coordinates), first + column, lanes, mask)
        here.values.update(
            {n: totals.load(column, lanes) for n, step in enumerate(program.steps) if step.kind == "product"}
        )
        here.store(program.stores)

    whole = split(count, wide)[0] * wide
    for column in range(0, whole, wide):
        finish(column, wide, None)
    if wide > lanes or not is_multiple(program.outer[-1], lanes):
        for column in range(whole, count, lanes):
            finish(column, lanes, None if is_multiple(program.outer[-1], lanes) else first_lanes(count - column, lanes))


@lang.function
def _pack_rows(target: Pointer, tile: Tile, depth: int, source: Pointer, step: Expr, length: Expr, rows: Expr) -> None:
    """Adjacent rows, tile by tile. Each store spills into the next position, which the next store mends."""
    tiles = lang.pieces(rows, tile.rows)
    safe = split(max(rows - 8 + tile.rows, 0), tile.rows)[0]
    for k in range(length):
        for t in range(safe):
            target.store((t * (depth + _SPILL) + k) * tile.rows, source.load(k * step + t * tile.rows, 8))
        for t in range(safe, tiles):
            last = source.load(k * step + t * tile.rows, 8, first_lanes(rows - t * tile.rows, 8))
            target.store((t * (depth + _SPILL) + k) * tile.rows, last)


@lang.function
def _pack_columns(
    panels: Pointer,
    product: Product,
    blocking: Blocking,
    source: Pointer,
    corner: tuple[Expr, Expr],
    sizes: tuple[Expr, Expr],
) -> None:
    """One run of a block of `b`. Its `corner` and `sizes` are in (inner positions, columns)."""
    tile, (depth, columns), (_, column_step, inner_steps) = blocking.tile, sizes, product.b_strides()
    is_adjacent = product.codes is None and lang.is_static(column_step, 1)
    whole = split(columns, tile.width)[0] * tile.width if is_adjacent else 0
    if is_adjacent:  # Along the rows of `b`, where the processor fetches ahead.
        for k in range(depth):
            for column in range(0, whole, tile.width):
                for at in unroll(0, tile.width, tile.lanes):
                    vector = source.load(k * inner_steps[-1] + column + at, tile.lanes)
                    panels.store(column * blocking.depth + k * tile.width + at, vector)
    if not (is_adjacent and is_multiple(product.columns, tile.width)):
        for column in range(whole, columns, tile.width):
            target, piece = panels + column * blocking.depth, (depth, min(tile.width, columns - column))
            if product.codes is None:
                strides = (inner_steps[-1], column_step)
                pack(target, tile.width, tile.width, tile.lanes, source + column * column_step, strides, piece)
            else:
                decode_panel(target, tile, product.codes, (corner[0], corner[1] + column), piece)


@lang.function
def _fetch(start: Pointer, step: Expr, first: Expr, last: Expr, length: Expr) -> None:
    """Starts to fetch some of the stretches of memory that a block of `b` consists of."""
    for stretch in range(first, last):
        for at in range(0, length, 64 // start.dtype.itemsize):
            start.prefetch(stretch * step + at)


@lang.function
def fetch_tile(
    start: Point, width: int, batch: list[Expr], sizes: Shape, rows: tuple[Expr, Expr], column: Expr
) -> None:
    """Starts to fetch what the epilogue will read and write for one tile, while its sums are being made."""
    for row in range(rows[0], rows[1]):
        point = start.at(dict(enumerate([*batch, *unravel(row, sizes), column])))
        for buffer, offset, index, is_store in start.program.streams(len(start.program.outer) - 1):
            for at in unroll(0, width, 64 // buffer.dtype.itemsize):
                (buffer + offset).prefetch(point[index] + at, is_store)


@lang.kernel
def contraction(product: Product, epilogue: Program, blocking: Blocking, task_rows: Expr, task_columns: Expr) -> None:
    tile, dtype, all_rows = blocking.tile, product.dtype, numel(product.rows)
    product = pairs.as_words(product) if product.has_pairs else product
    a_batch, a_rows, a_inner = product.a_strides()
    b_batch, b_column, b_inner = product.b_strides()
    panels = lang.allocate(dtype, blocking.depth * blocking.columns if blocking.packs_b else 1)
    results = lang.allocate(dtype, (tile.rows if blocking.is_single else blocking.rows) * blocking.columns)
    packed = lang.allocate(dtype, blocking.packs_a * _PACKED_TILES * (blocking.depth + _SPILL) * tile.rows + 8)
    run_offsets = lang.allocate(lang.ramp(1).dtype, blocking.depth)
    panel_size = blocking.depth * tile.width

    grid = (numel(product.batch), lang.pieces(all_rows, task_rows), lang.pieces(product.columns, task_columns))
    item, row_block, column_block = unravel(lang.special("task"), grid)
    batch = unravel(item, product.batch)
    first_row, first_column = row_block * task_rows, column_block * task_columns
    rows, columns = min(task_rows, all_rows - first_row), min(task_columns, product.columns - first_column)
    a = product.a.buffer + product.a.offset + dot(batch, a_batch)
    b = product.b.buffer + product.b.offset + dot(batch, b_batch) + first_column * b_column
    start = Point(epilogue)
    start.hoist(unroll(len(epilogue.steps)))

    all_runs, length = numel(product.inner[:-1]), product.inner[-1]
    cuts = lang.pieces(length, blocking.run)
    blocks = lang.pieces(all_runs, blocking.runs) * cuts
    for block in range(blocks):
        group, cut = (0, 0) if blocking.is_single else split(block, cuts)
        first_run, first_k = group * blocking.runs, cut * blocking.run
        runs, depth = min(blocking.runs, all_runs - first_run), min(blocking.run, length - first_k)
        for run in range(runs):
            place = [*unravel(first_run + run, product.inner[:-1]), first_k]
            run_offsets[run] = dot(place, a_inner)
            if blocking.packs_b:
                part, corner_of_b = panels + run * depth * tile.width, (first_k, first_column)
                _pack_columns(part, product, blocking, b + dot(place, b_inner), corner_of_b, (depth, columns))
        if blocking.looks_ahead:
            is_last = block == blocks - 1
            later = unravel(lang.special("task") + lang.convert(is_last).to(lang.ramp(1).dtype), grid)
            group, cut = (0, 0) if blocking.is_single else split(lang.where(is_last, 0, block + 1), cuts)
            place = [*unravel(later[0], product.batch), later[2] * task_columns]
            place += [*unravel(group * blocking.runs, product.inner[:-1]), cut * blocking.run]
            ahead = product.b.buffer + product.b.offset + dot(place, product.b.strides)
            by_rows, positions = lang.is_static(b_column, 1), blocking.runs * blocking.run
            stretches, step, reach = (positions, b_inner[-1], columns) if by_rows else (columns, b_column, positions)
            quota = lang.pieces(stretches, lang.pieces(rows, tile.rows) * lang.pieces(columns, tile.width))
            fetched = lang.convert(0)

        for row in range(0, rows, tile.rows):
            if blocking.packs_a:
                turn = split(split(row, tile.rows)[0], _PACKED_TILES)[1]
                if turn == 0:
                    for run in range(runs):
                        source, count = (
                            a + run_offsets[run] + first_row + row,
                            min(_PACKED_TILES * tile.rows, rows - row),
                        )
                        _pack_rows(
                            packed + run * depth * tile.rows, tile, blocking.depth, source, a_inner[-1], depth, count
                        )
                lines = [packed + turn * (blocking.depth + _SPILL) * tile.rows + r for r in unroll(tile.rows)]
            else:  # Past the edge, the last row is computed again.
                places = [unravel(min(first_row + row + r, all_rows - 1), product.rows) for r in unroll(tile.rows)]
                lines = [a + dot(place, a_rows) for place in places]
            strip = results + (0 if blocking.is_single else row * blocking.columns)
            for panel in range(lang.pieces(columns, tile.width)):
                totals, right = tile.zeros(dtype), panels + panel * panel_size
                if blocking.looks_ahead:
                    _fetch(ahead, step, fetched, min(fetched + quota, stretches), reach)
                    fetched = fetched + quota
                if blocking.fetches_tiles and block == blocks - 1:
                    span = (first_row + row, first_row + min(row + tile.rows, rows))
                    fetch_tile(start, tile.width, batch, product.rows, span, first_column + panel * tile.width)
                if blocking.packs_a:
                    totals = accumulate(tile, totals, lines, tile.rows, right, tile.width, runs * depth)
                else:
                    for run in range(runs):
                        left = [line + run_offsets[run] for line in lines]
                        if blocking.packs_b:
                            lines_of_b, pitch = right + run * depth * tile.width, tile.width
                        else:
                            offset = dot([*unravel(first_run + run, product.inner[:-1]), first_k], b_inner)
                            lines_of_b, pitch = b + offset + panel * tile.width, b_inner[-1]
                        totals = accumulate(tile, totals, left, a_inner[-1], lines_of_b, pitch, depth)
                corner = strip + panel * tile.width
                spots = [
                    [r * blocking.columns + v * tile.lanes for v in unroll(tile.vectors)] for r in unroll(tile.rows)
                ]
                if not blocking.is_single and block > 0:
                    totals = [
                        [x + corner.load(at, tile.lanes) for x, at in zip(*pair, strict=True)]
                        for pair in zip(totals, spots, strict=True)
                    ]
                for r in unroll(tile.rows):
                    for v in unroll(tile.vectors):
                        corner.store(spots[r][v], totals[r][v])
            if block == blocks - 1:
                for r in range(min(tile.rows, rows - row)):
                    coordinates = [*batch, *unravel(first_row + row + r, product.rows)]
                    widths = (tile.lanes, blocking.lanes)
                    finish_row(start, widths, strip + r * blocking.columns, coordinates, first_column, columns)
