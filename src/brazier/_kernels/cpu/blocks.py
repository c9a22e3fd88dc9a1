"""The sizes of a product's register tile, of its blocks in the cache and of its tasks."""

from __future__ import annotations

from brazier._core.shapes import numel
from brazier._core.sizes import ceil_div, current, larger, round_up, smaller
from brazier._kernels.cpu.contraction import Blocking, contraction
from brazier._kernels.cpu.loops import is_long
from brazier._kernels.cpu.tiles import Tile
from brazier._kernels.launch import Launch, Runtime, launch
from brazier._kernels.program import Product, Program
from brazier._runtime.autotune import bucket
from brazier._runtime.cpu.host import Processor

#: A product with less arithmetic than this stays on one thread.
FLOPS_PER_TASK = 400_000
MOST_CACHE = 512 << 10
_FIRST_CACHE = 32 << 10
_ROWS, _FEW_ROWS, _MOST_ROWS_IN_PLACE, _SHALLOW = 528, 64, 1000, 192


def fitted_tile(product: Product, full: Tile, processor: Processor) -> Tile:
    """The tile that wastes the least on the edges, among those with enough accumulators to keep the units busy."""
    rows, columns = current(numel(product.rows)), current(product.columns)

    def cycles(tile: Tile) -> float:
        per_step = max(tile.rows * tile.vectors, 8) + 0.15 * (tile.rows + tile.vectors)
        return ceil_div(rows, tile.rows) * ceil_div(columns, tile.width) * per_step

    shapes = [(height, vectors) for vectors in range(full.vectors, 0, -1) for height in range(8, 1, -1)]
    fitting = [Tile(h, v, full.lanes) for h, v in shapes if h * v + v + 2 <= processor.vector_registers]
    if full.vectors == 2 and columns % (3 * full.lanes) == 0:  # It leaves no register spare, but loads less.
        fitting.append(Tile(4, 3, full.lanes))
    return min(fitting, key=cycles)._replace(has_pairs=product.has_pairs)


def _is_worth_fetching(product: Product, cache_bytes: int) -> bool:
    """Whether `b` is large, is used by few rows, and has blocks that are evenly spaced stretches of memory."""
    inner = product.b_strides()[2]
    is_even = all(inner[n] == inner[n + 1] * product.inner[n + 1] for n in range(len(inner) - 1))
    nbytes = current(numel((*product.batch, product.columns, *product.inner))) * product.b.buffer.dtype.itemsize
    nbytes <<= product.has_pairs
    return product.codes is None and is_even and nbytes > cache_bytes and current(numel(product.rows)) <= 512


def _is_readable_in_place(product: Product, tile: Tile, processor: Processor) -> bool:
    """Whether packing `b` would cost more than it saves: few rows share it, and its own rows lie close together."""
    _, column_step, inner_steps = product.b_strides()
    rows, pitch = numel(product.rows), inner_steps[-1] * product.dtype.itemsize
    if not all(isinstance(each, int) for each in (rows, pitch, column_step, product.columns)):
        return False
    is_plain = product.codes is None and product.b.buffer.dtype is product.dtype and column_step == 1
    # Rows a multiple of 1 KiB apart would crowd into a few of the first cache's sets.
    is_close = 0 < pitch <= (4096 if processor.fetches_across_pages else 2048) and pitch % 1024 != 0
    return is_plain and is_close and product.columns % tile.width == 0 and rows <= _MOST_ROWS_IN_PLACE


def epilogue_lanes(product: Product, epilogue: Program, tile: Tile) -> int:
    """Two registers at a time hide a long formula's latency, and halve the loop's share of a shallow product."""
    is_shallow = current(numel(product.inner)) <= _SHALLOW and current(product.columns) >= 4 * tile.lanes
    return tile.lanes * (2 if is_long(epilogue) or (is_shallow and product.work() >= FLOPS_PER_TASK) else 1)


def _blocking(product: Product, epilogue: Program, tile: Tile, processor: Processor) -> Blocking:
    length, runs = product.inner[-1], numel(product.inner[:-1])
    # Panels gain nothing from a larger cache, where they only crowd out the core's other hardware thread.
    cache = min(processor.l2_bytes, MOST_CACHE)
    looks_ahead = _is_worth_fetching(product, cache)
    # With few rows, packing is much of the work, and it is quickest into the first cache.
    is_brief = looks_ahead and current(numel(product.rows)) <= _FEW_ROWS
    # In a small cache, shallow blocks leave room for enough columns to repay each load of `a`.
    most = 128 if is_brief or processor.l2_bytes <= MOST_CACHE else 256
    if isinstance(length, int) and isinstance(runs, int):
        run = min(length, round_up(ceil_div(length, ceil_div(length, most)), 16))
        group = ceil_div(runs, ceil_div(runs, most // run)) if run == length else 1
        depth, is_single = group * run, group == runs and run == length
    else:
        run = larger(1, smaller(length, most))
        group, depth, is_single = ceil_div(most + 1, run + 1), 2 * most, False
        group = smaller(group, 1) if runs == 1 else group
    if product.codes is not None:  # Whole words are decoded, even where the last has fields to spare.
        depth = round_up(depth, product.codes.value.per_word)
    # Rows of `b` that lie a power of two apart can use only a part of the cache's sets.
    room = _FIRST_CACHE if is_brief else min(cache // 3, processor.l2_bytes // 6) if looks_ahead else cache // 2
    fits = room // (depth * product.dtype.itemsize) // tile.width
    columns = tile.width * max(1, min(fits, 512 // tile.width, ceil_div(current(product.columns), tile.width)))
    _, a_rows, a_inner = product.a_strides()
    packs_a = tuple(a_rows) == (1,) and abs(current(a_inner[-1])) >= 256
    fetches_tiles = current(numel(epilogue.outer)) * product.dtype.itemsize > cache // 2
    height = numel(product.rows)
    rows = round_up(min(_ROWS, height) if isinstance(height, int) else _ROWS, tile.rows)
    packs_b = packs_a or not _is_readable_in_place(product, tile, processor)
    habits = (packs_a, packs_b, looks_ahead, fetches_tiles)
    return Blocking(tile, rows, columns, depth, group, run, is_single, *habits, epilogue_lanes(product, epilogue, tile))


def launch_blocks(product: Product, epilogue: Program, tile: Tile, processor: Processor, threads: int) -> Launch:
    """The way to divide the result among tasks that looks best, with the next best as its rivals."""
    blocking, work = _blocking(product, epilogue, tile, processor), product.work()
    batch, rows = numel(product.batch), numel(product.rows)
    least_rows = 1 if blocking.is_single else ceil_div(current(rows), blocking.rows)
    least_columns = ceil_div(current(product.columns), blocking.columns)

    def cut(row_cuts: int, column_cuts: int) -> Launch:
        height = larger(tile.rows, round_up(ceil_div(rows, row_cuts), tile.rows))
        height = height if blocking.is_single else smaller(height, blocking.rows)
        width = smaller(
            larger(tile.width, round_up(ceil_div(product.columns, column_cuts), tile.width)), blocking.columns
        )
        tasks = batch * ceil_div(rows, height) * ceil_div(product.columns, width)
        return launch(contraction, product, epilogue, blocking, Runtime(height), Runtime(width), tasks=tasks, work=work)

    def estimate(cuts: tuple[int, int]) -> float:
        height = min(current(rows), round_up(ceil_div(current(rows), cuts[0]), tile.rows))
        width = round_up(ceil_div(current(product.columns), cuts[1]), tile.width)
        tasks = current(batch) * ceil_div(current(rows), height) * ceil_div(current(product.columns), width)
        # Each task packs its columns and fetches its rows, at about the cost of so many more rows and columns.
        return ceil_div(tasks, threads) * (height + 12) * (width + 6)

    if work < FLOPS_PER_TASK:
        return cut(least_rows, least_columns)
    extra = sorted({0, 1, 2, 3, *[(1 << n) - 1 for n in range(threads.bit_length() + 1)]})
    ranked = sorted([(least_rows + more, least_columns + wider) for more in extra for wider in extra], key=estimate)
    sizes = (batch, rows, product.columns, numel(product.inner))
    if not all(isinstance(size, int) for size in sizes):
        return cut(*ranked[0])
    best, *rivals = {each.parameters: each for each in (cut(*cuts) for cuts in ranked[:4])}.values()
    problem = f"{processor.name} x{threads} {product.dtype.name} {list(map(bucket, sizes))} {blocking}"
    return best._replace(rivals=tuple(rivals), problem=problem)
