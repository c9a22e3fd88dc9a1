"""Names the functions that other functions make, so that `pickle` finds them. Compiled code has no other form."""

import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])


def named(function: F, name: str) -> F:
    """As a global of the module that called its maker."""
    function.__name__ = function.__qualname__ = name
    function.__module__ = sys._getframe(2).f_globals["__name__"]
    return function


def name_methods(cls: type) -> None:
    """For those that a maker defined as `method`, which cannot know the name that a class will give them."""
    for owner in cls.__mro__:
        for name, method in vars(owner).items():
            if isinstance(method, FunctionType) and method.__code__.co_name == "method":
                method.__module__, method.__qualname__ = cls.__module__, f"{cls.__name__}.{name}"
