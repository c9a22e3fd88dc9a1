"""Carries the names that a run-time loop or branch assigns across its edges, in IR variables."""

from __future__ import annotations

from typing import Any

from brazier._core.errors import KernelError
from brazier._lang.builder import active
from brazier._lang.ir import Register
from brazier._lang.values import Value, convert, default_dtype


def _is_numeric(x: Any) -> bool:
    return all(map(_is_numeric, x)) if isinstance(x, list | tuple) else isinstance(x, Value | int | float)


def _declare(x: Any) -> Any:
    if isinstance(x, list | tuple):
        return [_declare(item) for item in x]
    value = convert(x)
    variable = active().fresh(Register, "variable", value.type)
    active().effect("set", variable, value)
    return variable


def _read(variable: Any) -> Any:
    if isinstance(variable, list):
        return [_read(item) for item in variable]
    return active().fresh(Value, "get", variable.type, variable)


def _write(name: str, variable: Any, x: Any) -> None:
    if isinstance(variable, list):
        if not isinstance(x, list | tuple) or len(x) != len(variable):
            raise KernelError(f"`{name}` must keep its length inside a run-time loop or branch.")
        for inner, item in zip(variable, x, strict=True):
            _write(name, inner, item)
        return
    dtype, lanes, _ = variable.type
    given = x.dtype if isinstance(x, Value) else default_dtype(x)
    narrows = isinstance(x, Value) and (given.bits > dtype.widened.bits or x.lanes not in (1, lanes))
    if given.category > dtype.category or (given.category == dtype.category and narrows):
        found = x.type if isinstance(x, Value) else given.name
        raise KernelError(f"`{name}` starts as {variable.type} but is assigned {found}. Give it that type at first.")
    active().effect("set", variable, convert(x, dtype, lanes))


class Carried:
    """The variables of one run-time statement. A name that is first assigned inside it ends with it."""

    def __init__(self, scope: dict[str, Any], assigned: list[str]) -> None:
        self._scope = scope
        self._before = dict(scope)
        self._variables = {name: _declare(scope[name]) for name in assigned if _is_numeric(scope.get(name))}
        self._fixed = [name for name in assigned if name in scope and name not in self._variables]

    def load(self) -> None:
        """Resets the scope to how the statement found it, with the variables' present values."""
        self._scope.clear()
        self._scope.update(self._before)
        self._scope.update({name: _read(variable) for name, variable in self._variables.items()})

    def save(self) -> None:
        """Writes the names back to their variables."""
        for name in self._fixed:
            if self._scope[name] is not self._before[name]:
                raise KernelError(f"`{name}` is not a number, so a run-time loop or branch cannot change it.")
        for name, variable in self._variables.items():
            _write(name, variable, self._scope[name])
