"""Parses a kernel-language function, and refuses at the author's line whatever the language lacks."""

from __future__ import annotations

import ast
import inspect
import linecache
import textwrap
from collections.abc import Callable, Iterable
from typing import Any

from brazier._core.errors import KernelError

_STATEMENTS = (
    *(ast.Assign, ast.AugAssign, ast.AnnAssign, ast.Expr, ast.Assert, ast.Pass),
    *(ast.If, ast.For, ast.While, ast.Break, ast.Return, ast.FunctionDef),
)
_REFUSED_EXPRESSIONS = (ast.Yield, ast.YieldFrom, ast.Await, ast.NamedExpr)
#: The name under which rewritten expressions find `logic`.
LOGIC = "__logic"


def located(message: str, filename: str, line: int) -> KernelError:
    """An error that quotes the line at fault."""
    return KernelError(f'{message}\n  File "{filename}", line {line}\n    {linecache.getline(filename, line).strip()}')


def parse(function: Callable[..., Any]) -> ast.FunctionDef:
    """The function's syntax tree, with its file's line numbers."""
    try:
        lines, first = inspect.getsourcelines(function)
    except OSError:
        raise KernelError(f"The source of {function.__name__} cannot be read. Define it in a file.") from None
    tree = ast.parse(textwrap.dedent("".join(lines))).body[0]
    ast.increment_lineno(tree, first - 1)
    for node in ast.walk(tree):
        if isinstance(node, _REFUSED_EXPRESSIONS) or (isinstance(node, ast.stmt) and not isinstance(node, _STATEMENTS)):
            what = f"`{type(node).__name__.lower()}`"
        elif isinstance(node, ast.For | ast.While) and node.orelse:
            what = "`else` after a loop"
        else:
            continue
        raise located(f"The kernel language has no {what}.", function.__code__.co_filename, node.lineno)
    if not isinstance(tree, ast.FunctionDef):
        raise KernelError("A kernel must be defined with `def`.")
    return ast.fix_missing_locations(_RewriteLogic().visit(tree))


def assigned_names(statements: Iterable[ast.stmt]) -> list[str]:
    """The names that statements rebind, or whose items they set. Loop and comprehension targets do not count."""
    names: dict[str, None] = {}
    for statement in statements:
        for node in ast.walk(statement):
            if isinstance(node, ast.Assign | ast.AugAssign | ast.AnnAssign):
                pending: list[ast.expr] = list(node.targets) if isinstance(node, ast.Assign) else [node.target]
                for target in pending:
                    if isinstance(target, ast.Name):
                        names[target.id] = None
                    elif isinstance(target, ast.Subscript | ast.Starred):
                        pending.append(target.value)
                    elif isinstance(target, ast.Tuple | ast.List):
                        pending.extend(target.elts)
    return list(names)


def _call(name: str, at: ast.expr, *args: ast.expr) -> ast.expr:
    helper = ast.Attribute(ast.Name(LOGIC, ast.Load()), name, ast.Load())
    return ast.copy_location(ast.Call(helper, list(args), []), at)


def _later(body: ast.expr) -> ast.expr:
    return ast.Lambda(ast.arguments([], [], None, [], [], None, []), body)


class _RewriteLogic(ast.NodeTransformer):
    """Turns the operators that Python does not let a class overload into calls."""

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        self.generic_visit(node)
        result = node.values[-1]
        for value in reversed(node.values[:-1]):
            result = _call("and_" if isinstance(node.op, ast.And) else "or_", node, value, _later(result))
        return result

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        self.generic_visit(node)
        return _call("not_", node, node.operand) if isinstance(node.op, ast.Not) else node

    def visit_IfExp(self, node: ast.IfExp) -> ast.expr:
        self.generic_visit(node)
        return _call("choose", node, node.test, _later(node.body), _later(node.orelse))

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        self.generic_visit(node)
        if len(node.ops) == 1:
            return node
        first = ast.Compare(node.left, node.ops[:1], node.comparators[:1])
        rest = ast.copy_location(ast.Compare(node.comparators[0], node.ops[1:], node.comparators[1:]), node)
        return _call("and_", node, first, _later(self.visit_Compare(rest)))
