"""Collects the instructions of the kernel that is being built."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar

from brazier._core.dtypes import DType
from brazier._core.errors import KernelError
from brazier._lang.ir import Block, Function, Instruction, Register, Type

R = TypeVar("R", bound=Register)


@dataclass(frozen=True)
class Dialect:
    """What a kernel's source may need to know about the target."""

    #: The type of loop counters and sizes.
    index: DType
    #: Whether the target has fast float32 transcendentals, or needs the language's polynomials.
    has_math: bool
    #: Gives the result of a function of the C math library that the target lacks, and None for one that it has.
    library: Callable[[str, list[Any]], Any] = lambda name, args: None
    #: Whether float64 is fast enough to compute float32 results in.
    has_float64: bool = True
    #: Whether one without fast transcendentals still has the hardware's `fast_exp2`.
    has_exp2: bool = False


class Builder:
    """Appends to one function, and reuses the result of any pure instruction that is still in scope."""

    def __init__(self, name: str, dialect: Dialect) -> None:
        self.function = Function(name)
        self.dialect = dialect
        self._block = self.function.body
        self._in_scope: dict[tuple[Any, ...], Any] = {}
        self._registers = 0

    def pure(self, kind: type[R], op: str, type: Type, *args: Register, attr: Any = None) -> R:
        """An instruction whose result depends on its arguments alone."""
        key = (op, type, repr(attr), *[arg.number for arg in args])  # `repr` tells 0.0 from -0.0.
        if key not in self._in_scope:
            self._in_scope[key] = self.fresh(kind, op, type, *args, attr=attr)
        return self._in_scope[key]

    def fresh(self, kind: type[R], op: str, type: Type, *args: Register, attr: Any = None) -> R:
        """An instruction that has to run each time it is written."""
        result = kind(self._registers, type)
        self._registers += 1
        self._block.append(Instruction(op, result, args, attr))
        return result

    def effect(self, op: str, *args: Register, attr: Any = None, blocks: tuple[Block, ...] = ()) -> None:
        """An instruction with no result."""
        self._block.append(Instruction(op, None, args, attr, blocks))

    @contextmanager
    def inside(self, block: Block) -> Iterator[None]:
        """Directs instructions to a nested block."""
        outer, known = self._block, len(self._in_scope)
        self._block = block
        try:
            yield
        finally:
            self._block = outer
            while len(self._in_scope) > known:
                self._in_scope.popitem()


_ACTIVE: ContextVar[Builder] = ContextVar("builder")


def active() -> Builder:
    """The builder of the kernel that is being built."""
    try:
        return _ACTIVE.get()
    except LookupError:
        raise KernelError("The kernel language works only inside a kernel.") from None


@contextmanager
def building(name: str, dialect: Dialect) -> Iterator[Function]:
    """Starts a kernel, and yields the function that the enclosed code fills."""
    builder = Builder(name, dialect)
    token = _ACTIVE.set(builder)
    try:
        yield builder.function
    finally:
        _ACTIVE.reset(token)
