"""The names that a `@brazier.kernel` may use, beside Python's operators, `range`, `min`, `max` and `abs`."""

from brazier._custom.arrays import Array, atomic_add, shared
from brazier._custom.functions import cast, ceil, ceil_div, expm1, log1p, pow, rsqrt
from brazier._custom.grid import (
    block_index,
    block_size,
    global_index,
    grid_size,
    lane_index,
    thread_index,
    warp_exchange,
    warp_sum,
)
from brazier._custom.parameters import Constant
from brazier._custom.tuning import Config
from brazier._lang import WARP as WARP_SIZE
from brazier._lang import barrier, cos, erf, exp, floor, fma, function, log, sin, sqrt, tanh, unroll, where

__all__ = [
    "WARP_SIZE",
    "Array",
    "Config",
    "Constant",
    "atomic_add",
    "barrier",
    "block_index",
    "block_size",
    "cast",
    "ceil",
    "ceil_div",
    "cos",
    "erf",
    "exp",
    "expm1",
    "floor",
    "fma",
    "function",
    "global_index",
    "grid_size",
    "lane_index",
    "log",
    "log1p",
    "pow",
    "rsqrt",
    "shared",
    "sin",
    "sqrt",
    "tanh",
    "thread_index",
    "unroll",
    "warp_exchange",
    "warp_sum",
    "where",
]
