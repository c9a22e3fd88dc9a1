"""A quantized tensor as ordinary tensors and plain values. docs/quantization.md gives the format."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from brazier._store.errors import damaged
from brazier._store.trees import QuantizedParts
from brazier._tensor.packed import PackedCell, packed
from brazier._tensor.parameter import Parameter
from brazier._tensor.quantized_tensor import QuantizedTensor
from brazier._tensor.tensor import Tensor

_FIELDS = ("scheme", "shape", "dtype", "words", "scales", "outer_scale")


def taken_apart(x: Tensor) -> QuantizedParts:
    return QuantizedParts(zip(_FIELDS, x._cell.__reduce__()[1], strict=True), parameter=isinstance(x, Parameter))


def assembler() -> Callable[[dict[str, Any]], Tensor]:
    """Undoes `taken_apart`. Tensors that had the same words are tied again."""
    cells: dict[object, PackedCell] = {}

    def assemble(parts: dict[str, Any]) -> Tensor:
        try:
            cell = cells.setdefault(parts["words"]._cell, packed(*[parts[name] for name in _FIELDS]))
        except (KeyError, AttributeError, TypeError, ValueError, RuntimeError) as error:
            raise damaged(f"a quantized tensor is invalid ({error})") from None
        return cell.tensor(Parameter if parts.get("parameter") else QuantizedTensor)

    return assemble
