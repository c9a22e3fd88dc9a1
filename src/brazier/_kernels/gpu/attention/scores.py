"""What a warp does with its scores, in whichever kernel: masks, the running softmax, and storing the result."""

import functools
import math
import operator
from typing import Any, Literal, NamedTuple

from brazier import _lang as lang
from brazier._core import dtypes
from brazier._core.shapes import Shape
from brazier._kernels.gpu import tiles
from brazier._kernels.launch import Strided
from brazier._kernels.program import is_multiple
from brazier._lang import Expr, Pointer, Value, unroll

INFINITY = float("inf")
_LOG2_E = 1 / math.log(2)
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
    #: How it multiplies.
    units: Literal["arithmetic", "warps", "warpgroups"]
    #: The blocks that should share a processor, or 0.
    resident: int = 0
    #: The warps that come before those, and only fetch.
    fetchers: int = 0


class Operand(NamedTuple):
    """(batch, lines, depth)."""

    place: Strided
    depth: int
    is_aligned: bool
    #: For warpgroups.
    mapped: Any = None


def warp_line(problem: Problem) -> Value:
    return ((lang.special("thread") >> 5) - problem.fetchers) * (problem.owned // problem.warps)


def zeros(problem: Problem, columns: int) -> Fragments:
    return [[lang.constant(0, dtypes.float32, 4)] * (columns // 8) for _ in range(problem.owned // problem.warps // 16)]


def rows_of(problem: Problem, first: Expr, m: int) -> Value:
    """The line of each element that this thread has in the fragments of row `m`."""
    return first + warp_line(problem) + (tiles.lane() >> 2) + 16 * m + (lang.ramp(4) >> 1) * 8


def columns_of(first: Expr, n: int) -> Value:
    return first + (tiles.lane() & 3) * 2 + 8 * n + (lang.ramp(4) & 1)


def _along_rows(x: Value, combine: Any) -> Value:
    """Combines what the four threads of each row hold."""
    pair = combine(lang.shuffle(x, x, (0, 2)), lang.shuffle(x, x, (1, 3)))
    for distance in (1, 2):
        pair = combine(pair, lang.exchange(pair, distance))
    return lang.shuffle(pair, pair, (0, 0, 1, 1))


def unpacked(total: Value) -> Fragments:
    """The result of a warpgroup's product, as the one row of fragments that each warp has."""
    return [[lang.shuffle(total, total, range(first, first + 4)) for first in range(0, total.lanes, 4)]]


def packed(totals: Fragments) -> Value:
    return lang.pack([x[lane] for x in totals[0] for lane in range(4)])


def as_lefts(weights: list[Value], dtype: Any) -> list[Value]:
    """Two fragments of a result are laid out as one left operand is."""
    pairs = zip(weights[::2], weights[1::2], strict=True)
    return [lang.shuffle(a, b, range(8)).to(dtype).bitcast(dtypes.uint32) for a, b in pairs]


def line_of(x: Strided, batch: list[Expr]) -> Pointer:
    return x.buffer + x.offset + lang.dot(batch, x.strides[: len(batch)])


@lang.function
def scores_of(
    problem: Problem, dots: Any, scale: Any, mask: Any, batch: list[Expr], first: Expr, other: Expr, owns_keys: bool
) -> Any:
    """Times `unit` and any `scale`, biased, and minus infinity for a key that is hidden or past the end."""

    def each(change: Any, fragments: Any) -> Any:
        pairs = [
            [(rows_of(problem, first, m), columns_of(other, n)) for n in unroll(len(line))]
            for m, line in enumerate(dots)
        ]
        return [
            [change(x, *(pair[::-1] if owns_keys else pair)) for x, pair in zip(*lines, strict=True)]
            for lines in zip(fragments, pairs, strict=True)
        ]

    def biased(x: Value, query: Value, key: Value) -> Value:
        inside = (query < problem.queries) & (key < problem.keys)
        bias = line_of(mask, batch).load(query * mask.strides[-2] + key * mask.strides[-1], mask=inside)
        return x + bias

    def hidden(x: Value, query: Value, key: Value) -> Value:
        return lang.where((key >= problem.keys) | ((key > query) & problem.causal), -INFINITY, x)

    scores = dots if scale is None else [[x * (scale * unit(mask)) for x in line] for line in dots]
    if mask is not None:
        scores = each(biased, scores)
    first_query, keys_end = (other, first + problem.owned) if owns_keys else (first, other + problem.streamed)
    may_hide = problem.causal or not is_multiple(problem.keys, problem.owned if owns_keys else problem.streamed)
    if may_hide and keys_end > (min(problem.keys, first_query + 1) if problem.causal else problem.keys):
        scores = each(hidden, scores)
    return scores


def unit(mask: Any) -> float:
    """Scores are multiplied by this, ready for `exp2`. Masked ones are not, as the lowest float would overflow."""
    return _LOG2_E if mask is None else 1.0


def weight(difference: Value, mask: Any) -> Value:
    return lang.intrinsic("fast_exp2", difference if mask is None else difference * _LOG2_E)


def unstarted() -> list[Value]:
    """The state of a running softmax: each row's peak score, and this thread's part of the sum of its weights."""
    return [lang.constant(-INFINITY, dtypes.float32, 4), lang.constant(0, dtypes.float32, 4)]


def greatest(scores: list[Value]) -> Value:
    """Of each row."""
    larger = functools.partial(lang.intrinsic, "fmax")
    return _along_rows(functools.reduce(larger, scores), larger)


def shift_for(peak: Value) -> Value:
    """What is taken from a row's scores before they become weights."""
    return lang.where(peak == -INFINITY, 0.0, peak)


def finish(
    problem: Problem, out: Operand, logs: Strided, mask: Any, batch: list[Expr], first: Expr, states: Any, mixed: Any
) -> None:
    """Stores the weighted sums over their total weights, and the logarithms of those for the backward pass."""
    means = []
    for m, (peak, part) in enumerate(states):
        total, rows = _along_rows(part, operator.add), rows_of(problem, first, m)
        factor = lang.where(total == 0.0, 0.0, 1.0 / total)
        means.append([x * factor for x in mixed[m]])
        log = lang.where(total == 0.0, INFINITY, lang.fma(peak, 1 / unit(mask), lang.log(total)))
        line_of(logs, batch).store(rows, log, (rows < problem.queries) & (columns_of(0, 0) == 0))
    give(problem, out, batch, first, problem.queries, means)


def give(problem: Problem, out: Operand, batch: list[Expr], first: Expr, count: Expr, totals: Fragments) -> None:
    start, pitch = line_of(out.place, batch), out.place.strides[-2]
    # So many fragments go in whole pieces. Only tensor cores are so fast that the stores matter.
    whole = out.depth // 32 * 4 if problem.units != "arithmetic" and out.is_aligned else 0
    for m, line in enumerate(totals):
        rows = rows_of(problem, first, m)
        for at in (0, 2):
            row, is_inside = start + rows[at] * pitch, rows[at] < count
            pairs = [lang.shuffle(total, total, (at, at + 1)) for total in line]
            for n in range(0, whole, 4):
                (row + (tiles.lane() & 3) * 8).store(8 * n, _piece(pairs[n : n + 4], start.dtype), is_inside)
            for n, pair in list(enumerate(pairs))[whole:]:
                column = columns_of(0, n)[0] + (lang.ramp(2) if out.depth % 2 else 0)
                row.store(column, pair, is_inside & (column < out.depth))


def _piece(pairs: list[Value], dtype: Any) -> Value:
    """The four threads of a row transpose their pairs of four fragments, so that each has 16 adjacent bytes."""
    words = [pair.to(dtype).bitcast(dtypes.uint32) for pair in pairs]
    for distance in (1, 2):
        is_upper = (tiles.lane() & distance) != 0
        for low in (0, 3 - distance):
            a, b = words[low], words[low + distance]
            other = lang.exchange(lang.where(is_upper, a, b), distance)
            words[low], words[low + distance] = lang.where(is_upper, other, a), lang.where(is_upper, b, other)
    return lang.pack(words).bitcast(dtype)
