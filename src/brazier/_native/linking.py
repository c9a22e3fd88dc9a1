"""Compiles functions into one library, and lets its machine code take their places."""

from __future__ import annotations

import ctypes
import re
import sys
import threading
from collections.abc import Sequence
from importlib import resources
from types import CodeType, FunctionType, MemberDescriptorType, MethodDescriptorType
from typing import Any, NamedTuple

from brazier._native.emitter import Library
from brazier._native.parameters import Parameters, Shape
from brazier._native.statements import translate
from brazier._runtime.cpu import jit

#: What `objects.ll` finds under these names.
_OBJECTS = {
    "none": None,
    "true": True,
    "false": False,
    "list": list,
    "tuple": tuple,
    "member_descriptor": MemberDescriptorType,
    "method_descriptor": MethodDescriptorType,
    "float": float,
    "dict": dict,
    "integers": tuple(range(-2048, 8192)),
    "dict_name": "__dict__",
    "value_error": ValueError,
}
_ENTRY = """
@shape{n} = internal constant %Shape {{ ptr @{body}, i64 {}, i64 {}, i64 {}, i1 {}, i1 {}, ptr {} }}
define internal ptr @entry{n}(ptr %function, ptr %given, i64 %count, ptr %keywords) {{
%result = tail call ptr @enter(ptr %function, ptr %given, i64 %count, ptr %keywords, ptr @shape{n})
ret ptr %result
}}
"""
_METH_FASTCALL, _TP_GETATTRO = 0x80, 58
_WORD = ctypes.c_size_t


def _api(name: str, result: Any, *arguments: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


class _MethodDefinition(ctypes.Structure):
    _fields_ = (("name", ctypes.c_char_p), ("code", _WORD), ("flags", ctypes.c_int), ("doc", ctypes.c_char_p))


class Version(NamedTuple):
    """One way for a function to run: the code that the interpreter enters, and the address that C calls."""

    function: Any
    code: CodeType
    vectorcall: int

    @classmethod
    def of(cls, function: FunctionType) -> Version:
        return cls(function, function.__code__, _api("PyVectorcall_Function", _WORD, ctypes.py_object)(function))

    def install(self) -> None:
        """Every reference to the function, wherever it was imported or bound, then runs this."""
        self.function.__code__ = self.code
        if hasattr(ctypes.pythonapi, "PyFunction_SetVectorcall"):
            _api("PyFunction_SetVectorcall", None, ctypes.py_object, _WORD)(self.function, self.vectorcall)
        else:  # Python 3.11, where it is the last field but one.
            _WORD.from_address(id(self.function) + FunctionType.__basicsize__ - 16).value = self.vectorcall


def _entry(number: int, body: str, shape: Shape, library: Library) -> str:
    counts = (shape.required, shape.positional, len(shape.defaults), int(shape.has_rest), int(shape.has_options))
    return _ENTRY.format(*counts, library.row(shape.defaults), n=number, body=body)


def _forwarding(code: CodeType, body: Any) -> CodeType:
    """Code with the same parameters that only calls `body`. Through it the interpreter matches keywords to them."""
    positional, by_keyword, closure, gathering = parameters = Parameters.of(code)
    rest = [f"*{name}" for name in gathering[:1]] or ["*"] * bool(by_keyword)
    listed = [*positional, *rest, *by_keyword, *[f"**{name}" for name in gathering[1:]]]
    if code.co_posonlyargcount:
        listed.insert(code.co_posonlyargcount, "/")
    source = (
        f"def outer({', '.join(closure)}):\n"
        f" def inner({', '.join(listed)}): __body = ...; return __body({', '.join(parameters.names())})"
    )
    inner = compile(source, code.co_filename, "exec")
    for _ in range(2):
        inner = next(constant for constant in inner.co_consts if isinstance(constant, CodeType))
    return inner.replace(
        co_consts=tuple(body if constant is ... else constant for constant in inner.co_consts),
        co_name=code.co_name,
        co_qualname=code.co_qualname,
        co_firstlineno=code.co_firstlineno,
    )


def _text(functions: Sequence[FunctionType], library: Library) -> str:
    """The table `@functions` has the body and the entry of each. Closures over one piece of code share its body."""
    helpers = (resources.files(__package__) / "objects.ll").read_text("utf-8")
    parts = [re.sub(rf"@({'|'.join(_OBJECTS)})\b", lambda name: library.place_of(_OBJECTS[name[1]]), helpers)]
    bodies: dict[CodeType, str] = {}
    for number, function in enumerate(functions):
        shape = Shape.of(function)
        if function.__code__ not in bodies:
            bodies[function.__code__] = f"body{number}"
            parts.append(translate(function, f"body{number}", library))
        library.bodies[function] = bodies[function.__code__], shape
        parts.append(_entry(number, *library.bodies[function], library))
    table = ", ".join(f"ptr @{bodies[each.__code__]}, ptr @entry{number}" for number, each in enumerate(functions))
    return "\n".join(
        [
            *parts,
            *sorted(library.declarations),
            f"@functions = constant [{2 * len(functions)} x ptr] [{table}]",
            f"@constants = global [{len(library.constants)} x ptr] zeroinitializer",
            f"@sites = internal global [{library.sites} x %Site] zeroinitializer",
            f"@tuple_header = internal constant i64 {tuple.__basicsize__}",
            f"@has_immortals = internal constant i1 {int(sys.version_info >= (3, 12))}",
            "@interpreter = global ptr null",
            "@local_getter = global ptr null",
        ]
    )


def compiled(functions: Sequence[FunctionType]) -> list[Version]:
    """A native version of each function, all of which must still be interpreted."""
    library = Library()
    loaded = jit.load_extension(_text(functions, library), "functions", "constants", "interpreter", "local_getter")
    (_WORD * len(library.constants)).from_address(loaded["constants"])[:] = list(map(id, library.constants))
    _WORD.from_address(loaded["interpreter"]).value = Version.of(functions[0]).vectorcall
    if threading.local.__module__ == "_thread":  # gevent puts in a class whose attributes are each greenlet's own.
        getter = _api("PyType_GetSlot", _WORD, ctypes.py_object, ctypes.c_int)(threading.local, _TP_GETATTRO)
        _WORD.from_address(loaded["local_getter"]).value = getter
    addresses = (_WORD * (2 * len(functions))).from_address(loaded["functions"])
    definitions = [
        _MethodDefinition(function.__name__.encode(), body, _METH_FASTCALL)
        for function, body in zip(functions, addresses[::2], strict=True)
    ]
    # A finalizer may call into the library while the interpreter shuts down, so nothing of it is ever freed.
    _api("Py_IncRef", None, ctypes.py_object)((loaded, library.constants, definitions))
    built_in = _api("PyCMethod_New", ctypes.py_object, *[_WORD] * 4)
    return [
        Version(function, _forwarding(function.__code__, built_in(ctypes.addressof(definition), 0, 0, 0)), entry)
        for function, definition, entry in zip(functions, definitions, addresses[1::2], strict=True)
    ]
