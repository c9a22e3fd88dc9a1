"""The kernel language: a typed subset of Python in, a small structured IR out.

`frontend` runs a kernel's source with its compile-time arguments. Whatever it does to a `Value` or a `Pointer` is
written to the IR by `builder`; everything else is plain Python and leaves no trace.
"""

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
    "Dialect",
    "Expr",
    "Pointer",
    "Value",
    "allocate",
    "binary",
    "both",
    "building",
    "constant",
    "convert",
    "cos",
    "decay",
    "dot",
    "erf",
    "exp",
    "first_lanes",
    "floor",
    "fma",
    "fold_lanes",
    "function",
    "intrinsic",
    "is_static",
    "kernel",
    "log",
    "maximum",
    "minimum",
    "moderate_exp",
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
