"""Makes `cpu` kernels check each access against the exact bytes of the buffer that its pointer came from.

The argument table grows downwards: word -1 is set by a stray access, and word `-2 - n` is the size of the buffer whose
address is word `n`. So a read into a block's padding, or into the next temporary, is caught though it crashes nothing.
"""

import contextlib
from unittest import mock

import numpy as np

import brazier as bz
from brazier._backends import cpu
from brazier._codegen.llvm import Operand, Printer, literal, type_name
from brazier._core import dtypes
from brazier._core.memo import Memo
from brazier._core.sizes import evaluated
from brazier._kernels.launch import Buffer
from brazier._lang.ir import Type


class CheckingPrinter(Printer):
    def __init__(self, converts_half):
        super().__init__(converts_half)
        #: For each register that holds a pointer: the first address of its buffer, and the buffer's bytes.
        self.buffers = {}
        self.fault = self.emit("ptr", "getelementptr i64, ptr %table, i64 -1", self.entry)
        self.nowhere = self.emit("ptr", "alloca i64", self.entry)

    def number_of(self, pointer):
        return self.emit("i64", f"ptrtoint {pointer} to i64", self.entry)

    def print_param(self, i):
        word = super().print_param(i)
        if i.result.type.space:
            place = self.emit("ptr", f"getelementptr i32, ptr %places, i64 {i.attr}", self.entry)
            place = self.emit(
                "i32", f"sub i32 -2, {self.emit('i32', f'load i32, {place}', self.entry).name}", self.entry
            )
            size = self.emit("ptr", f"getelementptr i64, ptr %table, {place}", self.entry)
            self.buffers[i.result.number] = self.number_of(word), self.emit("i64", f"load i64, {size}", self.entry)
        return word

    def print_allocate(self, i):
        pointer = super().print_allocate(i)
        size = Operand("i64", str(i.attr * i.result.type.dtype.itemsize))
        self.buffers[i.result.number] = self.number_of(pointer), size
        return pointer

    def print_offset(self, i, pointer, index):
        if i.op == "offset":
            self.buffers[i.result.number] = self.buffers[i.args[0].number]
        return super().print_offset(i, pointer, index)

    def print_reinterpret(self, i, pointer):
        self.buffers[i.result.number] = self.buffers[i.args[0].number]
        return pointer

    def print_select(self, i, condition, a, b):
        if i.result.type.space:
            pairs = zip(*(self.buffers[x.number] for x in i.args[1:]), strict=True)
            self.buffers[i.result.number] = [self.emit("i64", f"select {condition}, {x}, {y}") for x, y in pairs]
        return super().print_select(i, condition, a, b)

    def print_variable(self, i):
        if i.result.type.space:
            self.buffers[i.result.number] = [self.emit("ptr", "alloca i64", self.entry) for _ in range(2)]
        return super().print_variable(i)

    def print_get(self, i, variable):
        if i.result.type.space:
            self.buffers[i.result.number] = [self.emit("i64", f"load i64, {x}") for x in self.buffers[i.args[0].number]]
        return super().print_get(i, variable)

    def print_set(self, i, variable, value):
        if i.args[1].type.space:
            pairs = zip(*(self.buffers[x.number] for x in i.args), strict=True)
            self.lines += [f"  store {word}, {place}" for place, word in pairs]
        super().print_set(i, variable, value)

    def print_load(self, i, pointer, index, mask=None):
        self.check(i, pointer, index, i.result.type.lanes, mask)
        return super().print_load(i, pointer, index, mask)

    def print_store(self, i, pointer, index, value, mask=None):
        self.check(i, pointer, index, i.args[2].type.lanes, mask)
        super().print_store(i, pointer, index, value, mask)

    def print_atomic(self, i, pointer, index, value, *mask):
        self.check(i, pointer, index, 1, None)
        super().print_atomic(i, pointer, index, value, *mask)

    def splat(self, x, lanes):
        if lanes == 1:
            return x
        wide = f"<{lanes} x i64>"
        first = self.emit(wide, f"insertelement {wide} poison, {x}, i32 0")
        return self.emit(wide, f"shufflevector {first}, {wide} poison, <{lanes} x i32> zeroinitializer")

    def check(self, i, pointer, index, lanes, mask):
        (start, size), span = self.buffers[i.args[0].number], i.args[0].type.dtype.itemsize
        address = super().print_offset(i, pointer, index)
        if address.type == "ptr" and mask is None:
            lanes, span = 1, span * lanes
        words, flags = Type(dtypes.int64, lanes), type_name(Type(dtypes.bool_, lanes))
        wide = type_name(words)
        if address.type == "ptr" and lanes > 1:
            steps = ", ".join(f"i64 {lane * span}" for lane in range(lanes))
            first = self.emit(wide, f"add {self.splat(self.convert('ptrtoint', address, 'i64'), lanes)}, <{steps}>")
        else:
            first = self.convert("ptrtoint", address, wide)
        offset = self.emit(wide, f"sub {first}, {self.splat(start, lanes).name}")
        last = self.splat(self.emit("i64", f"sub {size}, {span}"), lanes)
        before = self.emit(flags, f"icmp slt {offset}, {literal(0, words).name}")
        strays = self.emit(flags, f"or {before}, {self.emit(flags, f'icmp sgt {offset}, {last.name}').name}")
        if mask is not None:
            strays = self.emit(flags, f"and {strays}, {mask.name}")
        strays = self.emit("i1", f"icmp ne {self.convert('bitcast', strays, f'i{lanes}')}, 0")
        self.lines.append(f"  store i64 1, {self.emit('ptr', f'select {strays}, {self.fault}, {self.nowhere}')}")


def _checked_binding(faults):
    class Binding(cpu._Binding):
        def __init__(self, executable, sizes):
            super().__init__(executable, sizes)
            count = len(self.words)
            whole = np.concatenate([np.zeros(count + 1, np.int64), self.words])
            self.below, self.words = whole[count::-1], whole[count + 1 :]
            for word, place in self.table._places.items():
                if isinstance(word, Buffer):
                    self.below[1 + place] = evaluated(word.nbytes, sizes.given)
            self.below[1 + self.table.flags_at] = self.flags.nbytes
            self.table_words = self.words.data
            self.addresses = self.addresses[0], cpu._address(self.words), self.addresses[2]

        def finish(self):
            failed = super().finish()
            if self.below[0]:
                self.below[0] = 0
                faults.append(" | ".join(note.name for note in self.plan.notes))
            return failed

        def dispatch(self, blocks):
            return self.finish()

    return Binding


@contextlib.contextmanager
def checked_bounds():
    """Gives a list that gains the launches' names of each plan that goes out of bounds."""
    backend, faults = bz.empty(0, device="cpu").device._backend, []
    backend.synchronize()
    with (
        mock.patch.object(
            cpu, "print_llvm", lambda kernel, converts_half: CheckingPrinter(converts_half).module(kernel)
        ),
        mock.patch.object(cpu, "_Binding", _checked_binding(faults)),
        mock.patch.object(backend, "_codes", Memo(backend._codes.limit)),
        mock.patch.object(backend, "_plans"),
    ):
        backend.forget_plans()
        yield faults
        backend.synchronize()
