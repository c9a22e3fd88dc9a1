"""Writes LLVM functions that handle Python objects, and keeps track of the references that they own."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

from brazier._native.parameters import Shape

#: A call of a helper whose usual path is a few instructions.
_SHORT_CALL = re.compile(
    r"(?m)call \w+ @(decref|assign|[gs]et_attribute|is_of_class|truth|length|item_at|append|push|iterate|advance|boxed"
    r"|as_tuple|lookup|resume_collecting)\(.*\)$"
)


class Ref(NamedTuple):
    """An object in a register. One that is not owned is kept alive by a variable or by the table of constants."""

    register: str
    is_owned: bool = False

    def __str__(self) -> str:
        return f"ptr {self.register}"


@dataclass
class Duty:
    """What must be done on leaving a stretch of code."""

    #: Writes the code for leaving by `return`, `break` or `continue`.
    on_exit: Callable[[], None]
    #: Writes the code for leaving with an exception set. Unless it ends its block, the exception travels on.
    on_error: Callable[[], None]
    #: The block that begins with the latter, once something has needed it.
    landing: str | None = None


class Library:
    """What the functions of one LLVM module share. Its text holds no address, so its machine code can be cached."""

    def __init__(self) -> None:
        self.constants: list[Any] = []
        self.declarations: set[str] = set()
        self.sites = 0
        #: The symbol of each function that has been translated, and how its body is called.
        self.bodies: dict[Any, tuple[str, Shape]] = {}
        self._places: dict[int, str] = {}

    def place_of(self, constant: Any) -> str:
        if id(constant) not in self._places:
            self._places[id(constant)] = self.row([constant])
        return self._places[id(constant)]

    def row(self, constants: Sequence[Any]) -> str:
        """The address of the first of these objects, which follow one another in the table."""
        self.constants += constants
        return f"getelementptr (ptr, ptr @constants, i64 {len(self.constants) - len(constants)})"

    def new_site(self) -> str:
        self.sites += 1
        return f"ptr getelementptr (%Site, ptr @sites, i64 {self.sites - 1})"


class Emitter:
    """Owned references are released in the reverse order of their making, so that they form a stack of duties."""

    def __init__(self, library: Library) -> None:
        self.library = library
        self.duties: list[Duty] = []
        self._numbers = itertools.count()
        self._allocations: list[str] = []
        self._lines: list[str] = []
        self._landings: list[str] = []
        self._is_open = True
        self._most_arguments = 1

    def body(self, prologue: str, epilogue: str, *, inlines: bool) -> str:
        """The epilogue must have the block `failed`."""
        arguments = f"%arguments = alloca ptr, i64 {self._most_arguments}"
        usual = "\n".join([arguments, *self._allocations, prologue, *self._lines, epilogue])
        return "\n".join([_SHORT_CALL.sub(r"\g<0> alwaysinline", usual) if inlines else usual, *self._landings, ""])

    # Instructions and blocks

    def do(self, instruction: str) -> None:
        if not self._is_open:
            self.begin(self.label())
        self._lines.append(instruction)

    def value(self, instruction: str) -> str:
        register = f"%v{next(self._numbers)}"
        self.do(f"{register} = {instruction}")
        return register

    def element(self, array: str, position: int | str) -> str:
        return self.value(f"getelementptr ptr, ptr {array}, i64 {position}")

    def cell(self, kind: str) -> str:
        self._allocations.append(f"%v{(number := next(self._numbers))} = alloca {kind}")
        return f"%v{number}"

    def label(self) -> str:
        return f"b{next(self._numbers)}"

    def begin(self, label: str) -> None:
        """Starts a block. The one before it, unless it has ended, falls through."""
        self.jump(label)
        self._lines.append(f"{label}:")
        self._is_open = True

    def jump(self, label: str) -> None:
        if self._is_open:
            self._lines.append(f"br label %{label}")
        self._is_open = False

    def branch(self, condition: str, yes: str, no: str, weights: str = "") -> None:
        self.do(f"br i1 {condition}, label %{yes}, label %{no}{weights}")
        self._is_open = False

    @contextmanager
    def counting(self, count: str) -> Iterator[str]:
        """A loop from 0 to below `count`."""
        counter, again, inside, end = self.cell("i64"), self.label(), self.label(), self.label()
        self.do(f"store i64 0, ptr {counter}")
        self.begin(again)
        position = self.value(f"load i64, ptr {counter}")
        self.branch(self.value(f"icmp slt i64 {position}, {count}"), inside, end)
        self.begin(inside)
        yield position
        self.do(f"store i64 {self.value(f'add i64 {position}, 1')}, ptr {counter}")
        self.jump(again)
        self.begin(end)

    # Errors

    def fail(self) -> None:
        if self._is_open:
            self.jump(self._landing())

    def fail_if(self, condition: str) -> None:
        landing, onwards = self._landing(), self.label()
        self.branch(condition, landing, onwards, ", !prof !1")
        self.begin(onwards)

    def _landing(self) -> str:
        if not self.duties:
            return "failed"
        duty = self.duties[-1]
        if duty.landing is None:
            duty.landing = self.label()
            with self.outside(len(self.duties) - 1), self._aside(duty.landing):
                duty.on_error()
                self.fail()
        return duty.landing

    @contextmanager
    def _aside(self, label: str) -> Iterator[None]:
        lines, was_open = self._lines, self._is_open
        self._lines, self._is_open = [f"{label}:"], True
        yield
        self._landings += self._lines
        self._lines, self._is_open = lines, was_open

    @contextmanager
    def outside(self, depth: int) -> Iterator[None]:
        """For code that has already left all but the first `depth` duties."""
        duties, self.duties = self.duties, self.duties[:depth]
        yield
        self.duties = duties

    def unwind(self, depth: int) -> None:
        """Does all but the first `depth` duties, before a jump out of their stretches."""
        for position in reversed(range(depth, len(self.duties))) if self._is_open else ():
            duty = self.duties[position]
            with self.outside(position):
                duty.on_exit()

    # References

    def constant(self, x: Any) -> Ref:
        return Ref(self.value(f"load ptr, ptr {self.library.place_of(x)}"))

    def own(self, register: str) -> Ref:
        def drop() -> None:
            self.do(f"call void @decref(ptr {register})")

        self.duties.append(Duty(drop, drop))
        return Ref(register, is_owned=True)

    def owned(self, ref: Ref) -> Ref:
        return ref if ref.is_owned else self.own(self.take(ref))

    def take(self, ref: Ref) -> str:
        """A reference that the caller must store or release. An owned one must be the latest."""
        if ref.is_owned:
            self.duties.pop()
        else:
            self.do(f"call ptr @incref({ref})")
        return ref.register

    def release(self, *operands: Any) -> None:
        """The owned references among them must be the latest."""
        for operand in operands:
            if isinstance(operand, Ref) and operand.is_owned:
                self.duties.pop().on_exit()

    # Calls. They release their operands, and whatever is listed as `using`.

    def new(self, function: str, *operands: Any, using: Sequence[Ref] = ()) -> Ref:
        """Calls a function that gives a new reference."""
        register = self.value(f"call ptr @{function}({', '.join(map(str, operands))})")
        self.release(*operands, *using)
        self.fail_if(self.value(f"icmp eq ptr {register}, null"))
        return self.own(register)

    def test(self, function: str, *operands: Any) -> str:
        """Calls a function that gives a status. Returns whether that is positive."""
        register = self.value(f"call i32 @{function}({', '.join(map(str, operands))})")
        self.release(*operands)
        self.fail_if(self.value(f"icmp slt i32 {register}, 0"))
        return self.value(f"icmp ne i32 {register}, 0")

    def array(self, items: Sequence[Ref]) -> str:
        """Good until the next array. The word before it is free, which lets a bound method put its `self` there."""
        self._most_arguments = max(self._most_arguments, len(items) + 1)
        for position, item in enumerate(items, 1):
            self.do(f"store {item}, ptr {self.element('%arguments', position)}")
        return f"ptr {self.element('%arguments', 1)}"
