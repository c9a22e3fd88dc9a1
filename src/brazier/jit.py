"""What model code asks of TorchScript. Brazier compiles ordinary eager code, so nothing is ever scripted or traced."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Final, TypeVar

__all__ = [
    "Final",
    "annotate",
    "export",
    "ignore",
    "is_scripting",
    "is_tracing",
    "script",
    "script_if_tracing",
    "trace",
    "unused",
]

T = TypeVar("T")


def is_tracing() -> bool:
    """False: Python's control flow always runs, and sizes are always numbers."""
    return False


def is_scripting() -> bool:
    return False


def script(obj: T) -> T:
    """The function or module itself, whose ops are fused as all others are."""
    return obj


def trace(func: T, example_inputs: Any = None, *, check_trace: bool = True, strict: bool = True) -> T:
    """The function or module itself. Unlike a trace, it still follows its control flow on other inputs."""
    return func


def ignore(drop: Any = False) -> Callable[..., Any]:
    """A decorator, with or without parentheses, that changes nothing."""
    return drop if callable(drop) else script


def annotate(the_type: Any, the_value: T) -> T:
    return the_value


export = unused = script_if_tracing = script
