"""Where a thread is in the launch, and what it can do together with its warp."""

from __future__ import annotations

import math
from collections.abc import Sequence

from brazier import _lang as lang
from brazier._core.dtypes import int32, int64
from brazier._core.errors import KernelError
from brazier._custom.scope import current_scope
from brazier._lang import WARP, Expr, Value


def _along(axis: int, items: Sequence[Expr], otherwise: int) -> Expr:
    if type(axis) is not int or not 0 <= axis < 3:
        raise KernelError("An axis of a launch is 0, 1 or 2, and must be known at compile time.")
    return items[axis] if axis < len(items) else otherwise


def _coordinate(name: str, sizes: Sequence[Expr], axis: int) -> Value:
    # Launches have fewer than 2**31 blocks, and a GPU divides 64-bit integers slowly.
    narrow = [lang.convert(size, int32) for size in reversed(sizes)]
    return lang.convert(_along(axis, lang.unravel(lang.special(name).to(int32), narrow)[::-1], 0), int64)


def thread_index(axis: int = 0) -> Value:
    """This thread's place in its block. Threads that are adjacent along axis 0 are adjacent in a warp."""
    return _coordinate("thread", current_scope().threads, axis)


def block_index(axis: int = 0) -> Value:
    """This block's place in the grid."""
    return _coordinate("task", current_scope().blocks, axis)


def block_size(axis: int = 0) -> int:
    """The threads in a block. It is known at compile time."""
    return _along(axis, current_scope().threads, 1)


def grid_size(axis: int = 0) -> Value:
    """The blocks in the grid."""
    return lang.convert(_along(axis, current_scope().blocks, 1))


def global_index(axis: int = 0) -> Value:
    """This thread's place among all threads of the launch."""
    return block_index(axis) * block_size(axis) + thread_index(axis)


def lane_index() -> Value:
    """This thread's place in its warp."""
    return lang.special("thread") & (WARP - 1)


def warp_exchange(x: Expr, distance: int) -> Value:
    """`x` of the thread whose lane is `lane_index() ^ distance`. Every thread of the warp must take part."""
    threads = math.prod(current_scope().threads)
    if threads % WARP:
        raise KernelError(f"Warp operations need a multiple of {WARP} threads in a block, not {threads}.")
    if type(distance) is not int or not 0 <= distance < WARP:
        raise KernelError(f"The distance of an exchange is from 0 to {WARP - 1}, and must be known at compile time.")
    value = lang.convert(x)
    return lang.exchange(value.to(value.dtype.widened), distance)


def warp_sum(x: Expr) -> Value:
    """The sum of `x` over this warp, in each of its threads. Every one of them must take part."""
    for step in range(1, WARP.bit_length()):
        x = x + warp_exchange(x, WARP >> step)
    return x
