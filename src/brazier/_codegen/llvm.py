"""Prints the kernel IR as LLVM assembly.

A kernel becomes `void kernel(i64* table, i32* places, i64 task, i8* scratch)`. Parameter `n` is the word
`table[places[n]]`, so that one table serves every launch of a plan.
"""

from __future__ import annotations

import functools
import struct
from typing import Any, NamedTuple

import numpy as np

from brazier._core import dtypes
from brazier._core.dtypes import DType, Number
from brazier._core.errors import KernelError
from brazier._core.sizes import round_up
from brazier._lang.ir import Block, Function, Instruction, Register, Type

SYMBOL = "kernel"
_FLOATS = {dtypes.float16: "half", dtypes.float32: "float", dtypes.float64: "double"}
_INTRINSICS = {name: name for name in ("sqrt", "fabs", "floor", "ceil", "trunc", "roundeven", "copysign")}
_INTRINSICS["fma"] = "fmuladd"
# For each op: the instruction for floats, for signed integers and for unsigned ones.
_ARITHMETIC = {
    "add": ("fadd", "add", "add"),
    "sub": ("fsub", "sub", "sub"),
    "mul": ("fmul", "mul", "mul"),
    "div": ("fdiv", "sdiv", "udiv"),
    "rem": ("frem", "srem", "urem"),
    "and": ("", "and", "and"),
    "or": ("", "or", "or"),
    "xor": ("", "xor", "xor"),
    "shl": ("", "shl", "shl"),
    "shr": ("", "ashr", "lshr"),
    "lt": ("fcmp olt", "icmp slt", "icmp ult"),
    "le": ("fcmp ole", "icmp sle", "icmp ule"),
    "eq": ("fcmp oeq", "icmp eq", "icmp eq"),
    "ne": ("fcmp une", "icmp ne", "icmp ne"),
}


class Assembly(NamedTuple):
    text: str
    #: How much scratch memory each thread must bring.
    scratch_bytes: int


class Operand(NamedTuple):
    type: str
    name: str

    def __str__(self) -> str:
        return f"{self.type} {self.name}"


def print_llvm(function: Function, *, converts_half: bool = True) -> Assembly:
    """The module that holds one kernel. `converts_half` says whether the processor has instructions for float16."""
    return Printer(converts_half).module(function)


def _vector(element: str, lanes: int) -> str:
    return element if lanes == 1 else f"<{lanes} x {element}>"


def _stored(dtype: DType) -> str:
    return _FLOATS.get(dtype, f"i{dtype.bits}")  # bfloat16 is kept as its bits.


def type_name(type: Type) -> str:
    return "ptr" if type.space else _vector("i1" if type.dtype is dtypes.bool_ else _stored(type.dtype), type.lanes)


def _suffix(dtype: DType, lanes: int) -> str:
    element = f"{'f' if dtype in _FLOATS else 'i'}{dtype.bits}"
    return element if lanes == 1 else f"v{lanes}{element}"


def literal(number: Number, type: Type) -> Operand:
    if type.dtype.is_floating_point:
        with np.errstate(over="ignore"):
            text = "0x" + struct.pack(">d", float(type.dtype.numpy.type(number))).hex()
    else:
        text = str(int(number))
    return Operand(type_name(type), text if type.lanes == 1 else f"splat ({type_name(Type(type.dtype))} {text})")


def _column(dtype: DType) -> int:
    return 0 if dtype.is_floating_point else 1 if dtype.is_signed else 2


class Printer:
    #: In bytes, for arrays on the stack.
    local_alignment = 64

    def __init__(self, converts_half: bool) -> None:
        self.converts_half = converts_half
        self.entry: list[str] = []
        self.lines: list[str] = []
        self.declarations: dict[str, str] = {}
        self.operands: dict[int, Operand] = {}
        self.loop_exits: list[str] = []
        self.scratch_bytes = 0
        self.count = 0

    def module(self, function: Function) -> Assembly:
        self.block(function.body)
        head = f"define void @{SYMBOL}(ptr noalias %table, ptr noalias %places, i64 %task, ptr %scratch) #0 {{"
        attributes = 'attributes #0 = { nounwind "min-legal-vector-width"="512" "prefer-vector-width"="512" }'
        lines = [head, *self.entry, *self.lines, "  ret void", "}", *self.declarations.values(), attributes]
        return Assembly("\n".join(lines), self.scratch_bytes)

    def block(self, block: Block) -> None:
        for instruction in block:
            op, result = instruction.op, instruction.result
            args = [self.operands[arg.number] for arg in instruction.args]
            if op in _ARITHMETIC:
                operand = self.arithmetic(op, instruction.args[0], type_name(result.type), *args)
            elif printer := getattr(self, f"print_{op}", None):
                operand = printer(instruction, *args)
            else:
                raise KernelError(f"The cpu device has no `{op}` instruction.")
            if result is not None:
                self.operands[result.number] = operand

    def fresh(self, prefix: str) -> str:
        self.count += 1
        return f"{prefix}{self.count}"

    def emit(self, type: str, text: str, lines: list[str] | None = None) -> Operand:
        name = self.fresh("%v")
        (self.lines if lines is None else lines).append(f"  {name} = {text}")
        return Operand(type, name)

    def call(self, type: str, name: str, *args: Operand) -> Operand:
        self.declarations[name] = f"declare {type} @{name}({', '.join(arg.type.split(' align')[0] for arg in args)})"
        text = f"call {type} @{name}({', '.join(map(str, args))})"
        if type != "void":
            return self.emit(type, text)
        self.lines.append(f"  {text}")
        return Operand(type, "")

    def convert(self, how: str, x: Operand, type: str) -> Operand:
        return x if x.type == type else self.emit(type, f"{how} {x} to {type}")

    # Arithmetic

    def arithmetic(self, op: str, first: Register, type: str, a: Operand, b: Operand) -> Operand:
        return self.emit(type, f"{_ARITHMETIC[op][_column(first.type.dtype)]} {a}, {b.name}")

    def print_const(self, i: Instruction) -> Operand:
        return literal(i.attr, i.result.type)

    def print_neg(self, i: Instruction, x: Operand) -> Operand:
        floating = i.result.type.dtype.is_floating_point
        return self.emit(x.type, f"fneg {x}" if floating else f"sub {x.type} zeroinitializer, {x.name}")

    def print_min(self, i: Instruction, a: Operand, b: Operand) -> Operand:
        return self.print_select(i, self.arithmetic("lt", i.result, _vector("i1", i.result.type.lanes), a, b), a, b)

    def print_max(self, i: Instruction, a: Operand, b: Operand) -> Operand:
        return self.print_select(i, self.arithmetic("lt", i.result, _vector("i1", i.result.type.lanes), b, a), a, b)

    def print_select(self, _: Instruction, condition: Operand, a: Operand, b: Operand) -> Operand:
        return self.emit(a.type, f"select {condition}, {a}, {b}")

    def print_math(self, i: Instruction, *args: Operand) -> Operand:
        dtype, lanes, _ = i.result.type
        if i.attr in _INTRINSICS:
            return self.call(args[0].type, f"llvm.{_INTRINSICS[i.attr]}.{_suffix(dtype, lanes)}", *args)
        if i.attr == "add_pair_products":
            pairs = [self.convert("bitcast", x, f"<{2 * lanes} x bfloat>") for x in args[1:]]
            return self.call(args[0].type, f"llvm.x86.avx512bf16.dpbf16ps.{32 * lanes}", args[0], *pairs)
        name, element = i.attr + "f" * (dtype is dtypes.float32), _stored(dtype)
        if lanes == 1:
            return self.call(element, name, *args)
        by_lane = [[self.emit(element, f"extractelement {x}, i32 {lane}") for x in args] for lane in range(lanes)]
        return self.print_pack(i, *[self.call(element, name, *scalars) for scalars in by_lane])

    def print_bitcast(self, i: Instruction, x: Operand) -> Operand:
        return self.convert("bitcast", x, type_name(i.result.type))

    def print_cast(self, i: Instruction, x: Operand) -> Operand:
        source, (target, lanes, _), type = i.args[0].type.dtype, i.result.type, type_name(i.result.type)
        words = Type(dtypes.int32, lanes)
        if source is dtypes.bfloat16:
            bits = self.emit(
                type_name(words), f"shl {self.convert('zext', x, type_name(words))}, {literal(16, words).name}"
            )
            return self.convert("bitcast", bits, type)
        if target is dtypes.bfloat16:
            return self.convert("trunc", self.round_to_bfloat16(x, words), type)
        if source is dtypes.float16 and not self.converts_half:
            return self.widen_half(x, words)
        if target is dtypes.float16 and not self.converts_half:
            return self.round_to_half(x, words)
        if source.is_floating_point and target.is_floating_point:
            return self.convert("fpext" if target.bits > source.bits else "fptrunc", x, type)
        if source.is_floating_point:
            # Out of range, LLVM's result is poison. `freeze` makes it some number, as in C.
            through = Type(dtypes.int32 if target.bits < 32 or target is dtypes.int32 else dtypes.int64, lanes)
            whole = self.convert("fptoui" if target is dtypes.uint64 else "fptosi", x, type_name(through))
            return self.convert("trunc", self.emit(whole.type, f"freeze {whole}"), type)
        if target.is_floating_point:
            return self.convert("sitofp" if source.is_signed else "uitofp", x, type)
        return self.convert("trunc" if target.bits < source.bits else "sext" if source.is_signed else "zext", x, type)

    # Half types are converted by integer ops where LLVM would call a function that the process may lack.

    def step(self, op: str, a: Operand, b: Operand | int, words: Type) -> Operand:
        type = _vector("i1", words.lanes) if op.startswith("icmp") else a.type
        return self.emit(type, f"{op} {a}, {(literal(b, words) if isinstance(b, int) else b).name}")

    def on_floats(self, op: str, bits: Operand, number: float, words: Type) -> Operand:
        floats = Type(dtypes.float32, words.lanes)
        result = self.step(op, self.convert("bitcast", bits, type_name(floats)), literal(number, floats), words)
        return self.convert("bitcast", result, type_name(words))

    def round_to_bfloat16(self, x: Operand, words: Type) -> Operand:
        step, bits = functools.partial(self.step, words=words), self.convert("bitcast", x, type_name(words))
        rounded = step("lshr", step("add", step("add", bits, 0x7FFF), step("and", step("lshr", bits, 16), 1)), 16)
        is_nan = self.emit(_vector("i1", words.lanes), f"fcmp uno {x}, {x.name}")
        return self.emit(bits.type, f"select {is_nan}, {literal(0x7FC0, words)}, {rounded}")

    def widen_half(self, x: Operand, words: Type) -> Operand:
        step = functools.partial(self.step, words=words)
        bits = self.convert("sext", self.convert("bitcast", x, _vector("i16", words.lanes)), type_name(words))
        size = step("shl", step("and", bits, 0x7FFF), 13)
        finite, special = self.on_floats("fmul", size, 2.0**112, words), step("or", size, 0x7F800000)
        size = self.emit(bits.type, f"select {step('icmp ult', size, 0x7C00 << 13)}, {finite}, {special}")
        return self.convert("bitcast", step("or", size, step("and", bits, -(1 << 31))), _vector("float", words.lanes))

    def round_to_half(self, x: Operand, words: Type) -> Operand:
        step, bits = functools.partial(self.step, words=words), self.convert("bitcast", x, type_name(words))
        size = step("and", bits, 0x7FFFFFFF)
        odd = step("and", step("lshr", size, 13), 1)
        result = step("lshr", step("add", step("add", size, 0xFFF - (112 << 23)), odd), 13)
        # Beside 0.5, a float's last bit is worth the least float16, so the addition rounds a subnormal.
        subnormal = step("sub", self.on_floats("fadd", size, 0.5, words), 126 << 23)
        for test, limit, other in (
            ("ult", 113 << 23, subnormal),
            ("uge", 143 << 23, literal(0x7C00, words)),
            ("ugt", 0x7F800000, literal(0x7E00, words)),
        ):
            result = self.emit(bits.type, f"select {step(f'icmp {test}', size, limit)}, {other}, {result}")
        signed = step("or", result, step("and", step("lshr", bits, 16), 0x8000))
        short = self.convert("trunc", signed, _vector("i16", words.lanes))
        return self.convert("bitcast", short, _vector("half", words.lanes))

    # Vectors

    def print_splat(self, i: Instruction, x: Operand) -> Operand:
        first = self.print_pack(i, x)
        lanes = f"<{i.result.type.lanes} x i32> zeroinitializer"
        return self.emit(first.type, f"shufflevector {first}, {first.type} poison, {lanes}")

    def print_ramp(self, i: Instruction) -> Operand:
        dtype, lanes, _ = i.result.type
        return Operand(type_name(i.result.type), f"<{', '.join(str(literal(n, Type(dtype))) for n in range(lanes))}>")

    def print_extract(self, i: Instruction, x: Operand) -> Operand:
        return self.emit(type_name(i.result.type), f"extractelement {x}, i32 {i.attr}")

    def print_pack(self, i: Instruction, *scalars: Operand) -> Operand:
        vector = Operand(type_name(i.result.type), "poison")
        for lane, scalar in enumerate(scalars):
            vector = self.emit(vector.type, f"insertelement {vector}, {scalar}, i32 {lane}")
        return vector

    def print_shuffle(self, i: Instruction, a: Operand, b: Operand) -> Operand:
        lanes = f"<{len(i.attr)} x i32> <{', '.join(f'i32 {lane}' for lane in i.attr)}>"
        return self.emit(type_name(i.result.type), f"shufflevector {a}, {b}, {lanes}")

    # Memory

    def print_param(self, i: Instruction) -> Operand:
        place = self.emit("ptr", f"getelementptr i32, ptr %places, i64 {i.attr}", self.entry)
        place = self.emit("i32", f"load i32, {place}", self.entry)
        word = self.emit("ptr", f"getelementptr i64, ptr %table, {place}", self.entry)
        type = type_name(i.result.type)
        if type in ("ptr", "double", "i64"):
            return self.emit(type, f"load {type}, {word}", self.entry)
        if i.result.type.dtype.is_floating_point:
            return self.convert("fptrunc", self.emit("double", f"load double, {word}", self.entry), type)
        return self.convert("trunc", self.emit("i64", f"load i64, {word}", self.entry), type)

    def print_special(self, i: Instruction) -> Operand:
        if i.attr != "task":
            raise KernelError(f"The cpu device has no `{i.attr}` index.")
        return Operand("i64", "%task")

    def print_allocate(self, i: Instruction) -> Operand:
        dtype, _, space = i.result.type
        if space == "local":
            return self.emit("ptr", f"alloca [{i.attr} x {_stored(dtype)}], align {self.local_alignment}", self.entry)
        start, self.scratch_bytes = self.scratch_bytes, self.scratch_bytes + round_up(i.attr * dtype.itemsize, 64)
        return self.emit("ptr", f"getelementptr i8, ptr %scratch, i64 {start}", self.entry)

    def print_offset(self, i: Instruction, pointer: Operand, index: Operand) -> Operand:
        type = _vector("ptr", i.args[1].type.lanes)
        return self.emit(type, f"getelementptr {_stored(i.args[0].type.dtype)}, {pointer}, {index}")

    def print_reinterpret(self, _: Instruction, pointer: Operand) -> Operand:
        return pointer

    def print_prefetch(self, i: Instruction, pointer: Operand, index: Operand) -> None:
        into_l2 = [Operand("i32", str(flag)) for flag in (int(i.attr), 2, 1)]
        self.call("void", "llvm.prefetch.p0", self.print_offset(i, pointer, index), *into_l2)

    def masked_access(self, i: Instruction, lanes: int, address: Operand, mask: Operand | None) -> Any:
        """The type suffix, address and mask of a masked intrinsic. A scalar travels as a vector of one."""
        dtype = i.args[0].type.dtype
        if mask is None:
            mask = literal(True, Type(dtypes.bool_, lanes))
        suffix = f"v{lanes}{_suffix(dtype, 1)}.{'p0' if address.type == 'ptr' else f'v{lanes}p0'}"
        aligned = Operand(f"{address.type} align {dtype.itemsize}", address.name)
        return suffix, aligned, self.convert("bitcast", mask, f"<{lanes} x i1>")

    def print_load(self, i: Instruction, pointer: Operand, index: Operand, mask: Operand | None = None) -> Operand:
        dtype, lanes, _ = i.result.type
        address, type = self.print_offset(i, pointer, index), _vector(_stored(dtype), lanes)
        if mask is None and address.type == "ptr":
            value = self.emit(type, f"load {type}, {address}, align {dtype.itemsize}")
        else:
            name, wide = "load" if address.type == "ptr" else "gather", f"<{lanes} x {_stored(dtype)}>"
            suffix, *args = self.masked_access(i, lanes, address, mask)
            value = self.call(wide, f"llvm.masked.{name}.{suffix}", *args, Operand(wide, "zeroinitializer"))
            value = self.convert("bitcast", value, type)
        if dtype is dtypes.bool_:
            return self.emit(type_name(i.result.type), f"icmp ne {value}, zeroinitializer")
        return value

    def print_store(
        self, i: Instruction, pointer: Operand, index: Operand, value: Operand, mask: Operand | None = None
    ) -> None:
        dtype, lanes, _ = i.args[2].type
        address, value = (
            self.print_offset(i, pointer, index),
            self.convert("zext", value, _vector(_stored(dtype), lanes)),
        )
        if mask is None and address.type == "ptr":
            self.lines.append(f"  store {value}, {address}, align {dtype.itemsize}")
            return
        suffix, *args = self.masked_access(i, lanes, address, mask)
        value = self.convert("bitcast", value, f"<{lanes} x {_stored(dtype)}>")
        self.call("void", f"llvm.masked.{'store' if address.type == 'ptr' else 'scatter'}.{suffix}", value, *args)

    def print_atomic(self, i: Instruction, pointer: Operand, index: Operand, value: Operand, *mask: Operand) -> None:
        if mask or i.args[2].type.lanes > 1:
            raise KernelError("The cpu device adds atomically to one element at a time, with no mask.")
        address, add = self.print_offset(i, pointer, index), _ARITHMETIC["add"][_column(i.args[2].type.dtype)]
        if i.args[0].type.space == "global":
            self.emit(value.type, f"atomicrmw {add} {address}, {value} monotonic")
        else:  # No other thread sees a task's scratch.
            total = self.emit(
                value.type, f"{add} {self.emit(value.type, f'load {value.type}, {address}')}, {value.name}"
            )
            self.lines.append(f"  store {total}, {address}")

    # Variables and control flow

    def print_variable(self, i: Instruction) -> Operand:
        return self.emit("ptr", f"alloca {type_name(i.result.type)}", self.entry)

    def print_get(self, i: Instruction, variable: Operand) -> Operand:
        return self.emit(type_name(i.result.type), f"load {type_name(i.result.type)}, {variable}")

    def print_set(self, _: Instruction, variable: Operand, value: Operand) -> None:
        self.lines.append(f"  store {value}, {variable}")

    def print_if(self, i: Instruction, condition: Operand) -> None:
        yes, no, after = self.fresh("then"), self.fresh("else"), self.fresh("after")
        self.lines.append(f"  br {condition}, label %{yes}, label %{no}")
        for label, block in zip((yes, no), i.blocks, strict=True):
            self.lines.append(f"{label}:")
            self.block(block)
            self.lines.append(f"  br label %{after}")
        self.lines.append(f"{after}:")

    def print_loop(self, i: Instruction) -> None:
        top, after = self.fresh("loop"), self.fresh("after")
        self.lines += [f"  br label %{top}", f"{top}:"]
        self.loop_exits.append(after)
        self.block(i.blocks[0])
        self.loop_exits.pop()
        self.lines += [f"  br label %{top}", f"{after}:"]

    def print_break(self, _: Instruction) -> None:
        self.lines += [f"  br label %{self.loop_exits[-1]}", f"{self.fresh('unreached')}:"]

    def print_return(self, _: Instruction) -> None:
        self.lines += ["  ret void", f"{self.fresh('unreached')}:"]
