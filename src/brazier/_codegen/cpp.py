"""Prints the kernel IR as C++, in so far as CUDA and HIP agree. `cuda` and `hip` add the rest.

A kernel becomes `void kernel(const i64* words)`. The first word is the number of tasks, and parameter `n` is word
`n + 1`. A vector becomes one variable for each lane. Adjacent lanes are loaded and stored as a whole, so such an
access must be aligned to its own size, up to 16 bytes.
"""

from __future__ import annotations

import functools
import struct
from abc import abstractmethod
from importlib import resources
from typing import Any, ClassVar, NamedTuple

import numpy as np

from brazier._codegen.lanes import LanePrinter, Lanes
from brazier._core import dtypes
from brazier._core.dtypes import DType, Number
from brazier._core.errors import KernelError
from brazier._core.sizes import round_up
from brazier._lang.ir import Block, Function, Instruction, walk

SYMBOL = "kernel"

_FLOATS = {dtypes.float32: "float", dtypes.float64: "double", dtypes.float16: "u16", dtypes.bfloat16: "u16"}
_LANEWISE = {
    **{op: f"{{0}} {sign} {{1}}" for op, sign in zip(("add", "sub", "mul", "div", "rem"), "+-*/%", strict=True)},
    "and": "{0} & {1}",
    "or": "{0} | {1}",
    "xor": "{0} ^ {1}",
    "shl": "{0} << {1}",
    "shr": "{0} >> {1}",
    "lt": "{0} < {1}",
    "le": "{0} <= {1}",
    "eq": "{0} == {1}",
    "ne": "{0} != {1}",
    "min": "{0} < {1} ? {0} : {1}",
    "max": "{1} < {0} ? {0} : {1}",
    "neg": "-{0}",
    "select": "{0} ? {1} : {2}",
    "get": "{0}",
}
_EACH_TASK = "for (u32 task = blockIdx.x; task < tasks; task += gridDim.x) {"
_OWN_TASK = "{ u32 task = blockIdx.x;"
_RETURN = "goto task_done;"
_SPECIALS = {"task": "task", "thread": "threadIdx.x"}


class Source(NamedTuple):
    text: str
    shared_bytes: int


@functools.cache
def header(name: str) -> str:
    return (resources.files(__package__) / name).read_text("utf-8")


def _is_argument(instruction: Instruction) -> bool:
    return instruction.op in ("param", "tensor_map") and not instruction.args


def _name(dtype: DType) -> str:
    return "bool" if dtype is dtypes.bool_ else _FLOATS.get(dtype) or f"{'i' if dtype.is_signed else 'u'}{dtype.bits}"


def _literal(number: Number, dtype: DType) -> str:
    if dtype is dtypes.float64:
        return f"__longlong_as_double(0x{struct.pack('>d', number).hex()}ull)"
    if dtype is dtypes.float32:
        with np.errstate(over="ignore"):
            return f"__uint_as_float({np.float32(number).view(np.uint32):#x}u)"
    return f"(({_name(dtype)}){int(number) % (1 << 64):#x}ull)"


class Printer(LanePrinter):
    """Prints one kernel. The instruction `op` is printed by the method `print_op`."""

    device: ClassVar[str]
    #: What keeps each thread from copying an argument that is indexed at run time.
    unchanging: ClassVar[str] = ""
    #: The instructions that are one call of a function in a header.
    calls: ClassVar[dict[str, str]] = {
        "barrier": "__syncthreads",
        "copy_async": "copy_async",
        "commit_copies": "commit_copies",
    }

    def __init__(self, function: Function, *, overlaps: bool = False, given_words: int = 0) -> None:
        super().__init__()
        self.function = function
        #: Whether the kernel may start before the one ahead of it has ended, where the hardware can do that.
        self.overlaps = overlaps
        #: How many words come with the launch itself, or 0 if they are in the device's memory.
        self.given_words = given_words
        self.registers: dict[int, Lanes] = {}
        self.shared_bytes = 0
        self.count = 0

    @abstractmethod
    def headers(self) -> list[str]:
        """The texts that come before the kernel."""

    @abstractmethod
    def occupancy(self) -> str:
        """The second launch bound, which leaves registers for the function's resident blocks."""

    @abstractmethod
    def global_pointer(self, i: Instruction, word: str) -> Lanes:
        """A pointer that the compiler knows to be to the device's main memory, which has faster instructions."""

    def word(self, position: int | str) -> str:
        """An expression that reads one of the launch's words."""
        return f"words.x[{position}]" if self.given_words else f"words[{position}]"

    def prologue(self) -> list[str]:
        """The statements between reading the arguments and touching any other memory."""
        return []

    def source(self, *, any_grid: bool) -> Source:
        """With `any_grid`, blocks share out the tasks, however many there are of each. Otherwise each takes one."""
        function = self.function
        self.block([instruction for instruction in function.body if _is_argument(instruction)])
        arguments, self.lines = self.lines, []
        self.block([instruction for instruction in function.body if not _is_argument(instruction)])
        # The braces keep a jump from passing a declaration in the label's scope.
        body = ["{", *self.lines, "} task_done:;"] if _RETURN in self.lines else self.lines
        bounds = f"{function.threads}, {self.occupancy()}" if function.resident else function.threads
        # Other kernels go without the qualifier, since NVRTC 13.0 never finishes some that have it.
        qualifier = self.unchanging * any(each.op == "param" and bool(each.args) for each in walk(function.body))
        words = f"{qualifier}Words<{self.given_words}>" if self.given_words else "i64* __restrict__"
        lines = [
            *self.headers(),
            "extern __shared__ __align__(1024) u8 shared[];",
            f'extern "C" __global__ void __launch_bounds__({bounds}) {SYMBOL}(const {words} words) {{',
            *arguments,
            *[f"i64 tasks = {self.word(0)};"] * any_grid,
            *self.prologue(),
            _EACH_TASK if any_grid else _OWN_TASK,
            *body,
            "__syncthreads(); }" if any_grid and self.shared_bytes else "}",
            "}",
        ]
        return Source("\n".join(lines), self.shared_bytes)

    def block(self, block: Block) -> None:
        for instruction in block:
            op, result = instruction.op, instruction.result
            args = [self.registers[arg.number] for arg in instruction.args]
            if op in _LANEWISE:
                lanes = self.lanewise(instruction, _LANEWISE[op], *args)
            elif op in self.calls:
                self.lines.append(f"{self.calls[op]}({', '.join(arg[0] for arg in args)});")
            elif printer := getattr(self, f"print_{op}", None):
                lanes = printer(instruction, *args)
            else:
                raise KernelError(f"The {self.device} device has no `{op}` instruction.")
            if result is not None:
                self.registers[result.number] = lanes

    def define(self, type: str, expression: str = "{}") -> str:
        self.count += 1
        self.lines.append(f"{type} v{self.count} = {expression};")
        return f"v{self.count}"

    def lanewise(self, i: Instruction, template: str, *args: Lanes) -> Lanes:
        """Lanes that are the same expression share a variable, so that a splat stays recognisable."""
        expressions = [template.format(*lane) for lane in zip(*args, strict=True)]
        names = {each: self.define(_name(i.result.type.dtype), each) for each in dict.fromkeys(expressions)}
        return [names[each] for each in expressions]

    # Arithmetic

    def print_const(self, i: Instruction) -> Lanes:
        return [_literal(i.attr, i.result.type.dtype)] * i.result.type.lanes

    def print_math(self, i: Instruction, *args: Lanes) -> Lanes:
        name = {"roundeven": "rint"}.get(i.attr, i.attr) + "f" * (i.result.type.dtype is dtypes.float32)
        return self.lanewise(i, f"{name}({', '.join(['{}'] * len(args))})", *args)

    def print_cast(self, i: Instruction, x: Lanes) -> Lanes:
        source, target = i.args[0].type.dtype, i.result.type.dtype
        if target.is_half and len(x) % 2 == 0:
            pairs = [
                self.define("auto", f"both_to_{target.name}({a}, {b})") for a, b in zip(x[::2], x[1::2], strict=True)
            ]
            return [lane for pair in pairs for lane in self.lanes_of(pair, 2)]
        if source.is_half or target.is_half:
            return self.lanewise(i, f"from_{source.name}({{}})" if source.is_half else f"to_{target.name}({{}})", x)
        through = ""  # So that negative numbers wrap, as on a CPU.
        if source.is_floating_point and target.is_integer and target is not dtypes.uint64:
            through = "(i32)" if target.bits < 32 or target is dtypes.int32 else "(i64)"
        return self.lanewise(i, f"({_name(target)}){through}{{}}", x)

    def print_bitcast(self, i: Instruction, x: Lanes) -> Lanes:
        (dtype, lanes, _), source = i.result.type, _name(i.args[0].type.dtype)
        if lanes == len(x):
            return self.lanewise(i, f"bits_as<{_name(dtype)}>({{}})", x)
        run = f"Run<{_name(dtype)}, {lanes}>"
        return self.lanes_of(self.define(run, f"bits_as<{run}>(Run<{source}, {len(x)}>{{{{{', '.join(x)}}}}})"), lanes)

    # Vectors

    def lanes_of(self, run: str, count: int) -> Lanes:
        return [f"{run}.x[{lane}]" for lane in range(count)]

    def print_ramp(self, i: Instruction) -> Lanes:
        return [_literal(lane, i.result.type.dtype) for lane in range(i.result.type.lanes)]

    # Memory

    def pointer(self, i: Instruction, address: str) -> Lanes:
        type = f"{_name(i.result.type.dtype)}*"
        return [self.define(type, f"({type})({address})")]

    def print_param(self, i: Instruction, beyond: Lanes | None = None) -> Lanes:
        (dtype, _, space), word = i.result.type, self.word(f"{beyond[0]} + {i.attr + 1}" if beyond else i.attr + 1)
        if space:
            return self.global_pointer(i, word)
        return [self.define(_name(dtype), f"__longlong_as_double({word})" if dtype.is_floating_point else word)]

    def print_special(self, i: Instruction) -> Lanes:
        return [self.define(_name(i.result.type.dtype), _SPECIALS[i.attr])]

    def print_allocate(self, i: Instruction) -> Lanes:
        dtype, _, space = i.result.type
        if space == "local":
            return [self.define(f"Run<{_name(dtype)}, {round_up(i.attr, 16)}>") + ".x"]
        start, self.shared_bytes = self.shared_bytes, self.shared_bytes + round_up(i.attr * dtype.itemsize, 128)
        return self.pointer(i, f"shared + {start}")

    def print_offset(self, i: Instruction, pointer: Lanes, index: Lanes) -> Lanes:
        return self.pointer(i, f"{pointer[0]} + {index[0]}")

    def print_reinterpret(self, i: Instruction, pointer: Lanes) -> Lanes:
        return self.pointer(i, pointer[0])

    def print_prefetch(self, *_: Any) -> None:
        return None  # Other warps hide the latency.

    def elements(self, pointer: Lanes, index: Lanes, count: int, mask: Lanes | None) -> list[tuple[str, str]]:
        """Each lane's element, and its condition."""
        places = index if len(index) == count else [f"{index[0]} + {lane}" for lane in range(count)]
        return [
            (f"{pointer[0]}[{place}]", wanted) for place, wanted in zip(places, mask or ["true"] * count, strict=True)
        ]

    def print_load(self, i: Instruction, pointer: Lanes, index: Lanes, mask: Lanes | None = None) -> Lanes:
        type, count = _name(i.result.type.dtype), i.result.type.lanes
        if len(index) < count and len(set(mask or ())) < 2:
            name = self.define(run := f"Run<{type}, {count}>")
            self.lines.append(f"if ({mask[0] if mask else 'true'}) {name} = *({run}*)({pointer[0]} + {index[0]});")
            return self.lanes_of(name, count)
        return [
            self.define(type, f"{wanted} ? {at} : ({type})0")
            for at, wanted in self.elements(pointer, index, count, mask)
        ]

    def print_store(
        self, i: Instruction, pointer: Lanes, index: Lanes, value: Lanes, mask: Lanes | None = None
    ) -> None:
        if len(index) < len(value) and len(set(mask or ())) < 2:
            run = f"Run<{_name(i.args[0].type.dtype)}, {len(value)}>"
            assignment = f"*({run}*)({pointer[0]} + {index[0]}) = {run}{{{{{', '.join(value)}}}}};"
            self.lines.append(f"if ({mask[0] if mask else 'true'}) {assignment}")
            return
        for (at, wanted), x in zip(self.elements(pointer, index, len(value), mask), value, strict=True):
            self.lines.append(f"if ({wanted}) {at} = {x};")

    def print_atomic(
        self, _: Instruction, pointer: Lanes, index: Lanes, value: Lanes, mask: Lanes | None = None
    ) -> None:
        for (at, wanted), x in zip(self.elements(pointer, index, len(value), mask), value, strict=True):
            self.lines.append(f"if ({wanted}) atomic_add(&{at}, {x});")

    def print_await_copies(self, i: Instruction) -> None:
        self.lines.append(f"await_copies<{i.attr}>();")

    # Variables and control flow

    def print_variable(self, i: Instruction) -> Lanes:
        return [self.define(_name(i.result.type.dtype)) for _ in range(i.result.type.lanes)]

    def print_loop(self, i: Instruction) -> None:
        self.lines.append("for (;;) {")
        self.block(i.blocks[0])
        self.lines.append("}")

    def print_break(self, _: Instruction) -> None:
        self.lines.append("break;")

    def print_return(self, _: Instruction) -> None:
        self.lines.append(_RETURN)
