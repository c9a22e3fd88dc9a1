"""The kernel language: a typed subset of Python in, a small structured IR out.

`frontend` runs a kernel's source with its compile-time arguments. Whatever it does to a `Value` or a `Pointer` is
written to the IR by `builder`; everything else is plain Python and leaves no trace.
"""

from brazier._lang.blocks import (
    WARP,
    await_copies,
    barrier,
    commit_copies,
    copy_async,
    exchange,
    load_matrices,
    multiply_matrices,
)
from brazier._lang.builder import Dialect, building
from brazier._lang.frontend import function, kernel, unroll
from brazier._lang.indices import both, dot, first_lanes, pieces, split, unravel, within
from brazier._lang.math import cos, decay, erf, exp, floor, log, moderate_exp, sin, sqrt, tanh
from brazier._lang.memory import Pointer, allocate, pointer_parameter
from brazier._lang.values import (
    Expr,
    Value,
    binary,
    constant,
    convert,
    fma,
    fold_lanes,
    intrinsic,
    is_static,
    maximum,
    minimum,
    pack,
    parameter,
    ramp,
    shuffle,
    special,
    where,
)

__all__ = [
    "WARP",
    "Dialect",
    "Expr",
    "Pointer",
    "Value",
    "allocate",
    "await_copies",
    "barrier",
    "binary",
    "both",
    "building",
    "commit_copies",
    "constant",
    "convert",
    "copy_async",
    "cos",
    "decay",
    "dot",
    "erf",
    "exchange",
    "exp",
    "first_lanes",
    "floor",
    "fma",
    "fold_lanes",
    "function",
    "intrinsic",
    "is_static",
    "kernel",
    "load_matrices",
    "log",
    "maximum",
    "minimum",
    "moderate_exp",
    "multiply_matrices",
    "pack",
    "parameter",
    "pieces",
    "pointer_parameter",
    "ramp",
    "shuffle",
    "sin",
    "special",
    "split",
    "sqrt",
    "tanh",
    "unravel",
    "unroll",
    "where",
    "within",
]
