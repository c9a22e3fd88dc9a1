"""Memory as arrays of words, since WGSL has no pointers into storage and no types narrower than 32 bits.

An array's unit is as wide as its narrowest access allows. Storing part of a word takes an atomic operation, as other
threads may store the rest. Shared arrays avoid that by giving each element a word of its own.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from brazier._codegen.wgsl.features import Binding, Features
from brazier._core import dtypes
from brazier._core.dtypes import DType
from brazier._lang.ir import Block, Instruction, Register, walk

_UNITS = {1: "u32", 2: "vec2u", 4: "vec4u"}
_UPDATE = (
    "var seen = atomicLoad(&AT); loop {{ let tried = atomicCompareExchangeWeak(&AT, seen, {0}); "
    "if (tried.exchanged) {{ return seen; }} seen = tried.old_value; }}"
)
#: The atomic operations on a word. Each gives the word as it was.
_ATOMICS = {
    "add": "return atomicAdd(&AT, x);",
    "add_float": _UPDATE.format("bitcast<u32>(bitcast<f32>(seen) + bitcast<f32>(x))"),
    "merge": _UPDATE.format("(seen & ~mask) | x"),
}


class Array:
    """A binding, or a shared array."""

    def __init__(self, name: str, *, is_packed: bool, windows: int = 1, window_bytes: int = 0) -> None:
        self.name, self.is_packed, self.windows, self._window_bytes = name, is_packed, windows, window_bytes
        self.is_written = self.is_atomic = self.stores_parts = False
        self.dtypes: set[DType] = set()
        #: The words in a unit.
        self.width = 4
        #: For a shared array, its size.
        self.words = 0
        #: Whether it is declared as float16s.
        self.holds_halves = False
        self._atomics: dict[str, None] = {}

    def bytes_of(self, dtype: DType) -> int:
        return dtype.itemsize if self.is_packed else max(4, dtype.itemsize)

    def note(self, op: str, dtype: DType, lanes: int) -> None:
        nbytes = self.bytes_of(dtype) * lanes
        self.dtypes.add(dtype)
        self.width = min(self.width, max(1, nbytes // 4))
        self.is_written |= op != "load"
        self.is_atomic |= op == "atomic"
        self.stores_parts |= op != "load" and nbytes < 4

    def settle(self, features: Features) -> None:
        self.holds_halves = self.stores_parts and features.has_float16 and self.dtypes == {dtypes.float16}
        self.is_atomic |= self.stores_parts and not self.holds_halves
        self.width = 1 if self.is_atomic else self.width

    @property
    def element(self) -> str:
        return "f16" if self.holds_halves else "atomic<u32>" if self.is_atomic else _UNITS[self.width]

    def get(self, unit: str) -> str:
        return f"{self.name}_get({unit})"

    def put(self, unit: str, x: str) -> str:
        return f"{self.name}_put({unit}, {x});"

    def update(self, how: str, word: str, x: str, mask: str = "0u") -> str:
        self._atomics[how] = None
        return f"{self.name}_{how}({word}, {x}, {mask})"

    def functions(self) -> Iterator[str]:
        unit = "u32" if self.is_atomic else self.element
        yield self._function(f"get(i: i32) -> {unit}", "return atomicLoad(&AT);" if self.is_atomic else "return AT;")
        if self.is_written:
            yield self._function(f"put(i: i32, x: {unit})", "atomicStore(&AT, x);" if self.is_atomic else "AT = x;")
        for how in self._atomics:
            yield self._function(f"{how}(i: i32, x: u32, mask: u32) -> u32", _ATOMICS[how])

    def _function(self, signature: str, body: str) -> str:
        """It picks the window."""
        span = self._window_bytes // (2 if self.holds_halves else 4 * self.width)
        cases = [body.replace("AT", f"{self.name}_{n}[i{f' - {n * span}' * (n > 0)}]") for n in range(self.windows)]
        earlier = "".join(f"if (i < {(n + 1) * span}) {{ {case} }} else " for n, case in enumerate(cases[:-1]))
        ending = f" return {signature.partition('-> ')[2]}();" * ("loop" in body)
        return f"fn {self.name}_{signature} {{ {earlier}{{ {cases[-1]} }}{ending} }}"


class Address(NamedTuple):
    array: Array
    #: In elements.
    offset: str


def _is_whole(instruction: Instruction, splats: set[Register]) -> bool:
    """Whether a load or store moves adjacent lanes, all or none of them."""
    masks = instruction.args[2 if instruction.op == "load" else 3 :]
    return instruction.op != "atomic" and instruction.args[1].type.lanes == 1 and splats.issuperset(masks)


class Layout:
    """The array of each pointer in a kernel."""

    def __init__(self, body: Block, bindings: Sequence[Binding], features: Features) -> None:
        self.bound = [
            Array(f"buffer{n}", is_packed=True, windows=binding.windows, window_bytes=features.window_bytes)
            for n, binding in enumerate(bindings)
        ]
        self.shared: list[Array] = []
        self.arrays: dict[Register, Array] = {}
        #: The ids of the loads and stores that are not made lane by lane.
        self.whole: set[int] = set()
        homes = {n: array for array, binding in zip(self.bound, bindings, strict=True) for n in binding.parameters}
        splats: set[Register] = set()
        for instruction in walk(body):
            op, result, args, attr, _ = instruction
            if op in ("splat", "const"):
                splats.add(result)
            elif op == "param" and result.type.space:
                self.arrays[result] = homes[attr]
            elif op == "allocate":
                self.arrays[result] = array = Array(f"shared{len(self.shared)}", is_packed=False)
                array.words = attr * array.bytes_of(result.type.dtype) // 4
                self.shared.append(array)
            elif op == "offset":
                self.arrays[result] = self.arrays[args[0]]
            elif op in ("load", "store", "atomic"):
                lanes = (args[2] if result is None else result).type.lanes if _is_whole(instruction, splats) else 1
                self.arrays[args[0]].note(op, args[0].type.dtype, lanes)
                self.whole |= {id(instruction)} if lanes > 1 else set()
            elif op == "copy_async":
                for pointer, access in zip(args, ("store", "load"), strict=False):
                    self.arrays[pointer].note(access, pointer.type.dtype, 16 // pointer.type.dtype.itemsize)
        for array in (*self.bound, *self.shared):
            array.settle(features)
