"""Sizes that change between runs of one trace.

The planner is ordinary integer code. To plan for many sizes at once, it runs on `Varying` integers, each of which
carries its value in every run seen so far. Arithmetic is logged as a formula, and every decision that the plan
relies on is logged as a guard. There is no algebra: two sizes are the same if they always have been, and a guard
says so. Task counts and offsets are the exception. They are rounded, so they agree by chance for a while, and a guard
on that would only bring a new plan later.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

#: An `int` or a `Varying`. Code that handles sizes is written as if for `int`.
Extent: TypeAlias = Any

_ARITHMETIC: dict[str, Callable[[int, int], int]] = {
    "{} + {}": operator.add,
    "{} - {}": operator.sub,
    "{} * {}": operator.mul,
    # An earlier run may not have taken the branch that the planner is in, so its divisor may be zero.
    "{} // {}": lambda a, b: a // b if b else 0,
    "{} % {}": lambda a, b: a % b if b else 0,
    "min({}, {})": min,
    "max({}, {})": max,
}


class Formulas:
    """The log of one planning run, which compiles to a function from a trace's sizes to the plan's."""

    def __init__(self, runs: Sequence[Sequence[int]]) -> None:
        self._lines: dict[str, None] = {}
        self._by_formula: dict[str, Extent] = {}
        self._by_history: dict[tuple[int, ...], Varying] = {}
        self._fixed: dict[int, int] = {}
        #: Once the shapes are settled: the sizes that are rounded, or are computed from one that is.
        self.rounded: set[Extent] | None = None
        #: The trace's sizes: `Varying` wherever `runs` disagree. The last run is the one being planned.
        self.sizes: list[Extent] = []
        for position, history in enumerate(zip(*runs, strict=True)):
            if len(set(history)) == 1:
                self._fixed[position] = history[0]
                self.sizes.append(history[0])
            else:
                self.sizes.append(self.define(f"sizes[{position}]", history, identify=True))

    def define(self, formula: str, history: tuple[int, ...], *, identify: bool) -> Extent:
        """Names a formula. With `identify`, it becomes any constant or earlier size with the same history."""
        if formula not in self._by_formula:
            twin = history[0] if len(set(history)) == 1 else self._by_history.get(history)
            if identify and twin is not None:
                self.guard(f"{formula} == {twin}")
            else:
                twin = Varying(f"n{len(self._by_formula)}", history, self)
                self._lines[f"{twin} = {formula}"] = None
                if identify or self.rounded is None:
                    self._by_history.setdefault(history, twin)
                else:
                    self.rounded.add(twin)
            self._by_formula[formula] = twin
        return self._by_formula[formula]

    def guard(self, condition: str) -> None:
        """Makes the plan valid only for sizes that meet `condition`."""
        self._lines[f"if not ({condition}): return None"] = None

    def evaluator(self, results: Sequence[Extent]) -> Callable[[Sequence[int]], tuple[int, ...] | None]:
        """A function that gives `results` for other sizes, or None if a guard fails."""
        pick = operator.itemgetter(*self._fixed) if self._fixed else lambda _: None
        body = ["if pick(sizes) != fixed: return None", *self._lines, f"return ({''.join(f'{n}, ' for n in results)})"]
        scope: dict[str, Any] = {"pick": pick, "fixed": pick(self._fixed)}
        exec("def evaluate(sizes):\n    " + "\n    ".join(body), scope)  # The text holds only integers and our names.
        return scope["evaluate"]


class Varying:
    """An integer that differs between runs.

    `==` is true only of sizes that are always equal, and so suits any shortcut that is safe to miss. Order
    comparisons and conversion to `int` answer for the current run and leave a guard.
    """

    __slots__ = ("formulas", "history", "name")

    def __init__(self, name: str, history: tuple[int, ...], formulas: Formulas) -> None:
        self.name = name
        self.history = history
        self.formulas = formulas

    def __repr__(self) -> str:
        return self.name

    def __add__(self, other: Extent) -> Extent:
        return self if other == 0 else _combine("{} + {}", self, other, identify=True)

    def __sub__(self, other: Extent) -> Extent:
        return self if other == 0 else _combine("{} - {}", self, other, identify=True)

    def __rsub__(self, other: Extent) -> Extent:
        return _combine("{} - {}", other, self, identify=True)

    def __mul__(self, other: Extent) -> Extent:
        return 0 if other == 0 else self if other == 1 else _combine("{} * {}", self, other, identify=True)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Extent:
        return 0 - self

    def __floordiv__(self, other: Extent) -> Extent:
        return self if other == 1 else _combine("{} // {}", self, other, identify=True)

    def __rfloordiv__(self, other: Extent) -> Extent:
        return 0 if other == 0 else _combine("{} // {}", other, self)

    def __mod__(self, other: Extent) -> Extent:
        return 0 if other == 1 else _combine("{} % {}", self, other)

    def __rmod__(self, other: Extent) -> Extent:
        return 0 if other == 0 else _combine("{} % {}", other, self)

    def _decide(self, condition: str, holds: bool) -> bool:
        self.formulas.guard(condition if holds else f"not {condition}")
        return holds

    def __lt__(self, other: Extent) -> bool:
        return self._decide(f"{self} < {other}", current(self) < current(other))

    def __gt__(self, other: Extent) -> bool:
        return self._decide(f"{self} > {other}", current(self) > current(other))

    def __le__(self, other: Extent) -> bool:
        return not self > other

    def __ge__(self, other: Extent) -> bool:
        return not self < other

    def __bool__(self) -> bool:
        return self._decide(f"{self} != 0", current(self) != 0)

    def __index__(self) -> int:
        self.formulas.guard(f"{self} == {current(self)}")
        return current(self)


def _histories(a: Extent, b: Extent) -> tuple[Formulas, list[tuple[int, int]]]:
    varying = a if isinstance(a, Varying) else b
    first, second = (n.history if isinstance(n, Varying) else (n,) * len(varying.history) for n in (a, b))
    return varying.formulas, list(zip(first, second, strict=True))


def _combine(template: str, a: Extent, b: Extent, *, identify: bool = False) -> Extent:
    if not (isinstance(a, int | Varying) and isinstance(b, int | Varying)):
        return NotImplemented
    compute = _ARITHMETIC[template]
    if isinstance(a, int) and isinstance(b, int):
        return compute(a, b)
    formulas, pairs = _histories(a, b)
    identify = identify and not (formulas.rounded and formulas.rounded & {a, b})
    return formulas.define(template.format(a, b), tuple(compute(*pair) for pair in pairs), identify=identify)


def settle_shapes(sizes: Sequence[Extent]) -> None:
    """Says that every shape is known, so that nothing rounded from here on has to be found equal to another size."""
    if varying := [size for size in sizes if isinstance(size, Varying)]:
        varying[0].formulas.rounded = set()


def evaluated(tree: Any, sizes: Sequence[int]) -> Any:
    """Nested tuples, with each size as it is in the run whose trace has `sizes`. It is slow."""

    def mapped(x: Any, convert: Callable[[Varying], Any]) -> Any:
        if isinstance(x, tuple):
            return tuple.__new__(type(x), [mapped(item, convert) for item in x])
        return convert(x) if isinstance(x, Varying) else x

    found: list[Varying] = []
    mapped(tree, found.append)
    if not found:
        return tree
    values = iter(found[0].formulas.evaluator(found)(sizes) or ())
    return mapped(tree, lambda _: next(values))


def current(size: Extent) -> int:
    """The value in the run being planned. It leaves no guard, so it may steer speed but never results."""
    return size.history[-1] if isinstance(size, Varying) else size


def exact_quotient(size: Extent, divisor: Extent) -> Extent | None:
    """`size / divisor` if that has been whole in every run, or else None."""
    if isinstance(size, int) and isinstance(divisor, int):
        return size // divisor if divisor and size % divisor == 0 else None
    if divisor == 1 or size == 0:
        return size
    formulas, pairs = _histories(size, divisor)
    if any(b == 0 or a % b for a, b in pairs):
        return None
    formulas.guard(f"{divisor} != 0 and {size} % {divisor} == 0")
    return _combine("{} // {}", size, divisor, identify=True)


def smaller(a: Extent, b: Extent) -> Extent:
    """`min` without a guard."""
    return a if a == b else _combine("min({}, {})", a, b)


def larger(a: Extent, b: Extent) -> Extent:
    """`max` without a guard."""
    return a if a == b else _combine("max({}, {})", a, b)


def ceil_div(size: Extent, divisor: Extent) -> Extent:
    """How many pieces of `divisor` cover `size`."""
    return size if divisor == 1 else _combine("{} // {}", size + (divisor - 1), divisor)


def round_up(size: Extent, multiple: Extent) -> Extent:
    """The first multiple that is at least `size`."""
    return ceil_div(size, multiple) * multiple
