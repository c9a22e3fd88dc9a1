"""Runs the threads of a block one after another, for targets that have no blocks.

The body is cut wherever threads meet, and each stretch between cuts becomes a loop over threads. Whatever crosses a
cut lives in a scratch array with an element for each thread.

A branch or loop that holds a cut is not assumed to be uniform. Each thread has a level: how many such statements it
is inside. A stretch runs only for the threads at its own depth, so one array serves as all the masks. `break` drops
a thread to the depth outside its loop, and `return` drops it below every depth.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

from brazier._core.dtypes import int32
from brazier._lang.builder import active
from brazier._lang.frontend import function
from brazier._lang.ir import Block, Instruction, Register, Type, walk
from brazier._lang.memory import Pointer, allocate
from brazier._lang.values import Expr, Value, binary, constant, minimum, where

_MEETINGS = ("barrier", "exchange")
_STATEFUL = ("load", "variable", "get", "exchange")
_RETURNED = -1


class _Stretch(NamedTuple):
    instructions: Block


class _Statement(NamedTuple):
    """An `if` or a `loop` that holds a cut."""

    instruction: Instruction
    blocks: list[list[_Stretch | _Statement]]


def holds(block: Block, *ops: str) -> bool:
    """Whether a block has one of these instructions, at any depth."""
    return any(instruction.op in ops for instruction in walk(block))


def threads_meet(block: Block) -> bool:
    """Whether threads wait for each other anywhere in a block."""
    return holds(block, *_MEETINGS)


def serialise_threads(body: Block, threads: int) -> None:
    """Writes to the active kernel a task that does the work of one block. `body` computes with scalars."""
    _Serialiser(body, threads).run()


def _cut(block: Block) -> list[_Stretch | _Statement]:
    parts: list[_Stretch | _Statement] = []
    stretch: Block = []
    for instruction in block:
        if not threads_meet([instruction]):
            stretch.append(instruction)
            continue
        parts.append(_Stretch(stretch))
        stretch = [instruction] if instruction.op == "exchange" else []
        if instruction.blocks:
            parts.append(_Statement(instruction, [_cut(inner) for inner in instruction.blocks]))
    return [*parts, _Stretch(stretch)]


def _needs(stretch: Block) -> dict[Register, None]:
    """The registers that a stretch uses but does not define."""
    defined = {instruction.result for instruction in walk(stretch)}
    return {arg: None for instruction in walk(stretch) for arg in instruction.args if arg not in defined}


def _crossing(parts: list[_Stretch | _Statement]) -> Iterator[Register]:
    for part in parts:
        if isinstance(part, _Stretch):
            yield from _needs(part.instructions)
        else:
            yield from part.instruction.args
            for inner in part.blocks:
                yield from _crossing(inner)


def _copy(instruction: Instruction, args: list[Expr]) -> Expr:
    """The instruction on other operands. An operand that would crash a CPU gives some number, as on a GPU."""
    op, result, _, attr, _ = instruction
    if result is None:
        return active().effect(op, *args, attr=attr)
    dtype = result.type.dtype
    if op in ("shl", "shr"):
        return binary(op, args[0], args[1] & (dtype.bits - 1))
    if op in ("div", "rem") and dtype.is_integer:
        a, b = args
        negates = b == -1 if dtype.is_signed else False
        safe = binary(op, a, where((b == 0) | negates, 1, b))
        return where(negates, -a, safe) if op == "div" else safe
    return active().fresh(type(result), op, result.type, *args, attr=attr)


@function
def _each_thread(threads: int, work: Callable[[Expr], None], is_active: Callable[[Expr], Expr]) -> None:
    for thread in range(threads):
        if is_active(thread):
            work(thread)


@function
def _while_any(threads: int, levels: Pointer, depth: int, work: Callable[[], None]) -> None:
    while True:
        found: Expr = False
        for thread in range(threads):
            if levels[thread] == depth:
                found = True
                break
        if not found:
            break
        work()


class _Serialiser:
    def __init__(self, body: Block, threads: int) -> None:
        self.threads = threads
        #: What is the same for every thread and at every time. It is computed once, ahead of the loops.
        self.uniform: dict[Register, Expr] = {}
        self.variables = {instruction.result for instruction in walk(body) if instruction.op == "variable"}
        self.parts = _cut(self._without_uniform(body))
        self.slots = {
            register: allocate(register.type.dtype, threads)
            for register in dict.fromkeys(_crossing(self.parts))
            if register not in self.uniform
        }
        self.levels = allocate(int32, threads) if len(self.parts) > 1 else None

    def _without_uniform(self, block: Block) -> Block:
        rest: Block = []
        for instruction in block:
            op, result, args, attr, blocks = instruction
            varies = result is None or op in _STATEFUL or (op, attr) == ("special", "thread")
            if varies or not all(arg in self.uniform for arg in args):
                rest.append(instruction._replace(blocks=tuple(map(self._without_uniform, blocks))))
            else:
                self.uniform[result] = _copy(instruction, [self.uniform[arg] for arg in args])
        return rest

    def run(self) -> None:
        if self.levels is not None:
            self._set_levels(lambda _thread, _level: 0)
        self._parts(self.parts, 0, _RETURNED)

    def read(self, register: Register, thread: Expr) -> Expr:
        return self.uniform[register] if register in self.uniform else self.slots[register][thread]

    def _set_levels(self, new: Callable[[Expr, Value], Expr]) -> None:
        levels = self.levels
        assert levels is not None
        _each_thread(self.threads, lambda thread: levels.store(thread, new(thread, levels[thread])), lambda _: True)

    def _parts(self, parts: list[_Stretch | _Statement], depth: int, after_break: int) -> None:
        for part in parts:
            if isinstance(part, _Stretch):
                self._stretch(part.instructions, depth, after_break)
            elif part.instruction.op == "loop":
                self._loop(part.blocks[0], depth)
            else:
                for side, inner in zip((True, False), part.blocks, strict=True):
                    self._branch(part.instruction.args[0], side, inner, depth, after_break)

    def _stretch(self, block: Block, depth: int, after_break: int) -> None:
        if block:
            _each_thread(
                self.threads,
                lambda thread: _Turn(self, thread, depth, after_break).run(block),
                lambda thread: self.levels is None or self.levels[thread] == depth,
            )

    def _loop(self, parts: list[_Stretch | _Statement], depth: int) -> None:
        assert self.levels is not None
        self._set_levels(lambda _, level: where(level == depth, depth + 1, level))
        _while_any(self.threads, self.levels, depth + 1, lambda: self._parts(parts, depth + 1, depth))

    def _branch(
        self, condition: Register, side: bool, parts: list[_Stretch | _Statement], depth: int, after_break: int
    ) -> None:
        self._set_levels(lambda thread, level: level + ((level == depth) & (self.read(condition, thread) == side)))
        self._parts(parts, depth + 1, after_break)
        self._set_levels(lambda _, level: minimum(level, depth))


class _Turn:
    """One thread's way through one stretch."""

    def __init__(self, block: _Serialiser, thread: Value, depth: int, after_break: int) -> None:
        self._block = block
        self._thread = thread
        self._depth = depth
        self._after_break = after_break
        self._registers = dict(block.uniform)
        self._level = active().fresh(Register, "variable", Type(int32))

    def run(self, stretch: Block) -> None:
        builder, block = active(), self._block
        own = {instruction.result: None for instruction in stretch if instruction.op == "variable"}
        for register in [*_needs(stretch), *own]:
            if register in block.variables and register in block.slots:
                self._registers[register] = variable = builder.fresh(Register, "variable", register.type)
                builder.effect("set", variable, block.read(register, self._thread))
            elif register not in own:
                self._registers[register] = block.read(register, self._thread)
        builder.effect("set", self._level, constant(self._depth, int32))
        once: Block = []  # A loop of one round, so that `break` can end the turn.
        with builder.inside(once):
            self._instructions(stretch, in_loop=False)
            builder.effect("break")
        builder.effect("loop", blocks=(once,))
        for register in dict.fromkeys(each.args[0] for each in walk(stretch) if each.op == "set"):
            if register in block.slots:
                block.slots[register][self._thread] = self._get(self._registers[register])
        if block.levels is not None and holds(stretch, "break", "return"):
            block.levels[self._thread] = self._get(self._level)

    def _get(self, variable: Register) -> Value:
        return active().fresh(Value, "get", variable.type, variable)

    def _instructions(self, block: Block, *, in_loop: bool) -> None:
        for instruction in block:
            op, result = instruction.op, instruction.result
            if instruction.blocks:
                self._nested(instruction, in_loop=in_loop)
            elif op == "return" or (op == "break" and not in_loop):
                level = _RETURNED if op == "return" else self._after_break
                active().effect("set", self._level, constant(level, int32))
                active().effect("break")
            elif result not in self._registers:
                value = self._value(instruction)
                if result is not None:
                    self._registers[result] = value
                if result in self._block.slots:
                    self._block.slots[result][self._thread] = value

    def _value(self, instruction: Instruction) -> Expr:
        if instruction.op == "special":
            return self._thread
        if instruction.op == "exchange":
            return self._block.read(instruction.args[0], self._thread ^ instruction.attr)
        return _copy(instruction, [self._registers[arg] for arg in instruction.args])

    def _nested(self, instruction: Instruction, *, in_loop: bool) -> None:
        builder, is_loop = active(), instruction.op == "loop"
        copies: tuple[Block, ...] = tuple([] for _ in instruction.blocks)
        for inner, copy in zip(instruction.blocks, copies, strict=True):
            with builder.inside(copy):
                self._instructions(inner, in_loop=in_loop or is_loop)
        builder.effect(instruction.op, *[self._registers[arg] for arg in instruction.args], blocks=copies)
        if is_loop and holds([instruction], "return"):
            builder.effect("if", self._get(self._level) == _RETURNED, blocks=([Instruction("break", None)], []))
