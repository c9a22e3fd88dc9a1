"""How a CPU runs each kind of work: which kernel, with what vectors and blocks, in how many tasks."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from brazier._core import dtypes
from brazier._core.dtypes import DType
from brazier._core.shapes import numel
from brazier._core.sizes import Extent, ceil_div, current, larger, round_up
from brazier._kernels.cpu import blocks, dots, loops, pairs, recurrent, routines, sliding
from brazier._kernels.cpu.tiles import LINE, Tile
from brazier._kernels.cpu.winograd import Winograd
from brazier._kernels.launch import Launch, Runtime, launch
from brazier._kernels.margins import framed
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
from brazier._runtime.cpu.host import Processor

# Less work than this is not worth another thread's cache misses, nor the compiler's time for an unrolled loop.
_WORK_PER_TASK = 60_000
#: A thread's share is cut further only past this. A task that another thread takes over drags its memory along.
_WORK_PER_SPARE_TASK = 500_000
#: Even a copy waits for memory.
_LEAST_WORK_PER_POINT = 8
_MERGE_SORT = MergeSort(stretch=512, workers=16, threads=1)


class CpuTarget(Target):
    small_stage, gathers_pieces, stores_windowed_images = 1 << 14, False, True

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
            is_in_pairs = self._processor.multiplies_pairs and pairs.suits(*inputs, *attrs)
            return None if is_in_pairs else _prepared_product(*inputs, *attrs)
        if op in (CONVOLUTION, CONV_TRANSPOSE, CONV_WEIGHT):
            return self._winograd.rewrite(op, attrs, *inputs)
        if op is PAD:
            return framed(inputs[0], *attrs)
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
        return None if a.dtype.is_half else recurrent.by_panels(a, b, roles, self._tile(a.dtype).width)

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
            is_large = 4 * current(count) * current(numel(program.inner)) > 2 * blocks.MOST_CACHE
            fetches = is_large and not self._processor.fetches_across_pages
            if is_large and current(per_task) >= 16 and loops.can_stream(program, LINE):
                streamed = (program, LINE, fetches, Runtime(per_task))
                return launch(loops.streamed_rows, *streamed, tasks=ceil_div(count, per_task), work=work)
            options = (program, axis, lanes, fetches, Runtime(per_task))
            return launch(loops.rows, *options, tasks=ceil_div(count, per_task), work=work)
        if axis is not None and work >= _WORK_PER_TASK and (runs := sliding.sliding_of(program, axis)):
            return sliding.launch_windows(program, axis, lanes, runs, tasks)
        if axis is not None and (channels := loops.interleaved_axis(program, axis)) is not None:
            axis, size, lanes, ways = channels, program.outer[channels], 1, current(program.outer[channels])
        else:
            if not program.inner and loops.is_long(program) and isinstance(size, int) and size % (2 * lanes) == 0:
                lanes *= 2
            ways = _ways(program, current(size) // lanes)
        others = numel(each for n, each in enumerate(program.outer) if n != axis)
        cuts = ceil_div(tasks, max(1, current(others)))
        span = round_up(size, ways * lanes) if cuts == 1 else round_up(ceil_div(size, cuts), ways * lanes)
        span = larger(span, ways * lanes)
        count = others * ceil_div(size, span)
        per_task = larger(1, ceil_div(count, tasks))
        arguments = (program, axis, lanes, ways, span, Runtime(per_task))
        return launch(loops.columns, *arguments, tasks=ceil_div(count, per_task), work=work)

    def contraction(self, product: Product, epilogue: Program) -> Launch:
        full, is_small = self._tile(product.dtype), product.work() < blocks.FLOPS_PER_TASK
        lanes = blocks.epilogue_lanes(product, epilogue, full)
        if product.a.buffer.dtype.is_half:
            product = pairs.in_pairs(product)
        elif recurrent.has_panels(product, full.width):
            threads = 1 if is_small else self._threads
            return recurrent.launch_panels(product, epilogue, full, lanes, threads, self._processor.l2_bytes)
        elif not is_small and dots.suits(product):
            return dots.launch_dots(product, epilogue, full, lanes)
        tile = blocks.fitted_tile(product, full, self._processor)
        return blocks.launch_blocks(product, epilogue, tile, self._processor, self._threads)


def _ways(program: Program, vectors: int) -> int:
    """How many of a row's vectors to reduce side by side, which hides the latency of the additions."""
    if not program.inner or program.work() < _WORK_PER_TASK:
        return 1
    is_light = program.cost() <= 12 and max(map(len, program.passes()), default=0) <= 2
    return 4 if is_light and vectors >= 4 else 2 if vectors >= 2 else 1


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
