"""The kernel language: a typed subset of Python in, a small structured IR out.

`frontend` runs a kernel's source with its compile-time arguments. Whatever it does to a `Value` or a `Pointer` is
written to the IR by `builder`; everything else is plain Python and leaves no trace.
"""

from brazier._lang.builder import Dialect, building
from brazier._lang.frontend import function, kernel, unroll
from brazier._lang.indices import both, dot, first_lanes, pieces, split, unravel, within
from brazier._lang.math import cos, erf, exp, floor, log, moderate_exp, sin, sqrt, tanh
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
