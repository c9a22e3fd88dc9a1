"""Attention that never stores the scores.

Scores are kept transposed, with a query in each lane. The softmax then runs down the keys with no work across lanes,
and keys and values are read where they lie.
"""

from typing import Any, Literal, NamedTuple

from brazier import _lang as lang
from brazier._core.shapes import Shape
from brazier._core.sizes import round_up
from brazier._kernels.cpu.tiles import Tile, accumulate, pack, transposed
from brazier._kernels.launch import Strided
from brazier._lang import Expr, Pointer, Value, is_static, unroll

QUERIES = 64
_KEYS = 96
_INFINITY = float("inf")
Summed = Literal["features", "keys", "queries"]


class Problem(NamedTuple):
    batch: Shape
    queries: Expr
    keys: Expr
    #: The sizes of a query and of a value.
    depth: int
    value_depth: int
    causal: bool
    tile: Tile


class _Matrix(NamedTuple):
    start: Pointer
    row_stride: Expr
    column_stride: Expr

    def from_row(self, row: Expr) -> "_Matrix":
        return self._replace(start=self.start + row * self.row_stride)

    def flipped(self) -> "_Matrix":
        return _Matrix(self.start, self.column_stride, self.row_stride)


def _matrix(x: Strided, batch: list[Expr]) -> _Matrix:
    return _Matrix(x.buffer + x.offset + lang.dot(batch, x.strides[: len(batch)]), *(*x.strides[len(batch) :], 0)[:2])


def _scratch(dtype: Any, rows: int, columns: int) -> _Matrix:
    return _Matrix(lang.allocate(dtype, (rows + 8) * columns), columns, 1)


class _Block(NamedTuple):
    """Some keys and some queries. Under a causal mask, the tiles that lie wholly above the diagonal are skipped."""

    problem: Problem
    keys: Expr
    queries: Expr
    #: How far the first query is past the first key.
    lead: Expr

    def keys_for(self, query: Expr) -> Expr:
        """The keys, in whole tiles, that the panel of queries around this one can see."""
        tile = self.problem.tile
        if not self.problem.causal:
            return self.keys
        reach = lang.maximum((lang.split(query, tile.width)[0] + 1) * tile.width + self.lead, 0)
        return lang.minimum(self.keys, lang.pieces(reach, tile.rows) * tile.rows)

    def first_query(self, key: Expr) -> Expr:
        """The start of the first panel of queries that can see this key."""
        width = self.problem.tile.width
        return lang.split(lang.maximum(key - self.lead, 0), width)[0] * width if self.problem.causal else 0


@lang.function
def _multiply(block: _Block, c: _Matrix, a: _Matrix, b: _Matrix, summed: Summed, size: int) -> None:
    """`c = a @ b`, over keys, queries and `size` features. `b` and `c` have room for whole tiles.

    `c` is (keys, queries), (keys, features) or, when keys are summed, (features, queries); only that last is added to.
    """
    tile = block.problem.tile
    rows = size if summed == "keys" else block.keys
    for row in range(0, rows, tile.rows):
        first = block.first_query(row) if summed == "queries" else 0
        lines = [a.from_row(min(row + r, rows - 1)).start + first * a.column_stride for r in unroll(tile.rows)]
        begin = block.first_query(row) if summed == "features" else 0
        for column in range(begin, size if summed == "queries" else block.queries, tile.width):
            depth = (
                block.keys_for(column) if summed == "keys" else size if summed == "features" else block.queries - first
            )
            right = b.from_row(first).start + column
            totals = accumulate(tile, tile.zeros(c.start.dtype), lines, a.column_stride, right, b.row_stride, depth)
            for r in unroll(tile.rows):
                for v in unroll(tile.vectors):
                    line, at = c.start + (row * c.row_stride + column), r * c.row_stride + v * tile.lanes
                    line.store(at, totals[r][v] + line.load(at, tile.lanes) if summed == "keys" else totals[r][v])


def _take(target: _Matrix, source: _Matrix, rows: Expr, columns: Expr, lanes: int) -> None:
    strides = (source.row_stride, source.column_stride)
    pack(target.start, target.row_stride, target.row_stride, lanes, source.start, strides, (rows, columns))


@lang.function
def _clear(x: _Matrix, rows: int, lanes: int) -> None:
    for at in range(0, rows * x.row_stride, lanes):
        x.start.store(at, lang.constant(0, x.start.dtype, lanes))


@lang.function
def _give_transposed(target: _Matrix, source: _Matrix, queries: Expr, depth: int, factors: Pointer) -> None:
    """`target[q, d] = source[d, q] * factors[q]`."""
    for first in range(0, queries, 8):
        for d in range(0, depth, 8):
            block = transposed(
                [source.start.load((d + n) * QUERIES + first, 8) * factors.load(first, 8) for n in unroll(8)]
            )
            place = d if is_static(target.column_stride, 1) else (d + lang.ramp(8)) * target.column_stride
            for n in unroll(8):
                if first + n < queries:
                    target.from_row(first + n).start.store(
                        place, block[n], None if depth % 8 == 0 else lang.first_lanes(depth - d, 8)
                    )


def _biased(problem: Problem, score: Value, mask: _Matrix | None, key: Expr, first_query: Expr) -> Value:
    queries = first_query + lang.ramp(score.lanes)
    if mask is not None:
        row = 0 if is_static(mask.row_stride, 0) else lang.minimum(queries, problem.queries - 1) * mask.row_stride
        score = score + mask.start.load(row + key * mask.column_stride)
    if problem.causal:
        score = lang.where(lang.first_lanes(lang.maximum(key - first_query, 0), score.lanes), -_INFINITY, score)
    return score


@lang.kernel
def attention(
    problem: Problem, q: Strided, k: Strided, v: Strided, scale: Expr, mask: Any, out: Strided, logs: Strided
) -> None:
    lanes, dtype = problem.tile.lanes, q.buffer.dtype
    blocks = lang.pieces(problem.queries, QUERIES)
    item, number = lang.split(lang.special("task"), blocks)
    batch, first = lang.unravel(item, problem.batch), number * QUERIES
    count = min(QUERIES, problem.queries - first)
    keys, values, bias = _matrix(k, batch), _matrix(v, batch), None if mask is None else _matrix(mask, batch)
    queries, scores = _scratch(dtype, problem.depth, QUERIES), _scratch(dtype, _KEYS, QUERIES)
    mixed = _scratch(dtype, problem.value_depth + 8, QUERIES)
    peaks, sums, scale = lang.allocate(dtype, QUERIES), lang.allocate(dtype, QUERIES), lang.convert(scale, dtype)
    _take(queries, _matrix(q, batch).from_row(first).flipped(), problem.depth, count, lanes)
    _clear(mixed, problem.value_depth + 8, lanes)
    for at in range(0, QUERIES, lanes):
        peaks.store(at, lang.constant(-_INFINITY, dtype, lanes))
        sums.store(at, lang.constant(0, dtype, lanes))

    visible = min(problem.keys, first + count) if problem.causal else problem.keys
    for first_key in range(0, visible, _KEYS):
        block = _Block(problem, min(_KEYS, visible - first_key), count, first - first_key)
        _multiply(block, scores, keys.from_row(first_key), queries, "features", problem.depth)
        for at in range(0, count, lanes):
            column, taken = scores.start + at, block.keys_for(at)
            peak = before = peaks.load(at, lanes)
            for key in range(taken):
                score = _biased(problem, column.load(key * QUERIES, lanes) * scale, bias, first_key + key, first + at)
                column.store(key * QUERIES, score)
                peak = lang.maximum(score, peak)
            shift = lang.where(peak == -_INFINITY, 0.0, peak)
            fade = lang.exp(before - shift)
            total = sums.load(at, lanes) * fade
            for key in range(taken):
                weight = lang.decay(column.load(key * QUERIES, lanes) - shift)
                column.store(key * QUERIES, weight)
                total = total + weight
            peaks.store(at, peak)
            sums.store(at, total)
            for d in range(problem.value_depth):
                mixed.start.store(d * QUERIES + at, mixed.start.load(d * QUERIES + at, lanes) * fade)
        _multiply(block, mixed, values.from_row(first_key).flipped(), scores, "keys", problem.value_depth)

    normalisers = _matrix(logs, batch).from_row(first).start
    for at in range(0, count, lanes):
        total = sums.load(at, lanes)
        blind = total == 0.0
        log = lang.where(blind, _INFINITY, peaks.load(at, lanes) + lang.log(total))
        normalisers.store(at, log, lang.first_lanes(count - at, lanes))
        sums.store(at, lang.where(blind, 0.0, 1.0 / total))
    _give_transposed(_matrix(out, batch).from_row(first), mixed, count, problem.value_depth, sums)


@lang.function
def _add_rows(target: _Matrix, source: _Matrix, rows: Expr, depth: int, lanes: int, factor: Expr) -> None:
    """`target += source * factor`; with no source, `target = 0`."""
    for row in range(rows):
        line = target.from_row(row).start
        for d in range(0, depth, lanes):
            place = d if is_static(target.column_stride, 1) else (d + lang.ramp(lanes)) * target.column_stride
            mask = None if depth % lanes == 0 else lang.first_lanes(depth - d, lanes)
            if source is None:
                line.store(place, lang.constant(0, line.dtype, lanes), mask)
            else:
                line.store(
                    place,
                    lang.fma(source.from_row(row).start.load(d, lanes), factor, line.load(place, lanes, mask)),
                    mask,
                )


@lang.kernel
def attention_backward(
    problem: Problem, operands: tuple[Strided, ...], scale: Expr, mask: Any, results: tuple[Strided, ...]
) -> None:
    """A task takes one head, so that it alone adds to that head's gradients of keys and values."""
    tile, lanes, dtype = problem.tile, problem.tile.lanes, results[0].buffer.dtype
    depth, value_depth, scale = problem.depth, problem.value_depth, lang.convert(scale, dtype)
    batch = lang.unravel(lang.special("task"), problem.batch)
    grad, expected, logs, q, k, v = [_matrix(x, batch) for x in operands]
    by_q, by_k, by_v = [_matrix(x, batch) for x in results]
    bias = None if mask is None else _matrix(mask, batch)
    q_columns, grad_columns = _scratch(dtype, depth, QUERIES), _scratch(dtype, value_depth, QUERIES)
    q_rows, grad_rows = [_scratch(dtype, QUERIES, round_up(size, tile.width)) for size in (depth, value_depth)]
    weights, by_scores = _scratch(dtype, _KEYS, QUERIES), _scratch(dtype, _KEYS, QUERIES)
    by_queries, part = (
        _scratch(dtype, depth + 8, QUERIES),
        _scratch(dtype, _KEYS, max(q_rows.row_stride, grad_rows.row_stride)),
    )
    factors = lang.allocate(dtype, QUERIES)
    for at in range(0, QUERIES, lanes):
        factors.store(at, lang.convert(scale, lanes=lanes))
    _add_rows(by_k, None, problem.keys, depth, lanes, 0)  # type: ignore[arg-type]
    _add_rows(by_v, None, problem.keys, value_depth, lanes, 0)  # type: ignore[arg-type]

    for first in range(0, problem.queries, QUERIES):
        count = min(QUERIES, problem.queries - first)
        for source, size, columns, rows in (
            (q, depth, q_columns, q_rows),
            (grad, value_depth, grad_columns, grad_rows),
        ):
            _take(columns, source.from_row(first).flipped(), size, count, lanes)
            _take(rows, source.from_row(first), count, size, lanes)
        _clear(by_queries, depth + 8, lanes)
        visible = min(problem.keys, first + count) if problem.causal else problem.keys
        for first_key in range(0, visible, _KEYS):
            block = _Block(problem, min(_KEYS, visible - first_key), count, first - first_key)
            _multiply(block, weights, k.from_row(first_key), q_columns, "features", depth)
            _multiply(block, by_scores, v.from_row(first_key), grad_columns, "features", value_depth)
            for at in range(0, count, lanes):
                mine = min(first + at + lang.ramp(lanes), problem.queries - 1)
                log, mean = logs.start.load(mine * logs.row_stride), expected.start.load(mine * expected.row_stride)
                own_mean, taken = lang.constant(0, dtype, lanes), block.keys_for(at)
                total = own_mean
                for key in range(taken):
                    spot = key * QUERIES + at
                    weight = lang.decay(
                        _biased(problem, weights.start.load(spot, lanes) * scale, bias, first_key + key, first + at)
                        - log
                    )
                    weights.start.store(spot, weight)
                    own_mean, total = lang.fma(weight, by_scores.start.load(spot, lanes), own_mean), total + weight
                # A mean of these very terms cancels exactly where one key has all the weight.
                mean = lang.where(visible <= _KEYS, own_mean / lang.where(total == 0.0, 1.0, total), mean)
                for key in range(taken):
                    spot = key * QUERIES + at
                    centred = by_scores.start.load(spot, lanes) - mean
                    by_scores.start.store(spot, weights.start.load(spot, lanes) * centred)
            _multiply(block, by_queries, k.from_row(first_key).flipped(), by_scores, "keys", depth)
            for target, left, right, size, factor in (
                (by_k, by_scores, q_rows, depth, scale),
                (by_v, weights, grad_rows, value_depth, 1.0),
            ):
                _multiply(block, part, left, right, "queries", size)
                _add_rows(target.from_row(first_key), part, block.keys, size, lanes, factor)
        _give_transposed(by_q.from_row(first), by_queries, count, depth, factors)
