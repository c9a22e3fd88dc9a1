"""Products with a quantized weight, which is decoded in registers and never stored."""

from typing import NamedTuple

from brazier import _lang as lang
from brazier._core import dtypes
from brazier._kernels.cpu.tiles import Tile, transposed
from brazier._kernels.launch import Strided
from brazier._lang import Expr, Pointer, Value, first_lanes, split, unroll
from brazier._ops.quantized import UNPACK, QuantValue

#: The rows of the weight that are decoded together, and share each load of the input.
TOGETHER = 4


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


def _scales_of(codes: Codes, scales: Pointer, first: Expr, lanes: int, count: int) -> Value:
    """The scale of each of `count` words, where a block holds whole vectors or a vector whole blocks."""
    if codes.block >= min(lanes, codes.length):
        return scales[split(first, codes.block)[0]].to(dtypes.float32)
    blocks = lanes // codes.block
    some = scales.load(split(first, codes.block)[0], blocks, first_lanes(-(-count // codes.block), blocks))
    some = some.to(dtypes.float32)
    return lang.shuffle(some, some, [lane // codes.block for lane in range(lanes)])


@lang.kernel
def decoding_product(
    codes: Codes, x: Strided, out: Strided, rows: Expr, columns: Expr, lanes: int, per_task: Expr
) -> None:
    """For a few rows of `x`, which is (rows, fields, words): a vector of words meets one vector for each field."""
    whole, first = codes.length // lanes * lanes, lang.special("task") * per_task

    def advance(totals: list[Value], lines: list[tuple[Pointer, Pointer]], line: Pointer, at: Expr, count: int) -> list:  # type: ignore[type-arg]
        mask = first_lanes(count, lanes)
        words, sums = [each.load(at, lanes, mask) for each, _ in lines], []
        for field in unroll(codes.value.per_word):
            factor = line.load(field * x.strides[1] + at, lanes, mask)
            numbers = [UNPACK.lower(each, field, codes.value) for each in words]
            sums = [lang.fma(each, factor, sums[n]) if field else each * factor for n, each in enumerate(numbers)]
        scales = [_scales_of(codes, each, at, lanes, count) for _, each in lines]
        return [lang.fma(*three) for three in zip(sums, scales, totals, strict=True)]

    for column in range(first, min(first + per_task, columns), TOGETHER):
        places = [min(column + n, columns - 1) for n in unroll(TOGETHER)]
        lines = [codes.row(place) for place in places]
        for row in range(rows):
            line = x.buffer + x.offset + row * x.strides[0]
            totals = [lang.constant(0, dtypes.float32, lanes)] * TOGETHER
            for at in range(0, whole, lanes):
                for ahead in unroll(TOGETHER * lanes // 16):
                    lines[0][0].prefetch((2 * codes.words.strides[0] + at) * TOGETHER + 16 * ahead)
                totals = advance(totals, lines, line, at, lanes)
            if whole < codes.length:
                totals = advance(totals, lines, line, whole, codes.length - whole)
            for place, total in zip(places, totals, strict=True):
                out.buffer[out.offset + row * out.strides[0] + place] = lang.fold_lanes(total, lambda a, b: a + b)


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
