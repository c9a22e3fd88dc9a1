"""Refuses a model that carries tensors from one call to the next, which an exported program has no way to keep."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from brazier._backends.trace import Trace
from brazier._capture.program import ExportError
from brazier._tensor.packed import PackedCell
from brazier._tensor.tensor import Tensor
from brazier.nn import Module


class _Member:
    """A tensor that is a module's attribute, as it was before the call."""

    def __init__(self, prefix: str, module: Module, attribute: str) -> None:
        self.name = f"{prefix}.{attribute}" if prefix else attribute
        self._module, self._attribute = module, attribute
        self._tensor = vars(module)[attribute]
        self._value = self._tensor._cell.value

    def is_carried(self, trace: Trace) -> bool:
        """What is replaced unread, or by itself in another dtype, is a cache or a note and no state."""
        if self._tensor._cell.value is not self._value:
            return True
        now = vars(self._module).get(self._attribute)
        if not isinstance(now, Tensor) or now._cell is self._tensor._cell:
            return False
        return now.dtype is self._tensor.dtype and self._value.buffer in trace.inputs

    def restore(self) -> None:
        self._tensor._cell.value = self._value
        setattr(self._module, self._attribute, self._tensor)


@contextlib.contextmanager
def unchanged(model: Callable[..., Any], trace: Trace) -> Iterator[None]:
    """It also undoes the change. The model may be a module or one of a module's methods."""
    owner = getattr(model, "__self__", model)
    members = [
        _Member(prefix, module, attribute)
        for prefix, module in (owner.named_modules() if isinstance(owner, Module) else ())
        for attribute, x in vars(module).items()
        if isinstance(x, Tensor) and type(x._cell) is not PackedCell
    ]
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
