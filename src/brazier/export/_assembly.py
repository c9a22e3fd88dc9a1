"""One LLVM module for a whole plan: its kernels, its weights, and the function that calls the kernels in turn."""

from __future__ import annotations

import itertools
from typing import Any, NamedTuple

import numpy as np

from brazier import _lang as lang
from brazier._capture import ExportError
from brazier._codegen.llvm import literal, type_name
from brazier._codegen.llvm_functions import Definition, print_function
from brazier._core import dtypes
from brazier._kernels.launch import Buffer, Kernel, Launch
from brazier._lang.ir import Type
from brazier._lang.library import linked
from brazier.export._arena import arena_for, joined, most_alive
from brazier.export._machines import Machine
from brazier.export._planning import Planned

_ESCAPES = np.array([f"\\{byte:02X}" for byte in range(256)], "S3")
# Without "no-builtins", LLVM would turn loops into calls of `memset`.
_ATTRIBUTES = 'nounwind "no-builtins" "min-legal-vector-width"="512" "prefer-vector-width"="512"'


class Assembled(NamedTuple):
    #: It declares `@weights`, which `with_weights` defines.
    text: str
    weights: bytearray
    arena_bytes: int
    #: The most bytes of the arena that are in use at once.
    live_bytes: int

    def with_weights(self, alignment: int) -> str:
        escaped = _ESCAPES[np.frombuffer(self.weights, np.uint8)].tobytes().decode()
        definition = f'@weights = private constant [{len(self.weights)} x i8] c"{escaped}", align {alignment}'
        return self.text.replace(_WEIGHTS, definition, 1)


_WEIGHTS = "@weights = external constant i8"


def _defined(kernel: Kernel, name: str, machine: Machine) -> Definition:
    dialect = lang.Dialect(machine.index_type, has_math=False, has_float64=not machine.is_small)
    function = linked(kernel.build(dialect), machine.instructions, converts_long=not machine.is_small)
    converts_half = machine.processor.converts_half
    return print_function(function, name, machine.index_type, converts_half=converts_half, alignment=machine.alignment)


def assembled(model: Planned, machine: Machine, symbol: str) -> Assembled:
    """The entry is `i32 symbol(inputs..., outputs..., arena)`. It returns 0, or the number of a failed check from 1."""
    launches, checks = model.plan.launches, len(model.plan.checks)
    kernels = dict.fromkeys(launch.kernel for launch in launches)
    names = {kernel: f"{kernel.source.__name__}_{n}" for n, kernel in enumerate(kernels)}
    definitions = {kernel: _defined(kernel, name, machine) for kernel, name in names.items()}
    scratch = [Buffer(dtypes.uint8, definitions[launch.kernel].scratch_bytes) for launch in launches]
    flags = Buffer(dtypes.int32, checks)
    lifetimes = {**model.lifetimes, **{buffer: (n, n) for n, buffer in enumerate(scratch)}, flags: (0, len(launches))}
    arena, (starts, weights) = arena_for(lifetimes, machine.alignment), joined(model.weights, machine.alignment)
    ports = [buffer for _, buffer in (*model.inputs, *model.outputs)]
    if (needed := arena.nbytes + len(weights) + sum(x.nbytes for x in ports)) >= 1 << machine.index_type.bits - 1:
        raise ExportError(f"The model needs {needed / 2**30:.1f} GiB, and a 32-bit target reaches 2. Quantize it.")

    entry = _Entry(Type(machine.index_type))
    entry.pointers = {buffer: f"%port{n}" for n, buffer in enumerate(ports)}
    entry.place("%arena", arena.offsets)
    entry.place("@weights", starts)
    entry.pointers[model.plan.flags] = entry.pointers[flags]
    entry.clear(flags, checks)
    for launch, own in zip(launches, scratch, strict=True):
        entry.call(names[launch.kernel], definitions[launch.kernel], launch, own)
    entry.return_first(flags, checks)
    arguments = ", ".join([*[f"ptr %port{n}" for n in range(len(ports))], "ptr %arena"])
    declarations = {name: text for each in definitions.values() for name, text in each.declarations.items()}
    lines = [_WEIGHTS, *[each.text for each in definitions.values()], f"define i32 @{symbol}({arguments}) #0 {{"]
    lines += [*entry.lines, "}", *declarations.values(), f"attributes #0 = {{ {_ATTRIBUTES} }}"]
    return Assembled("\n".join(lines), weights, arena.nbytes, most_alive(lifetimes))


class _Entry:
    def __init__(self, index: Type) -> None:
        self._index = type_name(index)
        self._numbers = itertools.count()
        self._block = "start"
        self.pointers: dict[Buffer, str] = {}
        self.lines = ["start:"]

    def _value(self, text: str) -> str:
        name = f"%e{next(self._numbers)}"
        self.lines.append(f"  {name} = {text}")
        return name

    def place(self, base: str, offsets: dict[Buffer, int]) -> None:
        for buffer, offset in offsets.items():
            self.pointers[buffer] = self._value(f"getelementptr i8, ptr {base}, {self._index} {offset}")

    def _argument(self, x: Any, type: Type) -> str:
        return f"ptr {self.pointers[x]}" if isinstance(x, Buffer) else str(literal(x, type))

    def call(self, name: str, definition: Definition, launch: Launch, scratch: Buffer) -> None:
        if launch.tasks == 0:
            return
        arguments = [self._argument(launch.parameters[n], type) for n, type in definition.parameters.items()]
        loop, index = f"tasks{next(self._numbers)}", self._index
        self.lines += [
            f"  br label %{loop}",
            f"{loop}:",
            f"  %{loop}.now = phi {index} [0, %{self._block}], [%{loop}.next, %{loop}]",
            f"  call void @{name}({', '.join([*arguments, f'{index} %{loop}.now', f'ptr {self.pointers[scratch]}'])})",
            f"  %{loop}.next = add {index} %{loop}.now, 1",
            f"  %{loop}.more = icmp ult {index} %{loop}.next, {launch.tasks}",
            f"  br i1 %{loop}.more, label %{loop}, label %{loop}.done",
            f"{loop}.done:",
        ]
        self._block = f"{loop}.done"

    def _flag(self, flags: Buffer, number: int) -> str:
        return self._value(f"getelementptr i32, ptr {self.pointers[flags]}, i32 {number}")

    def clear(self, flags: Buffer, count: int) -> None:
        for number in range(count):
            self.lines.append(f"  store volatile i32 0, ptr {self._flag(flags, number)}")

    def return_first(self, flags: Buffer, count: int) -> None:
        status = "0"
        for number in reversed(range(count)):
            has_failed = self._value(f"icmp ne i32 {self._value(f'load i32, ptr {self._flag(flags, number)}')}, 0")
            status = self._value(f"select i1 {has_failed}, i32 {number + 1}, i32 {status}")
        self.lines.append(f"  ret i32 {status}")
