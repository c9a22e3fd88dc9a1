"""How a GPU runs each kind of work: with what vectors, teams and tiles."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

from brazier._core import dtypes
from brazier._core.shapes import numel
from brazier._core.sizes import Extent, ceil_div, current
from brazier._kernels.gpu import attention, bundles, halves, loops, offers, products
from brazier._kernels.gpu.decoding import Decoding
from brazier._kernels.gpu.hardware import Gpu
from brazier._kernels.gpu.loops import Layout
from brazier._kernels.gpu.scan import RunningSum
from brazier._kernels.gpu.segments import put_in_order
from brazier._kernels.launch import Buffer, Launch, launch
from brazier._kernels.margins import framed
from brazier._kernels.program import Product, Program
from brazier._kernels.sorting import MergeSort
from brazier._kernels.target import Target
from brazier._ops.attention import ATTENTION, ATTENTION_BACKWARD
from brazier._ops.chains import CAT
from brazier._ops.convolution import CONV_WEIGHT, CONVOLUTION
from brazier._ops.creation import positions
from brazier._ops.elementwise import cast, where, widen
from brazier._ops.indexing import PUT
from brazier._ops.op import Op
from brazier._ops.products import CONTRACT
from brazier._ops.quantized import DEQUANTIZE, QUANTIZED_LINEAR, Packing, batched, finished
from brazier._ops.reductions import CUMSUM, sum_over
from brazier._ops.sorting import ARGSORT
from brazier._ops.views import PAD, expand, narrow, pad, reshape, unsqueeze

_THREADS, _FEW_ROWS = 256, 4
_LONG_MAP, _TURNS = 1 << 22, 4
_RUNNING_SUM = RunningSum()
_MERGE_SORT = MergeSort(stretch=4, workers=128, threads=128)


def _power_above(size: int) -> int:
    return 1 << max(size - 1, 0).bit_length()


class GpuTarget(Target):
    small_stage, postpones_sums = 1 << 18, True
    least_to_recall = 1 << 21

    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        self.most_loads = min(self.most_loads, gpu.buffers - 2)
        if gpu.has_addresses:
            self.fewest_updates, self.lends_outputs = 8, True
        #: Enough threads to keep the memory system busy.
        self._crowd = gpu.processors * 512
        self._attention, self._decoding = attention.Attention(gpu), Decoding(gpu)
        self._attention_backward = attention.AttentionBackward(gpu)

    def rewrite(self, op: Op, attrs: tuple[Any, ...], inputs: Sequence[Any]) -> Any:
        if op is CONTRACT:
            return products.prepared(self._gpu, *inputs, *attrs)
        if op in (CONVOLUTION, CONV_WEIGHT):
            return _with_whole_pieces(op, attrs, *inputs)
        if op is PAD:
            return framed(inputs[0], *attrs)
        if op is ATTENTION and inputs[0].shape[-2] == 1 and not attrs[0]:
            return self._decoding.attend(*inputs)
        if op is ATTENTION and self._attention.takes(inputs[0], inputs[2]):
            return self._attention(*_with_full_mask(*inputs), attrs=attrs)
        if op is ATTENTION_BACKWARD and self._attention.takes(inputs[3], inputs[5]):
            grad, out, normalisers, *rest = inputs
            expected = sum_over(widen(grad) * widen(out), (len(grad.shape) - 1,), keepdim=False)
            return self._attention_backward(grad, expected, normalisers, *_with_full_mask(*rest), attrs=attrs)
        if op is CAT and len(inputs) == 2 and attrs[0] < len(inputs[0].shape) - 1:
            return _selected(*inputs, *attrs) if current(sum(numel(x.shape) for x in inputs)) <= 1 << 22 else None
        if op is QUANTIZED_LINEAR and numel(inputs[0].shape[:-1]) <= _FEW_ROWS:
            return _decoding_sum(*inputs, packing=attrs[0])
        if op is ARGSORT:
            return cast(_MERGE_SORT.argsort(*inputs, *attrs), dtypes.int64)
        if op is CUMSUM:
            return _RUNNING_SUM(*inputs, attrs=attrs)[0]
        if op is PUT and attrs[1] and inputs[0].dtype.itemsize < 4:  # Atomics add words.
            base, values, *indices = inputs
            word = dtypes.float32 if base.dtype.is_floating_point else dtypes.int32
            return cast(PUT(cast(base, word), cast(values, word), *indices, attrs=attrs), base.dtype)
        if op is PUT and attrs[1] and inputs[0].dtype is dtypes.float64 and not self._gpu.adds_float64:
            return put_in_order(*inputs, lookup=attrs[0])
        return halves.cheaper(op, attrs, inputs) if self._gpu.capability else None

    def reduction_parts(self, kept: Extent, reduced: Extent, *, by_columns: bool) -> int:
        if by_columns:
            return (
                min(self._crowd // 4 // max(1, current(kept) // 8), current(reduced) // 128, 1024)
                if reduced >= 1024
                else 1
            )
        is_long = reduced >= 1 << 16 and kept < 2 * self._gpu.processors
        return min(current(reduced) >> 13, 1024) if is_long else 1

    def loops(self, program: Program) -> Launch:
        axis, rank = program.vector_axis(), len(program.outer)
        if program.scatters:  # With atomics, no axis has to run in order.
            program = program._replace(outer=(*program.outer, *program.inner), inner=())
        lanes, by_rows = loops.widest_vector(program, axis), axis is not None and axis >= rank
        points, length = current(numel(program.outer)), current(numel(program.inner))
        if not program.inner:
            while lanes > 1 and points // lanes < self._crowd // 8:  # Small work is a matter of latency.
                lanes //= 2
            layout = Layout(axis, lanes, _THREADS // 2, 1, 0)
            # WGSL spends tens of instructions on each scalar, and its formulas are longer than CUDA's.
            if not (self._gpu.capability or program.scatters) and points >= _LONG_MAP and program.cost() >= 16:
                tasks = ceil_div(numel(loops.units(program.outer, 0, layout).values()), _TURNS * layout.teams)
                arguments = (program, layout, _TURNS)
                return launch(loops.long_map, *arguments, tasks=tasks, work=program.work(), threads=layout.teams)
        elif by_rows:
            length = max(1, length // lanes)
            each = 4 if points * length >= 4 * self._crowd else 1
            # With few long rows in work at a time, the later passes find theirs in the L2 cache.
            members = min(_power_above(ceil_div(length, each)), 512 if length <= 4096 else 1024, self._gpu.threads)
            held = ceil_div(length, members) if isinstance(numel(program.inner), int) and length <= 8 * members else 0
            layout = Layout(axis, lanes, max(1, _THREADS // 2 // members), members, held * (held * lanes <= 32))
            layout = layout if layout.held else self._staged(program, layout)
        else:
            most = 32
            while lanes > 1 and points // lanes * min(64, ceil_div(length, 4)) < self._crowd // 4:
                lanes, most = lanes // 2, 64
            count = max(1, points // lanes)
            members = min(most, _power_above(ceil_div(length, 4)), _power_above(ceil_div(self._crowd, count)))
            teams = min(max(8, _THREADS // members), self._gpu.threads // members)
            layout = Layout(axis, lanes, teams, members, 0)
        tasks = ceil_div(numel(loops.units(program.outer, 0, layout).values()), layout.teams)
        threads = layout.teams * layout.members
        return launch(loops.loops, program, layout, tasks=tasks, work=program.work(), threads=threads)

    def _staged(self, program: Program, layout: Layout) -> Layout:
        """Keeps a long row in shared memory, if two fit. One block then computes while the other reads."""
        length = numel(program.inner)
        is_long_row = self._gpu.capability and layout.teams == 1 and isinstance(length, int)
        if not (is_long_row and (loads := loops.rereads(program))):
            return layout
        if length * sum(program.steps[n].attr[0].dtype.itemsize for n in loads) > self._gpu.shared_bytes // 2 - 4096:
            return layout
        return layout._replace(members=min(layout.members, 512), staged=loads)

    def contraction(self, product: Product, epilogue: Program) -> Launch:
        own = self._own_contraction(product, epilogue)
        return offers.with_offer(own, product, epilogue) if self._gpu.has_libraries else own

    def _own_contraction(self, product: Product, epilogue: Program) -> Launch:
        lanes = loops.widest_vector(epilogue, len(epilogue.outer) - 1)
        arguments = (self._gpu, product, epilogue, lanes)
        if not self._gpu.has_tensor_cores(product.a.buffer.dtype):
            return products.by_arithmetic(*arguments)
        newest = products.on_warpgroups(*arguments) if self._gpu.has_warpgroups(product.a.buffer.dtype) else None
        return newest or products.on_warps(*arguments)

    def bundled(self, launches: Sequence[Launch], outside: set[Buffer]) -> list[tuple[Launch, list[int]]]:
        return (bundles.bundled if self._gpu.has_addresses else super().bundled)(launches, outside)


def _with_full_mask(query: Any, key: Any, value: Any, scale: Any, *mask: Any) -> list[Any]:
    return [query, key, value, scale, *[expand(x, (*query.shape[:-1], key.shape[-2])) for x in mask]]


def _decoding_sum(x: Any, words: Any, scales: Any, *bias: Any, packing: Packing) -> Any:
    """A product with few rows as a fused sum. Each row decodes the weight for itself, so that it is not stored."""
    rows, length = operator.index(numel(x.shape[:-1])), x.shape[-1]
    weight = DEQUANTIZE(expand(words, (rows, *words.shape)), unsqueeze(scales, 0), attrs=batched(packing, rows, length))
    return finished(sum_over(reshape(widen(x), (rows, 1, length)) * weight, (2,), keepdim=False), x, bias)


def _selected(first: Any, second: Any, dim: int) -> Any:
    """A concatenation as elementwise work, which saves launches by joining the kernel that reads it."""
    before, after = first.shape[dim], second.shape[dim]
    place = positions(first, before + after, len(first.shape) - dim - 1, dtypes.int32)
    return where(place < before, pad(first, {dim: (0, after)}), pad(second, {dim: (before, 0)}))


def _with_whole_pieces(op: Op, attrs: tuple[Any, ...], first: Any, second: Any, *bias: Any) -> Any:
    """A convolution, or its weight's gradient, with channels of zeros added so that 16 bytes can be read at a time."""
    channels = second.shape[1]
    if not first.dtype.is_half or attrs[1] != 1 or not isinstance(channels, int) or channels % 8 == 0:
        return None
    more = {1: (0, -channels % 8)}
    if op is CONVOLUTION:
        return op(pad(first, more), pad(second, more), *bias, attrs=attrs)
    return narrow(op(first, pad(second, more), attrs=attrs), 1, 0, channels)
