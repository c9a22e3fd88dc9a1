"""How a GPU runs each kind of work: with what vectors, teams and tiles."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from brazier._core import dtypes
from brazier._core.shapes import Shape, numel
from brazier._core.sizes import Extent, ceil_div, current
from brazier._kernels.gpu import loops, routines
from brazier._kernels.gpu.contraction import Tiling, contraction
from brazier._kernels.gpu.hardware import Gpu, all_multiples
from brazier._kernels.gpu.scan import RunningSum
from brazier._kernels.gpu.tiles import Staging
from brazier._kernels.launch import Launch, Strided, launch
from brazier._kernels.program import Product, Program
from brazier._kernels.sorting import MergeSort
from brazier._kernels.target import Target
from brazier._lang import WARP
from brazier._ops.attention import ATTENTION, ATTENTION_BACKWARD
from brazier._ops.chains import CAT
from brazier._ops.creation import positions
from brazier._ops.elementwise import arrange, cast, where, widen
from brazier._ops.indexing import PUT
from brazier._ops.op import Op
from brazier._ops.products import CONTRACT, Roles, contract_by_summing
from brazier._ops.reductions import CUMSUM, sum_over
from brazier._ops.sorting import ARGSORT
from brazier._ops.views import expand, pad, permute, reshape

_THREADS = 256
_RUNNING_SUM = RunningSum()
_MERGE_SORT = MergeSort(stretch=4, workers=128, threads=128)


def _power_above(size: int) -> int:
    return 1 << max(size - 1, 0).bit_length()


def _widest_vector(program: Program, axis: int | None) -> int:
    """The most lanes at which every access along `axis` is whole and aligned, up to 16 bytes of the narrowest."""
    if axis is None or program.scatters:
        return 1
    accesses: list[tuple[Any, ...]] = [(step.args[0], *step.attr) for step in program.steps if step.kind == "load"]
    accesses += [(store.index_step, store.buffer, store.offset) for store in program.stores]
    sizes, itemsizes = [(*program.outer, *program.inner)[axis]], []
    for index, buffer, offset in accesses:
        if program.stride(index, axis) == 1:
            coefficients = list(program.steps[index].attr[1])
            coefficients.remove(1)
            sizes += [offset, *coefficients]
            itemsizes.append(buffer.dtype.itemsize)
    widest = 16 // max(2, min(itemsizes, default=4))
    return next(lanes for lanes in (8, 4, 2, 1) if lanes <= widest and all_multiples(sizes, lanes))


class GpuTarget(Target):
    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        #: Enough threads to keep the memory system busy.
        self._crowd = gpu.processors * 512
        self._attention = routines.Attention(gpu)
        self._attention_backward = routines.AttentionBackward(gpu)

    def rewrite(self, op: Op, attrs: tuple[Any, ...], inputs: Sequence[Any]) -> Any:
        if op is CONTRACT:
            return self._prepared_product(*inputs, *attrs)
        if op is ATTENTION and self._attention.takes(inputs[0], inputs[2]):
            return self._attention(*_with_full_mask(*inputs), attrs=attrs)
        if op is ATTENTION_BACKWARD and self._attention.takes(inputs[3], inputs[5]):
            grad, out, normalisers, *rest = inputs
            expected = sum_over(widen(grad) * widen(out), (len(grad.shape) - 1,), keepdim=False)
            return self._attention_backward(grad, expected, normalisers, *_with_full_mask(*rest), attrs=attrs)
        if op is CAT and len(inputs) == 2 and attrs[0] < len(inputs[0].shape) - 1:
            return _selected(*inputs, *attrs) if current(sum(numel(x.shape) for x in inputs)) <= 1 << 22 else None
        if op is ARGSORT:
            return cast(_MERGE_SORT.argsort(*inputs, *attrs), dtypes.int64)
        if op is CUMSUM:
            return _RUNNING_SUM(*inputs, attrs=attrs)[0]
        if op is PUT and attrs[1] and inputs[0].dtype.itemsize < 4:  # Atomics add words.
            base, values, *indices = inputs
            word = dtypes.float32 if base.dtype.is_floating_point else dtypes.int32
            return cast(PUT(cast(base, word), cast(values, word), *indices, attrs=attrs), base.dtype)
        return None

    def _prepared_product(self, a: Any, b: Any, roles: Roles) -> Any:
        batch, rows, columns, inner = roles.split(a.shape, b.shape)
        if numel(rows) == 1:  # Nothing is reused, so the speed is that of memory, and a fused sum has it.
            return contract_by_summing(a, b, roles)
        if inner and b.strides[roles.batch] != 1 and b.strides[-1] != 1:
            arranged = arrange(b, tuple(range(len(b.shape))))
            if arranged is not b:
                return CONTRACT(a, arranged, attrs=(roles,))
        # Too few tiles to fill the GPU: cut the inner dimension into a batch of products, and add those up.
        tiles = current(numel(batch)) * ceil_div(current(numel(rows)), 128) * ceil_div(current(numel(columns)), 128)
        wanted = min(2 * self._gpu.processors // max(tiles, 1), current(numel(inner)) // 1024)
        if wanted < 4 or roles.order or not isinstance(inner[0], int):
            return None
        parts = next(n for n in range(wanted, 0, -1) if inner[0] % n == 0)
        if parts < 3:
            return None
        halves = []
        for x in (a, b):
            dim = len(x.shape) - len(inner)
            cut = reshape(x, (*x.shape[:dim], parts, inner[0] // parts, *inner[1:]))
            halves.append(permute(cut, (dim, *range(dim), *range(dim + 1, len(cut.shape)))))
        partial = a.graph.primitive(CONTRACT, (roles._replace(batch=roles.batch + 1),), halves)
        return sum_over(partial, (0,), keepdim=False)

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
        lanes, by_rows = _widest_vector(program, axis), axis is not None and axis >= rank
        points, length = current(numel(program.outer)), current(numel(program.inner))
        if not program.inner:
            while lanes > 1 and points // lanes < self._crowd // 8:  # Small work is a matter of latency.
                lanes //= 2
            layout = loops.Layout(axis, lanes, _THREADS // 2, 1, 0)
        elif by_rows:
            length = max(1, length // lanes)
            each = 4 if points * length >= 4 * self._crowd else 1
            members = min(_power_above(ceil_div(length, each)), 512 if length <= 4096 or points < 64 else 256)
            held = ceil_div(length, members) if isinstance(numel(program.inner), int) and length <= 8 * members else 0
            layout = loops.Layout(axis, lanes, max(1, _THREADS // 2 // members), members, held * (held * lanes <= 32))
        else:
            count = max(1, points // lanes)
            members = min(32, _power_above(ceil_div(length, 4)), _power_above(ceil_div(self._crowd, count)))
            layout = loops.Layout(axis, lanes, _THREADS // members, members, 0)
        tasks = ceil_div(numel(loops.units(program.outer, 0, layout).values()), layout.teams)
        threads = layout.teams * layout.members
        return launch(loops.loops, program, layout, tasks=tasks, work=program.work(), threads=threads)

    def contraction(self, product: Product, epilogue: Program) -> Launch:
        element, rows, batch = product.a.buffer.dtype, numel(product.rows), numel(product.batch)
        uses_tensor_cores = self._gpu.has_tensor_cores(element)

        def tiles(height: int, width: int) -> Extent:
            return batch * ceil_div(rows, height) * ceil_div(product.columns, width)

        def time(shape: tuple[int, ...]) -> float:
            height, width = shape[:2]  # Smaller tiles spend more of their time on fetching.
            return ceil_div(current(tiles(height, width)), self._gpu.processors) * (
                height * width + 48 * (height + width)
            )

        shapes = [(64, 64, 2, 2), (32, 32, 2, 2)]
        if uses_tensor_cores:
            shapes = [(128, 128, 2, 2), (128, 64, 2, 2), (64, 128, 2, 2), *shapes]
        height, width, warp_rows, warp_columns = min(shapes, key=time)
        depth = (64 if uses_tensor_cores and current(numel(product.inner)) > 32 else 32) // max(
            1, element.itemsize // 2
        )
        (a_batch, a_rows, a_inner), (b_batch, b_column, b_inner) = product.a_strides(), product.b_strides()
        a = _staging(product.a, height, depth, a_batch, (product.rows, a_rows), (product.inner, a_inner))
        b = _staging(product.b, width, depth, b_batch, ((product.columns,), (b_column,)), (product.inner, b_inner))
        # Two blocks should fit on a processor, so that one computes while the other starts or finishes.
        stages = max(2, min(4, self._gpu.shared_bytes // 2 // ((a.size + b.size) * element.itemsize)))
        lanes = max(_widest_vector(epilogue, len(epilogue.outer) - 1), 1)
        tiling = Tiling(a, b, warp_rows, warp_columns, stages, uses_tensor_cores, lanes)
        assert tiling.threads % WARP == 0 and tiling.threads >= width // lanes
        arguments = (product, epilogue, tiling)
        return launch(contraction, *arguments, tasks=tiles(height, width), work=product.work(), threads=tiling.threads)


def _with_full_mask(query: Any, key: Any, value: Any, scale: Any, *mask: Any) -> list[Any]:
    return [query, key, value, scale, *[expand(x, (*query.shape[:-1], key.shape[-2])) for x in mask]]


def _selected(first: Any, second: Any, dim: int) -> Any:
    """A concatenation as elementwise work, which saves launches by joining the kernel that reads it."""
    before, after = first.shape[dim], second.shape[dim]
    place = positions(first, before + after, len(first.shape) - dim - 1, dtypes.int32)
    return where(place < before, pad(first, {dim: (0, after)}), pad(second, {dim: (before, 0)}))


def _staging(
    x: Strided, size: int, depth: int, batch: Shape, lines: tuple[Shape, Shape], inner: tuple[Shape, Shape]
) -> Staging:
    chunk = 16 // x.buffer.dtype.itemsize
    along_lines = tuple(inner[1][-1:]) != (1,) and tuple(lines[1][-1:]) == (1,)
    (sizes, strides), (_, other_strides) = (lines, inner) if along_lines else (inner, lines)
    facts = [*sizes[-1:], *strides[:-1], *other_strides, *batch, x.offset]
    return Staging(size, depth, along_lines, chunk, tuple(strides[-1:]) == (1,) and all_multiples(facts, chunk))
