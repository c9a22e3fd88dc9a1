"""The kernels that suit every GPU and size.

A block keeps some lines of one side in shared memory, and streams the other side past them. The backward pass is two
such kernels, one that owns queries and one that owns keys, so it needs no atomics and repeats exactly.
"""

from typing import Any

from brazier import _lang as lang
from brazier._core import dtypes
from brazier._core.sizes import round_up
from brazier._kernels.gpu import tiles
from brazier._kernels.gpu.attention import scores
from brazier._kernels.gpu.attention.mapped import MappedTiles
from brazier._kernels.gpu.attention.scores import Fragments, Operand, Problem, columns_of, rows_of, warp_line, zeros
from brazier._kernels.gpu.panels import PANEL
from brazier._kernels.gpu.tiles import Matrix, Staging
from brazier._kernels.launch import Strided
from brazier._kernels.program import is_multiple
from brazier._lang import WARP, Expr, Value, unroll


class _Tile:
    """Shared memory for some lines of an operand, in one or two stages."""

    def __init__(
        self, problem: Problem, operand: Operand, batch: list[Expr], count: Expr, *, is_streamed: bool
    ) -> None:
        (buffer, offset, strides), lines = operand.place, problem.streamed if is_streamed else problem.owned
        start = buffer + offset + lang.dot(batch, strides[:-2])
        self.source = Matrix(start, (count,), strides[-2:-1], (operand.depth,), strides[-1:])
        self.staging = Staging(
            lines, round_up(operand.depth, 16), False, 16 // buffer.dtype.itemsize, operand.is_aligned
        )
        self.depth = self.staging.depth
        self.shared = lang.allocate(buffer.dtype, self.staging.size * (1 + is_streamed))
        self.threads = WARP * problem.warps

    def fetch(self, first: Expr, stage: Expr = 0) -> None:
        tiles.fetch(self.shared + stage * self.staging.size, self.staging, self.source, first, 0, self.threads)

    def part(self, stage: Expr = 0, line: Expr = 0) -> tiles.Part:
        return self.shared + stage * self.staging.size, self.staging, line


class _MappedTile(MappedTiles):
    """The same, as panels that the copy engine fills."""

    def __init__(
        self, problem: Problem, operand: Operand, batch: list[Expr], count: Expr, *, is_streamed: bool
    ) -> None:
        super().__init__(operand, problem.streamed if is_streamed else problem.owned, 1 + is_streamed)
        self.batch = batch


def _tiles(problem: Problem, operands: Any, batch: list[Expr], count: Expr, *, is_streamed: bool) -> list[Any]:
    kind = _MappedTile if problem.units == "warpgroups" else _Tile
    return [kind(problem, x, batch, count, is_streamed=is_streamed) for x in operands]


def _dots(problem: Problem, owned: list[Any], others: list[Any], stage: Expr) -> list[Fragments]:
    """For each pair of tiles, the products of their lines."""
    if problem.units != "warpgroups":
        multiply = tiles.on_tensor_cores if problem.units == "warps" else tiles.by_arithmetic
        return [
            multiply(zeros(problem, problem.streamed), own.part(0, warp_line(problem)), other.part(stage))
            for own, other in zip(owned, others, strict=False)
        ]
    line = lang.uniform(lang.special("thread") >> 7) * 64
    unset, started = lang.constant(0, dtypes.float32, problem.streamed // 2), []
    for own, other in zip(owned, others, strict=False):
        lefts = own.panels().slabs(line, lines_are_rows=True, depth=own.depth)
        rights = other.panels(stage).slabs(lines_are_rows=True, depth=own.depth)
        started.append(lang.multiply_tiles(unset, lefts, rights, adds=False))
    return list(map(scores.unpacked, lang.await_products(0, started)))


def _weighted(problem: Problem, totals: Any, weights: Any, others: list[Any], stage: Expr) -> list[Fragments]:
    """Each `total + weights @ other`."""
    triples = list(zip(totals, weights, others, strict=False))
    if problem.units != "warpgroups":
        return [_weighted_by_warps(problem, *triple, stage) for triple in triples]
    # No register of a product under way may be written, so all operands are made first.
    lefts = [scores.as_lefts(line, x.shared.dtype) for _, (line,), x in triples]
    sums = list(map(scores.packed, totals))
    started = [
        lang.multiply_tiles(total, left, other.panels(stage).slabs(lines_are_rows=False))
        for total, left, other in zip(sums, lefts, others, strict=False)
    ]
    return list(map(scores.unpacked, lang.await_products(0, started)))


def _weighted_by_warps(problem: Problem, totals: Fragments, weights: Fragments, other: _Tile, stage: Expr) -> Fragments:
    shared, staging, _ = other.part(stage)
    flipped = staging._replace(lines=staging.depth, depth=staging.lines, along_lines=True)
    if problem.units == "arithmetic":
        kept = Staging(problem.owned, problem.streamed, False, 4, True)
        spilled = lang.allocate(dtypes.float32, kept.size)
        tiles.spill(spilled, kept.pitch, weights, warp_line(problem), 0)
        lang.barrier()
        return tiles.by_arithmetic(totals, (spilled, kept, warp_line(problem)), (shared, flipped, 0))
    for n in range(0, len(weights[0]), 2):
        lefts = [scores.as_lefts(line[n : n + 2], shared.dtype)[0] for line in weights]
        rights = [x for d in range(0, staging.depth, 16) for x in tiles.right_fragments(shared, flipped, d, 8 * n)]
        totals = [
            [
                lang.multiply_matrices(left, right, total, shared.dtype)
                for right, total in zip(rights, line, strict=True)
            ]
            for left, line in zip(lefts, totals, strict=True)
        ]
    return totals


def _begin(problem: Problem, count: Expr, *, last_first: bool) -> tuple[list[Expr], Expr]:
    """The block's batch item and first line. Under a causal mask, the blocks with the most work start first."""
    blocks = lang.pieces(count, problem.owned)
    item, block = lang.split(lang.special("task"), blocks)
    return lang.unravel(item, problem.batch), (blocks - 1 - block if last_first else block) * problem.owned


@lang.function
def _request(gates: Any, stage: Expr, wanted: list[tuple[Any, Expr]]) -> None:
    """Starts to fetch some tiles, each from a given line."""
    if gates is None:
        for tile, line in wanted:
            tile.fetch(line, stage)
    elif lang.special("thread") == 0:
        lang.arrive(gates + stage, sum([tile.nbytes for tile, _ in wanted]))
        for tile, line in wanted:
            tile.fetch(stage, gates + stage, tile.batch, line)


@lang.function
def _prime(problem: Problem, owned: list[Any], first: Expr, streams: list[Any], start: Expr, stop: Expr) -> Any:
    """Asks for the first tiles. Returns the gate of each stage, if the copy engine fills them."""
    lang.share_processor(problem.resident)
    gates = lang.allocate(dtypes.uint64, 2) if problem.units == "warpgroups" else None
    if gates is not None and lang.special("thread") == 0:
        for stage in (0, 1):
            lang.open_gate(gates + stage, 1)
    if gates is not None:
        lang.await_earlier_kernels()
    if start < stop:
        _request(gates, 0, [*[(tile, first) for tile in owned], *[(tile, start) for tile in streams]])
    if gates is None:
        lang.commit_copies()
    return gates


@lang.function
def _advance(problem: Problem, gates: Any, streams: list[Any], start: Expr, position: Expr, stop: Expr) -> Expr:
    """Waits for the tiles at `position` and asks for the next. Returns the stage that they are in."""
    turn = lang.split(position - start, problem.streamed)[0]
    if gates is None:
        lang.await_copies(0)
    lang.barrier()
    if position + problem.streamed < stop:
        _request(gates, 1 - (turn & 1), [(tile, position + problem.streamed) for tile in streams])
    if gates is None:
        lang.commit_copies()
    else:
        lang.await_phase(gates + (turn & 1), turn >> 1 & 1)
    return turn & 1


def _width(problem: Problem, tile: Any) -> int:
    return round_up(tile.depth, PANEL) if problem.units == "warpgroups" else tile.depth


@lang.kernel
def attention(
    problem: Problem, operands: tuple[Operand, ...], scale: Expr, mask: Any, out: Operand, logs: Strided
) -> None:
    (batch, first), scale = _begin(problem, problem.queries, last_first=True), lang.convert(scale, dtypes.float32)
    owned = _tiles(problem, operands[:1], batch, problem.queries, is_streamed=False)
    streams = _tiles(problem, operands[1:], batch, problem.keys, is_streamed=True)
    stop = min(problem.keys, first + problem.owned) if problem.causal else problem.keys
    gates = _prime(problem, owned, first, streams, 0, stop)
    mixed = zeros(problem, _width(problem, streams[1]))
    states = [scores.unstarted() for _ in mixed]
    for key in range(0, stop, problem.streamed):
        stage = _advance(problem, gates, streams, 0, key, stop)
        (dots,) = _dots(problem, owned, streams, stage)
        weights = scores.scores_of(problem, dots, scale, mask, batch, first, key, False)
        for m in unroll(len(mixed)):
            peak = lang.intrinsic("fmax", states[m][0], scores.greatest(weights[m]))
            fade, *weights[m] = (scores.weight(x - scores.shift_for(peak), mask) for x in (states[m][0], *weights[m]))
            states[m] = [peak, sum(weights[m], states[m][1] * fade)]
            mixed[m] = [x * fade for x in mixed[m]]
        mixed = _weighted(problem, [mixed], [weights], streams[1:], stage)[0]
    scores.finish(problem, out, logs, mask, batch, first, states, mixed)


@lang.kernel
def attention_backward(
    problem: Problem,
    operands: tuple[Operand, ...],
    statistics: tuple[Strided, Strided],
    scale: Expr,
    mask: Any,
    results: tuple[Operand, ...],
) -> None:
    """From (query, grad, key, value): the query's gradient, or the key's and the value's."""
    owns_keys, scale = len(results) == 2, lang.convert(scale, dtypes.float32)
    count, others = (problem.keys, problem.queries) if owns_keys else (problem.queries, problem.keys)
    mine, theirs = (operands[2:], operands[:2]) if owns_keys else (operands[:2], operands[2:])
    batch, first = _begin(problem, count, last_first=not owns_keys)
    owned = _tiles(problem, mine, batch, count, is_streamed=False)
    streams = _tiles(problem, theirs, batch, others, is_streamed=True)
    start = first if problem.causal and owns_keys else 0
    stop = min(others, first + problem.owned) if problem.causal and not owns_keys else others
    gates = _prime(problem, owned, first, streams, start, stop)

    def of_queries(x: Strided, queries: Value) -> Value:
        is_inside = is_multiple(problem.queries, max(problem.owned, problem.streamed))
        return scores.line_of(x, batch).load(
            (queries if is_inside else min(queries, problem.queries - 1)) * x.strides[-1]
        )

    totals = [zeros(problem, _width(problem, tile)) for tile in streams[: len(results)]]
    by_row = [
        [of_queries(x, rows_of(problem, first, m)) for x in statistics]
        for m in unroll(0 if owns_keys else len(totals[0]))
    ]
    for other in range(start, stop, problem.streamed):
        # These loads come first, so that the products hide their latency.
        columns = [columns_of(other, n) for n in unroll(problem.streamed // 8 if owns_keys else 0)]
        by_column = [[of_queries(x, each) for x in statistics] for each in columns]
        stage = _advance(problem, gates, streams, start, other, stop)
        dots, by_scores = _dots(problem, owned, streams, stage)
        weights = scores.scores_of(problem, dots, scale, mask, batch, first, other, owns_keys)
        for n in unroll(len(weights[0])):
            for m in unroll(len(weights)):
                log, expected = by_column[n] if owns_keys else by_row[m]
                # A query past the end has zeros for its gradient, but must not have an infinite weight.
                if owns_keys and not is_multiple(problem.queries, problem.streamed):
                    log = lang.where(columns_of(other, n) < problem.queries, log, scores.INFINITY)
                weights[m][n] = scores.weight(lang.fma(log, -scores.unit(mask), weights[m][n]), mask)
                by_scores[m][n] = weights[m][n] * (by_scores[m][n] - expected)
        totals = _weighted(problem, totals, (by_scores, weights), streams, stage)
    totals[0] = [[x * scale for x in line] for line in totals[0]]
    for out, total in zip(results, totals, strict=True):
        scores.give(problem, out, batch, first, count, total)
