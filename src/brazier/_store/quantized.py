"""A quantized tensor as ordinary tensors and plain values. docs/quantization.md gives the format."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from brazier._core.dtypes import DType
from brazier._core.shapes import Size
from brazier._store.errors import damaged
from brazier._store.stored import check_shape
from brazier._store.trees import QuantizedParts
from brazier._tensor.packed import PackedCell, packed
from brazier._tensor.parameter import Parameter
from brazier._tensor.quantized_tensor import QuantizedTensor
from brazier._tensor.tensor import Tensor

_FIELDS = ("scheme", "shape", "dtype", "words", "scales", "outer_scale", "layout")


def taken_apart(x: Tensor) -> QuantizedParts:
    return QuantizedParts(zip(_FIELDS, x._cell.__reduce__()[1], strict=True), parameter=isinstance(x, Parameter))


def described(parts: QuantizedParts) -> tuple[Size, DType]:
    """The shape and dtype, without reading the rest."""
    shape, dtype = parts.get("shape"), parts.get("dtype")
    if not isinstance(shape, tuple | list) or not isinstance(dtype, DType):
        raise damaged("a quantized tensor lacks its shape or dtype")
    check_shape(shape)
    return Size(shape), dtype


def _check_types(parts: dict[str, Any]) -> None:
    """A file can hold any value in any field, and a wrong one would fail only when the tensor is used."""
    match [parts.get(name) for name in _FIELDS], parts.get("parameter", False):
        case [[*scheme], [*shape], DType(is_floating_point=True), Tensor(), Tensor(), Tensor() | None, str()], bool():
            if not any(isinstance(item, Tensor) for item in scheme):
                return check_shape(shape)
    raise damaged("a quantized tensor is invalid (a field is missing, or has the wrong type)")


def assembler() -> Callable[[dict[str, Any]], Tensor]:
    """Undoes `taken_apart`. Tensors that had the same words are tied again."""
    cells: dict[object, PackedCell] = {}

    def assemble(parts: dict[str, Any]) -> Tensor:
        _check_types(parts)
        try:
            cell = cells.setdefault(parts["words"]._cell, packed(*[parts[name] for name in _FIELDS]))
        except (KeyError, AttributeError, TypeError, ValueError, RuntimeError) as error:
            raise damaged(f"a quantized tensor is invalid ({error})") from None
        return cell.tensor(Parameter if parts.get("parameter") else QuantizedTensor)

    return assemble
