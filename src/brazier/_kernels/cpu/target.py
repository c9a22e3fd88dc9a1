"""How a CPU runs each kind of work: which kernel, with what vectors and blocks, in how many tasks."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from brazier._core import dtypes
from brazier._core.dtypes import DType
from brazier._core.shapes import numel
from brazier._core.sizes import Extent, ceil_div, current, larger, round_up, smaller
from brazier._kernels.cpu import loops, margins, recurrent, routines
from brazier._kernels.cpu.contraction import Blocking, contraction
from brazier._kernels.cpu.tiles import LINE, Tile
from brazier._kernels.cpu.winograd import Winograd
from brazier._kernels.launch import Launch, Runtime, launch
from brazier._kernels.program import Product, Program
from brazier._kernels.sorting import MergeSort
from brazier._kernels.splitting import contract_in_parts
from brazier._kernels.target import Target
from brazier._ops.attention import ATTENTION, ATTENTION_BACKWARD
from brazier._ops.convolution import CONV_TRANSPOSE, CONV_WEIGHT, CONVOLUTION
from brazier._ops.elementwise import arrange, cast, widen
from brazier._ops.op import Op
from brazier._ops.products import CONTRACT, Roles, contract_by_summing
from brazier._ops.quantized import QUANTIZED_LINEAR
from brazier._ops.reductions import CUMSUM, sum_over
from brazier._ops.sorting import ARGSORT
from brazier._ops.views import PAD, expand
from brazier._runtime.autotune import bucket
from brazier._runtime.cpu.host import Processor

# Less work than this is not worth another thread's cache misses, nor the compiler's time for an unrolled loop.
_WORK_PER_TASK = 60_000
#: A thread's share is cut further only past this. A task that another thread takes over drags its memory along.
_WORK_PER_SPARE_TASK = 500_000
#: Even a copy waits for memory.
_LEAST_WORK_PER_POINT = 8
_FLOPS_PER_TASK = 400_000
_ROWS = 528
_MOST_CACHE = 512 << 10
_MERGE_SORT = MergeSort(stretch=512, workers=16, threads=1)


class CpuTarget(Target):
    small_stage, gathers_pieces = 1 << 14, False

    def __init__(self, processor: Processor, threads: int) -> None:
        self._processor = processor
        self._threads = threads
        self._attention = routines.Attention(self._tile)
        self._attention_backward = routines.AttentionBackward(self._tile)
        self._running_sum = routines.RunningSum()
        self._quantized = routines.QuantizedProduct(processor.vector_bytes // 4, threads, self.contraction)
        self._winograd = Winograd(processor.vector_bytes // 4, threads)

    def _tile(self, dtype: DType) -> Tile:
        return Tile(6, self._processor.vector_registers // 8, self._processor.vector_bytes // dtype.itemsize)

    def rewrite(self, op: Op, attrs: tuple[Any, ...], inputs: Sequence[Any]) -> Any:
        if op is CONTRACT:
            return _prepared_product(*inputs, *attrs)
        if op in (CONVOLUTION, CONV_TRANSPOSE, CONV_WEIGHT):
            return self._winograd.rewrite(op, attrs, *inputs)
        if op is PAD:
            return margins.framed(inputs[0], *attrs)
        if op is QUANTIZED_LINEAR:
            return self._quantized.linear(*inputs, packing=attrs[0])
        if op is ARGSORT:
            return cast(_MERGE_SORT.argsort(*inputs, *attrs), dtypes.int64)
        if op is CUMSUM:
            return self._running_sum(*inputs, attrs=attrs)[0]
        if op is ATTENTION and inputs[0].shape[-2] != 1:
            out, normalisers = self._attention(*_attention_operands(*inputs), attrs=attrs)
            return [cast(out, inputs[0].dtype), normalisers]
        if op is ATTENTION_BACKWARD and inputs[3].shape[-2] != 1:
            grad, out, normalisers, *rest = inputs
            expected = sum_over(widen(grad) * widen(out), (len(grad.shape) - 1,), keepdim=False)
            grads = self._attention_backward(
                widen(grad), expected, normalisers, *_attention_operands(*rest), attrs=attrs
            )
            return [cast(each, grad.dtype) for each in grads]
        return None

    def repeated_product(self, a: Any, b: Any, roles: Roles) -> Any:
        return recurrent.by_panels(a, b, roles, self._tile(a.dtype).width)

    def reduction_parts(self, kept: Extent, reduced: Extent, *, by_columns: bool) -> int:
        if by_columns:  # A part should stay in the cache while tasks take its columns in turn.
            rows = max(32, min(512, (1 << 15) // max(1, current(kept))))
            return min(256, current(reduced) // rows) if reduced >= max(256, 2 * rows) else 1
        return min(256, current(reduced) >> 14) if reduced >= 1 << 16 and (kept < 16 or reduced >= 1 << 20) else 1

    def _tasks(self, work: int) -> int:
        if work < 2 * _WORK_PER_TASK or self._threads == 1:
            return 1
        return min(8, ceil_div(work, _WORK_PER_SPARE_TASK * self._threads)) * self._threads

    def loops(self, program: Program) -> Launch:
        axis, work, rank = program.vector_axis(), program.work(), len(program.outer)
        size = 1 if axis is None else (*program.outer, *program.inner)[axis]
        lanes = self._processor.vector_bytes // 4
        if isinstance(size, int):
            lanes = min(lanes, 1 << (size - 1).bit_length())
        tasks = self._tasks(max(work, _LEAST_WORK_PER_POINT * current(numel((*program.outer, *program.inner)))))
        if axis is not None and axis >= rank:
            count = numel(program.outer)
            per_task = larger(1, ceil_div(count, tasks))
            is_large = 4 * current(count) * current(numel(program.inner)) > 2 * _MOST_CACHE
            fetches = is_large and not self._processor.fetches_across_pages
            if is_large and current(per_task) >= 16 and loops.can_stream(program, LINE):
                streamed = (program, LINE, fetches, Runtime(per_task))
                return launch(loops.streamed_rows, *streamed, tasks=ceil_div(count, per_task), work=work)
            options = (program, axis, lanes, fetches, Runtime(per_task))
            return launch(loops.rows, *options, tasks=ceil_div(count, per_task), work=work)
        if not program.inner and is_long(program) and isinstance(size, int) and size % (2 * lanes) == 0:
            lanes *= 2
        reductions = max(map(len, program.passes()), default=0)
        is_light = program.cost(range(len(program.steps))) <= 12
        ways = 1 if not program.inner or work < _WORK_PER_TASK else 4 if is_light and reductions <= 2 else 2
        while ways > 1 and ways * lanes > current(size):
            ways //= 2
        others = numel(each for n, each in enumerate(program.outer) if n != axis)
        cuts = ceil_div(tasks, max(1, current(others)))
        span = round_up(size, ways * lanes) if cuts == 1 else round_up(ceil_div(size, cuts), ways * lanes)
        span = larger(span, ways * lanes)
        count = others * ceil_div(size, span)
        per_task = larger(1, ceil_div(count, tasks))
        arguments = (program, axis, lanes, ways, span, Runtime(per_task))
        return launch(loops.columns, *arguments, tasks=ceil_div(count, per_task), work=work)

    def _fitted_tile(self, product: Product) -> Tile:
        """The tile that wastes the least on the edges, among those with enough accumulators to keep the units busy."""
        full = self._tile(product.dtype)
        rows, columns = current(numel(product.rows)), current(product.columns)

        def cycles(tile: Tile) -> float:
            per_step = max(tile.rows * tile.vectors, 8) + 0.15 * (tile.rows + tile.vectors)
            return ceil_div(rows, tile.rows) * ceil_div(columns, tile.width) * per_step

        shapes = [(height, vectors) for vectors in range(full.vectors, 0, -1) for height in range(8, 1, -1)]
        fitting = [Tile(h, v, full.lanes) for h, v in shapes if h * v + v + 2 <= self._processor.vector_registers]
        if full.vectors == 2 and columns % (3 * full.lanes) == 0:  # It leaves no register spare, but loads less.
            fitting.append(Tile(4, 3, full.lanes))
        return min(fitting, key=cycles)

    def _blocking(self, product: Product, epilogue: Program) -> Blocking:
        tile, length, runs = self._fitted_tile(product), product.inner[-1], numel(product.inner[:-1])
        # In a small cache, shallow blocks leave room for enough columns to repay each load of `a`.
        most = 128 if self._processor.l2_bytes <= _MOST_CACHE else 256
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
        # Panels gain nothing from a larger cache, where they only crowd out the core's other hardware thread.
        cache = min(self._processor.l2_bytes, _MOST_CACHE)
        looks_ahead = _is_worth_fetching(product, cache)
        # Rows of `b` that lie a power of two apart can use only a part of the cache's sets.
        room = min(cache // 3, self._processor.l2_bytes // 6) if looks_ahead else cache // 2
        fits = room // (depth * product.dtype.itemsize) // tile.width
        columns = tile.width * max(1, min(fits, 512 // tile.width, ceil_div(current(product.columns), tile.width)))
        _, a_rows, a_inner = product.a_strides()
        packs_a = tuple(a_rows) == (1,) and abs(current(a_inner[-1])) >= 256
        fetches_tiles = current(numel(epilogue.outer)) * product.dtype.itemsize > cache // 2
        height = numel(product.rows)
        rows = round_up(min(_ROWS, height) if isinstance(height, int) else _ROWS, tile.rows)
        lanes = tile.lanes * (1 + is_long(epilogue))
        return Blocking(tile, rows, columns, depth, group, run, is_single, packs_a, looks_ahead, fetches_tiles, lanes)

    def contraction(self, product: Product, epilogue: Program) -> Launch:
        if recurrent.has_panels(product, (full := self._tile(product.dtype)).width):
            lanes = min(full.width, full.lanes * (1 + is_long(epilogue)))
            threads = 1 if product.work() < _FLOPS_PER_TASK else self._threads
            return recurrent.launch_panels(product, epilogue, full, lanes, threads, self._processor.l2_bytes)
        blocking, work = self._blocking(product, epilogue), product.work()
        tile, batch, rows = blocking.tile, numel(product.batch), numel(product.rows)
        least_rows = 1 if blocking.is_single else ceil_div(current(rows), blocking.rows)
        least_columns = ceil_div(current(product.columns), blocking.columns)

        def cut(row_cuts: int, column_cuts: int) -> Launch:
            height = larger(tile.rows, round_up(ceil_div(rows, row_cuts), tile.rows))
            height = height if blocking.is_single else smaller(height, blocking.rows)
            width = smaller(
                larger(tile.width, round_up(ceil_div(product.columns, column_cuts), tile.width)), blocking.columns
            )
            tasks = batch * ceil_div(rows, height) * ceil_div(product.columns, width)
            return launch(
                contraction, product, epilogue, blocking, Runtime(height), Runtime(width), tasks=tasks, work=work
            )

        def estimate(cuts: tuple[int, int]) -> float:
            height = min(current(rows), round_up(ceil_div(current(rows), cuts[0]), tile.rows))
            width = round_up(ceil_div(current(product.columns), cuts[1]), tile.width)
            tasks = current(batch) * ceil_div(current(rows), height) * ceil_div(current(product.columns), width)
            # Each task packs its columns and fetches its rows, at about the cost of so many more rows and columns.
            return ceil_div(tasks, self._threads) * (height + 12) * (width + 6)

        if work < _FLOPS_PER_TASK:
            return cut(least_rows, least_columns)
        extra = sorted({0, 1, 2, 3, *[(1 << n) - 1 for n in range(self._threads.bit_length() + 1)]})
        ranked = sorted([(least_rows + more, least_columns + wider) for more in extra for wider in extra], key=estimate)
        sizes = (batch, rows, product.columns, numel(product.inner))
        if not all(isinstance(size, int) for size in sizes):
            return cut(*ranked[0])
        best, *rivals = {each.parameters: each for each in (cut(*cuts) for cuts in ranked[:4])}.values()
        problem = f"{self._processor.name} x{self._threads} {product.dtype.name} {list(map(bucket, sizes))} {blocking}"
        return best._replace(rivals=tuple(rivals), problem=problem)


def is_long(program: Program) -> bool:
    """Whether its formula is bound by latency, which two registers at a time hide."""
    return program.cost(range(len(program.steps))) > 20


def _is_worth_fetching(product: Product, cache_bytes: int) -> bool:
    """Whether `b` is large, is used by few rows, and has blocks that are evenly spaced stretches of memory."""
    inner = product.b_strides()[2]
    is_even = all(inner[n] == inner[n + 1] * product.inner[n + 1] for n in range(len(inner) - 1))
    nbytes = current(numel((*product.batch, product.columns, *product.inner))) * product.b.buffer.dtype.itemsize
    return product.codes is None and is_even and nbytes > cache_bytes and current(numel(product.rows)) <= 512


def _prepared_product(a: Any, b: Any, roles: Roles) -> Any:
    batch, rows, columns, inner = roles.split(a.shape, b.shape)
    if numel(rows) == 1:  # Nothing is reused, so the speed is that of memory, and a fused sum has it.
        return contract_by_summing(a, b, roles)
    if a.dtype.is_half:
        return CONTRACT(widen(a), b, attrs=(roles,))
    last = max((dim for dim in range(len(b.shape) - len(inner), len(b.shape)) if b.shape[dim] != 1), default=-1)
    if b.strides[roles.batch] != 1 and b.strides[last] != 1:  # Every task would gather it element by element.
        arranged = arrange(b, (*range(roles.batch), *range(roles.batch + 1, len(b.shape)), roles.batch))
        return None if arranged is b else CONTRACT(a, arranged, attrs=(roles,))
    if roles.order or not isinstance(inner[0], int) or current(numel((*batch, *rows, *columns))) > 1 << 16:
        return None
    parts = math.gcd(inner[0], 1 << min(6, (current(numel(inner)) >> 11).bit_length()))
    return None if parts == 1 else contract_in_parts(a, b, roles, parts)


def _attention_operands(query: Any, key: Any, value: Any, scale: Any, *mask: Any) -> list[Any]:
    scores = (*query.shape[:-1], key.shape[-2])
    return [
        widen(query),
        widen(key),
        widen(value),
        scale,
        *[expand(cast(x, query.dtype.widened), scores) for x in mask],
    ]
