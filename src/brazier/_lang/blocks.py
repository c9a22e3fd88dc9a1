"""What the threads of a block do together: barriers, exchanges within a warp, copies and matrix tiles."""

from collections.abc import Sequence

from brazier._core import dtypes
from brazier._lang.builder import active
from brazier._lang.ir import Type
from brazier._lang.memory import Pointer
from brazier._lang.values import Expr, Value, convert

WARP = 32


def barrier() -> None:
    """Waits for every thread of the block, and makes their writes to shared memory visible."""
    active().effect("barrier")


def exchange(x: Value, distance: int) -> Value:
    """`x` of the thread in this warp whose number differs by `distance`, in the sense of xor."""
    return active().fresh(Value, "exchange", x.type, x, attr=distance)


def copy_async(target: Pointer, source: Pointer, wanted: Expr) -> None:
    """Starts to copy 16 aligned bytes to shared memory. If they are not `wanted`, it writes zeros and reads nothing."""
    active().effect("copy_async", target, source, convert(wanted, dtypes.bool_))


def commit_copies() -> None:
    """Closes a batch of this thread's copies."""
    active().effect("commit_copies")


def await_copies(unfinished: int) -> None:
    """Waits until all but the latest `unfinished` batches have arrived."""
    active().effect("await_copies", attr=unfinished)


def load_matrices(row: Pointer, *, transposed: bool) -> Value:
    """Four 8x8 matrices of 16-bit elements, as tensor cores take them. Each thread names one of the 32 rows."""
    return active().fresh(Value, "load_matrices", Type(dtypes.uint32, 4), row, attr=transposed)


def multiply_matrices(a: Value, b: Sequence[Value], totals: Value, dtype: dtypes.DType) -> Value:
    """A warp's `a @ b + totals`, for 16x16 by 16x8 elements of a half `dtype`, summed in float32."""
    return active().fresh(Value, "multiply_matrices", totals.type, a, *b, totals, attr=dtype)


def warp_barrier() -> None:
    """`barrier`, for the threads of one warp."""
    active().effect("warp_barrier")


def uniform(x: Value) -> Value:
    """`x`, which is equal in all threads of a warp. Knowing that, the compiler keeps it out of their registers."""
    return active().fresh(Value, "uniform", x.type, x)


def share_processor(blocks: int) -> None:
    """Limits the registers, so that this many blocks fit on one processor."""
    active().function.resident = blocks
