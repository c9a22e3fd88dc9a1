"""The kernel IR: typed registers that are assigned once, variables, and nested blocks in place of jumps.

| op | args | attr |
|---|---|---|
| `param` | [what is added to the position; only in C++] | position |
| `const`, `special` | | value; name of a launch index |
| `add sub mul div rem and or xor shl shr min max`, `lt le eq ne` | a, b | "moderate" if a `div` may be estimated |
| `neg`, `select`, `cast`, `bitcast` | a; condition, a, b; a; a | |
| `math` | operands | name of the function |
| `splat`, `ramp`, `extract`, `shuffle`, `pack` | a; none; a; a, b; lanes | none; none; lane; lanes; none |
| `allocate` | | element count (the space is in the type) |
| `offset`, `prefetch` | pointer, index | none; whether it is to be written |
| `load` | pointer, index, [mask] | |
| `store`, `atomic` | pointer, index, value, [mask] | |
| `reinterpret` | pointer | |
| `barrier`, `exchange`, `copy_async`, `multiply_matrices`, ... | see `blocks` and `warpgroups` | |
| `variable`, `get`, `set` | none; variable; variable, value | |
| `if`, `loop`, `break`, `return` | condition; none | |

`div` and `rem` truncate. `min` and `max` return b if either is NaN. A scalar index with a vector value means
adjacent elements, and a vector index means one element for each lane. Lanes that a mask turns off load zero.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from brazier._core.dtypes import DType

#: `global`: a tensor's memory. `shared`: one block's on a GPU, one thread's scratch on a CPU. `local`: registers.
Space = Literal["global", "shared", "local"]


class Type(NamedTuple):
    """A scalar, a vector of `lanes` scalars, or a pointer into `space`."""

    dtype: DType
    lanes: int = 1
    space: Space | None = None

    def __str__(self) -> str:
        element = self.dtype.name if self.lanes == 1 else f"{self.dtype.name}x{self.lanes}"
        return f"{self.space} *{element}" if self.space else element


class Register:
    """The result of one instruction."""

    __slots__ = ("number", "type")

    def __init__(self, number: int, type: Type) -> None:
        self.number = number
        self.type = type

    def __repr__(self) -> str:
        return f"%{self.number}"


class Instruction(NamedTuple):
    op: str
    result: Any  # A Register, or None.
    args: tuple[Register, ...] = ()
    attr: Any = None
    blocks: tuple[list[Instruction], ...] = ()


Block = list[Instruction]


@dataclass
class Function:
    """One kernel. Its parameters are 64-bit words, numbered from 0."""

    name: str
    body: Block = field(default_factory=list)
    #: Threads in a block, on targets that have blocks.
    threads: int = 1
    #: The blocks that should fit on one processor, or 0 to let the compiler choose.
    resident: int = 0

    def __str__(self) -> str:
        return "\n".join([f"kernel {self.name} threads={self.threads}", *_lines(self.body, "  ")])


def walk(block: Block) -> Iterator[Instruction]:
    """Every instruction of a block, nested ones included, in source order."""
    for instruction in block:
        yield instruction
        for inner in instruction.blocks:
            yield from walk(inner)


def _lines(block: Block, indent: str) -> Iterator[str]:
    for op, result, args, attr, blocks in block:
        target = "" if result is None else f"{result}: {result.type} = "
        yield f"{indent}{target}{' '.join([op, *map(repr, args)])}{'' if attr is None else f' [{attr!r}]'}"
        for position, inner in enumerate(blocks):
            if position and inner:
                yield f"{indent}else"
            yield from _lines(inner, indent + "  ")
