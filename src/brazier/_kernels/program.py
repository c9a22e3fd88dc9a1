"""The work of one fused kernel, as plain data that every target reads.

A program is a list of steps over loop axes. The `outer` axes are independent; a `reduce` step folds the `inner` ones.

| kind | args | attr | value |
|---|---|---|---|
| `axis` | | its number, outer axes first | the position along it |
| `constant`, `scalar` | | the number's `repr`; a run-time number | |
| `index` | terms | (constant, coefficients) | their weighted sum |
| `quotient`, `remainder`, `within` | index | a size | `index // size`, `index % size`, `0 <= index < size` |
| `checked` | value, [mask] | (size, wraps, flags, flag) | a safe index; a bad one sets the flag and gives 0 |
| `load` | index, [mask] | (buffer, offset) | an element, or 0 where the mask is off |
| `apply` | operands | (op, attrs) | an elementwise op |
| `fma` | a, b, c | (negate the product, negate c) | `a * b + c` |
| `reduce` | x | the reduction | |
| `product` | | | an element of the matrix product that the program follows |

Half types are held as float32 from their load to their store.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

from brazier._core.dtypes import DType
from brazier._core.shapes import Shape, numel
from brazier._core.sizes import Extent, current
from brazier._kernels.launch import Strided
from brazier._lang import is_static


class Step(NamedTuple):
    kind: str
    #: None for an index.
    dtype: Any
    args: tuple[int, ...] = ()
    attr: Any = None


class Store(NamedTuple):
    buffer: Any
    offset: Any
    index_step: int
    value: int
    accumulates: bool = False


class Program(NamedTuple):
    #: The sizes of the axes, each list from the largest stride to the smallest.
    outer: Shape
    inner: Shape
    steps: tuple[Step, ...]
    stores: tuple[Store, ...]
    #: Whether it stores at places that tensors give. Points that differ along `inner` alone may then collide.
    scatters: bool = False

    def stride(self, index: int, axis: int) -> Extent | None:
        """How far an index moves along an axis, or None if it does not move evenly."""
        step, varies = self.steps[index], self.variation()
        stride: Extent = 0
        for term, coefficient in zip(step.args, step.attr[1], strict=True):
            if varies[term] >> axis & 1:
                if self.steps[term].kind != "axis":
                    return None
                stride = coefficient
        return stride

    def accesses(self) -> list[int]:
        """The index of every load and store."""
        loads = [step.args[0] for step in self.steps if step.kind == "load"]
        return loads + [store.index_step for store in self.stores]

    def streams(self, axis: int) -> list[tuple[Any, Any, int, bool]]:
        """Each access that runs along an axis and goes elsewhere for each row: buffer, offset, index, is a store."""
        loads = [step for step in self.steps if step.kind == "load"]
        accesses = [(step.attr[0], step.attr[1], step.args[0], False) for step in loads]
        accesses += [(store.buffer, store.offset, store.index_step, True) for store in self.stores]
        return [
            (buffer, offset, index, is_store)
            for buffer, offset, index, is_store in accesses
            if len(terms := self.steps[index].args) > 1
            and all(self.steps[term].kind == "axis" for term in terms)
            and is_static(self.stride(index, axis), 1)
        ]

    def variation(self) -> list[int]:
        """For each step, the axes that it changes along, as a bit mask."""
        every_outer = (1 << len(self.outer)) - 1
        masks: list[int] = []
        for step in self.steps:
            mask = 1 << step.attr if step.kind == "axis" else every_outer * (step.kind in ("reduce", "product"))
            for arg in () if step.kind == "reduce" else step.args:
                mask |= masks[arg]
            masks.append(mask)
        return masks

    def passes(self) -> list[list[int]]:
        """The reductions, grouped so that each group needs only the results of earlier ones."""
        depths: list[int] = []
        groups: dict[int, list[int]] = {}
        for position, step in enumerate(self.steps):
            depths.append(max([depths[arg] for arg in step.args], default=0) + (step.kind == "reduce"))
            if step.kind == "reduce":
                groups.setdefault(depths[-1], []).append(position)
        return [groups[depth] for depth in sorted(groups)]

    def needed_for(self, roots: Iterable[int], given: Iterable[int] = ()) -> list[int]:
        """The steps to evaluate for `roots`, in order, when the reductions and the `given` steps are at hand."""
        needed, stops = set(roots), set(given)
        for position in reversed(range(len(self.steps))):
            if position in needed and position not in stops and self.steps[position].kind != "reduce":
                needed.update(self.steps[position].args)
        return sorted(needed)

    def cost(self, steps: Iterable[int] | None = None) -> int:
        """Roughly, the instructions that some steps take, or else all of them."""
        chosen = self.steps if steps is None else [self.steps[position] for position in steps]
        return sum(step.attr[0].cost if step.kind == "apply" else step.kind in ("load", "fma") for step in chosen)

    def work(self) -> int:
        points = current(numel(self.outer)) * current(numel(self.inner))
        return points * (self.cost() + 2 * len(self.stores))

    def vector_axis(self) -> int | None:
        """The axis along which the most memory is adjacent."""
        sizes, accesses = (*self.outer, *self.inner), self.accesses()

        def merit(axis: int) -> tuple[float, int]:
            strides = [self.stride(index, axis) for index in accesses]
            scattered = sum(stride not in (0, 1) for stride in strides)
            return min(current(sizes[axis]), 8) / (len(strides) + 6 * scattered), axis

        candidates = range(len(self.outer) if self.scatters else len(sizes))
        return max(candidates, key=merit, default=None)


class Product(NamedTuple):
    """A contraction. The strides of `a` run over (batch, rows, inner), and those of `b` over (batch, column, inner).

    The program that follows it has the outer axes (batch, rows, column).
    """

    batch: Shape
    rows: Shape
    columns: Extent
    inner: Shape
    a: Strided
    b: Strided
    dtype: DType
    #: If `b` is quantized: how the target decodes it.
    codes: Any = None
    #: Whether an inner position stands for two adjacent bfloat16s.
    has_pairs: bool = False

    def work(self) -> int:
        return 2 * current(numel((*self.batch, *self.rows, self.columns, *self.inner))) << self.has_pairs

    def a_strides(self) -> tuple[Shape, Shape, Shape]:
        """Along the batch, the rows and the inner axes."""
        rows_end = len(self.batch) + len(self.rows)
        return self.a.strides[: len(self.batch)], self.a.strides[len(self.batch) : rows_end], self.a.strides[rows_end:]

    def b_strides(self) -> tuple[Shape, Extent, Shape]:
        """Along the batch, the columns and the inner axes."""
        batch = len(self.batch)
        return self.b.strides[:batch], self.b.strides[batch], self.b.strides[batch + 1 :]


def is_multiple(size: Any, divisor: int) -> bool:
    """Whether a size inside a kernel is known to be a multiple."""
    return is_static(size) and size % divisor == 0
