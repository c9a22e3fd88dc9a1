"""`and`, `or`, `not` and `x if c else y`, which short-circuit at run time just as they do at compile time."""

from collections.abc import Callable

from brazier._core import dtypes
from brazier._lang.builder import active
from brazier._lang.ir import Block, Register, Type
from brazier._lang.values import Expr, Value, convert, is_static, unify, where


def truth(x: Expr) -> Value:
    """A run-time condition."""
    return convert(x, dtypes.bool_)


def choose(condition: Expr, if_true: Callable[[], Expr], if_false: Callable[[], Expr]) -> Expr:
    """Evaluates one side only, so that a load on the other side cannot go out of bounds."""
    if is_static(condition):
        return if_true() if condition else if_false()
    if condition.lanes > 1:
        return where(condition, if_true(), if_false())
    builder = active()
    blocks: tuple[Block, Block] = ([], [])
    results = []
    for block, side in zip(blocks, (if_true, if_false), strict=True):
        with builder.inside(block):
            results.append(side())
    with builder.inside([]):
        common: Type = unify(*results)[0].type
    variable = builder.fresh(Register, "variable", common)
    for block, result in zip(blocks, results, strict=True):
        with builder.inside(block):
            builder.effect("set", variable, convert(result, common.dtype, common.lanes))
    builder.effect("if", truth(condition), blocks=blocks)
    return builder.fresh(Value, "get", common, variable)


def _as_condition(x: Expr) -> Expr:
    return bool(x) if is_static(x) else truth(x)


def and_(first: Expr, second: Callable[[], Expr]) -> Expr:
    return (first and second()) if is_static(first) else choose(first, lambda: _as_condition(second()), lambda: False)


def or_(first: Expr, second: Callable[[], Expr]) -> Expr:
    return (first or second()) if is_static(first) else choose(first, lambda: True, lambda: _as_condition(second()))


def not_(x: Expr) -> Expr:
    return not x if is_static(x) else ~truth(x)
