"""The instructions of the IR, as WGSL."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterator, Sequence
from importlib import resources
from typing import Any, NamedTuple

from brazier._codegen.lanes import LanePrinter, Lanes
from brazier._codegen.wgsl.accesses import Accesses
from brazier._codegen.wgsl.features import Binding, Features
from brazier._codegen.wgsl.meetings import needs_barrier, runnable
from brazier._codegen.wgsl.memory import Address, Array, Layout
from brazier._codegen.wgsl.numbers import Numbers
from brazier._core import dtypes
from brazier._core.errors import KernelError
from brazier._lang.ir import Block, Function, Instruction, Register
from brazier._lang.library import linked

ENTRY = "main"

_OPERATIONS = {"add", "sub", "mul", "div", "rem", "and", "or", "xor", "shl", "shr", "min", "max", "neg"}
_OPERATIONS |= {"lt", "le", "eq", "ne"}
#: WGSL's other functions may be off in the fourth digit.
_NATIVE = ("sqrt", "fabs", "floor", "ceil", "trunc", "roundeven", "fma", "fmax", "fast_exp2")
_STATEMENTS = {"barrier": "workgroupBarrier();", "break": "break;", "return": "return;"}
_STATEMENTS |= dict.fromkeys(("prefetch", "commit_copies", "await_copies"), "")


class Shader(NamedTuple):
    text: str
    #: For each `Binding`: whether the kernel writes to it, and whether it is declared as writable.
    writes: list[bool]
    writable: list[bool]
    #: The size of the uniform array.
    argument_bytes: int


@functools.cache
def _library() -> dict[str, str]:
    text = (resources.files(__package__) / "library.wgsl").read_text("utf-8")
    return {found[1]: found[0] for found in re.finditer(r"(?ms)^fn (\w+).*?^}", text)}


def _called_by(text: str) -> list[str]:
    names = dict.fromkeys(name for name in re.findall(r"(\w+)\(", text) if name in _library())
    while more := [
        n for name in names for n in re.findall(r"(\w+)\(", _library()[name]) if n in _library().keys() - names
    ]:
        names |= dict.fromkeys(more)
    return [_library()[name] for name in names]


def print_wgsl(function: Function, bindings: Sequence[Binding], features: Features) -> Shader:
    """A grid has one row of blocks, or else rows of `features.blocks_per_axis`. Blocks past the last task return."""
    function = linked(runnable(function, features), _NATIVE, has_float64=features.has_float64)
    return _Printer(function, bindings, features).shader()


class _Printer(LanePrinter):
    def __init__(self, function: Function, bindings: Sequence[Binding], features: Features) -> None:
        super().__init__()
        self.function, self.bindings, self.features = function, bindings, features
        self.numbers = Numbers(features)
        self.layout = Layout(function.body, bindings, features)
        self.accesses = Accesses(self.numbers, self.define, self.lines.append)
        self.registers: dict[Register, Any] = {}
        self.constants: dict[Register, float] = {}
        self.count = self.words = 0
        self.exchanged: Array | None = None

    def shader(self) -> Shader:
        self.block(self.function.body)
        writes = [array.is_written for array in self.layout.bound]
        written = {binding.buffer for binding, wrote in zip(self.bindings, writes, strict=True) if wrote}
        writable = [binding.buffer in written for binding in self.bindings]
        pairs = self.words // 2 + 1
        body = "\n".join(
            [
                f"@group(0) @binding(0) var<uniform> words: array<vec4u, {pairs}>;",
                *self.declarations(writable),
                f"@compute @workgroup_size({self.function.threads})",
                f"fn {ENTRY}(@builtin(workgroup_id) block: vec3u, @builtin(local_invocation_index) thread: u32) {{",
                f"let task = block.x + block.y * {self.features.blocks_per_axis}u;",
                "if (task >= words[0].x) { return; }",
                *filter(None, self.lines),
                "}",
            ]
        )
        extensions = ["enable f16;"] * any(array.holds_halves for array in self.layout.bound)
        return Shader("\n".join([*extensions, *_called_by(body), body]), writes, writable, 16 * pairs)

    def declarations(self, writable: Sequence[bool]) -> Iterator[str]:
        windows = [
            (array, n, may)
            for array, may in zip(self.layout.bound, writable, strict=True)
            for n in range(array.windows)
        ]
        for number, (array, n, may_write) in enumerate(windows, 1):
            space = f"storage, {'read_write' if may_write else 'read'}"
            yield f"@group(0) @binding({number}) var<{space}> {array.name}_{n}: array<{array.element}>;"
        for array in self.layout.shared:
            space = "workgroup" if self.function.threads > 1 or array.is_atomic else "private"
            yield f"var<{space}> {array.name}_0: array<{array.element}, {max(1, -(-array.words // array.width))}>;"
        for array in (*self.layout.bound, *self.layout.shared):
            yield from array.functions()

    def block(self, block: Block) -> None:
        for instruction in block:
            op, result = instruction.op, instruction.result
            args = [self.registers[arg] for arg in instruction.args]
            if op in _OPERATIONS:
                self.registers[result] = self.operation(instruction, *args)
            elif op in _STATEMENTS:
                self.lines.append(_STATEMENTS[op])
            elif printer := getattr(self, f"print_{op}", None):
                self.registers[result] = printer(instruction, *args)
            else:
                raise KernelError(f"WGSL has no `{op}` instruction.")

    def define(self, expression: str, keyword: str = "let") -> str:
        """Also for a constant, since WGSL refuses arithmetic on literals that overflows."""
        self.count += 1
        self.lines.append(f"{keyword} v{self.count} = {expression};")
        return f"v{self.count}"

    def lanewise(self, template: str, *args: Lanes) -> Lanes:
        expressions = [template.format(*lane) for lane in zip(*args, strict=True)]
        names = {each: self.define(each) for each in dict.fromkeys(expressions)}
        return [names[each] for each in expressions]

    # Arithmetic

    def operation(self, i: Instruction, *args: Lanes) -> Lanes:
        op, dtype = i.op, i.args[0].type.dtype
        if dtype.is_floating_point and op in ("eq", "ne") and args[0] == args[1]:
            return self.lanewise(f"{'!' * (op == 'ne')}{self.numbers.type(dtype)}_is_number({{0}})", args[0])
        if dtype.is_floating_point and op == "sub" and args[0] == args[1]:  # It is not zero for infinity.
            return self.lanewise(
                f"{{0}} * {self.numbers.literal(0, dtype)} + {self.numbers.literal(0, dtype)}", args[0]
            )
        if op in ("add", "sub") and i.args[1] in self.constants:  # `x + c - c` must round.
            addend = self.constants[i.args[1]] * (1 if op == "add" else -1)
            return self.lanewise(f"{{0}} + {self.define(self.numbers.literal(addend, dtype))}", args[0])
        template = "{0} / {1}" if (op, i.attr) == ("div", "moderate") else self.numbers.operation(op, dtype)
        return self.kept_apart(i, self.lanewise(template, *args))

    def kept_apart(self, i: Instruction, x: Lanes) -> Lanes:
        """Compilers turn `x - n * high - n * low` into one product, which loses the digits that two parts keep.

        They also cancel a root against its square, and a quotient against its divisor, which loses NaN.
        """
        is_product = i.op == "mul" or (i.op, i.attr) == ("math", "fma")
        may_cancel = i.result.type.dtype.is_floating_point and (i.op == "div" or (i.op, i.attr) == ("math", "sqrt"))
        if may_cancel or (is_product and i.args[1] in self.constants):
            return self.lanewise(self.numbers.hidden(i.result.type.dtype), x)
        return x

    def print_const(self, i: Instruction) -> Lanes:
        if i.result.type.dtype.is_floating_point:
            self.constants[i.result] = i.attr
        return [self.define(self.numbers.literal(i.attr, i.result.type.dtype))] * i.result.type.lanes

    def print_select(self, i: Instruction, *args: Lanes) -> Lanes:
        return self.lanewise(self.numbers.choice(i.result.type.dtype), *args)

    def print_math(self, i: Instruction, *args: Lanes) -> Lanes:
        return self.kept_apart(i, self.lanewise(self.numbers.function(i.attr, i.result.type.dtype, len(args)), *args))

    def print_cast(self, i: Instruction, x: Lanes) -> Lanes:
        return self.lanewise(self.numbers.cast(i.args[0].type.dtype, i.result.type.dtype), x)

    def print_bitcast(self, i: Instruction, x: Lanes) -> Lanes:
        source, target = i.args[0].type.dtype, i.result.type.dtype
        if source.bits != target.bits:
            raise KernelError(f"WGSL cannot read {i.args[0].type} as {i.result.type}.")
        return self.lanewise(self.numbers.from_bits(target).format(f"({self.numbers.bits(source)})"), x)

    # Vectors

    def print_ramp(self, i: Instruction) -> Lanes:
        return [self.define(self.numbers.literal(lane, i.result.type.dtype)) for lane in range(i.result.type.lanes)]

    # Memory

    def print_param(self, i: Instruction) -> Lanes | Address:
        self.words = max(self.words, i.attr + 1)
        word, dtype = f"words[{(i.attr + 1) // 2}].{'xy' if i.attr % 2 else 'zw'}", i.result.type.dtype
        if not i.result.type.space:
            return [self.define(self.numbers.argument(dtype).format(word))]
        has_offset = any(binding.has_offsets and i.attr in binding.parameters for binding in self.bindings)
        return Address(
            self.layout.arrays[i.result], self.define(f"i32({word}.x / {dtype.itemsize}u)" if has_offset else "0i")
        )

    def print_special(self, i: Instruction) -> Lanes:
        return self.lanewise(self.numbers.cast(dtypes.uint32, i.result.type.dtype), [i.attr])

    def print_allocate(self, i: Instruction) -> Address:
        return Address(self.layout.arrays[i.result], self.define("0i"))

    def places(self, i: Instruction, pointer: Address, index: Lanes, count: int = 1) -> list[Address]:
        """The address of each of `count` lanes."""
        firsts = [f"{pointer.offset} + {x if i.args[1].type.dtype.bits == 32 else f'i32({x}.x)'}" for x in index]
        offsets = firsts if len(firsts) == count else [f"{firsts[0]} + {lane}" for lane in range(count)]
        return [Address(pointer.array, self.define(offset)) for offset in offsets]

    def print_offset(self, i: Instruction, pointer: Address, index: Lanes) -> Address:
        return self.places(i, pointer, index)[0]

    def pieces(self, i: Instruction, pointer: Address, index: Lanes, count: int) -> list[tuple[Address, slice]]:
        """The accesses that an instruction takes, each with its lanes."""
        if id(i) in self.layout.whole:
            return [(self.places(i, pointer, index)[0], slice(0, count))]
        return [(place, slice(n, n + 1)) for n, place in enumerate(self.places(i, pointer, index, count))]

    def guarded(self, condition: str | None, write: Callable[[], None]) -> None:
        self.lines.append("" if condition is None else f"if ({condition}) {{")
        write()
        self.lines.append("" if condition is None else "}")

    def load(self, place: Address, dtype: dtypes.DType, count: int, condition: str | None) -> Lanes:
        if condition is None:
            return self.accesses.load(place, dtype, count)
        names = [self.define(f"{self.numbers.type(dtype)}()", "var") for _ in range(count)]
        self.guarded(condition, lambda: self.print_set(None, names, self.accesses.load(place, dtype, count)))
        return names

    def print_load(self, i: Instruction, pointer: Address, index: Lanes, mask: Lanes | None = None) -> Lanes:
        dtype, count, _ = i.result.type
        return [
            x
            for place, lanes in self.pieces(i, pointer, index, count)
            for x in self.load(place, dtype, lanes.stop - lanes.start, mask[lanes.start] if mask else None)
        ]

    def print_store(self, i: Instruction, pointer: Address, index: Lanes, x: Lanes, mask: Lanes | None = None) -> None:
        write = self.accesses.store if i.op == "store" else self.accesses.add
        for place, lanes in self.pieces(i, pointer, index, len(x)):
            self.guarded(
                mask[lanes.start] if mask else None, functools.partial(write, place, i.args[0].type.dtype, x[lanes])
            )

    print_atomic = print_store

    def print_copy_async(self, i: Instruction, target: Address, source: Address, wanted: Lanes) -> None:
        dtype = i.args[0].type.dtype
        self.accesses.store(target, dtype, self.load(source, dtype, 16 // dtype.itemsize, wanted[0]))

    def print_exchange(self, i: Instruction, x: Lanes) -> Lanes:
        dtype = i.result.type.dtype
        if not needs_barrier(i, self.features):
            shuffled = f"subgroupShuffleXor({self.numbers.bits(dtype)}, {i.attr}u)"
            return self.lanewise(self.numbers.from_bits(dtype), self.lanewise(shuffled, x))
        if self.exchanged is None:
            self.exchanged = Array("exchanged", is_packed=False)
            self.exchanged.note("store", dtypes.uint32, 1)
            self.exchanged.words = 2 * self.function.threads
            self.layout.shared.append(self.exchanged)
        results = []
        for lane in x:
            self.accesses.store(Address(self.exchanged, "i32(thread)"), dtype, [lane])
            self.lines.append("workgroupBarrier();")
            results += self.accesses.load(Address(self.exchanged, f"i32(thread ^ {i.attr}u)"), dtype, 1)
            self.lines.append("workgroupBarrier();")
        return results

    # Variables and control flow

    def print_variable(self, i: Instruction) -> Lanes:
        return [self.define(f"{self.numbers.type(i.result.type.dtype)}()", "var") for _ in range(i.result.type.lanes)]

    def print_get(self, _: Instruction, variable: Lanes) -> Lanes:
        return self.lanewise("{0}", variable)

    def print_loop(self, i: Instruction) -> None:
        self.lines.append("loop {")
        self.block(i.blocks[0])
        self.lines.append("}")
