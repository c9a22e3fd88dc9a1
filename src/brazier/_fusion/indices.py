"""Positions as weighted sums of loop axes.

An axis can be redefined in terms of others. A reshape that divides an index splits an axis in two, so that the index
stays a sum and needs no division. To join two loops, the axes of one are defined as those of the other.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from brazier._core.shapes import Shape, dense_strides
from brazier._core.sizes import Extent, current, exact_quotient


class Axis:
    __slots__ = ("definition", "size")

    def __init__(self, size: Extent) -> None:
        self.size = size
        self.definition: Index | None = None

    def split(self, inner: Extent) -> bool:
        """Redefines the axis as an outer one and an inner one of the given size, if that divides it."""
        outer = exact_quotient(self.size, inner)
        if outer is None or outer == 1 or inner == 1:
            return False
        self.definition = Index({Axis(outer): inner, Axis(inner): 1})
        return True


class Term:
    """A value in a loop's body: a `Step` whose arguments are still terms and indices."""

    __slots__ = ("args", "attr", "dtype", "kind")

    def __init__(self, kind: str, dtype: Any, args: Sequence[Any] = (), attr: Any = None) -> None:
        self.kind = kind
        self.dtype = dtype
        self.args = args
        self.attr = attr


class Index:
    """A constant plus multiples of axes, and of terms where no sum of axes will do."""

    __slots__ = ("_parts", "constant")

    def __init__(self, parts: dict[Any, Extent], constant: Extent = 0) -> None:
        self._parts = parts
        self.constant = constant

    def parts(self) -> dict[Any, Extent]:
        """The coefficients, with each axis that has a definition replaced by it."""
        if not any(type(part) is Axis and part.definition for part in self._parts):
            return self._parts
        pieces = [
            part.definition if type(part) is Axis and part.definition else Index({part: 1}) for part in self._parts
        ]
        return weighted([Index(piece.parts()) for piece in pieces], self._parts.values())._parts

    def equals(self, other: Index) -> bool:
        return self.constant == other.constant and self.parts() == other.parts()


ZERO = Index({})


def weighted(indices: Iterable[Index], weights: Iterable[Extent], constant: Extent = 0) -> Index:
    parts: dict[Any, Extent] = {}
    for index, weight in zip(indices, weights, strict=True):
        constant = constant + index.constant * weight
        for part, coefficient in index._parts.items():
            parts[part] = parts.get(part, 0) + coefficient * weight
    return Index({part: coefficient for part, coefficient in parts.items() if coefficient != 0}, constant)


def fresh_axes(shape: Shape) -> list[Index]:
    """An index for each dimension."""
    return [ZERO if size == 1 else Index({Axis(size): 1}) for size in shape]


def leaves(indices: Iterable[Index]) -> list[Axis]:
    """The axes that some fresh axes now consist of, outermost first."""
    return [axis for index in indices for axis in index.parts()]


def flat(axes: Sequence[Axis]) -> Index:
    """The row-major position along several axes."""
    return Index(dict(zip(axes, dense_strides(tuple(axis.size for axis in axes)), strict=True)))


def divide(index: Index, size: Extent) -> tuple[Index, Index]:
    """`divmod(index, size)`, for an index that is not negative wherever it is used."""
    whole: dict[Any, Extent] = {}
    rest: dict[Any, Extent] = {}
    for part, coefficient in index.parts().items():
        if (times := exact_quotient(coefficient, size)) is not None:
            whole[part] = times
        elif type(part) is Axis and coefficient > 0 and part.split(exact_quotient(size, coefficient) or 1):
            return divide(index, size)
        else:
            rest[part] = coefficient
    if all(type(part) is Axis for part in rest):
        carried, start = index.constant // size, index.constant % size
        reaches = [coefficient * (axis.size - 1) for axis, coefficient in rest.items()]
        if start + sum(r for r in reaches if r < 0) >= 0 and start + sum(r for r in reaches if r > 0) < size:
            return Index(whole, carried), Index(rest, start)
    quotient, remainder = (Index({Term(kind, None, [index], size): 1}) for kind in ("quotient", "remainder"))
    return quotient, remainder


def before_reshape(indices: Sequence[Index], shape: Shape, source: Shape) -> list[Index]:
    """The position in a tensor of shape `source` that its reshape to `shape` shows at `indices`."""
    given = [(index, size) for index, size in zip(indices, shape, strict=True) if size != 1]
    wanted = [dim for dim, size in enumerate(source) if size != 1]
    result = [ZERO] * len(source)
    while wanted and given:
        # The fewest trailing dimensions of each shape that have the same number of elements.
        (position, span), dims = given.pop(), [wanted.pop()]
        covered = source[dims[0]]
        while span != covered and (given or wanted):
            if given and (current(span) <= current(covered) or not wanted):
                index, size = given.pop()
                position, span = weighted([index, position], [span, 1]), span * size
            else:
                dims.append(wanted.pop())
                covered = covered * source[dims[-1]]
        for dim in dims[:-1]:
            position, result[dim] = divide(position, source[dim])
        result[dims[-1]] = position
    return result


def unify(index: Index, wanted: Index, free: Sequence[Index], bound: list[Axis], others: Sequence[Index]) -> bool:
    """Makes `index` equal `wanted`, by defining axes of `free` as axes of `others` that they do not use yet.

    Each axis that it defines is added to `bound`, so that the caller can undo it.
    """
    if index.constant != wanted.constant:
        return False
    while True:
        mine, theirs = index.parts(), wanted.parts()
        left = [(part, step) for part, step in mine.items() if theirs.get(part) != step]
        right = [(part, step) for part, step in theirs.items() if mine.get(part) != step]
        if not left or not right:
            return not left and not right
        (axis, step), (other, other_step) = (
            min(side, key=lambda item: abs(current(item[1]))) for side in (left, right)
        )
        own, foreign = leaves(free), leaves(others)
        if step != other_step or axis not in own or axis in foreign or other in own or other not in foreign:
            return False
        if axis.size == other.size:
            axis.definition = Index({other: 1})
            bound.append(axis)
        elif not (axis.split(other.size) or other.split(axis.size)):
            return False
