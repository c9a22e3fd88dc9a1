"""Finds the variables that can live in registers, as each of their values is read only in one stretch of code."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence


def names_in(nodes: Iterable[ast.AST], context: type) -> Iterator[str]:
    """The function's own variables that are read, or written, in these nodes: once for each time."""
    for node in nodes:
        if isinstance(node, ast.Name):
            if isinstance(node.ctx, context):
                yield node.id
        elif isinstance(node, ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp):
            targets = [part for clause in node.generators for part in ast.walk(clause.target)]
            own = {part.id for part in targets if isinstance(part, ast.Name)}
            outer = names_in([node.generators[0].iter], context)
            yield from (*[name for name in outer if name in own], *_names_below(node, context, own))
        else:
            yield from names_in(ast.iter_child_nodes(node), context)


def _names_below(node: ast.AST, context: type, but: set[str]) -> list[str]:
    return [name for name in names_in(ast.iter_child_nodes(node), context) if name not in but]


def _bindings(block: Sequence[ast.stmt]) -> Iterator[tuple[ast.expr, Sequence[ast.stmt]]]:
    """The target of each plain assignment and loop, with the statements that are sure to run after it."""
    for position, statement in enumerate(block):
        match statement:
            case ast.Assign([target]) | ast.AnnAssign(target, _, ast.expr()):
                yield target, block[position + 1 :]
            case ast.For(target, _, body):
                yield target, body
        for part in (statement, *getattr(statement, "handlers", ())):
            for field in ("body", "orelse", "finalbody"):
                yield from _bindings(getattr(part, field, ()))


def confined(body: Sequence[ast.stmt]) -> set[str]:
    """The variables that are only ever read in the stretch after a binding, and not written again there."""
    reads, writes = Counter(names_in(body, ast.Load)), Counter(names_in(body, ast.Store))
    for target, stretch in _bindings(body):
        if isinstance(target, ast.Name) and target.id not in names_in(stretch, ast.Store):
            writes[target.id] -= 1
            reads[target.id] -= list(names_in(stretch, ast.Load)).count(target.id)
    return {name for name, count in writes.items() if not count and not reads[name]}
