"""Matrix products and convolutions on warpgroups, for compute capability 9.0.

A block stays on its processor and takes tile after tile. Its first warpgroup only fetches, into a ring of stages, and
runs ahead into the next tile. The others multiply. They either share each tile or take tiles in turns, so that one's
epilogue hides behind the other's products.
"""

from typing import Any, NamedTuple

from brazier import _lang as lang
from brazier._core import dtypes
from brazier._core.shapes import numel
from brazier._kernels.evaluation import Point
from brazier._kernels.gpu.contraction import tile_of
from brazier._kernels.gpu.panels import Gathered, Panels
from brazier._kernels.gpu.tiles import arrive_for_warp, lane
from brazier._kernels.program import Program, is_multiple
from brazier._lang import WARP, WARPGROUP, Expr, Pointer, Value, split, unravel, unroll

#: The inner positions in a stage, and the rows of one product.
DEPTH = BAND = 64
#: A warp passes so many of its results through shared memory at a time.
_SPILL_ROWS, _SPILL_COLUMNS = 16, 64


class Schedule(NamedTuple):
    height: int
    width: int
    #: The warpgroups that multiply.
    groups: int
    takes_turns: bool

    @property
    def threads(self) -> int:
        return WARPGROUP * (1 + self.groups)

    @property
    def sharers(self) -> int:
        """The warpgroups that work on one tile."""
        return 1 if self.takes_turns else self.groups

    def stages(self, shared_bytes: int) -> int:
        spills = 4 * self.groups * _SPILL_ROWS * _SPILL_COLUMNS * 4
        return min(8, (shared_bytes - spills - 256) // (2 * DEPTH * (self.height + self.width)))


class Side(NamedTuple):
    """One operand."""

    source: Any
    lines_are_rows: bool

    def tile(self, start: Pointer, lines: int) -> Panels:
        return Panels(start, lines, DEPTH) if self.lines_are_rows else Panels(start, DEPTH, lines)


class Work(NamedTuple):
    a: Side
    b: Side
    #: The program's outer axes are this many of the batch, then the rows, and last the column.
    batch_axes: int
    inner: Expr
    #: The epilogue's vector width.
    lanes: int


class _Ring:
    def __init__(self, schedule: Schedule, work: Work, dtype: Any, stages: int) -> None:
        self.schedule, self.work, self.stages = schedule, work, stages
        self.size = DEPTH * (schedule.height + schedule.width)
        self.memory = lang.allocate(dtype, stages * self.size)
        self.spills = lang.allocate(dtypes.float32, 4 * schedule.groups * _SPILL_ROWS * _SPILL_COLUMNS)
        self.filled = lang.allocate(dtypes.uint64, 2 * stages + 2)
        self.emptied, self.turns = self.filled + stages, self.filled + 2 * stages
        self.gathers = any(isinstance(side.source, Gathered) for side in (work.a, work.b))

    def tiles(self, stage: Expr) -> tuple[Panels, Panels]:
        start, (height, width, *_) = self.memory + stage * self.size, self.schedule
        return self.work.a.tile(start, height), self.work.b.tile(start + DEPTH * height, width)

    def place(self, count: Expr) -> tuple[Expr, Expr]:
        """The stage that the block's step number `count` uses, and the parity of that use."""
        laps, stage = split(count, self.stages)
        return stage, laps & 1


@lang.function
def _fill(ring: _Ring, count: Expr, batch: list[Expr], lines: tuple[Expr, Expr], k: Expr) -> None:
    stage, parity = ring.place(count)
    gate, parts = ring.filled + stage, list(zip((ring.work.a, ring.work.b), ring.tiles(stage), lines, strict=True))
    mapped = [part for part in parts if not isinstance(part[0].source, Gathered)]

    def fetch(side: Side, tile: Panels, line: Expr) -> None:
        side.source.fetch(tile, gate, batch, *((line, k) if side.lines_are_rows else (k, line)))

    lang.await_phase(ring.emptied + stage, parity ^ 1)
    if not ring.gathers or lang.special("thread") == 0:
        lang.arrive(gate, sum([2 * tile.rows * tile.columns for _, tile, _ in mapped]))
        for part in mapped:
            fetch(*part)
    if ring.gathers:
        for part in parts:
            if isinstance(part[0].source, Gathered):
                fetch(*part)
        lang.arrive_after_copies(gate)


@lang.function
def _multiply(ring: _Ring, first_count: Expr, steps: Expr, first_row: Expr, group: Expr) -> list[Value]:
    """A warpgroup's part of one tile, in bands."""
    schedule, work = ring.schedule, ring.work
    bands = schedule.height // schedule.sharers // BAND
    totals = [lang.constant(0, dtypes.float32, schedule.width // 2) for _ in unroll(bands)]

    def release(count: Expr) -> None:
        if lane() == 0:  # Only that lane computes the place.
            lang.arrive(ring.emptied + ring.place(count)[0])

    for step in range(steps):
        stage, parity = ring.place(first_count + step)
        lang.await_phase(ring.filled + stage, parity)
        if ring.gathers:
            lang.publish_shared()
        a, b = ring.tiles(stage)
        rights = b.slabs(lines_are_rows=work.b.lines_are_rows)
        totals = [
            lang.multiply_tiles(total, a.slabs(first_row + n * BAND, lines_are_rows=work.a.lines_are_rows), rights)
            for n, total in enumerate(totals)
        ]
        lang.await_products(bands)
        if step > 0:
            release(first_count + step - 1)
    if schedule.takes_turns:
        arrive_for_warp(ring.turns + (1 - group))
    totals = lang.await_products(0, totals)
    release(first_count + steps - 1)
    return totals


def _spilled(row: Expr, column: Expr) -> Expr:
    """A place in a warp's spill. The xors spread both the writes and the reads over all banks."""
    return row * _SPILL_COLUMNS + (column ^ ((row & 3) << 3) ^ ((column >> 5) << 2))


def _spill(target: Pointer, total: Value, first_column: int) -> None:
    """A lane's column and a fragment's share no bit, so their places combine by xor. Rows 8 apart swizzle alike."""
    first = _spilled(lane() >> 2, (lane() & 3) * 2)
    for column in range(0, _SPILL_COLUMNS, 8):
        place = first ^ _spilled(0, column)
        for half in (0, 1):
            at = (first_column + column) // 2 + 2 * half
            target.store(place + 8 * half * _SPILL_COLUMNS, lang.shuffle(total, total, (at, at + 1)))


def _unspill(source: Pointer, row: Expr, column: Expr, lanes: int) -> Value:
    parts = [source.load(_spilled(row, column + first), min(lanes, 4)) for first in range(0, lanes, 4)]
    return parts[0] if len(parts) == 1 else lang.shuffle(parts[0], parts[1], range(lanes))


@lang.function
def _fetch_for_epilogue(start: Point, schedule: Schedule, work: Work, first_row: Expr, first_column: Expr) -> None:
    """Brings what a warpgroup's epilogue will read into the L2 cache, while its products run. A thread takes a row."""
    program, line = start.program, lang.special("thread") & (WARPGROUP - 1)
    row_sizes, columns = program.outer[work.batch_axes : -1], program.outer[-1]
    loads = [each for each in program.streams(len(program.outer) - 1) if not each[3]]
    if loads and (line < schedule.height // schedule.sharers) & (first_row + line < numel(row_sizes)):
        point = start.at(dict(enumerate([*unravel(first_row + line, row_sizes), first_column], work.batch_axes)))
        for buffer, offset, index, _ in loads:
            first = buffer + offset + point[index]
            for at in unroll(0, schedule.width, 128 // buffer.dtype.itemsize):
                if first_column + at < columns:
                    first.prefetch(at)


@lang.function
def _finish(start: Point, work: Work, spill: Pointer, totals: list[Value], first_row: Expr, first_column: Expr) -> None:
    """The epilogue of one warp. It is written once, in a loop, as the compiler's time grows with each copy."""
    program, lanes = start.program, work.lanes
    row_sizes, columns = program.outer[work.batch_axes : -1], program.outer[-1]
    chunks, rows = 2 * totals[0].lanes // _SPILL_COLUMNS, numel(row_sizes)
    across = min(WARP, _SPILL_COLUMNS // lanes)
    line, run = split(lane(), across)
    together = 4  # The loads for so many rows are issued before the first store.
    products = [n for n, step in enumerate(program.steps) if step.kind == "product"]
    loads = program.needed_for([n for n, step in enumerate(program.steps) if step.kind == "load"])
    for turn in range(len(totals) * chunks):
        lang.warp_barrier()
        for n in unroll(len(totals) * chunks):
            if turn == n:
                _spill(spill, totals[n // chunks], n % chunks * _SPILL_COLUMNS)
        lang.warp_barrier()
        band, chunk = split(turn, chunks)
        for batch in range(_SPILL_ROWS * _SPILL_COLUMNS // (together * WARP * lanes)):
            wide, down = split(batch * (together * WARP // across), _SPILL_ROWS)
            inside = (wide * across + run) * lanes
            column = first_column + chunk * _SPILL_COLUMNS + inside
            if column < columns:
                point = start.across(len(program.outer) - 1, column, lanes)
                point.hoist(unroll(len(program.steps)))
                lines = [down + line + n * (WARP // across) for n in unroll(together)]
                wanted = [first_row + band * BAND + each for each in lines]
                points = [
                    point.at(dict(enumerate(unravel(min(row, rows - 1), row_sizes), work.batch_axes))) for row in wanted
                ]
                for here in points:
                    here.hoist(loads)
                for here, each, row in zip(points, lines, wanted, strict=True):
                    here.values.update(dict.fromkeys(products, _unspill(spill, each, inside, lanes)))
                    if is_multiple(rows, 256) or row < rows:
                        here.store(program.stores)


@lang.kernel
def pipelined(schedule: Schedule, work: Work, epilogue: Program, dtype: Any, stages: int, blocks: Expr) -> None:
    ring, thread = _Ring(schedule, work, dtype, stages), lang.special("thread")
    batch_sizes, rows = epilogue.outer[: work.batch_axes], numel(epilogue.outer[work.batch_axes : -1])
    down, across = lang.pieces(rows, schedule.height), lang.pieces(epilogue.outer[-1], schedule.width)
    steps, mine = (
        lang.pieces(work.inner, DEPTH),
        lang.pieces(numel(batch_sizes) * down * across - lang.special("task"), blocks),
    )

    def corner(number: Expr) -> tuple[list[Expr], Expr, Expr]:
        item, row, column = tile_of(lang.special("task") + number * blocks, down, across)
        return unravel(item, batch_sizes), row * schedule.height, column * schedule.width

    if thread < stages:
        lang.open_gate(ring.filled + thread, 1 + WARPGROUP * ring.gathers)
        lang.open_gate(ring.emptied + thread, 4 * schedule.sharers)
        if thread < 2:
            lang.open_gate(ring.turns + thread, 4)
    lang.barrier()
    group, spare = lang.uniform(thread >> 7) - 1, 88 if ring.gathers else 40
    if group < 0:
        if schedule.groups == 2:
            lang.limit_registers(spare, grows=False)
        lang.await_earlier_kernels()
        if ring.gathers or thread == 0:
            for number in range(mine):
                batch, row, column = corner(number)
                for step in range(steps):
                    _fill(ring, number * steps + step, batch, (row, column), step * DEPTH)
            lang.commit_copies()
            lang.await_copies(0)
    else:
        if schedule.groups == 2:
            lang.limit_registers((504 - spare) // 2, grows=True)
        lang.await_earlier_kernels()
        own = 0 if schedule.takes_turns else group * (schedule.height // schedule.groups)
        spill = ring.spills + ((thread >> 5) - 4) * (_SPILL_ROWS * _SPILL_COLUMNS)
        first: Expr = group if schedule.takes_turns else 0
        for number in range(first, mine, schedule.groups // schedule.sharers):
            if schedule.takes_turns:
                lang.await_phase(ring.turns + group, ((number >> 1) & 1) ^ group ^ 1)
            batch, row, column = corner(number)
            start = Point(epilogue).at(dict(enumerate(batch)))
            _fetch_for_epilogue(start, schedule, work, row + own, column)
            totals = _multiply(ring, number * steps, steps, own, group)
            _finish(start, work, spill, totals, row + own + (thread >> 5 & 3) * _SPILL_ROWS, column)
