"""The two kinds of tensor that a module registers when they are assigned to it."""

from __future__ import annotations

from typing import Any

from brazier._tensor import creation
from brazier._tensor.base import alias, require_tensor
from brazier._tensor.tensor import Tensor


class Parameter(Tensor):
    """A tensor that a module learns. It shares its elements with `data`, and is a leaf."""

    __slots__ = ()

    def __new__(cls, data: Tensor | None = None, requires_grad: bool = True) -> Parameter:
        data = creation.zeros(0) if data is None else data
        require_tensor("Parameter", data)
        return alias(data, cls).requires_grad_(requires_grad)

    def __deepcopy__(self, memo: dict[Any, Any]) -> Tensor:
        """Without the gradient, which a copied model would otherwise add to its own first one."""
        return self._copied(memo)

    def __repr__(self) -> str:
        return f"Parameter containing:\n{super().__repr__()}"


class Buffer(Tensor):
    """A tensor that moves with a module but is not learned. Only a persistent one is in the `state_dict`."""

    __slots__ = ()
    persistent: bool

    def __new__(cls, data: Tensor | None = None, *, persistent: bool = True) -> Buffer:
        data = creation.zeros(0) if data is None else data
        require_tensor("Buffer", data)
        buffer = alias(data, cls).requires_grad_(data.requires_grad)
        buffer.persistent = persistent
        return buffer
