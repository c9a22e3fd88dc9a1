"""Tiles of a matrix in shared memory, and the products that a warp takes of them.

A warp's result is a grid of 16x8 fragments. In each, thread `4 * g + t` holds columns `2t` and `2t + 1` of rows `g`
and `g + 8`. That is the tensor cores' layout, and the plain arithmetic for other dtypes keeps to it.
"""

from typing import Any, NamedTuple

from brazier import _lang as lang
from brazier._core.shapes import Shape, numel
from brazier._lang import WARP, Expr, Pointer, Value, dot, split, unravel, unroll


class Matrix(NamedTuple):
    """Lines (rows of the left operand, or columns of the right) by inner positions. Each may have several axes."""

    start: Pointer
    lines: Shape
    line_strides: Shape
    inner: Shape
    inner_strides: Shape


class Staging(NamedTuple):
    """The shape of a tile in shared memory. It keeps the direction in which the matrix is adjacent."""

    lines: int
    depth: int
    along_lines: bool
    #: The elements in 16 bytes, and whether the matrix can be read that many at a time.
    chunk: int
    is_aligned: bool

    @property
    def pitch(self) -> int:
        """The padding puts the rows that are read together into different banks."""
        return (self.lines if self.along_lines else self.depth) + self.chunk

    @property
    def size(self) -> int:
        return self.pitch * (self.depth if self.along_lines else self.lines)

    def at(self, line: Expr, k: Expr) -> Expr:
        return k * self.pitch + line if self.along_lines else line * self.pitch + k


@lang.function
def fetch(target: Pointer, staging: Staging, source: Matrix, first_line: Expr, first_k: Expr, threads: int) -> None:
    """The block copies a tile, with zeros past the matrix's edges. It arrives with the next batch of copies."""
    step = staging.chunk if staging.is_aligned else 1
    across = (staging.lines if staging.along_lines else staging.depth) // step
    count = staging.lines * staging.depth // step

    def copy(piece: Expr) -> None:
        major, minor = split(piece, across)
        line, k = (minor * step, major) if staging.along_lines else (major, minor * step)
        inside = (first_line + line < numel(source.lines)) & (first_k + k < numel(source.inner))
        offset = dot(unravel(first_line + line, source.lines), source.line_strides)
        offset = lang.where(inside, offset + dot(unravel(first_k + k, source.inner), source.inner_strides), 0)
        if staging.is_aligned:
            lang.copy_async(target + staging.at(line, k), source.start + offset, inside)
        else:
            target.store(staging.at(line, k), source.start.load(offset, mask=inside))

    if staging.is_aligned and count % threads == 0:
        for turn in unroll(count // threads):
            copy(lang.special("thread") + turn * threads)
    else:
        for piece in range(lang.special("thread"), count, threads):
            copy(piece)


def lane() -> Value:
    return lang.special("thread") & (WARP - 1)


@lang.function
def arrive_for_warp(gate: Pointer) -> None:
    if lane() == 0:
        lang.arrive(gate)


def left_fragment(tile: Pointer, staging: Staging, line: Expr, k: Expr) -> Value:
    """16 lines by 16 inner positions, as the left operand of the tensor cores."""
    row, low, high = lane() & 7, lane() & 8, (lane() & 16) >> 1
    place = staging.at(line + low, k + high + row) if staging.along_lines else staging.at(line + low + row, k + high)
    return lang.load_matrices(tile + place, transposed=staging.along_lines)


def right_fragments(tile: Pointer, staging: Staging, line: Expr, k: Expr) -> list[list[Value]]:
    """16 lines by 16 inner positions, as two right operands."""
    row, low, high = lane() & 7, lane() & 8, (lane() & 16) >> 1
    place = staging.at(line + high, k + low + row) if staging.along_lines else staging.at(line + high + row, k + low)
    both = lang.load_matrices(tile + place, transposed=staging.along_lines)
    return [[both[0], both[1]], [both[2], both[3]]]


#: A tile, its staging, and the first of its lines that this warp takes.
Part = tuple[Pointer, Staging, Expr]


def on_tensor_cores(totals: list[list[Value]], left: Part, right: Part) -> list[list[Value]]:
    (a, a_staging, row), (b, b_staging, column) = left, right
    for k in range(0, a_staging.depth, 16):
        rows = [left_fragment(a, a_staging, row + 16 * m, k) for m in range(len(totals))]
        columns = [x for n in range(0, len(totals[0]), 2) for x in right_fragments(b, b_staging, column + 8 * n, k)]
        totals = [
            [lang.multiply_matrices(x, y, total, a.dtype) for y, total in zip(columns, line, strict=True)]
            for x, line in zip(rows, totals, strict=True)
        ]
    return totals


@lang.function
def by_arithmetic(totals: Any, left: Part, right: Part) -> Any:
    (a, a_staging, row), (b, b_staging, column) = left, right
    row, column = row + (lane() >> 2), column + (lane() & 3) * 2
    for k in range(a_staging.depth):
        rows = [[a[a_staging.at(row + 16 * m + r, k)] for r in (0, 8)] for m in unroll(len(totals))]
        columns = [[b[b_staging.at(column + 8 * n + c, k)] for c in (0, 1)] for n in unroll(len(totals[0]))]
        totals = [
            [
                lang.fma(lang.pack([x[0], x[0], x[1], x[1]]), lang.pack(y + y), totals[m][n])
                for n, y in enumerate(columns)
            ]
            for m, x in enumerate(rows)
        ]
    return totals


def spill(target: Pointer, pitch: int, totals: list[list[Value]], row: Expr, column: Expr) -> None:
    """Writes a warp's fragments to a row-major matrix, from a given corner."""
    corner = target + ((row + (lane() >> 2)) * pitch + column + (lane() & 3) * 2)
    for m, line in enumerate(totals):
        for n, total in enumerate(line):
            for half in (0, 1):
                corner.store((16 * m + 8 * half) * pitch + 8 * n, lang.shuffle(total, total, (2 * half, 2 * half + 1)))
