"""Matrix products and convolutions without tensor cores, and the elementwise work that follows them.

A block owns one tile of the result, and each thread keeps a few of its rows and columns in registers. The next slices
of both operands travel from memory to registers while the present ones are multiplied out of shared memory, which is
only ever touched four elements at a time. Every tiling adds in the same order, and so gives the same bits.
"""

from typing import Any, NamedTuple

from brazier import _lang as lang
from brazier._core.shapes import numel
from brazier._kernels.evaluation import Point
from brazier._kernels.gpu.contraction import operands_of, tile_of
from brazier._kernels.gpu.tiles import Matrix
from brazier._kernels.program import Product, Program, is_multiple
from brazier._lang import Expr, Pointer, Value, dot, split, unravel, unroll


class Blocking(NamedTuple):
    height: int
    width: int
    depth: int
    #: What one thread keeps. Both are multiples of 4.
    rows: int
    columns: int

    @property
    def threads(self) -> int:
        return self.height // self.rows * (self.width // self.columns)


class Slice(NamedTuple):
    """Some inner positions of an operand's lines in shared memory. It keeps the direction that is adjacent."""

    lines: int
    depth: int
    along_lines: bool
    #: Whether the operand can be read four elements at a time.
    is_aligned: bool

    @property
    def size(self) -> int:
        return self.lines * (self.depth if self.along_lines else self.depth + 4)

    def at(self, quartet: Expr, line: Expr, k: Expr) -> Expr:
        """Lines come in fours. Padding, and keeping each four apart, spreads neighbouring threads over the banks."""
        if self.along_lines:
            return k * self.lines + quartet * 4 + line
        return (line * (self.lines // 4) + quartet) * (self.depth + 4) + k


class _Feed:
    """One thread's share of the fetching of an operand."""

    def __init__(self, source: Matrix, part: Slice, first_line: Expr, threads: int) -> None:
        self._source, self._part = source, part
        count = part.lines * part.depth // 4
        #: For each four elements: where they go, their first inner position, and their lines.
        self._pieces: list[tuple[Expr, Expr, list[Expr]]] = []
        for first in range(0, count, threads):
            piece = lang.special("thread") + first if count % threads == 0 else lang.special("thread") & (count - 1)
            major, minor = split(piece, (part.lines if part.along_lines else part.depth) // 4)
            line, k = (minor * 4, major) if part.along_lines else (major, minor * 4)
            lines = [first_line + line + n for n in range(4 if part.along_lines and not part.is_aligned else 1)]
            self._pieces.append((part.at(line >> 2, line & 3, k), k, list(map(self._line_offset, lines))))

    def _line_offset(self, line: Expr) -> Expr:
        """A line past the edge repeats the first. Its results are never stored."""
        count = numel(self._source.lines)
        line = line if is_multiple(count, self._part.lines) else lang.where(line < count, line, 0)
        return dot(unravel(line, self._source.lines), self._source.line_strides)

    def _read(self, line_offset: Expr, k: Expr, lanes: int) -> Value:
        source, inner = self._source, numel(self._source.inner)
        inside = None if is_multiple(inner, self._part.depth) else k < inner
        return source.start.load(line_offset + dot(unravel(k, source.inner), source.inner_strides), lanes, inside)

    def fetch(self, first_k: Expr) -> list[Value]:
        if self._part.is_aligned:
            return [self._read(lines[0], first_k + k, 4) for _, k, lines in self._pieces]
        if self._part.along_lines:
            return [lang.pack([self._read(line, first_k + k, 1) for line in lines]) for _, k, lines in self._pieces]
        return [lang.pack([self._read(lines[0], first_k + k + n, 1) for n in range(4)]) for _, k, lines in self._pieces]

    def place(self, shared: Pointer, fetched: list[Value]) -> None:
        for (at, _, _), x in zip(self._pieces, fetched, strict=True):
            shared.store(at, x)


def _quartets(shared: Pointer, part: Slice, quartets: list[Expr], k: Expr) -> list[list[Value]]:
    """For each of four inner positions, the elements of each four lines."""
    if part.along_lines:
        return [[shared.load(part.at(each, 0, k + n), 4) for each in quartets] for n in range(4)]
    read = [[shared.load(part.at(each, line, k), 4) for line in range(4)] for each in quartets]
    return [[lang.pack([line[n] for line in lines]) for lines in read] for n in range(4)]


def _multiplied(totals: Any, lefts: list[list[Value]], rights: list[list[Value]]) -> Any:
    for left, right in zip(lefts, rights, strict=True):
        totals = [
            [lang.fma(left[row // 4][row % 4], y, total) for y, total in zip(right, line, strict=True)]
            for row, line in enumerate(totals)
        ]
    return totals


@lang.kernel
def multiply(product: Product, epilogue: Program, blocking: Blocking, parts: tuple[Slice, Slice], lanes: int) -> None:
    height, width, depth, own_rows, own_columns = blocking
    rows, steps = numel(product.rows), lang.pieces(numel(product.inner), depth)
    item, down, across = tile_of(lang.special("task"), lang.pieces(rows, height), lang.pieces(product.columns, width))
    batch, corner = unravel(item, product.batch), (down * height, across * width)
    feeds = [_Feed(*each, blocking.threads) for each in zip(operands_of(product, batch), parts, corner, strict=True)]
    shared = [lang.allocate(product.dtype, 2 * part.size) for part in parts]

    # A warp is 4 threads high and 8 wide, which reads the least.
    high, wide = height // own_rows, width // own_columns
    warp, lane = split(lang.special("thread"), 32)
    warp_row, warp_column = split(warp, wide // 8)
    row, column = warp_row * 4 + (lane >> 3), warp_column * 8 + (lane & 7)
    quartets = [row + n * high for n in unroll(own_rows // 4)], [column + n * wide for n in unroll(own_columns // 4)]

    totals = [[lang.constant(0, product.dtype, 4)] * (own_columns // 4) for _ in unroll(own_rows)]
    fetched = [feed.fetch(0) for feed in feeds]
    for step in range(steps):
        stages = [memory + (step & 1) * part.size for memory, part in zip(shared, parts, strict=True)]
        for side in (0, 1):
            feeds[side].place(stages[side], fetched[side])
        lang.barrier()
        fetched = [feed.fetch(min(step + 1, steps - 1) * depth) for feed in feeds]
        for k in unroll(0, depth, 4):
            totals = _multiplied(totals, *[_quartets(*each, k) for each in zip(stages, parts, quartets, strict=True)])

    start, last_axis = Point(epilogue).at(dict(enumerate(batch))), len(epilogue.outer) - 1
    for turn in range(own_rows):  # Rows move up through the registers, so that the epilogue is written only once.
        line = corner[0] + (row + (turn >> 2) * high) * 4 + (turn & 3)
        point = start.at(dict(enumerate(unravel(line, product.rows), len(batch))))
        for quartet, total in zip(quartets[1], totals[0], strict=True):
            for first in unroll(0, 4, lanes):
                position = corner[1] + quartet * 4 + first
                if (line < rows) & (position < product.columns):
                    here = point.across(last_axis, position, lanes)
                    result = lang.shuffle(total, total, unroll(first, first + lanes))
                    here.values.update({n: result for n, each in enumerate(epilogue.steps) if each.kind == "product"})
                    here.store(epilogue.stores)
        totals = [*totals[1:], totals[-1]]
