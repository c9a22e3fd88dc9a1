"""Models without Python: capture one as plain data."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from brazier._capture import ExportedProgram, ExportError, Node, Variable, capture
from brazier._tensor.tensor import Tensor

__all__ = ["ExportError", "ExportedProgram", "Node", "Variable", "export"]


def export(
    mod: Callable[..., Any], args: Sequence[Any] | Tensor = (), kwargs: Mapping[str, Any] | None = None
) -> ExportedProgram:
    """Records `mod(*args, **kwargs)` as a graph with its weights, without running it.

    Each tensor among the arguments becomes an input of that shape and dtype. All else is fixed as it is now.
    """
    return capture(mod, args, kwargs)
