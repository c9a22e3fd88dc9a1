"""Shows a Python number in an optimizer's state, such as its step count, as a tensor."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from brazier._core import dtypes
from brazier._core.device import Device
from brazier._ops.signature import spec_of
from brazier._ops.value import Value
from brazier._tensor.base import Cell, wrap
from brazier._tensor.tensor import Tensor


class _NumberCell(Cell):
    """Looks at the state when it is used. So it keeps pace with the moments beside it, at no cost to a step."""

    __slots__ = ("kind", "name", "number", "spec", "state")

    def __init__(self, state: dict[str, Any], name: str, kind: Callable[[Any], Any], device: Device) -> None:
        self.state, self.name, self.kind, self.number = state, name, kind, state[name]
        self.spec = spec_of((), dtypes.float32, device)

    @property
    def value(self) -> Value:
        self.number = self.state.get(self.name, self.number)
        return self.spec.device._backend.upload(np.array(float(self.number), np.float32), self.spec)

    @value.setter
    def value(self, value: Value) -> None:
        self.state[self.name] = self.kind(wrap(value).item())


def as_tensor(state: dict[str, Any], name: str, kind: Callable[[Any], Any], device: Device) -> Tensor:
    """A float32 tensor that is `state[name]`, now and after any change to either."""
    cell = _NumberCell(state, name, kind, device)
    result = wrap(cell.value)
    result._cell = cell
    return result
