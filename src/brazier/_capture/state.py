"""Refuses a model that carries tensors from one call to the next, which an exported program has no way to keep."""

from __future__ import annotations

import contextlib
import copy
import inspect
from collections.abc import Callable, Iterator
from typing import Any

from brazier._backends.trace import Trace
from brazier._capture.program import ExportError
from brazier._tensor.packed import PackedCell
from brazier._tensor.tensor import Tensor
from brazier._tensor.trees import tensors_in
from brazier.nn import Module

#: Its attributes are every module's own bookkeeping.
_BARE = Module()


def _tensors(held: Any) -> list[Tensor]:
    try:
        return [x for x in tensors_in(held) if type(x._cell) is not PackedCell]
    except RecursionError:  # A container that holds itself, as a tree with links to its parents does.
        return []


class _Member:
    """An attribute that is a tensor or a container of some, as it was before the call."""

    def __init__(self, name: str, owner: Any, attribute: str) -> None:
        self.name, self._owner, self._attribute = name, owner, attribute
        self._held = getattr(owner, attribute)
        self._values = [(x, x._cell.value) for x in _tensors(self._held)]
        self._items: Any = copy.copy(self._held) if self._values and isinstance(self._held, list | dict) else None

    def is_carried(self, trace: Trace) -> bool:
        """What is replaced unread, or by itself in another dtype, is a cache or a note and no state."""
        if any(x._cell.value is not value for x, value in self._values):
            return True
        cells = {x._cell for x, _ in self._values}
        read = {x.dtype for x, value in self._values if value.buffer in trace.inputs}
        now = _tensors(getattr(self._owner, self._attribute, None)) if read else []
        return any(x._cell not in cells and x.dtype in read for x in now)

    def restore(self) -> None:
        for x, value in self._values:
            x._cell.value = value
        if isinstance(self._held, list | dict):
            self._held.clear()
            (self._held.extend if isinstance(self._held, list) else self._held.update)(self._items)
        setattr(self._owner, self._attribute, self._held)


def _members(model: Callable[..., Any]) -> Iterator[_Member]:
    """Of a module, of the module that a method belongs to, or of a function's closure and the modules in that."""
    owners = {"": getattr(model, "__self__", model)}
    if inspect.isfunction(model):
        for name, cell in zip(model.__code__.co_freevars, model.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # The variable has no value yet.
                owners[name] = cell.cell_contents
                yield _Member(name, cell, "cell_contents")
    for root, owner in owners.items():
        for prefix, module in owner.named_modules(prefix=root) if isinstance(owner, Module) else ():
            for attribute in vars(module):
                if attribute not in vars(_BARE):
                    yield _Member(f"{prefix}.{attribute}" if prefix else attribute, module, attribute)


@contextlib.contextmanager
def unchanged(model: Callable[..., Any], trace: Trace) -> Iterator[None]:
    """It also undoes the change."""
    members = list(_members(model))
    try:
        yield
    finally:
        carried = [member for member in members if member.is_carried(trace)]
        for member in carried:
            member.restore()
    if carried:
        raise ExportError(
            f"export: the model changes `{carried[0].name}`. Call `model.eval()`, or make it an input and an output."
        )
