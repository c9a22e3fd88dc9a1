"""Translates Python's expressions. One that has no translation becomes a call of a small interpreted function."""

from __future__ import annotations

import ast
import builtins
import sys
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from types import BuiltinMethodType, FunctionType
from typing import Any

from brazier._core.native import is_atomic
from brazier._native.emitter import Emitter, Library, Ref

_OPERATORS = {
    ast.Add: "Add",
    ast.Sub: "Subtract",
    ast.Mult: "Multiply",
    ast.Div: "TrueDivide",
    ast.FloorDiv: "FloorDivide",
    ast.Mod: "Remainder",
    ast.LShift: "Lshift",
    ast.RShift: "Rshift",
    ast.BitAnd: "And",
    ast.BitOr: "Or",
}
_COMPARISONS = {ast.Lt: 0, ast.LtE: 1, ast.Eq: 2, ast.NotEq: 3, ast.Gt: 4, ast.GtE: 5}
_SIGNED = {ast.Lt: "slt", ast.LtE: "sle", ast.Eq: "eq", ast.NotEq: "ne", ast.Gt: "sgt", ast.GtE: "sge"}
_LITERAL = (ast.Constant, ast.Tuple, ast.Slice, ast.UnaryOp, ast.BinOp, ast.operator, ast.unaryop, ast.Load)
_NEEDS_A_FRAME = (ast.NamedExpr, ast.Lambda, ast.Yield, ast.YieldFrom, ast.Await)
_ARGUMENTS_OFFSET = -(1 << 63)  # PY_VECTORCALL_ARGUMENTS_OFFSET
#: The methods of lists and dicts that `objects.ll` has, with the number of their arguments.
_METHODS = {("append", 1), ("get", 1), ("setdefault", 2)}
_UNKNOWN = object()


def has_star(nodes: Sequence[ast.expr]) -> bool:
    return any(isinstance(node, ast.Starred) for node in nodes)


class Expressions(ast.NodeVisitor):
    """`visit` gives an expression's value, and `branch` jumps on its truth."""

    def __init__(self, function: FunctionType, library: Library) -> None:
        self.function = function
        self.out = Emitter(library)
        #: Each variable's register, or else its address.
        self.variables: dict[str, Ref | str] = {}
        #: The variables that `:=` may change while their value is in use.
        self.unstable: set[str] = set()
        #: Those that are sure to hold a dict.
        self.dicts: set[str] = set()

    def assign(self, target: ast.expr, value: Ref) -> None:
        raise NotImplementedError

    def loop(self, bind: Callable[[Ref], None], iterable: Ref, body: Callable[[], None]) -> None:
        raise NotImplementedError

    @contextmanager
    def scope(self) -> Iterator[None]:
        """What is bound inside it is released at its end."""
        variables, depth = dict(self.variables), len(self.out.duties)
        yield
        self.out.unwind(depth)
        self.variables = variables
        del self.out.duties[depth:]

    def bind(self, name: str, value: Ref) -> None:
        """Makes a register a variable for the rest of the scope."""
        self.variables[name] = Ref(self.out.owned(value).register)

    def unsupported(self, node: ast.AST) -> SyntaxError:
        return SyntaxError(f"{self.function.__qualname__} cannot be native, because of `{ast.unparse(node)}`.")

    def known(self, node: Any) -> Any:
        """The object, if it is a global, a literal, a built-in method of a global, or a compiled one of a class."""
        if isinstance(node, ast.Name):
            scope = self.function.__globals__
            return _UNKNOWN if node.id in self.variables else (scope if node.id in scope else vars(builtins))[node.id]
        if isinstance(node, ast.Constant):
            return node.value
        if isinstance(node, ast.Call) and self.known(node.func) is is_atomic:
            return True
        if isinstance(node, ast.Attribute):
            owner = self.known(node.value)
            if isinstance(owner, type) and isinstance(function := vars(owner).get(node.attr), FunctionType):
                return function if function in self.out.library.bodies else _UNKNOWN
            method = getattr(owner, node.attr, None) if owner is object or isinstance(owner, dict) else None
            return method if isinstance(method, BuiltinMethodType) else _UNKNOWN
        if all(isinstance(part, _LITERAL) for part in ast.walk(node)):
            return eval(compile(ast.fix_missing_locations(ast.Expression(node)), "<literal>", "eval"))
        return _UNKNOWN

    def visit(self, node: Any) -> Ref:
        if (known := self.known(node)) is not _UNKNOWN:
            return self.out.constant(known)
        if self._is_count(node):
            return self.out.new("boxed", f"i64 {self._count(node)}")
        return super().visit(node)

    def generic_visit(self, node: ast.AST) -> Ref:
        """Leaves an expression, or a statement that assigns no variable, to the interpreter."""
        if any(isinstance(part, _NEEDS_A_FRAME) for part in ast.walk(node)):
            raise self.unsupported(node)
        names = sorted({part.id for part in ast.walk(node) if isinstance(part, ast.Name)} & self.variables.keys())
        module: Any = ast.parse(f"def {self.function.__name__}({', '.join(names)}): pass")
        module.body[0].body = [ast.copy_location(ast.Return(node), node) if isinstance(node, ast.expr) else node]
        scope: dict[str, Any] = {}
        exec(compile(module, self.function.__code__.co_filename, "exec"), self.function.__globals__, scope)
        callee = self.out.constant(scope[self.function.__name__])
        return self._call(callee, [self.visit(ast.Name(name)) for name in names])

    # Variables and members

    def visit_Name(self, node: ast.Name) -> Ref:
        place = self.variables[node.id]
        if isinstance(place, Ref):
            return place
        value = Ref(self.out.value(f"load ptr, ptr {place}"))
        return self.out.owned(value) if node.id in self.unstable else value

    def visit_NamedExpr(self, node: ast.NamedExpr) -> Ref:
        self.assign(node.target, self.visit(node.value))
        return self.visit(node.target)

    def name(self, text: str) -> Ref:
        return self.out.constant(sys.intern(text))

    def attribute(self, owner: Ref, name: str) -> Ref:
        return self.out.new("get_attribute", owner, self.name(name), self.out.library.new_site())

    def visit_Attribute(self, node: ast.Attribute) -> Ref:
        return self.attribute(self.visit(node.value), node.attr)

    def visit_Subscript(self, node: ast.Subscript) -> Ref:
        owner, index = self.visit(node.value), self.known(node.slice)
        if type(index) is int:
            return self.out.new("item_at", owner, f"i64 {index}", self.out.constant(index))
        return self.out.new("PyObject_GetItem", owner, self.visit(node.slice))

    def visit_Slice(self, node: ast.Slice) -> Ref:
        parts = (node.lower, node.upper, node.step)
        return self._call(self.out.constant(slice), [self.visit(part or ast.Constant(None)) for part in parts])

    # Operators

    def arithmetic(self, operator: ast.operator, left: Ref, right: Ref, *, in_place: bool = False) -> Ref:
        function = f"PyNumber_{'InPlace' * in_place}{_OPERATORS[type(operator)]}"
        self.out.library.declarations.add(f"declare ptr @{function}(ptr, ptr)")
        return self.out.new(function, left, right)

    def _is_count(self, node: ast.expr) -> bool:
        """Whether it is a small integer that needs no object: a literal, a length, or the inverse of one."""
        match node:
            case ast.Constant(int(number)):
                return abs(number) < 1 << 62
            case ast.Call(callee, [_], []):
                return self.known(callee) is len
            case ast.UnaryOp(ast.Invert(), operand):
                return self._is_count(operand)
        return False

    def _count(self, node: Any) -> str:
        if isinstance(node, ast.Constant):
            return str(int(node.value))  # type: ignore[arg-type]
        if isinstance(node, ast.UnaryOp):
            return self.out.value(f"xor i64 {self._count(node.operand)}, -1")
        sized = self.visit(node.args[0])
        length = self.out.value(f"call i64 @length({sized})")
        self.out.release(sized)
        self.out.fail_if(self.out.value(f"icmp slt i64 {length}, 0"))
        return length

    def visit_BinOp(self, node: ast.BinOp) -> Ref:
        if type(node.op) not in _OPERATORS:
            return self.generic_visit(node)
        return self.arithmetic(node.op, self.visit(node.left), self.visit(node.right))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Ref:
        if isinstance(node.op, ast.Not):
            return self._as_bool(node)
        function = "PyNumber_" + {ast.Invert: "Invert", ast.USub: "Negative", ast.UAdd: "Positive"}[type(node.op)]
        self.out.library.declarations.add(f"declare ptr @{function}(ptr)")
        return self.out.new(function, self.visit(node.operand))

    def visit_Compare(self, node: ast.Compare) -> Ref:
        if len(node.ops) > 1:
            return self.generic_visit(node)
        if (code := _COMPARISONS.get(type(node.ops[0]))) is None:
            return self._as_bool(node)
        left, right = self.visit(node.left), self.visit(node.comparators[0])
        return self.out.new("PyObject_RichCompare", left, right, f"i32 {code}")

    # Choices

    def branch(self, node: ast.expr, yes: str, no: str) -> None:
        out = self.out
        match node:
            case ast.UnaryOp(ast.Not(), operand):
                self.branch(operand, no, yes)
            case ast.BoolOp(operator, [*firsts, last]):
                for value in firsts:
                    onwards = out.label()
                    self.branch(value, *((onwards, no) if isinstance(operator, ast.And) else (yes, onwards)))
                    out.begin(onwards)
                self.branch(last, yes, no)
            case ast.Compare(left, [ast.Is() | ast.IsNot() as operator], [right]):
                first, second = self.visit(left), self.visit(right)
                out.release(first, second)
                is_same = out.value(f"icmp eq {first}, {second.register}")
                out.branch(is_same, *((yes, no) if isinstance(operator, ast.Is) else (no, yes)))
            case ast.Compare(left, [ast.In() | ast.NotIn() as operator], [right]):
                item, container = self.visit(left), self.visit(right)
                is_in = out.test("PySequence_Contains", container, item)
                out.branch(is_in, *((yes, no) if isinstance(operator, ast.In) else (no, yes)))
            case ast.Compare(left, [operator], [right]) if self._is_count(left) and self._is_count(right):
                holds = out.value(f"icmp {_SIGNED[type(operator)]} i64 {self._count(left)}, {self._count(right)}")
                out.branch(holds, yes, no)
            case ast.Call(callee, [value, kind], []) if self.known(callee) is isinstance:
                if type(self.known(kind)) is type:
                    is_one = out.test("is_of_class", self.visit(value), self.visit(kind), out.library.new_site())
                else:
                    is_one = out.test("PyObject_IsInstance", self.visit(value), self.visit(kind))
                out.branch(is_one, yes, no)
            case _:
                out.branch(out.test("truth", self.visit(node)), yes, no)

    def _as_bool(self, node: ast.expr) -> Ref:
        return self.visit_IfExp(ast.IfExp(node, ast.Constant(True), ast.Constant(False)))

    def visit_IfExp(self, node: ast.IfExp) -> Ref:
        out = self.out
        result, yes, no, end = out.cell("ptr"), out.label(), out.label(), out.label()
        self.branch(node.test, yes, no)
        for label, value in ((yes, node.body), (no, node.orelse)):
            out.begin(label)
            out.do(f"store ptr {out.take(self.visit(value))}, ptr {result}")
            out.jump(end)
        out.begin(end)
        return out.own(out.value(f"load ptr, ptr {result}"))

    def visit_BoolOp(self, node: ast.BoolOp) -> Ref:
        out = self.out
        result, end = out.cell("ptr"), out.label()
        for operand in node.values[:-1]:
            value, onwards = out.owned(self.visit(operand)), out.label()
            out.do(f"store {value}, ptr {result}")
            is_true = out.test("truth", Ref(value.register))
            out.branch(is_true, *((onwards, end) if isinstance(node.op, ast.And) else (end, onwards)))
            out.begin(onwards)
            out.release(value)
        out.do(f"store ptr {out.take(self.visit(node.values[-1]))}, ptr {result}")
        out.begin(end)
        return out.own(out.value(f"load ptr, ptr {result}"))

    # Containers

    def _filled(self, maker: str, nodes: Sequence[ast.expr]) -> Ref:
        items = [self.visit(node) for node in nodes]
        return self.out.new(maker, self.out.array(items), f"i64 {len(items)}", using=items)

    def visit_List(self, node: ast.List | ast.Tuple) -> Ref:
        plain = next((n for n, item in enumerate(node.elts) if isinstance(item, ast.Starred)), len(node.elts))
        result = self._filled("new_list", node.elts[:plain])
        for item in node.elts[plain:]:
            if not isinstance(item, ast.Starred):
                self.out.test("push", Ref(result.register), self.visit(item))
            elif isinstance(item.value, ast.ListComp):
                self._append_all(Ref(result.register), item.value)
            else:
                result = self.out.new("PySequence_InPlaceConcat", result, self.visit(item.value))
        return result

    def visit_Dict(self, node: ast.Dict) -> Ref:
        return self.generic_visit(node) if node.keys else self.out.new("PyDict_New")

    def visit_Tuple(self, node: ast.Tuple) -> Ref:
        if has_star(node.elts[:-1]):
            return self.out.new("PySequence_Tuple", self.visit_List(node))
        match node.elts:
            case [*firsts, ast.Starred(ast.ListComp(item, [clause]))] if not clause.ifs:
                return self._mapped(firsts, item, clause)
            case [ast.Starred(only)]:
                return self.out.new("as_tuple", self.visit(only))
            case [*firsts, ast.Starred(last)]:
                items = [self.visit(each) for each in firsts]
                source = self.out.new("as_tuple", self.visit(last))
                return self.out.new("joined_tuple", self.out.array(items), f"i64 {len(items)}", source, using=items)
        return self._filled("new_tuple", node.elts)

    def _mapped(self, firsts: Sequence[ast.expr], item: ast.expr, clause: ast.comprehension) -> Ref:
        """`(*firsts, *[item for ...])`, with no list in between."""
        out = self.out
        items = [self.visit(each) for each in firsts]
        source = out.new("as_tuple", self.visit(clause.iter))
        result = out.new("longer_tuple", out.array(items), f"i64 {len(items)}", Ref(source.register))
        given, count = out.value(f"call ptr @tuple_items({source})"), out.value(f"call i64 @size_of({source})")
        gaps = out.element(out.value(f"call ptr @tuple_items({result})"), len(items))
        with out.counting(count) as n, self.scope():
            self._bind_items(clause.target, Ref(out.value(f"load ptr, ptr {out.element(given, n)}")))
            out.do(f"store ptr {out.take(self.visit(item))}, ptr {out.element(gaps, n)}")
        out.take(result)
        out.release(*items, source)
        return out.own(result.register)

    def unpacked(self, value: Ref, count: int) -> tuple[Ref, list[Ref]]:
        """A tuple, and its items."""
        items = self.out.new("unpack", value, f"i64 {count}")
        first = self.out.value(f"call ptr @tuple_items({items})")
        return items, [Ref(self.out.value(f"load ptr, ptr {self.out.element(first, n)}")) for n in range(count)]

    def _bind_items(self, target: ast.expr, value: Ref) -> None:
        """For a comprehension's target. Something else keeps the value alive, if it is not owned."""
        if isinstance(target, ast.Name):
            self.variables[target.id] = Ref(value.register)
        elif isinstance(target, ast.Tuple):
            for part, item in zip(target.elts, self.unpacked(value, len(target.elts))[1], strict=True):
                self._bind_items(part, item)
        else:
            raise self.unsupported(target)

    def visit_ListComp(self, node: ast.ListComp) -> Ref:
        result = self._filled("new_list", [])
        self._append_all(Ref(result.register), node)
        return result

    def visit_SetComp(self, node: ast.SetComp) -> Ref:
        return self._call(self.out.constant(set), [self.visit(ast.ListComp(node.elt, node.generators))])

    def _append_all(self, result: Ref, node: ast.ListComp) -> None:
        def nest(clauses: Sequence[ast.comprehension]) -> None:
            if not clauses:
                self.out.test("push", result, self.visit(node.elt))
                return
            clause, skipped = clauses[0], self.out.label()

            def body() -> None:
                for condition in clause.ifs:
                    self.branch(condition, onwards := self.out.label(), skipped)
                    self.out.begin(onwards)
                nest(clauses[1:])
                self.out.begin(skipped)

            self.loop(lambda item: self._bind_items(clause.target, item), self.visit(clause.iter), body)

        nest(node.generators)

    # Calls

    def _call(self, callee: Ref, arguments: Sequence[Ref], keywords: tuple[str, ...] = (), *, on: str = "") -> Ref:
        """With `on`, it calls that method of `callee`."""
        out, count = self.out, len(arguments) - len(keywords)
        names = out.constant(tuple(map(sys.intern, keywords))) if keywords else "ptr null"
        if not on:
            flagged = f"i64 {count + _ARGUMENTS_OFFSET}"
            return out.new("PyObject_Vectorcall", callee, out.array(arguments), flagged, names, using=arguments)
        name, operands = self.name(on), [callee, *arguments]
        if (on, count) in _METHODS and not keywords:
            return out.new(on, name, *operands)
        return out.new(
            "call_method", name, out.array(operands), f"i64 {count + 1}", names, out.library.new_site(), using=operands
        )

    def call_method(self, owner: Ref, name: str, *arguments: Ref) -> Ref:
        return self._call(owner, arguments, on=name)

    def visit_Call(self, node: ast.Call) -> Ref:
        known = self.known(node.func)
        keywords: tuple[Any, ...] = tuple(keyword.arg for keyword in node.keywords)
        if known is super:
            raise self.unsupported(node)
        if isinstance(known, FunctionType) and not keywords and (result := self._direct_call(known, node.args)):
            return result
        if None in keywords or has_star(node.args):
            return self._spread_call(node)
        if len(node.args) == 1 and not keywords and (result := self._built_in(known, node.args[0])):
            return result
        is_method = isinstance(node.func, ast.Attribute) and known is _UNKNOWN
        callee = self.visit(node.func.value if is_method else node.func)  # type: ignore[attr-defined]
        arguments = [self.visit(each) for each in (*node.args, *[keyword.value for keyword in node.keywords])]
        return self._call(callee, arguments, keywords, on=node.func.attr if is_method else "")  # type: ignore[attr-defined]

    def _direct_call(self, callee: FunctionType, nodes: Sequence[ast.expr]) -> Ref | None:
        """Of a function that was translated earlier. So such calls cannot recurse, and need not count their depth."""
        out = self.out
        symbol, shape = out.library.bodies.get(callee, ("", None))
        if shape is None or shape.has_options or not shape.takes(len(nodes)) or has_star(nodes[: shape.positional]):
            return None
        given = [self.visit(each) for each in nodes[: shape.positional]]
        rest = [self.visit_Tuple(ast.Tuple([*nodes[shape.positional :]]))] if shape.has_rest else []
        arguments = [*given, *map(out.constant, shape.defaults[len(given) :]), *rest]
        return out.new(symbol, "ptr null", out.array(arguments), "i64 0", using=arguments)

    def _spread_call(self, node: ast.Call) -> Ref:
        match node.keywords:
            case []:
                options = None
            case [ast.keyword(None, ast.Name(name) as options)] if name in self.dicts:
                pass
            case _:
                return self.generic_visit(node)
        callee, arguments = self.visit(node.func), self.visit_Tuple(ast.Tuple(node.args))
        return self.out.new("PyObject_Call", callee, arguments, "ptr null" if options is None else self.visit(options))

    def _built_in(self, callee: Any, argument: ast.expr) -> Ref | None:
        out = self.out
        if callee is type:
            value = self.visit(argument)
            kind = Ref(out.value(f"call ptr @type_of({value})"))
            if not value.is_owned:
                return kind
            out.take(kind)
            out.release(value)
            return out.own(kind.register)
        if callee is object.__new__ and isinstance(self.known(argument), type):
            return out.new("PyType_GenericAlloc", self.visit(argument), "i64 0")
        if isinstance(callee, BuiltinMethodType) and isinstance(callee.__self__, dict) and callee.__name__ == "get":
            return out.new("lookup", out.constant(callee.__self__), self.visit(argument))
        if callee is tuple:
            return self.visit_Tuple(ast.Tuple([ast.Starred(argument)]))
        return out.new("PyWeakref_NewRef", self.visit(argument), "ptr null") if callee is weakref.ref else None
