"""How a GPU runs a matrix product: with which kernel, on what tiles, and in how many parts."""

from __future__ import annotations

from typing import Any

from brazier._core import dtypes, settings
from brazier._core.shapes import Shape, numel
from brazier._core.sizes import Extent, ceil_div, current, round_up
from brazier._kernels.gpu.arithmetic import Blocking, Slice, multiply
from brazier._kernels.gpu.contraction import Tiling, contraction
from brazier._kernels.gpu.hardware import Gpu, all_multiples
from brazier._kernels.gpu.panels import PIECE, Axes, source_of
from brazier._kernels.gpu.pipelined import DEPTH, Schedule, Side, Work, pipelined
from brazier._kernels.gpu.tiles import Staging
from brazier._kernels.launch import Launch, Strided, launch
from brazier._kernels.program import Product, Program
from brazier._kernels.splitting import contract_in_parts
from brazier._lang import WARP
from brazier._ops.chains import CAT
from brazier._ops.elementwise import BITCAST, arrange, cast
from brazier._ops.products import CONTRACT, Roles, contract_by_summing
from brazier._ops.views import narrow, pad
from brazier._runtime.autotune import bucket

#: With fewer multiplications than this, a product takes less time than a copy of its operands would.
_LARGE = 1 << 24
_WORTH_TUNING = 1 << 28
BLOCKINGS = [
    Blocking(128, 128, 16, 8, 8),
    Blocking(128, 128, 8, 8, 8),
    Blocking(128, 64, 16, 8, 8),
    Blocking(64, 128, 16, 8, 8),
    Blocking(64, 64, 16, 8, 4),
    Blocking(64, 64, 8, 8, 4),
    Blocking(32, 32, 16, 4, 4),
    Blocking(32, 32, 8, 4, 4),
    Blocking(16, 32, 8, 4, 4),
]
SCHEDULES = [
    Schedule(128, 256, 2, takes_turns=False),
    Schedule(128, 192, 2, takes_turns=False),
    Schedule(128, 128, 2, takes_turns=True),
    Schedule(128, 128, 2, takes_turns=False),
    Schedule(256, 64, 2, takes_turns=False),
    Schedule(64, 128, 2, takes_turns=True),
    Schedule(128, 64, 2, takes_turns=True),
    Schedule(128, 64, 2, takes_turns=False),
    Schedule(64, 64, 1, takes_turns=False),
]


def _cycles(gpu: Gpu, schedule: Schedule, sizes: tuple[int, int, int, int], epilogue_cost: int) -> float:
    """An estimate for (batch, rows, columns, inner)."""
    (batch, rows, columns, inner), (height, width, groups, takes_turns) = sizes, schedule
    rounds = ceil_div(batch * ceil_div(rows, height) * ceil_div(columns, width), gpu.processors)
    # A step is bound by the tensor cores or, for a small tile, by the L2 cache.
    products = ceil_div(inner, DEPTH) * max(height * width / 32, 2.4 * (height + width))
    epilogue = height * width * (16 + epilogue_cost) / 128 * (2 / schedule.sharers) ** 0.7
    if takes_turns:
        return rounds * max(products, (products + epilogue) / groups) + min(products, epilogue)
    return rounds * (products + epilogue)


def prepared(gpu: Gpu, a: Any, b: Any, roles: Roles) -> Any:
    """The product by other means, or None if its operands suit a kernel as they are."""
    batch, rows, columns, inner = roles.split(a.shape, b.shape)
    if numel(rows) == 1:  # Nothing is reused, so the speed is that of memory, and a fused sum has it.
        return contract_by_summing(a, b, roles)
    is_large = current(numel(a.shape) * numel(columns)) >= _LARGE
    if is_large and a.dtype is dtypes.float32 and len(inner) == 1 and gpu.has_tensor_cores(dtypes.bfloat16):
        if settings.MATMUL_PRECISION == "medium":
            return CONTRACT(cast(a, dtypes.bfloat16), cast(b, dtypes.bfloat16), attrs=(roles,))
        if settings.MATMUL_PRECISION == "high":
            return CONTRACT(_in_halves(a, (0, 0, 1)), _in_halves(b, (0, 1, 0)), attrs=(roles,))
    if inner and b.strides[roles.batch] != 1 and b.strides[-1] != 1:
        arranged = arrange(b, tuple(range(len(b.shape))))
        if arranged is not b:
            return CONTRACT(a, arranged, attrs=(roles,))
    if is_large and gpu.has_tensor_cores(a.dtype) and ((aligned := _aligned(a)) is not a or _aligned(b) is not b):
        return CONTRACT(aligned, _aligned(b), attrs=(roles,))
    if roles.order or not inner or not isinstance(inner[0], int):
        return None
    parts = _parts(gpu, a.dtype, [current(numel(each)) for each in (batch, rows, columns, inner)], inner[0])
    return None if parts == 1 else contract_in_parts(a, b, roles, parts)


def _in_halves(x: Any, pattern: tuple[int, ...]) -> Any:
    """The leading (0) and the next (1) bits of float32s, as bfloat16s, side by side along the inner dimension."""
    # Masked, not rounded, since a fused kernel may skip a rounding to bfloat16.
    leading = BITCAST(BITCAST(x, attrs=(x.dtype, dtypes.int32)) & -(1 << 16), attrs=(dtypes.int32, x.dtype))
    halves = [cast(half, dtypes.bfloat16) for half in (leading, x - leading)]
    return CAT(*[halves[n] for n in pattern], attrs=(len(x.shape) - 1,))


def _aligned(x: Any) -> Any:
    """`x`, or a view of a copy whose lines start on whole pieces. Odd lines are fetched ten times more slowly."""
    dims = [dim for dim in x.order if x.shape[dim] != 1]
    if not dims or x.strides[dims[-1]] != 1 or current(numel(x.shape)) > current(numel(x.base.shape)):
        return x
    *others, last = dims
    length = x.shape[last]
    if not isinstance(length, int) or not length % PIECE or all_multiples([x.strides[dim] for dim in others], PIECE):
        return x
    return narrow(pad(x, {last: (0, -length % PIECE)}), last, 0, length)


def _parts(gpu: Gpu, dtype: Any, sizes: list[int], divisible: int) -> int:
    """Too few tiles leave the GPU idle. Then the inner dimension is cut into a batch of products, which are added."""
    batch, rows, columns, inner = sizes
    choices = [n for n in range(1, min(2 * gpu.processors, inner // 512) + 1) if divisible % n == 0] or [1]
    if not gpu.has_warpgroups(dtype):
        wanted = min(2 * gpu.processors // (batch * ceil_div(rows, 128) * ceil_div(columns, 128)), inner // 1024)
        return max([n for n in choices if 3 <= n <= wanted], default=1)

    def cycles(parts: int) -> float:
        adding = 0 if parts == 1 else 5000 + parts * batch * rows * columns / 400
        return adding + min(_cycles(gpu, each, (parts * batch, rows, columns, inner // parts), 4) for each in SCHEDULES)

    return min(choices, key=cycles)


def _side(x: Strided, batch: Shape, lines: Axes, inner: Axes, size: int) -> Side | None:
    if (source := source_of(x, batch, lines, inner, size)) is not None:
        return Side(source, lines_are_rows=True)
    source = source_of(x, batch, inner, lines, DEPTH)
    return None if source is None else Side(source, lines_are_rows=False)


def on_warpgroups(gpu: Gpu, product: Product, epilogue: Program, lanes: int) -> Launch | None:
    """None if an operand does not come in aligned pieces."""
    batch, rows, inner = numel(product.batch), numel(product.rows), numel(product.inner)
    sizes = (current(batch), current(rows), current(product.columns), current(inner))
    cost = epilogue.cost() + 4 * len(epilogue.accesses())
    schedule = min(SCHEDULES, key=lambda each: _cycles(gpu, each, sizes, cost))
    (_, a_rows, a_inner), (_, b_column, b_inner) = product.a_strides(), product.b_strides()
    a = _side(product.a, product.batch, (product.rows, a_rows), (product.inner, a_inner), schedule.height)
    b = _side(product.b, product.batch, ((product.columns,), (b_column,)), (product.inner, b_inner), schedule.width)
    if a is None or b is None:
        return None
    tiles = batch * ceil_div(rows, schedule.height) * ceil_div(product.columns, schedule.width)
    blocks = min(tiles, gpu.processors) if isinstance(tiles, int) else gpu.processors
    work, stages = Work(a, b, len(product.batch), inner, lanes), schedule.stages(gpu.shared_bytes)
    arguments = (schedule, work, epilogue, product.a.buffer.dtype, stages, blocks)
    return launch(pipelined, *arguments, tasks=blocks, work=product.work(), threads=schedule.threads)


def on_warps(gpu: Gpu, product: Product, epilogue: Program, lanes: int) -> Launch:
    element, rows, batch = product.a.buffer.dtype, numel(product.rows), numel(product.batch)

    def tiles(height: int, width: int) -> Extent:
        return batch * ceil_div(rows, height) * ceil_div(product.columns, width)

    def time(shape: tuple[int, int]) -> float:
        height, width = shape  # Smaller tiles spend more of their time on fetching.
        return ceil_div(current(tiles(height, width)), gpu.processors) * (height * width + 48 * (height + width))

    height, width = min([(128, 128), (128, 64), (64, 128), (64, 64), (32, 32)], key=time)
    depth = 64 if current(numel(product.inner)) > 32 else 32
    a, b = _stagings(product, height, width, depth, 16 // element.itemsize)
    # Two blocks should fit on a processor, so that one computes while the other starts or finishes.
    stages = max(2, min(4, gpu.shared_bytes // 2 // ((a.size + b.size) * element.itemsize)))
    tiling = Tiling(a, b, 2, 2, stages, lanes)
    assert tiling.threads % WARP == 0 and tiling.threads >= width // lanes
    arguments = (product, epilogue, tiling)
    return launch(contraction, *arguments, tasks=tiles(height, width), work=product.work(), threads=tiling.threads)


def by_arithmetic(gpu: Gpu, product: Product, epilogue: Program, lanes: int) -> Launch:
    sizes = (numel(product.batch), numel(product.rows), product.columns, numel(product.inner))

    def parts(blocking: Blocking) -> list[Slice]:
        return [Slice(x.lines, x.depth, x.along_lines, x.is_aligned) for x in _stagings(product, *blocking[:3], 4)]

    def tiles(blocking: Blocking) -> Extent:
        return sizes[0] * ceil_div(sizes[1], blocking.height) * ceil_div(sizes[2], blocking.width)

    def time(blocking: Blocking) -> float:
        height, width, depth, rows, columns = blocking  # Reading shared memory takes as long as 4 multiplications.
        per_step = height * width * (1 + 4 / rows + 4 / columns) * (1 + 1 / depth) + 16 * (height + width)
        return ceil_div(current(tiles(blocking)), gpu.processors) * per_step * round_up(current(sizes[3]), depth)

    def launched(blocking: Blocking) -> Launch:
        arguments = (product, epilogue, blocking, tuple(parts(blocking)), min(lanes, 4))
        return launch(multiply, *arguments, tasks=tiles(blocking), work=product.work(), threads=blocking.threads)

    size = product.dtype.itemsize
    fitting = [
        each
        for each in BLOCKINGS
        if 2 * sum(part.size for part in parts(each)) * size <= gpu.shared_bytes
        and each.rows * each.columns * size <= 256
    ]
    best, *others = sorted(fitting, key=time)
    if product.work() < _WORTH_TUNING or not all(isinstance(each, int) for each in sizes):
        return launched(best)
    problem = f"{gpu.name} {product.dtype.name} {list(map(bucket, sizes))} {parts(best)}"
    return launched(best)._replace(rivals=tuple(map(launched, others[:3])), problem=problem)


def _stagings(product: Product, height: int, width: int, depth: int, chunk: int) -> tuple[Staging, Staging]:
    (a_batch, a_rows, a_inner), (b_batch, b_column, b_inner) = product.a_strides(), product.b_strides()
    return (
        _staging(product.a, height, depth, chunk, a_batch, (product.rows, a_rows), (product.inner, a_inner)),
        _staging(product.b, width, depth, chunk, b_batch, ((product.columns,), (b_column,)), (product.inner, b_inner)),
    )


def _staging(x: Strided, size: int, depth: int, chunk: int, batch: Shape, lines: Axes, inner: Axes) -> Staging:
    along_lines = tuple(inner[1][-1:]) != (1,) and tuple(lines[1][-1:]) == (1,)
    (sizes, strides), (_, other_strides) = (lines, inner) if along_lines else (inner, lines)
    facts = [*sizes[-1:], *strides[:-1], *other_strides, *batch, x.offset]
    return Staging(size, depth, along_lines, chunk, tuple(strides[-1:]) == (1,) and all_multiples(facts, chunk))
