"""ONNX's element types.

Tensors have no dtypes of under a byte, and no 8-bit floats. Such a *narrow* type is held, exactly, in a wider dtype.
"""

from __future__ import annotations

import functools
from typing import Any, TypeAlias

import numpy as np
from onnx import TensorProto, helper

from brazier._core import dtypes
from brazier._core.dtypes import DType
from brazier.onnx._errors import ModelError

Array: TypeAlias = np.ndarray[Any, Any]

STRINGS = "a tensor of strings"


def numpy_dtype(element: int) -> np.dtype[Any]:
    if element == TensorProto.STRING:
        raise NotImplementedError(f"onnx: {STRINGS} is not supported.")
    if element not in helper.get_all_tensor_dtypes():
        raise ModelError(f"{element} is not one of ONNX's element types.")
    return helper.tensor_dtype_to_np_dtype(element)


@functools.cache
def is_narrow(element: int) -> bool:
    return (
        element not in (TensorProto.UNDEFINED, TensorProto.STRING) and numpy_dtype(element).name not in dtypes.BY_NAME
    )


@functools.cache
def dtype_of(element: int) -> DType:
    """The dtype that holds an element type."""
    name = numpy_dtype(element).name
    if not is_narrow(element):
        return dtypes.named(name)
    return dtypes.float32 if name.startswith("float") else dtypes.integer(8, signed=name.startswith("int"))


def element_of(dtype: DType | np.dtype[Any]) -> int:
    return helper.np_dtype_to_tensor_dtype(dtype.numpy if isinstance(dtype, DType) else dtype)


def widened(array: Array) -> Array:
    """The array in the dtype that holds its element type."""
    return array.astype(dtype_of(element_of(array.dtype)).numpy, copy=False)
