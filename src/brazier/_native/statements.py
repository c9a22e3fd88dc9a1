"""Translates a Python function, statement by statement, into an LLVM function that gives the same result."""

from __future__ import annotations

import ast
import inspect
import textwrap
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any, NamedTuple

from brazier._core.native import HOTTEST, is_atomic
from brazier._native.emitter import Duty, Library, Ref
from brazier._native.expressions import Expressions, has_star
from brazier._native.parameters import Parameters
from brazier._native.scopes import confined, names_in

_EPILOGUE = """
returned:
%result = load ptr, ptr %variable0
call ptr @incref(ptr %result)
br label %left
failed:
br label %left
left:
%outcome = phi ptr [ %result, %returned ], [ null, %failed ]
{closing}
ret ptr %outcome
"""


def translate(function: FunctionType, symbol: str, library: Library) -> str:
    """The function's body, with the signature of a built-in function that takes its arguments in an array."""
    definition: Any = ast.parse(textwrap.dedent(inspect.getsource(function.__code__))).body[0]
    ast.increment_lineno(definition, function.__code__.co_firstlineno - 1)
    inlines = function.__code__ in HOTTEST
    body = _Statements(function, library).translated(definition.body, inlines=inlines)
    # Otherwise a body is little but calls, so LLVM's quick way gives nearly the same code in a third of the time.
    effort = "noinline" if inlines else "optnone noinline"
    return f"define internal ptr @{symbol}(ptr %self, ptr %given, i64 %count) {effort} {{\n{body}}}\n"


class _Loop(NamedTuple):
    again: str
    end: str
    #: The duties that stay until the loop is over.
    depth: int


class _Statements(Expressions):
    def __init__(self, function: FunctionType, library: Library) -> None:
        super().__init__(function, library)
        self._variable_count = 1  # The first variable holds the result.
        self._loops: list[_Loop] = []
        self._caught: list[Ref] = []
        self._confined: set[str] = set()

    def translated(self, statements: Sequence[ast.stmt], *, inlines: bool) -> str:
        out, nodes = self.out, [node for statement in statements for node in ast.walk(statement)]
        parameters = Parameters.of(self.function.__code__)
        self._confined = confined(statements).difference(parameters.names())
        assigned = dict.fromkeys(name for name in names_in(statements, ast.Store) if name not in self._confined)
        self.variables = {name: self.new_variable() for name in assigned}
        self.dicts = set(parameters.gathering[1:]).difference(assigned)
        self.unstable = {node.target.id for node in nodes if isinstance(node, ast.NamedExpr)}
        for position, name in enumerate(parameters.names()):
            argument = Ref(out.value(f"load ptr, ptr {out.element('%given', position)}"))
            if name in assigned:
                self.assign(ast.Name(name), argument)
            else:
                self.variables[name] = argument
        self._run(statements)
        out.jump("returned")
        opening, closing = (self._in_registers if inlines else self._in_an_array)()
        if any(isinstance(node, ast.Name) and node.id == is_atomic.__name__ for node in nodes):
            opening.append("%was_collecting = call i32 @PyGC_Disable()")
            closing.insert(0, "call void @resume_collecting(i32 %was_collecting)")
        return out.body("\n".join(opening), _EPILOGUE.format(closing="\n".join(closing)), inlines=inlines)

    def _in_an_array(self) -> tuple[list[str], list[str]]:
        """The code that makes the variables, and the code that releases them."""
        count = self._variable_count
        places = [f"%variable{n} = getelementptr ptr, ptr %variables, i64 {n}" for n in range(count)]
        opening = [f"%variables = alloca ptr, i64 {count}", f"call void @open_variables(ptr %variables, i64 {count})"]
        return opening + places, [f"call void @close_variables(ptr %variables, i64 {count})"]

    def _in_registers(self) -> tuple[list[str], list[str]]:
        places = [f"%variable{n}" for n in range(self._variable_count)]
        opening = [f"{place} = alloca ptr" for place in places]
        opening += [f"call void @open_variable(ptr {place})" for place in places]
        return opening, [f"call void @close_variable(ptr {place})" for place in places]

    def _run(self, statements: Sequence[ast.stmt]) -> None:
        with self.scope():
            for statement in statements:
                if (method := getattr(self, f"_{type(statement).__name__.lower()}", None)) is None:
                    raise self.unsupported(statement)
                method(statement)

    def _expr(self, node: ast.Expr) -> None:
        if not isinstance(node.value, ast.Constant):
            self.out.release(self.visit(node.value))

    def _pass(self, node: ast.Pass) -> None:
        pass

    def _delete(self, node: ast.Delete) -> None:
        if any(isinstance(target, ast.Name) for target in node.targets):
            raise self.unsupported(node)
        self.out.release(self.generic_visit(node))

    # Assignments

    def new_variable(self) -> str:
        self._variable_count += 1
        return f"%variable{self._variable_count - 1}"

    def assign(self, target: ast.expr, value: Ref) -> None:
        """Releases the value."""
        out = self.out
        match target:
            case ast.Name(name) if name in self._confined:
                self.bind(name, value)
            case ast.Name(name):
                out.do(f"call void @assign(ptr {self.variables[name]}, ptr {out.take(value)})")
            case ast.Attribute(owner, name):
                out.test("set_attribute", self.visit(owner), self.name(name), out.library.new_site(), value)
            case ast.Subscript(owner, index):
                out.test("PyObject_SetItem", self.visit(owner), self.visit(index), value)
            case ast.Tuple(parts) if not has_star(parts):
                items, values = self.unpacked(value, len(parts))
                for part, item in zip(parts, values, strict=True):
                    self.assign(part, item)
                out.release(items)
            case _:
                raise self.unsupported(target)

    def _assign(self, node: ast.Assign) -> None:
        match node:
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(parts)) if len(targets) == len(parts) and not has_star(
                parts
            ):
                values = [self.out.owned(self.visit(part)) for part in parts]
                for target, value in zip(targets, values, strict=True):
                    self.assign(target, Ref(value.register))
                self.out.release(*values)
            case ast.Assign([target], value):
                self.assign(target, self.visit(value))
            case _:
                shared = self.out.owned(self.visit(node.value))
                for target in node.targets:
                    self.assign(target, Ref(shared.register))
                self.out.release(shared)

    def _annassign(self, node: ast.AnnAssign) -> None:
        if node.value is not None:
            self.assign(node.target, self.visit(node.value))

    def _augassign(self, node: ast.AugAssign) -> None:
        def updated(old: Ref) -> Ref:
            return self.arithmetic(node.op, old, self.visit(node.value), in_place=True)

        match node.target:
            case ast.Name():
                self.assign(node.target, updated(self.visit(node.target)))
            case ast.Attribute(owner_node, name):
                owner = self.visit(owner_node)
                new = updated(self.attribute(Ref(owner.register), name))
                self.out.test("set_attribute", owner, self.name(name), self.out.library.new_site(), new)
            case _:
                raise self.unsupported(node)

    # Control

    def _if(self, node: ast.If) -> None:
        yes, no, end = self.out.label(), self.out.label(), self.out.label()
        self.branch(node.test, yes, no)
        for label, body in ((yes, node.body), (no, node.orelse)):
            self.out.begin(label)
            self._run(body)
            self.out.jump(end)
        self.out.begin(end)

    def loop(self, bind: Callable[[Ref], None], iterable: Ref, body: Callable[[], None]) -> None:
        out = self.out
        iterator, position, found = out.new("iterate", iterable), out.cell("i64"), out.cell("ptr")
        loop, inside = _Loop(out.label(), out.label(), len(out.duties)), out.label()
        out.do(f"store i64 0, ptr {position}")
        out.begin(loop.again)
        out.branch(out.test("advance", Ref(iterator.register), f"ptr {position}", f"ptr {found}"), inside, loop.end)
        out.begin(inside)
        self._loops.append(loop)
        with self.scope():
            bind(out.own(out.value(f"load ptr, ptr {found}")))
            body()
        self._loops.pop()
        out.jump(loop.again)
        out.begin(loop.end)
        out.release(iterator)

    def _for(self, node: ast.For) -> None:
        if node.orelse:
            raise self.unsupported(node)
        self.loop(lambda item: self.assign(node.target, item), self.visit(node.iter), lambda: self._run(node.body))

    def _continue(self, node: ast.Continue) -> None:
        self.out.unwind(self._loops[-1].depth)
        self.out.jump(self._loops[-1].again)

    def _break(self, node: ast.Break) -> None:
        self.out.unwind(self._loops[-1].depth)
        self.out.jump(self._loops[-1].end)

    def _return(self, node: ast.Return) -> None:
        result = self.out.take(self.visit(node.value or ast.Constant(None)))
        self.out.do(f"call void @assign(ptr %variable0, ptr {result})")
        self.out.unwind(0)
        self.out.jump("returned")

    # Exceptions

    def _raise(self, node: ast.Raise) -> None:
        if node.exc is None:
            self.out.do(f"call void @throw({self._caught[-1]})")
        else:
            self.out.release(self.generic_visit(node))
        self.out.fail()

    def _guarded(self, body: Callable[[], None], duty: Duty) -> None:
        loops, caught = list(self._loops), list(self._caught)

        def in_this_scope(write: Callable[[], None]) -> Callable[[], None]:
            def scoped() -> None:  # A duty is written out when it is first needed, which is in an inner scope.
                inner = self._loops, self._caught, self.variables
                self._loops, self._caught, self.variables = loops, caught, variables
                write()
                self._loops, self._caught, self.variables = inner

            return scoped

        variables = dict(self.variables)
        self.out.duties.append(Duty(in_this_scope(duty.on_exit), in_this_scope(duty.on_error)))
        body()
        self.out.duties.pop().on_exit()

    def _with_error_aside(self, work: Callable[[Ref], None], *, raises: bool) -> None:
        error = self.out.own(self.out.value("call ptr @catch()"))
        self._caught.append(Ref(error.register))
        work(Ref(error.register))
        self._caught.pop()
        if raises:
            self.out.do(f"call void @throw({error})")
        self.out.release(error)

    def _try(self, node: ast.Try) -> None:
        def always(_: Ref | None = None) -> None:
            self._run(node.finalbody)

        if node.orelse or any(handler.name or not handler.type for handler in node.handlers):
            raise self.unsupported(node)
        if node.finalbody:
            duty = Duty(always, lambda: self._with_error_aside(always, raises=True))
            self._guarded(lambda: self._handled(node), duty)
        else:
            self._handled(node)

    def _handled(self, node: ast.Try) -> None:
        out, end = self.out, self.out.label()

        def handle() -> None:
            for handler in node.handlers:
                yes, no = out.label(), out.label()
                out.branch(out.test("PyErr_ExceptionMatches", self.visit(handler.type)), yes, no)
                out.begin(yes)
                self._with_error_aside(lambda _: self._run(handler.body), raises=False)  # noqa: B023
                out.jump(end)
                out.begin(no)

        self._guarded(lambda: self._run(node.body), Duty(lambda: None, handle))
        out.begin(end)

    def _with(self, node: ast.With) -> None:
        if len(node.items) > 1 or node.items[0].optional_vars:
            raise self.unsupported(node)
        out = self.out
        held = out.owned(self.visit(node.items[0].context_expr))
        manager = Ref(held.register)

        def leave() -> None:
            out.release(self.call_method(manager, "__exit__", *[out.constant(None)] * 3))

        def leave_with(error: Ref) -> None:
            kind, frames = Ref(out.value(f"call ptr @type_of({error})")), self.attribute(error, "__traceback__")
            out.release(self.call_method(manager, "__exit__", kind, error, frames))

        out.release(self.call_method(manager, "__enter__"))
        self._guarded(
            lambda: self._run(node.body), Duty(leave, lambda: self._with_error_aside(leave_with, raises=True))
        )
        out.release(held)
