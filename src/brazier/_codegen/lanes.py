"""What the printers of C++ and WGSL share: a vector is one expression for each lane, and blocks are in braces."""

from __future__ import annotations

from abc import ABC, abstractmethod

from brazier._lang.ir import Block, Instruction

#: An expression for each lane.
Lanes = list[str]


class LanePrinter(ABC):
    def __init__(self) -> None:
        self.lines: list[str] = []

    @abstractmethod
    def block(self, block: Block) -> None:
        """Appends the instructions to `lines`."""

    def print_splat(self, i: Instruction, x: Lanes) -> Lanes:
        return x * i.result.type.lanes

    def print_extract(self, i: Instruction, x: Lanes) -> Lanes:
        return [x[i.attr]]

    def print_pack(self, _: Instruction, *scalars: Lanes) -> Lanes:
        return [each[0] for each in scalars]

    def print_shuffle(self, i: Instruction, a: Lanes, b: Lanes) -> Lanes:
        return [(a + b)[lane] for lane in i.attr]

    def print_set(self, _: Instruction | None, variable: Lanes, value: Lanes) -> None:
        self.lines += [f"{name} = {x};" for name, x in zip(variable, value, strict=True)]

    def print_if(self, i: Instruction, condition: Lanes) -> None:
        for opening, block in zip((f"if ({condition[0]}) {{", "} else {"), i.blocks, strict=True):
            self.lines.append(opening)
            self.block(block)
        self.lines.append("}")
