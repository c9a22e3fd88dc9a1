"""Arithmetic on indices and sizes, which are never negative and so divide without a sign fix-up."""

from collections.abc import Sequence

from brazier._core import dtypes
from brazier._lang.values import Expr, Value, binary, is_static, ramp, unify


def _unsigned(x: Value) -> Value:
    return x.bitcast(dtypes.integer(x.dtype.bits, signed=False))


def split(index: Expr, size: Expr) -> tuple[Expr, Expr]:
    """`divmod(index, size)`."""
    if is_static(size, 1):
        return index, 0
    if is_static(index) and is_static(size):
        return divmod(index, size)
    a, b = unify(index, size)
    quotient = binary("div", _unsigned(a), _unsigned(b)).bitcast(a.dtype)
    return quotient, a - quotient * b


def pieces(size: Expr, piece: Expr) -> Expr:
    """How many pieces cover `size`."""
    return split(size + (piece - 1), piece)[0]


def unravel(index: Expr, sizes: Sequence[Expr]) -> list[Expr]:
    """The coordinates of a row-major position."""
    coordinates = []
    for size in reversed(sizes[1:]):
        index, coordinate = split(index, size)
        coordinates.append(coordinate)
    return [index, *reversed(coordinates)] if sizes else []


def dot(coordinates: Sequence[Expr], strides: Sequence[Expr]) -> Expr:
    """The offset of an element."""
    pairs = zip(coordinates, strides, strict=True)
    return sum(a * b for a, b in pairs if not (is_static(a, 0) or is_static(b, 0)))


def within(index: Expr, size: Expr) -> Expr:
    """`0 <= index < size`, in one comparison."""
    if is_static(index) and is_static(size):
        return 0 <= index < size
    a, b = unify(index, size)
    return _unsigned(a) < _unsigned(b)


def first_lanes(count: Expr, lanes: int) -> Value | None:
    """The mask of the first `count` lanes, or None if that is known to be all of them."""
    if is_static(count) and count >= lanes:
        return None
    if not is_static(count):
        count = binary("min", count, lanes).to(dtypes.int32)
    return ramp(lanes, dtypes.int32) < count


def both(a: Value | None, b: Value | None) -> Value | None:
    """The lanes that two optional masks leave on."""
    return b if a is None else a if b is None else a & b
