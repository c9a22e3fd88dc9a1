"""Attention that never stores the scores.

A block keeps some lines of one side in shared memory, and streams the other side past them. Scores stay in the
registers of the warp that made them. The backward pass is two such kernels, one that owns queries and one that owns
keys, so it needs no atomics and repeats exactly.
"""

import math
import operator
from typing import Any, NamedTuple

from brazier import _lang as lang
from brazier._core import dtypes
from brazier._core.shapes import Shape
from brazier._core.sizes import round_up
from brazier._kernels.gpu import tiles
from brazier._kernels.gpu.tiles import Matrix, Staging
from brazier._kernels.launch import Strided
from brazier._lang import WARP, Expr, Pointer, Value, unroll

_INFINITY = float("inf")
Fragments = list[list[Value]]


class Problem(NamedTuple):
    batch: Shape
    queries: Expr
    keys: Expr
    causal: bool
    #: The lines that a block owns and that it streams at a time, and the warps that share the former.
    owned: int
    streamed: int
    warps: int
    uses_tensor_cores: bool


class Operand(NamedTuple):
    """(batch, lines, depth)."""

    place: Strided
    depth: int
    is_aligned: bool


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
        self.shared = lang.allocate(buffer.dtype, self.staging.size * (1 + is_streamed))
        self.threads = WARP * problem.warps

    def fetch(self, first: Expr, stage: Expr = 0) -> None:
        tiles.fetch(self.shared + stage * self.staging.size, self.staging, self.source, first, 0, self.threads)

    def part(self, stage: Expr = 0, line: Expr = 0) -> tiles.Part:
        return self.shared + stage * self.staging.size, self.staging, line


def _warp_line(problem: Problem) -> Value:
    return (lang.special("thread") >> 5) * (problem.owned // problem.warps)


def _zeros(problem: Problem, columns: int) -> Fragments:
    return [[lang.constant(0, dtypes.float32, 4)] * (columns // 8) for _ in range(problem.owned // problem.warps // 16)]


def _rows(problem: Problem, first: Expr, m: int) -> Value:
    """The line of each element that this thread has in the fragments of row `m`."""
    return first + _warp_line(problem) + (tiles.lane() >> 2) + 16 * m + (lang.ramp(4) >> 1) * 8


def _columns(first: Expr, n: int) -> Value:
    return first + (tiles.lane() & 3) * 2 + 8 * n + (lang.ramp(4) & 1)


def _along_rows(x: Value, combine: Any) -> Value:
    """Combines what the four threads of each row hold."""
    pair = combine(lang.shuffle(x, x, (0, 2)), lang.shuffle(x, x, (1, 3)))
    for distance in (1, 2):
        pair = combine(pair, lang.exchange(pair, distance))
    return lang.shuffle(pair, pair, (0, 0, 1, 1))


def _exp(x: Value) -> Value:
    return lang.intrinsic("fast_exp2", x * (1 / math.log(2)))


def _dots(problem: Problem, own: _Tile, other: _Tile, stage: Expr) -> Fragments:
    multiply = tiles.on_tensor_cores if problem.uses_tensor_cores else tiles.by_arithmetic
    return multiply(_zeros(problem, problem.streamed), own.part(0, _warp_line(problem)), other.part(stage))


def _weighted(problem: Problem, totals: Fragments, weights: Fragments, other: _Tile, stage: Expr) -> Fragments:
    """`totals + weights @ other`."""
    shared, staging, _ = other.part(stage)
    flipped = staging._replace(lines=staging.depth, depth=staging.lines, along_lines=True)
    if not problem.uses_tensor_cores:
        kept = Staging(problem.owned, problem.streamed, False, 4, True)
        spilled = lang.allocate(dtypes.float32, kept.size)
        tiles.spill(spilled, kept.pitch, weights, _warp_line(problem), 0)
        lang.barrier()
        return tiles.by_arithmetic(totals, (spilled, kept, _warp_line(problem)), (shared, flipped, 0))
    for n in range(0, len(weights[0]), 2):  # Two fragments of a result are laid out as one left operand is.
        lefts = [
            lang.shuffle(line[n], line[n + 1], range(8)).to(shared.dtype).bitcast(dtypes.uint32) for line in weights
        ]
        rights = [x for d in range(0, staging.depth, 16) for x in tiles.right_fragments(shared, flipped, d, 8 * n)]
        totals = [
            [
                lang.multiply_matrices(left, right, total, shared.dtype)
                for right, total in zip(rights, line, strict=True)
            ]
            for left, line in zip(lefts, totals, strict=True)
        ]
    return totals


def _line_of(x: Strided, batch: list[Expr]) -> Pointer:
    return x.buffer + x.offset + lang.dot(batch, x.strides[: len(batch)])


@lang.function
def _scores(
    problem: Problem, dots: Any, scale: Value, mask: Any, batch: list[Expr], first: Expr, other: Expr, owns_keys: bool
) -> Any:
    """Scaled and biased, and minus infinity for a key that is hidden or past the end."""

    def each(change: Any, fragments: Any) -> Any:
        pairs = [
            [(_rows(problem, first, m), _columns(other, n)) for n in unroll(len(line))] for m, line in enumerate(dots)
        ]
        return [
            [change(x, *(pair[::-1] if owns_keys else pair)) for x, pair in zip(*lines, strict=True)]
            for lines in zip(fragments, pairs, strict=True)
        ]

    def biased(x: Value, query: Value, key: Value) -> Value:
        inside = (query < problem.queries) & (key < problem.keys)
        return x + _line_of(mask, batch).load(query * mask.strides[-2] + key * mask.strides[-1], mask=inside)

    def hidden(x: Value, query: Value, key: Value) -> Value:
        return lang.where((key >= problem.keys) | ((key > query) & problem.causal), -_INFINITY, x)

    scores = [[x * scale for x in line] for line in dots]
    if mask is not None:
        scores = each(biased, scores)
    first_query, keys_end = (other, first + problem.owned) if owns_keys else (first, other + problem.streamed)
    if keys_end > (min(problem.keys, first_query + 1) if problem.causal else problem.keys):
        scores = each(hidden, scores)
    return scores


def _give(problem: Problem, out: Operand, batch: list[Expr], first: Expr, count: Expr, totals: Fragments) -> None:
    start, pitch = _line_of(out.place, batch), out.place.strides[-2]
    for m, line in enumerate(totals):
        for n, total in enumerate(line):
            rows, columns = _rows(problem, first, m), _columns(0, n)
            places, inside = rows * pitch + columns, (rows < count) & (columns < out.depth)
            if out.depth % 2:
                start.store(places, total, inside)
            else:
                for at in (0, 2):
                    start.store(places[at], lang.shuffle(total, total, (at, at + 1)), inside[at])


def _begin(problem: Problem, count: Expr, *, last_first: bool) -> tuple[list[Expr], Expr]:
    """The block's batch item and first line. Under a causal mask, the blocks with the most work start first."""
    blocks = lang.pieces(count, problem.owned)
    item, block = lang.split(lang.special("task"), blocks)
    return lang.unravel(item, problem.batch), (blocks - 1 - block if last_first else block) * problem.owned


@lang.function
def _advance(problem: Problem, streams: tuple[_Tile, _Tile], start: Expr, position: Expr, stop: Expr) -> Expr:
    """Waits for the tiles at `position` and asks for the next. Returns the stage that they are in."""
    stage = lang.split(position - start, problem.streamed)[0] & 1
    lang.await_copies(0)
    lang.barrier()
    if position + problem.streamed < stop:
        for tile in streams:
            tile.fetch(position + problem.streamed, 1 - stage)
    lang.commit_copies()
    return stage


def _prime(owned: tuple[_Tile, ...], first: Expr, streams: tuple[_Tile, _Tile], start: Expr) -> None:
    for tile in (*owned, *streams):
        tile.fetch(first if tile in owned else start)
    lang.commit_copies()


@lang.kernel
def attention(
    problem: Problem, operands: tuple[Operand, ...], scale: Expr, mask: Any, out: Operand, logs: Strided
) -> None:
    (batch, first), scale = _begin(problem, problem.queries, last_first=True), lang.convert(scale, dtypes.float32)
    q = _Tile(problem, operands[0], batch, problem.queries, is_streamed=False)
    k, v = [_Tile(problem, x, batch, problem.keys, is_streamed=True) for x in operands[1:]]
    _prime((q,), first, (k, v), 0)
    mixed = _zeros(problem, v.staging.depth)
    peaks = [lang.constant(-_INFINITY, dtypes.float32, 4) for _ in mixed]
    sums = [lang.constant(0, dtypes.float32, 4) for _ in mixed]
    stop = min(problem.keys, first + problem.owned) if problem.causal else problem.keys
    for key in range(0, stop, problem.streamed):
        stage = _advance(problem, (k, v), 0, key, stop)
        weights = _scores(problem, _dots(problem, q, k, stage), scale, mask, batch, first, key, False)
        for m in unroll(len(mixed)):
            peak = peaks[m]
            for x in weights[m]:
                peak = lang.intrinsic("fmax", peak, x)
            peak = _along_rows(peak, lang.maximum)
            shift = lang.where(peak == -_INFINITY, 0.0, peak)
            fade = _exp(peaks[m] - shift)
            weights[m] = [_exp(x - shift) for x in weights[m]]
            peaks[m], sums[m] = peak, sum(weights[m], sums[m] * fade)
            mixed[m] = [x * fade for x in mixed[m]]
        mixed = _weighted(problem, mixed, weights, v, stage)
    for m in unroll(len(mixed)):
        total, rows = _along_rows(sums[m], operator.add), _rows(problem, first, m)
        factor = lang.where(total == 0.0, 0.0, 1.0 / total)
        mixed[m] = [x * factor for x in mixed[m]]
        is_mine = (rows < problem.queries) & (_columns(0, 0) == 0)
        _line_of(logs, batch).store(rows, lang.where(total == 0.0, _INFINITY, peaks[m] + lang.log(total)), is_mine)
    _give(problem, out, batch, first, problem.queries, mixed)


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
    owned = tuple([_Tile(problem, x, batch, count, is_streamed=False) for x in mine])
    streams = tuple([_Tile(problem, x, batch, others, is_streamed=True) for x in theirs])
    start = first if problem.causal and owns_keys else 0
    stop = min(others, first + problem.owned) if problem.causal and not owns_keys else others
    _prime(owned, first, streams, start)  # type: ignore[arg-type]

    def of_queries(x: Strided, queries: Value) -> Value:
        return _line_of(x, batch).load(min(queries, problem.queries - 1) * x.strides[-1])

    totals = [_zeros(problem, tile.staging.depth) for tile in streams[: len(results)]]
    by_row = [
        [of_queries(x, _rows(problem, first, m)) for x in statistics]
        for m in unroll(0 if owns_keys else len(totals[0]))
    ]
    for other in range(start, stop, problem.streamed):
        stage = _advance(problem, streams, start, other, stop)  # type: ignore[arg-type]
        weights = _scores(
            problem, _dots(problem, owned[0], streams[0], stage), scale, mask, batch, first, other, owns_keys
        )
        by_scores = _dots(problem, owned[1], streams[1], stage)
        for n in unroll(len(weights[0])):
            by_column = [of_queries(x, _columns(other, n)) for x in statistics] if owns_keys else None
            for m in unroll(len(weights)):
                log, expected = by_column or by_row[m]
                if owns_keys:  # A query past the end has zeros for its gradient, but must not have an infinite weight.
                    log = lang.where(_columns(other, n) < problem.queries, log, _INFINITY)
                weights[m][n] = _exp(weights[m][n] - log)
                by_scores[m][n] = weights[m][n] * (by_scores[m][n] - expected)
        totals = [_weighted(problem, *each, stage) for each in zip(totals, (by_scores, weights), streams, strict=False)]
    lang.await_copies(0)
    totals[0] = [[x * scale for x in line] for line in totals[0]]
    for out, total in zip(results, totals, strict=True):
        _give(problem, out, batch, first, count, total)
