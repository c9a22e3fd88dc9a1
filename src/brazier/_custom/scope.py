"""What is known about the user's kernel that is being built."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import NamedTuple

from brazier._core.errors import KernelError
from brazier._lang import Pointer, Value


class Check(NamedTuple):
    """One dimension of an array, whose indices are checked."""

    #: How an error names it.
    label: str
    #: The number of the kernel's parameter that holds the dimension's size, or None if `size` does.
    word: int | None
    size: int = 0


@dataclass
class Scope:
    #: Along each axis, the blocks in the grid and the threads in a block.
    blocks: list[Value]
    threads: tuple[int, ...]
    #: One int32 for each check, or None if the kernel is not checked.
    flags: Pointer | None
    checks: list[Check] = field(default_factory=list)
    shared_bytes: int = 0


_SCOPE: ContextVar[Scope] = ContextVar("scope")


def current_scope() -> Scope:
    try:
        return _SCOPE.get()
    except LookupError:
        raise KernelError("The kernel language works only inside a kernel.") from None


@contextmanager
def entered(scope: Scope) -> Iterator[None]:
    token = _SCOPE.set(scope)
    try:
        yield
    finally:
        _SCOPE.reset(token)
