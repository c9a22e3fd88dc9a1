"""The register tile that matrix products and attention share, and the packing that feeds it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from brazier import _lang as lang
from brazier._kernels.cpu.pairs import add_products
from brazier._lang import Expr, Pointer, Value, first_lanes, is_static, unroll

#: The float32 elements in a cache line.
LINE = 16


class Tile(NamedTuple):
    """`rows` by `vectors` accumulators of `lanes` lanes each."""

    rows: int
    vectors: int
    lanes: int
    #: Whether each lane of an operand holds two bfloat16s.
    has_pairs: bool = False

    @property
    def width(self) -> int:
        return self.vectors * self.lanes

    def zeros(self, dtype: Any) -> list[list[Value]]:
        return [[lang.constant(0, dtype, self.lanes)] * self.vectors for _ in range(self.rows)]


@lang.function
def accumulate(
    tile: Tile, totals: Any, a: Sequence[Pointer], a_step: Expr, b: Pointer, b_step: Expr, depth: Expr
) -> Any:
    """Adds `depth` outer products to the totals: an element from each row of `a`, times a run of `b`."""
    multiply = add_products if tile.has_pairs else lang.fma

    def advance(running: Any, k: Expr) -> Any:
        right = [(b + k * b_step).load(v * tile.lanes, tile.lanes) for v in unroll(tile.vectors)]
        result = []
        for row in unroll(tile.rows):
            left = a[row][k * a_step]
            result.append([multiply(left, right[v], running[row][v]) for v in unroll(tile.vectors)])
        return result

    pairs = lang.split(depth, 2)[0] * 2
    for k in range(0, pairs, 2):
        totals = advance(advance(totals, k), k + 1)
    for k in range(pairs, depth):
        totals = advance(totals, k)
    return totals


def transposed(vectors: Sequence[Value]) -> list[Value]:
    """A square block's columns. Each round swaps the off-diagonal blocks of one size."""
    rows, count = list(vectors), len(vectors)
    gap = count // 2
    while gap:
        low = [lane if not lane & gap else count + lane - gap for lane in range(count)]
        high = [lane + gap for lane in low]
        for row in range(count):
            if not row & gap:
                a, b = rows[row], rows[row + gap]
                rows[row], rows[row + gap] = lang.shuffle(a, b, low), lang.shuffle(a, b, high)
        gap //= 2
    return rows


@lang.function
def pack(
    target: Pointer,
    step: Expr,
    width: Expr,
    lanes: int,
    source: Pointer,
    strides: tuple[Expr, Expr],
    sizes: tuple[Expr, Expr],
) -> None:
    """`target[k * step + n] = source[k, n]` for n below `width`, a multiple of `lanes`. Past `sizes` is filler."""
    (k_stride, n_stride), (depth, count) = strides, sizes
    if is_static(n_stride, 1):
        whole = lang.split(count, lanes)[0] * lanes
        for k in range(depth):
            for n in range(0, whole, lanes):
                target.store(k * step + n, source.load(k * k_stride + n, lanes))
            for n in range(whole, width, lanes):
                target.store(k * step + n, source.load(k * k_stride + n, lanes, first_lanes(count - n, lanes)))
    else:
        side = min(lanes, 8)
        for n in range(0, width, side):
            lines = [source + min(n + lane, count - 1) * n_stride for lane in unroll(side)]
            blocked = lang.split(depth, side)[0] * side if is_static(k_stride, 1) else 0
            for k in range(0, blocked, side):
                block = transposed([line.load(k, side).to(source.dtype.widened) for line in lines])
                for lane, column in enumerate(block):
                    target.store((k + lane) * step + n, column)
            for k in range(blocked, depth):
                target.store(k * step + n, lang.pack([line[k * k_stride].to(source.dtype.widened) for line in lines]))
