"""Products with a quantized weight, which is decoded in registers and never stored."""

import math
from typing import Any, NamedTuple

from brazier import _lang as lang
from brazier._core import dtypes
from brazier._core.sizes import ceil_div, round_up
from brazier._kernels.cpu.tiles import Tile, transposed
from brazier._kernels.launch import Strided
from brazier._lang import Expr, Pointer, Value, first_lanes, split, unroll
from brazier._ops.quantized import UNPACK, QuantValue

#: The rows of the weight that are decoded together, and share each load of the input.
TOGETHER = 4
#: With more rows of input than this, it pays to decode a panel once and multiply tiles.
FEW_ROWS = 4


class Codes(NamedTuple):
    """A matrix of words, with a row of scales for each of its rows."""

    words: Strided
    scales: Strided
    value: QuantValue
    #: The words in a row, and those that share a scale.
    length: int
    block: int

    def row(self, n: Expr) -> tuple[Pointer, Pointer]:
        words, scales = (x.buffer + x.offset + n * x.strides[0] for x in (self.words, self.scales))
        return words, scales


def fields_per_cell(value: QuantValue) -> int:
    """A cell is what one lane loads: a byte, which the load itself widens, or else a word of several fields."""
    return 1 if value.bits == 8 else value.per_word


class _Cells(NamedTuple):
    """A row of the weight, counted in cells."""

    value: QuantValue
    fields: int
    length: int
    block: int
    lanes: int

    @property
    def is_offset(self) -> bool:
        """Whether `field` masks an integer where it lies, which is quicker than two shifts, but changes its value."""
        return self.fields > 1 and self.value.fields is None

    @property
    def vectors(self) -> int:
        """The vectors of factors that meet one vector of cells."""
        return self.fields + self.is_offset

    def field(self, cells: Value, n: int) -> Value:
        bits = self.value.bits
        if self.value.fields is not None:
            return UNPACK.lower(cells.to(dtypes.int32), n, self.value)
        if self.is_offset:
            signs = sum(1 << (each + 1) * bits - 1 for each in range(self.fields - 1))
            cells = (cells ^ signs) & (-1 if n == self.fields - 1 else (1 << bits) - 1) << n * bits
        return cells.to(dtypes.float32)

    def scale(self, scales: Pointer, first: Expr) -> Value:
        """That of each lane, where a block holds whole vectors or a vector whole blocks."""
        if self.block >= min(self.lanes, self.length):
            return scales[split(first, self.block)[0]]
        some = scales.load(split(first, self.block)[0], self.lanes // self.block)
        return lang.shuffle(some, some, [lane // self.block for lane in range(self.lanes)])


@lang.function
def _prepare(factors: Pointer, line: Pointer, step: Expr, row: _Cells) -> None:
    """Writes a row of the input, over the place values that `_Cells.field` leaves in, and what undoes its offsets."""
    lanes, bits = row.lanes, row.value.bits * row.is_offset
    for at in range(0, row.length, lanes):
        mask = first_lanes(row.length - at, lanes) if row.length % lanes else None
        fields = [line.load(n * step + at, lanes, mask) for n in unroll(row.fields)]
        for n in unroll(row.fields):
            factors.store(at * row.vectors + n * lanes, fields[n] * 0.5 ** (n * bits))
        if row.is_offset:
            factors.store(at * row.vectors + row.fields * lanes, sum(fields[1:-1], fields[0]) * -(1 << bits - 1))


@lang.function
def _widen(target: Pointer, source: Pointer, count: int, lanes: int) -> None:
    whole = count // lanes * lanes
    for at in range(0, whole, lanes):
        target.store(at, source.load(at, lanes))
    if whole < count:
        target.store(whole, source.load(whole, lanes, first_lanes(count - whole, lanes)))


def _advance(
    row: _Cells, totals: list[Value], lines: list[tuple[Pointer, Pointer]], factors: Pointer, first: Expr, count: int
) -> list[Value]:
    """Adds `count` cells of each line, which are one vector or else share a scale."""
    lanes = row.lanes
    sums: list[Any] = [None] * len(lines)
    for at in range(0, count, lanes):
        cells = [each.load(first + at, lanes, first_lanes(count - at, lanes)) for each, _ in lines]
        here = factors + (first + at) * row.vectors
        if row.is_offset:
            sums = [here.load(row.fields * lanes, lanes)] * len(lines)
        for n in range(row.fields):
            factor, numbers = here.load(n * lanes, lanes), [row.field(each, n) for each in cells]
            sums = [a * factor if b is None else lang.fma(a, factor, b) for a, b in zip(numbers, sums, strict=True)]
    scales = [row.scale(each, first) for _, each in lines]
    return [lang.fma(*three) for three in zip(sums, scales, totals, strict=True)]


@lang.kernel
def decoding_product(
    codes: Codes, x: Strided, out: Strided, rows: Expr, columns: Expr, lanes: int, per_task: Expr
) -> None:
    """For a few rows of `x`, which is (rows, fields, cells): a vector of cells meets one vector for each field."""
    fields, first = fields_per_cell(codes.value), lang.special("task") * per_task
    per_word = codes.value.per_word // fields
    row = _Cells(codes.value, fields, codes.length * per_word, codes.block * per_word, lanes)
    step = lanes if fields > 1 else max(lanes, math.gcd(row.block, 8 * lanes))
    whole, blocks = row.length // step * step, ceil_div(row.length, row.block)
    pitch, cell = round_up(row.length, lanes) * row.vectors, dtypes.int32 if fields > 1 else dtypes.int8
    factors = lang.allocate(dtypes.float32, FEW_ROWS * pitch)
    scales = [lang.allocate(dtypes.float32, round_up(blocks, lanes)) for _ in unroll(TOGETHER)]
    for n in range(rows):
        _prepare(factors + n * pitch, x.buffer + x.offset + n * x.strides[0], x.strides[1], row)
    for column in range(first, min(first + per_task, columns), TOGETHER):
        places = [min(column + n, columns - 1) for n in unroll(TOGETHER)]
        stored = [codes.row(place) for place in places]
        lines = [(words.reinterpret(cell), scales[n]) for n, (words, _) in enumerate(stored)]
        for n in unroll(TOGETHER):
            _widen(scales[n], stored[n][1], blocks, lanes)
        coming = (stored[0][0] + 2 * TOGETHER * codes.words.strides[0]).reinterpret(cell)
        for n in range(rows):
            totals = [lang.constant(0, dtypes.float32, lanes)] * TOGETHER
            for at in range(0, whole, step):
                for ahead in unroll(0, TOGETHER * step, 64 // cell.itemsize):
                    coming.prefetch(at * TOGETHER + ahead)
                totals = _advance(row, totals, lines, factors + n * pitch, at, step)
            if whole < row.length:
                totals = _advance(row, totals, lines, factors + n * pitch, whole, row.length - whole)
            for place, total in zip(places, totals, strict=True):
                out.buffer[out.offset + n * out.strides[0] + place] = lang.fold_lanes(total, lambda a, b: a + b)


@lang.function
def decode_panel(
    target: Pointer, tile: Tile, codes: Codes, corner: tuple[Expr, Expr], sizes: tuple[Expr, Expr]
) -> None:
    """`tiles.pack`, for a weight whose panel starts at (inner position, column)."""
    count, side = codes.value.per_word, min(tile.lanes, 8)
    first, length = split(corner[0], count)[0], lang.pieces(sizes[0], count)
    turned = lang.allocate(dtypes.int32, side * side)
    for n in range(0, tile.width, side):
        lines = [codes.row(corner[1] + min(n + lane, sizes[1] - 1)) for lane in unroll(side)]
        for at in range(0, length, side):
            mask = first_lanes(length - at, side)
            for lane, words in enumerate(transposed([each.load(first + at, side, mask) for each, _ in lines])):
                turned.store(lane * side, words)
            for word in range(at, min(at + side, length)):
                block, words = split(first + word, codes.block)[0], turned.load((word - at) * side, side)
                scale = lang.pack([each[block] for _, each in lines]).to(dtypes.float32)
                for field in unroll(count):
                    target.store(
                        (word * count + field) * tile.width + n, UNPACK.lower(words, field, codes.value) * scale
                    )
