"""What a compiled body takes: one argument for each parameter, with its closure's variables among them."""

from __future__ import annotations

import inspect
from types import CodeType, FunctionType
from typing import Any, NamedTuple

_MOST_PARAMETERS = 30  # See `enter` in objects.ll.


class Parameters(NamedTuple):
    """A function's parameters, in the order in which its body takes them."""

    positional: tuple[str, ...]
    by_keyword: tuple[str, ...]
    closure: tuple[str, ...]
    #: The names of `*args` and then `**kwargs`, as far as it has them.
    gathering: tuple[str, ...]

    @classmethod
    def of(cls, code: CodeType) -> Parameters:
        named = code.co_argcount + code.co_kwonlyargcount
        gathering = bool(code.co_flags & inspect.CO_VARARGS) + bool(code.co_flags & inspect.CO_VARKEYWORDS)
        names = code.co_varnames
        return cls(
            names[: code.co_argcount], names[code.co_argcount : named], code.co_freevars, names[named:][:gathering]
        )

    def names(self) -> list[str]:
        return [name for group in self for name in group]


class Shape(NamedTuple):
    """How the arguments of a call without keywords become those of a body."""

    required: int
    positional: int
    #: For each parameter but `*args` and `**kwargs`, what it gets if the call does not reach it.
    defaults: list[Any]
    has_rest: bool
    has_options: bool

    @classmethod
    def of(cls, function: FunctionType) -> Shape:
        code, parameters = function.__code__, Parameters.of(function.__code__)
        has_rest, has_options = (bool(code.co_flags & flag) for flag in (inspect.CO_VARARGS, inspect.CO_VARKEYWORDS))
        keywords = function.__kwdefaults__ or {}
        needs_keyword = len(keywords) < len(parameters.by_keyword)
        if len(parameters.names()) > _MOST_PARAMETERS or has_options > has_rest or needs_keyword:
            raise SyntaxError(f"{function.__qualname__} cannot be native, because of its parameters.")
        required = len(parameters.positional) - len(function.__defaults__ or ())
        defaults = [
            *[None] * required,
            *(function.__defaults__ or ()),
            *[keywords[name] for name in parameters.by_keyword],
            *[cell.cell_contents for cell in function.__closure__ or ()],
        ]
        return cls(required, len(parameters.positional), defaults, has_rest, has_options)

    def takes(self, count: int) -> bool:
        return self.required <= count and (count <= self.positional or self.has_rest)
