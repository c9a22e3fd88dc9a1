"""The declared types of a graph's inputs and outputs, and the checks of what a caller passes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx

import brazier as bz
from brazier import Tensor
from brazier.onnx._types import STRINGS, dtype_of, widened


@dataclass(frozen=True)
class Port:
    """An input or output. For a sequence, the element type and shape are those of each tensor in it."""

    name: str
    element: int
    #: Each size is a number, a name, or "?". None leaves even the rank open.
    shape: tuple[int | str, ...] | None
    is_sequence: bool
    is_optional: bool
    #: What it is, if no tensor can hold it.
    unsupported: str

    @classmethod
    def of(cls, info: onnx.ValueInfoProto) -> Port:
        kind = info.type
        if is_optional := kind.HasField("optional_type"):
            kind = kind.optional_type.elem_type
        if is_sequence := kind.HasField("sequence_type"):
            kind = kind.sequence_type.elem_type
        tensor, unsupported = kind.tensor_type, ""
        if (inner := kind.WhichOneof("value")) not in (None, "tensor_type"):
            unsupported = f"a value of {inner}"
        elif tensor.elem_type == onnx.TensorProto.STRING:
            unsupported = STRINGS
        elif tensor.elem_type:
            dtype_of(tensor.elem_type)  # It raises for a number that is no type.
        # Exporters also write 0 or -1 for a size that is free.
        sizes = tuple(dim.dim_value if dim.dim_value > 0 else dim.dim_param or "?" for dim in tensor.shape.dim)
        shape = sizes if tensor.HasField("shape") else None
        return cls(info.name, tensor.elem_type, shape, is_sequence, is_optional, unsupported)

    def __str__(self) -> str:
        text = onnx.TensorProto.DataType.Name(self.element).lower() if self.element else "tensor"
        if self.shape is not None:
            text += f"[{', '.join(map(str, self.shape))}]"
        return f"{self.name}: {'optional ' * self.is_optional}{'sequence of ' * self.is_sequence}{text}"

    def accept(self, value: Any, device: bz.device) -> Tensor | list[Tensor] | None:
        """A caller's value as the graph takes it, or an error that says how it differs."""
        if value is None and self.is_optional:
            return None
        if not self.is_sequence:
            return self._tensor(value, device)
        if not isinstance(value, list | tuple):
            raise TypeError(f"The input `{self}` takes a list of tensors, not {type(value).__name__}.")
        return [self._tensor(item, device) for item in value]

    def _tensor(self, value: Any, device: bz.device) -> Tensor:
        dtype = dtype_of(self.element) if self.element else None
        if isinstance(value, np.ndarray | np.generic):
            value = bz.tensor(widened(np.asarray(value)), device=device)
        elif isinstance(value, bool | int | float | list | tuple):
            if dtype and not dtype.is_inexact and np.size(value) and np.asarray(value).dtype.kind == "f":
                raise bz.DTypeError(f"The input `{self}` was given floats. Pass whole numbers.")
            value = bz.tensor(value, dtype=dtype, device=device)
        elif not isinstance(value, Tensor):
            raise TypeError(f"The input `{self}` takes a tensor, not {type(value).__name__}.")
        if dtype and value.dtype is not dtype:
            raise bz.DTypeError(f"The input `{self}` was given {value.dtype}. Convert it with `.to({dtype})`.")
        if self.shape is not None and (
            value.ndim != len(self.shape)
            or any(isinstance(size, int) and size != n for size, n in zip(self.shape, value.shape, strict=True))
        ):
            raise bz.ShapeError(f"The input `{self}` was given the shape {tuple(value.shape)}.")
        if value.device != device:
            raise bz.DeviceError(
                f"The input `{self}` is on {value.device}, but the model is on {device}. Move either with `.to`."
            )
        return value
