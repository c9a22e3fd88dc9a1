"""Prints the kernel IR as CUDA C++.

A kernel becomes `void kernel(const i64* words)`. The first word is the number of tasks, and parameter `n` is word
`n + 1`. A vector becomes one variable for each lane. Adjacent lanes are loaded and stored as a whole, so such an
access must be aligned to its own size, up to 16 bytes.
"""

from __future__ import annotations

import functools
import struct
from importlib import resources
from typing import Any, NamedTuple

import numpy as np

from brazier._core import dtypes
from brazier._core.dtypes import DType, Number
from brazier._core.errors import KernelError
from brazier._core.sizes import round_up
from brazier._lang.ir import Block, Function, Instruction, walk

SYMBOL = "kernel"
#: An expression for each lane.
Lanes = list[str]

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
#: The instructions that are one call of a function in a header.
_CALLS = {"barrier": "__syncthreads", "warp_barrier": "__syncwarp"}
_CALLS |= {name: name for name in ("copy_async", "commit_copies", "open_gate", "await_phase", "publish_shared")}
_CALLS |= {name: name for name in ("arrive", "arrive_expecting", "arrive_after_copies")}
_ARGUMENTS = ("param", "tensor_map")
_RETURN = "goto task_done;"
_SPECIALS = {"task": "task", "thread": "threadIdx.x"}


class Source(NamedTuple):
    text: str
    shared_bytes: int


@functools.cache
def _header(name: str) -> str:
    return (resources.files(__package__) / f"{name}.cuh").read_text()


def print_cuda(function: Function, *, any_grid: bool) -> Source:
    """With `any_grid`, blocks share out the tasks, however many there are of each. Otherwise each block is one task."""
    printer = _Printer()
    printer.block([instruction for instruction in function.body if instruction.op in _ARGUMENTS])
    printer.lines.append("await_earlier_kernels();")
    arguments, printer.lines = printer.lines, []
    printer.block([instruction for instruction in function.body if instruction.op not in _ARGUMENTS])
    bounds = f"{function.threads}, {function.resident}" if function.resident else function.threads
    head = f'extern "C" __global__ void __launch_bounds__({bounds}) {SYMBOL}(const i64* __restrict__ words) {{'
    start = (
        "for (u32 task = blockIdx.x; task < words[0]; task += gridDim.x) {" if any_grid else "{ u32 task = blockIdx.x;"
    )
    if _RETURN in printer.lines:  # The braces keep the jump from passing a declaration in the label's scope.
        printer.lines = ["{", *printer.lines, "} task_done:;"]
    end = "__syncthreads(); }" if any_grid and printer.shared_bytes else "}"
    lines = [
        _header("cuda"),
        _header("hopper") if any(instruction.op == "open_gate" for instruction in walk(function.body)) else "",
        "extern __shared__ __align__(1024) u8 shared[];",
        head,
        *arguments,
        start,
        *printer.lines,
        end,
        "}",
    ]
    return Source("\n".join(lines), printer.shared_bytes)


def _name(dtype: DType) -> str:
    return "bool" if dtype is dtypes.bool_ else _FLOATS.get(dtype) or f"{'i' if dtype.is_signed else 'u'}{dtype.bits}"


def _literal(number: Number, dtype: DType) -> str:
    if dtype is dtypes.float64:
        return f"__longlong_as_double(0x{struct.pack('>d', number).hex()}ull)"
    if dtype is dtypes.float32:
        with np.errstate(over="ignore"):
            return f"__uint_as_float({np.float32(number).view(np.uint32):#x}u)"
    return f"(({_name(dtype)}){int(number) % (1 << 64):#x}ull)"


class _Printer:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.registers: dict[int, Lanes] = {}
        self.shared_bytes = 0
        self.count = 0

    def block(self, block: Block) -> None:
        for instruction in block:
            op, result = instruction.op, instruction.result
            args = [self.registers[arg.number] for arg in instruction.args]
            if op in _LANEWISE:
                lanes = self.lanewise(instruction, _LANEWISE[op], *args)
            elif op in _CALLS:
                self.lines.append(f"{_CALLS[op]}({', '.join(arg[0] for arg in args)});")
            elif printer := getattr(self, f"print_{op}", None):
                lanes = printer(instruction, *args)
            else:
                raise KernelError(f"The cuda device has no `{op}` instruction.")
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

    def print_splat(self, i: Instruction, x: Lanes) -> Lanes:
        return x * i.result.type.lanes

    def print_ramp(self, i: Instruction) -> Lanes:
        return [_literal(lane, i.result.type.dtype) for lane in range(i.result.type.lanes)]

    def print_extract(self, i: Instruction, x: Lanes) -> Lanes:
        return [x[i.attr]]

    def print_pack(self, _: Instruction, *scalars: Lanes) -> Lanes:
        return [each[0] for each in scalars]

    def print_shuffle(self, i: Instruction, a: Lanes, b: Lanes) -> Lanes:
        return [(a + b)[lane] for lane in i.attr]

    # Memory

    def pointer(self, i: Instruction, address: str) -> Lanes:
        type = f"{_name(i.result.type.dtype)}*"
        return [self.define(type, f"({type})({address})")]

    def print_param(self, i: Instruction) -> Lanes:
        (dtype, _, space), word = i.result.type, f"words[{i.attr + 1}]"
        if space:
            (pointer,) = self.pointer(i, word)
            self.lines.append(f"__builtin_assume(__isGlobal({pointer}));")
            return [pointer]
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
        """Other warps hide the latency."""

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

    # Blocks and warps

    def print_exchange(self, i: Instruction, x: Lanes) -> Lanes:
        return self.lanewise(i, f"__shfl_xor_sync(~0u, +{{}}, {i.attr})", x)

    def print_await_copies(self, i: Instruction) -> None:
        self.lines.append(f"await_copies<{i.attr}>();")

    def print_load_matrices(self, i: Instruction, row: Lanes) -> Lanes:
        results = [self.define("u32") for _ in range(4)]
        instruction = f"ldmatrix.sync.aligned.m8n8.x4{'.trans' * i.attr}.shared.b16 {{%0, %1, %2, %3}}, [%4];"
        outputs = ", ".join(f'"=r"({name})' for name in results)
        self.lines.append(f'asm volatile("{instruction}" : {outputs} : "r"(shared_address({row[0]})) : "memory");')
        return results

    def print_multiply_matrices(self, i: Instruction, a: Lanes, b0: Lanes, b1: Lanes, totals: Lanes) -> Lanes:
        results, half = [self.define("float", x) for x in totals], "bf16" if i.attr is dtypes.bfloat16 else "f16"
        registers = "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3}"
        outputs, inputs = ", ".join(f'"+f"({x})' for x in results), ", ".join(f'"r"({x})' for x in a + b0 + b1)
        self.lines.append(
            f'asm("mma.sync.aligned.m16n8k16.row.col.f32.{half}.{half}.f32 {registers};" : {outputs} : {inputs});'
        )
        return results

    def print_uniform(self, i: Instruction, x: Lanes) -> Lanes:
        return self.lanewise(i, "__shfl_sync(~0u, {}, 0)", x)

    # Warpgroups

    def print_tensor_map(self, i: Instruction) -> Lanes:
        return self.pointer(i, f"tensor_map(words, {i.attr})")

    def print_copy_box(self, _: Instruction, target: Lanes, source: Lanes, gate: Lanes, *corner: Lanes) -> None:
        places = ", ".join(f"%{n}" for n in range(3, 3 + len(corner)))
        name = f"cp.async.bulk.tensor.{len(corner)}d.shared::cluster.global.mbarrier::complete_tx::bytes"
        inputs = f'"r"(shared_address({target[0]})), "l"({source[0]}), "r"(shared_address({gate[0]}))'
        inputs += "".join(f', "r"({x[0]})' for x in corner)
        self.lines.append(f'asm volatile("{name} [%0], [%1, {{{places}}}], [%2];" :: {inputs} : "memory");')

    def print_limit_registers(self, i: Instruction) -> None:
        count, grows = i.attr
        self.lines.append(f'asm volatile("setmaxnreg.{"inc" if grows else "dec"}.sync.aligned.u32 {count};");')

    def print_describe_tile(self, i: Instruction, start: Lanes) -> Lanes:
        return [self.define("u64", f"describe_tile({start[0]}, {i.attr})")]

    def print_multiply_tiles(self, i: Instruction, totals: Lanes, adds: Lanes, *operands: Lanes) -> Lanes:
        (dtype, flips_left, flips_right), count = i.attr, len(totals)
        half, results = "bf16" if dtype is dtypes.bfloat16 else "f16", [self.define("float", x) for x in totals]
        name = f"wgmma.mma_async.sync.aligned.m64n{2 * count}k16.f32.{half}.{half}"
        registers = ", ".join(f"%{n}" for n in range(count))
        inputs, lines = [f'"r"((u32){adds[0]})'], [f"{{ .reg .pred adds; setp.ne.u32 adds, %{count}, 0;"]
        lines.append("wgmma.fence.sync.aligned;")
        for left, (right,) in zip(operands[::2], operands[1::2], strict=True):
            *a, b = (f"%{count + len(inputs) + n}" for n in range(len(left) + 1))
            inputs += [*[f'"{"l" if len(left) == 1 else "r"}"({x})' for x in left], f'"l"({right})']
            first, flips = (a[0], f"{flips_left:d}, ") if len(a) == 1 else (f"{{{', '.join(a)}}}", "")
            keeps = "adds" if len(lines) == 2 else "1"
            lines.append(f"{name} {{{registers}}}, {first}, {b}, {keeps}, 1, 1, {flips}{flips_right:d};")
        outputs = ", ".join(f'"+f"({x})' for x in results)
        text = " ".join([*lines, "wgmma.commit_group.sync.aligned; }"])
        self.lines.append(f'asm volatile("{text}" : {outputs} : {", ".join(inputs)} : "memory");')
        return results

    def print_await_products(self, i: Instruction) -> None:
        self.lines.append(f'asm volatile("wgmma.wait_group.sync.aligned {i.attr};" ::: "memory");')

    def print_settle(self, _: Instruction, x: Lanes) -> Lanes:
        """An empty statement that claims to write the registers, so that no use of them moves above the wait."""
        results = [self.define("float", lane) for lane in x]
        outputs = ", ".join(f'"+f"({lane})' for lane in results)
        self.lines.append(f'asm volatile("" : {outputs} :: "memory");')
        return results

    # Variables and control flow

    def print_variable(self, i: Instruction) -> Lanes:
        return [self.define(_name(i.result.type.dtype)) for _ in range(i.result.type.lanes)]

    def print_set(self, _: Instruction, variable: Lanes, value: Lanes) -> None:
        self.lines += [f"{name} = {x};" for name, x in zip(variable, value, strict=True)]

    def print_if(self, i: Instruction, condition: Lanes) -> None:
        for opening, block in zip((f"if ({condition[0]}) {{", "} else {"), i.blocks, strict=True):
            self.lines.append(opening)
            self.block(block)
        self.lines.append("}")

    def print_loop(self, i: Instruction) -> None:
        self.lines.append("for (;;) {")
        self.block(i.blocks[0])
        self.lines.append("}")

    def print_break(self, _: Instruction) -> None:
        self.lines.append("break;")

    def print_return(self, _: Instruction) -> None:
        self.lines.append(_RETURN)
