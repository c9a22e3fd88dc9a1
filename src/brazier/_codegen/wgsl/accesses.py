"""Reads and writes adjacent elements of any dtype in an array of words. They must be aligned to their total size."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from brazier._codegen.wgsl.memory import Address
from brazier._codegen.wgsl.numbers import Numbers
from brazier._core.dtypes import DType
from brazier._core.errors import KernelError


def _unit(place: Address, dtype: DType) -> str:
    """The index of the unit that holds an element."""
    ratio = place.array.bytes_of(dtype).bit_length() - (4 * place.array.width).bit_length()
    return f"({place.offset} {'<<' if ratio > 0 else '>>'} {abs(ratio)}u)" if ratio else place.offset


def _shift(place: Address, dtype: DType) -> str:
    """How many bits into its word an element lies."""
    return f"((u32({place.offset}) * {dtype.bits}u) & 31u)"


class Accesses:
    def __init__(self, numbers: Numbers, define: Callable[[str], str], write: Callable[[str], None]) -> None:
        self._numbers, self._define, self._write = numbers, define, write

    def load(self, place: Address, dtype: DType, count: int) -> list[str]:
        array, size = place.array, place.array.bytes_of(dtype)
        if array.holds_halves:
            return [self._define(f"to_float16(f32({array.get(f'{place.offset} + {n}')}))") for n in range(count)]
        first = _unit(place, dtype)
        units = [self._define(array.get(f"{first} + {n}")) for n in range(max(1, size * count // (4 * array.width)))]
        words = units if array.width == 1 else [f"{unit}.{part}" for unit in units for part in "xyzw"[: array.width]]
        if size * count < 4:
            words = [self._define(f"{words[0]} >> {_shift(place, dtype)}")]
        if size == 8:
            bits = [f"vec2u({words[2 * n]}, {words[2 * n + 1]})" for n in range(count)]
        else:
            bits = [
                f"({words[n * size // 4]} >> {n * size % 4 * 8}u)" if n * size % 4 else words[n * size // 4]
                for n in range(count)
            ]
        return [self._define(self._numbers.from_bits(dtype).format(x)) for x in bits]

    def _words(self, values: Sequence[str], dtype: DType, size: int) -> list[str]:
        bits = [self._numbers.bits(dtype).format(x) for x in values]
        if size == 8:
            return [f"{pair}.{part}" for pair in map(self._define, bits) for part in "xy"]
        groups = [bits[first : first + 4 // size] for first in range(0, len(bits), 4 // size)]
        return [" | ".join(f"({x} << {8 * size * n}u)" if n else x for n, x in enumerate(group)) for group in groups]

    def store(self, place: Address, dtype: DType, values: Sequence[str]) -> None:
        array, size = place.array, place.array.bytes_of(dtype)
        if array.holds_halves:
            for n, x in enumerate(values):
                self._write(array.put(f"{place.offset} + {n}", f"f16(from_float16({x}))"))
            return
        first, words = _unit(place, dtype), self._words(values, dtype, size)
        if size * len(values) < 4:
            shift, mask = _shift(place, dtype), (1 << 8 * size * len(values)) - 1
            self._write(array.update("merge", first, f"({words[0]}) << {shift}", f"{mask}u << {shift}") + ";")
            return
        for n in range(len(words) // array.width):
            unit = ", ".join(words[n * array.width : (n + 1) * array.width])
            self._write(array.put(f"{first} + {n}", unit if array.width == 1 else f"{array.element}({unit})"))

    def add(self, place: Address, dtype: DType, values: Sequence[str]) -> None:
        """Atomically, to one element."""
        array, first = place.array, _unit(place, dtype)
        low, *high = self._words(values, dtype, dtype.itemsize)
        if self._numbers.type(dtype) == "f64":
            raise KernelError("WGSL cannot add atomically to a float64. Use float32.")
        before = self._define(array.update("add_float" if dtype.is_floating_point else "add", first, low))
        if dtype.is_integer and high:  # Each carry is added by the thread that caused it.
            self._write(array.update("add", f"{first} + 1", f"{high[0]} + u32({before} + {low} < {before})") + ";")
