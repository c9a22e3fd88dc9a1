"""The C math library, in the kernel language, for targets that have none: WGSL, and code exported to bare metal.

Each function takes float32 or float64, and uses no type wider than its argument's and no fused multiply-add. Series
have their coefficients from closed forms, and as many terms as the type needs.
"""

from __future__ import annotations

from collections.abc import Callable, Collection

from brazier._core.dtypes import float32, float64, int32, int64, uint64
from brazier._lang.builder import Dialect, active, building
from brazier._lang.ir import Block, Function, Register
from brazier._lang.library import angles, powers, special
from brazier._lang.library.floats import copysign, from_long
from brazier._lang.values import Value, pack, where

_FUNCTIONS: dict[str, Callable[..., Value]] = {
    "copysign": copysign,
    "fmax": lambda a, b: where((b > a) | (a != a), b, a),
    "fast_exp2": lambda x: powers.exp(x * powers.LN2),
    **{name: getattr(powers, name) for name in ("exp", "expm1", "tanh", "log", "log1p", "log2", "log10")},
    **{name: getattr(powers, name) for name in ("pow", "cbrt", "hypot", "fmod")},
    **{name: getattr(angles, name) for name in ("sin", "cos", "atan2")},
    **{name: getattr(special, name) for name in ("erf", "erfc", "lgamma")},
    **{name: getattr(powers, name) for name in ("floor", "ceil", "trunc", "roundeven")},
}
#: These have loops that depend on the argument.
_ONE_LANE_AT_A_TIME = ("fmod",)
_FROM_LONG = ((int64, float32), (uint64, float32))


def linked(
    function: Function, native: Collection[str], *, has_float64: bool = True, converts_long: bool = True
) -> Function:
    """The function with the library's code in place of each `math` instruction that is not `native`.

    `converts_long` says whether the target can turn a 64-bit integer into a float32.
    """
    registers: dict[Register, Register] = {}

    def call(name: str, args: list[Value]) -> Value:
        if args[0].dtype is float64 and not has_float64:
            return call(name, [x.to(float32) for x in args]).to(float64)
        if name in _ONE_LANE_AT_A_TIME:
            return pack([_FUNCTIONS[name](*[x[lane] for x in args]) for lane in range(args[0].lanes)])
        return _FUNCTIONS[name](*args)

    def copy(block: Block) -> None:
        for op, result, old, attr, blocks in block:
            args = [registers[arg] for arg in old]
            if op == "math" and attr not in native:
                registers[result] = call(attr, args)  # type: ignore[arg-type]
            elif op == "cast" and not converts_long and (old[0].type.dtype, result.type.dtype) in _FROM_LONG:
                registers[result] = from_long(args[0])  # type: ignore[arg-type]
            elif result is not None:
                registers[result] = active().fresh(type(result), op, result.type, *args, attr=attr)
            else:
                copies: tuple[Block, ...] = tuple([] for _ in blocks)
                for inner, target in zip(blocks, copies, strict=True):
                    with active().inside(target):
                        copy(inner)
                active().effect(op, *args, attr=attr, blocks=copies)

    def library(name: str, args: list[Value]) -> Value | None:
        return None if name in native else call(name, args)

    dialect = Dialect(int32, has_math=False, library=library, has_exp2="fast_exp2" in native)
    with building(function.name, dialect) as result:
        result.threads, result.resident = function.threads, function.resident
        copy(function.body)
    return result
