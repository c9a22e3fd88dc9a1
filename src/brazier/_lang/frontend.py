"""Runs a kernel's source at compile time, leaving IR behind.

Expressions are evaluated by Python itself. Statements are interpreted here, because their meaning depends on
their operands: an `if` on a `Value` and a `for` over `range` become IR, while an `if` on anything else is decided
now and a `for` over anything else is unrolled.
"""

from __future__ import annotations

import ast
import builtins
import copy
import functools
import inspect
from collections import ChainMap
from collections.abc import Callable, Mapping
from types import CodeType
from typing import Any, NamedTuple, TypeVar, cast

from brazier._core.errors import KernelError
from brazier._lang import logic, syntax
from brazier._lang.builder import active
from brazier._lang.carried import Carried
from brazier._lang.ir import Block, Register
from brazier._lang.values import Expr, Value, convert, is_static, maximum, minimum, unify

F = TypeVar("F", bound=Callable[..., Any])

#: `for i in unroll(n)` repeats its body at compile time, so `i` can index lists and lanes.
unroll = builtins.range


class _Range(NamedTuple):
    start: Expr
    stop: Expr
    step: Expr = 1


class _Return(Exception):  # noqa: N818
    """Carries a function's result out of its statements."""


class _Break(Exception):  # noqa: N818
    """Leaves an unrolled loop."""


def _variadic(pairwise: Callable[[Expr, Expr], Expr]) -> Callable[..., Expr]:
    return lambda *items: functools.reduce(pairwise, items if len(items) > 1 else items[0])


_BUILTINS = {**vars(builtins), "min": _variadic(minimum), "max": _variadic(maximum), syntax.LOGIC: logic}


class _Source:
    """A parsed function, and its pieces compiled for `eval`."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.tree = syntax.parse(function)
        self.filename = function.__code__.co_filename
        self.signature = inspect.signature(function)
        self.assigned = functools.cache(lambda node: syntax.assigned_names([node]))
        self._code: dict[ast.AST, CodeType] = {}

    def code(self, node: ast.expr | ast.stmt) -> CodeType:
        if node not in self._code:
            if isinstance(node, ast.stmt):
                self._code[node] = compile(ast.Module([node], []), self.filename, "exec")
            elif isinstance(getattr(node, "ctx", None), ast.Store):
                assignment = ast.copy_location(ast.Assign([node], ast.Name("__item", ast.Load())), node)
                self._code[node] = self.code(ast.fix_missing_locations(assignment))
            else:
                self._code[node] = compile(ast.Expression(node), self.filename, "eval")
        return self._code[node]


class _Frame:
    """One call of a function."""

    def __init__(self, source: _Source, outer: Mapping[str, Any], arguments: Mapping[str, Any], entry: bool) -> None:
        self.source = source
        self.entry = entry
        # Python looks a name up in `__builtins__` last, which makes it the place for enclosing scopes.
        self.scope: dict[str, Any] = {"__builtins__": {**_BUILTINS, **outer}, **arguments}
        self.open: list[Carried] = []  # The run-time statements around the present one.
        self.loops: list[int | None] = []  # For each loop around it, its place in `open`; None if it is unrolled.
        self.unrolled_at: list[int] = []

    def call(self, body: list[ast.stmt]) -> Any:
        try:
            self.run(body)
        except _Return as returned:
            return returned.args[0]
        return None

    def evaluate(self, node: ast.expr | ast.stmt) -> Any:
        return eval(self.source.code(node), self.scope)

    def assign(self, target: ast.expr, item: Any) -> None:
        self.scope["__item"] = item
        self.evaluate(target)

    def run(self, statements: list[ast.stmt]) -> None:
        for node in statements:
            try:
                self.statement(node)
            except KernelError as error:
                if "\n  File " in str(error):
                    raise
                raise syntax.located(str(error), self.source.filename, node.lineno) from None

    def statement(self, node: ast.stmt) -> None:
        match node:
            case ast.If():
                self.branch(node)
            case ast.For(iter=ast.Call(func=ast.Name(id="range"), args=args)):
                bounds = [self.evaluate(arg) for arg in args]
                self.counted_loop(node, _Range(*bounds) if len(bounds) > 1 else _Range(0, *bounds))
            case ast.For():
                self.unrolled_loop(node, self.evaluate(node.iter))
            case ast.While():
                self.loop(node, lambda: self.evaluate(node.test), lambda: None)
            case ast.Break():
                self.leave_loop()
            case ast.Return():
                self.leave_function(None if node.value is None else self.evaluate(node.value))
            case ast.FunctionDef():
                self.define(node)
            case _:
                self.evaluate(node)

    def branch(self, node: ast.If) -> None:
        condition = self.evaluate(node.test)
        if is_static(condition):
            self.run(node.body if condition else node.orelse)
            return
        if condition.lanes > 1:
            raise KernelError("`if` takes one condition, not a vector of them. Use `where`.")
        carried = Carried(self.scope, self.source.assigned(node))
        blocks: tuple[Block, Block] = ([], [])
        self.open.append(carried)
        for block, statements in zip(blocks, (node.body, node.orelse), strict=True):
            if statements:
                with active().inside(block):
                    carried.load()
                    self.run(statements)
                    carried.save()
        self.open.pop()
        active().effect("if", logic.truth(condition), blocks=blocks)
        carried.load()

    def unrolled_loop(self, node: ast.For, items: Any) -> None:
        before = dict(self.scope)
        self.loops.append(None)
        self.unrolled_at.append(len(self.open))
        try:
            for item in items:
                self.assign(node.target, item)
                self.run(node.body)
        except _Break:
            pass
        finally:
            self.loops.pop()
            self.unrolled_at.pop()
        for name in self.scope.keys() - before.keys():
            del self.scope[name]

    def counted_loop(self, node: ast.For, bounds: _Range) -> None:
        start, stop, step = bounds
        if is_static(step, 0):
            raise KernelError("The step of a range must not be zero.")
        if all(map(is_static, bounds)) and not builtins.range(start, stop, step):
            return
        builder = active()
        first = unify(start, stop, step)[0]
        if not first.dtype.is_integer or first.lanes > 1:
            raise KernelError(f"`range` takes integers, not {first.type}.")
        counter = builder.fresh(Register, "variable", first.type)
        builder.effect("set", counter, first)

        def test() -> Value:
            index = builder.fresh(Value, "get", first.type, counter)
            self.assign(node.target, index)
            return index > stop if is_static(step) and step < 0 else index < stop

        def advance() -> None:
            builder.effect(
                "set", counter, convert(builder.fresh(Value, "get", first.type, counter) + step, first.dtype)
            )

        self.loop(node, test, advance)

    def loop(self, node: ast.For | ast.While, test: Callable[[], Expr], advance: Callable[[], None]) -> None:
        builder = active()
        carried = Carried(self.scope, self.source.assigned(node))
        body: Block = []
        stop: Block = []
        self.loops.append(len(self.open))
        self.open.append(carried)
        with builder.inside(stop):
            builder.effect("break")
        with builder.inside(body):
            carried.load()
            builder.effect("if", logic.truth(test()), blocks=([], stop))
            self.run(node.body)
            carried.save()
            advance()
        self.open.pop()
        self.loops.pop()
        builder.effect("loop", blocks=(body,))
        carried.load()

    def leave_loop(self) -> None:
        place = self.loops[-1]
        if place is None:
            if len(self.open) > self.unrolled_at[-1]:
                raise KernelError("An unrolled loop cannot be left on a run-time condition. Loop over `range`.")
            raise _Break
        self.open[place].save()
        active().effect("break")

    def leave_function(self, result: Any) -> None:
        if not self.open:
            raise _Return(result)
        if not self.entry or result is not None:
            raise KernelError("Only a kernel's bare `return` may sit in a run-time loop or branch. Assign the result.")
        active().effect("return")

    def define(self, node: ast.FunctionDef) -> None:
        """A nested function, which sees this frame's names as they are when it is called."""
        header = copy.deepcopy(node.args)
        for argument in ast.walk(header):
            if isinstance(argument, ast.arg):
                argument.annotation = None
        binder = ast.Lambda(header, ast.Call(ast.Name("locals", ast.Load()), [], []))
        bind = eval(compile(ast.fix_missing_locations(ast.Expression(binder)), "<kernel>", "eval"), self.scope)

        def nested(*args: Any, **kwargs: Any) -> Any:
            outer = {**self.scope["__builtins__"], **self.scope}
            return _Frame(self.source, outer, bind(*args, **kwargs), entry=False).call(node.body)

        self.scope[node.name] = nested


def interpreted(python_function: F, *, entry: bool) -> F:
    """`python_function` with the kernel language's meaning. Its source is parsed on first use."""
    source = functools.cache(lambda: _Source(python_function))

    @functools.wraps(python_function)
    def call(*args: Any, **kwargs: Any) -> Any:
        parsed = source()
        bound = parsed.signature.bind(*args, **kwargs)
        bound.apply_defaults()
        cells = zip(python_function.__code__.co_freevars, python_function.__closure__ or (), strict=True)
        outer = ChainMap({name: cell.cell_contents for name, cell in cells}, python_function.__globals__)
        return _Frame(parsed, outer, bound.arguments, entry).call(parsed.tree.body)

    return cast(F, call)


def kernel(python_function: F) -> F:
    """Marks the function that a launch enters."""
    return interpreted(python_function, entry=True)


def function(python_function: F) -> F:
    """Marks a helper that has run-time loops or branches. It is inlined. Straight-line helpers need no mark."""
    return interpreted(python_function, entry=False)
