"""Finds the kernels that an adapter cannot run as blocks of threads. One thread then does each block's work.

WGSL wants every thread of a block to reach the same barriers, which users' kernels need not do.
"""

from __future__ import annotations

import logging

from brazier._codegen.wgsl.features import Features
from brazier._core.dtypes import int64
from brazier._lang.builder import Dialect, building
from brazier._lang.ir import Block, Function, Instruction, Register, walk
from brazier._lang.threads import holds, serialise_threads

_LOG = logging.getLogger("brazier.compile")


def needs_barrier(instruction: Instruction, features: Features) -> bool:
    return instruction.op == "barrier" or (instruction.op == "exchange" and instruction.attr >= features.subgroup)


def _meets_apart(body: Block, features: Features) -> bool:
    """Whether only some of a block's threads may reach a barrier."""
    varying: set[Register] = set()
    #: The ids of the loops that threads leave at different times.
    ragged: set[int] = set()
    found = has_returned = False

    def visit(block: Block, is_apart: bool, loop: int) -> None:
        nonlocal found, has_returned
        for instruction in block:
            op, result, args, attr, blocks = instruction
            varies = not varying.isdisjoint(args) or op == "exchange" or (op, attr) == ("special", "thread")
            found |= (is_apart or has_returned) and needs_barrier(instruction, features)
            has_returned |= op == "return" and is_apart
            if op == "break" and is_apart:
                ragged.add(loop)
            if (op == "set" and (varies or is_apart)) or (result is not None and varies):
                varying.add(args[0] if result is None else result)
            for inner in blocks:
                is_loop = op == "loop"
                visit(inner, is_apart or varies or id(instruction) in ragged, id(instruction) if is_loop else loop)

    before = None
    while before != (len(varying), len(ragged)):
        before, has_returned = (len(varying), len(ragged)), False
        visit(body, False, 0)
    return found


def _shared_bytes(body: Block) -> int:
    return sum(each.attr * max(4, each.result.type.dtype.itemsize) for each in walk(body) if each.op == "allocate")


def _obstacle(function: Function, features: Features) -> str | None:
    if function.threads > features.threads:
        return f"a block has at most {features.threads} threads"
    if _shared_bytes(function.body) + 8 * function.threads * holds(function.body, "exchange") > features.shared_bytes:
        return f"a block has at most {features.shared_bytes} bytes of shared memory"
    return "all threads of a block must reach each barrier" if _meets_apart(function.body, features) else None


def runnable(function: Function, features: Features) -> Function:
    if (obstacle := _obstacle(function, features)) is None:
        return function
    _LOG.warning(
        "A block's threads take turns in kernel `%s`, which is slow: on this adapter %s.", function.name, obstacle
    )
    with building(function.name, Dialect(int64, has_math=True)) as serial:
        serialise_threads(function.body, function.threads)
    return serial
