"""What compute capability 9.0 adds: products by four warps at once, a copy engine, and barriers that count bytes.

A *tile* here is in shared memory, 1,024-byte aligned, as panels whose rows have 128 bytes. Within each group of eight
rows, the 16-byte pieces of row `r` are permuted by xor with `r`.
"""

from collections.abc import Sequence
from typing import NamedTuple

from brazier._core import dtypes
from brazier._lang.builder import active
from brazier._lang.ir import Type
from brazier._lang.memory import Pointer
from brazier._lang.values import Expr, Value, convert

WARPGROUP = 128


def _word(x: Expr) -> Value:
    return convert(x, dtypes.int32)


# A gate is a uint64 in shared memory. It goes on to its next phase when all its arrivals and bytes have come.


def open_gate(gate: Pointer, arrivals: int) -> None:
    """Others may use it after the next `barrier`."""
    active().effect("open_gate", gate, _word(arrivals))


def arrive(gate: Pointer, nbytes: int = 0) -> None:
    """Counts as one arrival, and makes the phase wait for so many more bytes from `copy_box`."""
    active().effect("arrive_expecting" if nbytes else "arrive", gate, *[_word(nbytes)] * bool(nbytes))


def arrive_after_copies(gate: Pointer) -> None:
    """Counts as one arrival once this thread's `copy_async`s have landed."""
    active().effect("arrive_after_copies", gate)


def await_phase(gate: Pointer, parity: Expr) -> None:
    """Waits for the end of the phase of this parity. For a new gate, an odd one has just ended."""
    active().effect("await_phase", gate, _word(parity))


def tensor_map(number: int) -> Pointer:
    """One of the launch's descriptions of a tensor, which only thread 0 may use."""
    return active().pure(Pointer, "tensor_map", Type(dtypes.uint8, space="global"), attr=number)


def copy_box(target: Pointer, source: Pointer, gate: Pointer, corner: Sequence[Expr]) -> None:
    """Starts to copy a box of a `tensor_map` to a panel, with zeros past the edges. The adjacent axis is first."""
    active().effect("copy_box", target, source, gate, *map(_word, corner))


def await_earlier_kernels() -> None:
    """Up to here, the kernel may run beside the one before it, and must not touch the device's memory.

    A kernel that does not say this waits at its start.
    """
    active().effect("await_earlier_kernels")


def publish_shared() -> None:
    """Lets `multiply_tiles` see what threads have written to shared memory."""
    active().effect("publish_shared")


def limit_registers(count: int, *, grows: bool) -> None:
    """Moves registers between warpgroups. The block then has a processor to itself."""
    active().function.resident = 1
    active().effect("limit_registers", attr=(count, grows))


class Slab(NamedTuple):
    """Sixteen inner positions of some lines of a tile."""

    start: Pointer
    #: The elements from `start` to the slab. Slabs that differ only in this share the arithmetic on its address.
    offset: int
    #: The bytes from one panel to the next if lines lie along rows, and 0 if each line is a row.
    panel_bytes: int

    def descriptor(self) -> Value:
        layout = (self.offset * self.start.dtype.itemsize, self.panel_bytes)
        return active().pure(Value, "describe_tile", Type(dtypes.uint64), self.start, attr=layout)


def multiply_tiles(totals: Value, lefts: Sequence[Slab | Value], rights: Sequence[Slab], adds: Expr = True) -> Value:
    """Starts a warpgroup's sum of `left @ right`, for 64 rows, as one batch. Without `adds`, it ignores the totals.

    Each warp has 16 rows, as `multiply_matrices` has them, and may hold its left operands in registers. Until
    `await_products`, the result may only be passed here again.
    """
    operands = [x.descriptor() if isinstance(x, Slab) else x for pair in zip(lefts, rights, strict=True) for x in pair]
    flips = tuple(isinstance(x, Slab) and x.panel_bytes != 0 for x in (lefts[0], rights[0]))
    args = (totals, convert(adds, dtypes.bool_), *operands)
    return active().fresh(Value, "multiply_tiles", totals.type, *args, attr=(rights[0].start.dtype, *flips))


def await_products(unfinished: int, results: Sequence[Value] = ()) -> list[Value]:
    """Waits until all but the latest `unfinished` batches are done, and makes their `results` readable."""
    active().effect("await_products", attr=unfinished)
    return settled(results)


def settled(values: Sequence[Value]) -> list[Value]:
    """The same float32 values. They are computed before this point, and what uses them comes after it."""
    return [active().fresh(Value, "settle", x.type, x) for x in values]
