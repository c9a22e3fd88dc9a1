"""Prints a kernel as an ordinary LLVM function, for code that is compiled ahead of time.

Its parameters are arguments, then the task and the scratch memory. So the compiler sees what its caller passes.
"""

from __future__ import annotations

from typing import NamedTuple

from brazier._codegen.llvm import Operand, Printer, type_name
from brazier._core.dtypes import DType
from brazier._lang.ir import Function, Instruction, Type


class Definition(NamedTuple):
    text: str
    #: The type of each parameter that it reads, by its position in the launch.
    parameters: dict[int, Type]
    #: Of the functions that it calls, by name.
    declarations: dict[str, str]
    scratch_bytes: int


def print_function(function: Function, name: str, index: DType, *, converts_half: bool, alignment: int) -> Definition:
    printer = _FunctionPrinter(converts_half, index, alignment)
    printer.block(function.body)
    arguments = [f"{type_name(type)} %p{position}" for position, type in printer.parameters.items()]
    arguments += [f"{type_name(Type(index))} %task", "ptr noalias %scratch"]
    head = f"define internal void @{name}({', '.join(arguments)}) noinline #0 {{"
    text = "\n".join([head, *printer.entry, *printer.lines, "  ret void", "}"])
    return Definition(text, printer.parameters, printer.declarations, printer.scratch_bytes)


class _FunctionPrinter(Printer):
    def __init__(self, converts_half: bool, index: DType, alignment: int) -> None:
        super().__init__(converts_half)
        self.index, self.local_alignment = index, alignment
        self.parameters: dict[int, Type] = {}

    def print_param(self, i: Instruction) -> Operand:
        return Operand(type_name(self.parameters.setdefault(i.attr, i.result.type)), f"%p{i.attr}")

    def print_special(self, i: Instruction) -> Operand:
        return Operand(type_name(Type(self.index)), super().print_special(i).name)
