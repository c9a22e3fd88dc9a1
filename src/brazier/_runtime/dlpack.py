"""DLPack's capsules, written and read. Nothing here touches the elements, so they may be on any device."""

from __future__ import annotations

import ctypes
from typing import Any, NamedTuple

import numpy as np

from brazier._core import dtypes
from brazier._core.dtypes import DType
from brazier._core.shapes import Shape, dense_strides

VERSION = (1, 0)
#: DLPack's numbers for kinds of memory.
CPU, CUDA, CUDA_HOST, CUDA_MANAGED = 1, 2, 3, 13

_IS_COPIED = 2
_CODE_OF_KIND = {"signed": 0, "unsigned": 1, "float": 2, "bool": 6}
_CODES = {dtype: _CODE_OF_KIND[dtype.kind] for dtype in dtypes.BY_NAME.values() if not dtype.is_complex}
_CODES[dtypes.bfloat16] = 4
_DTYPES = {(code, dtype.bits, 1): dtype for dtype, code in _CODES.items()}


class _Tensor(ctypes.Structure):
    """`DLTensor`, which is also how an unversioned `DLManagedTensor` begins."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class _Versioned(ctypes.Structure):
    """`DLManagedTensorVersioned`."""

    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


# Prototypes of our own, as those on `ctypes.pythonapi` are shared with every other library.
_is_valid = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_char_p)(("PyCapsule_IsValid", ctypes.pythonapi))
_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class Memory(NamedTuple):
    """Where some elements lie. They stay there for as long as `owner` lives."""

    address: int
    shape: Shape
    #: In elements. They may be zero or negative.
    strides: Shape
    dtype: DType
    #: The kind of memory, and which device of that kind.
    device: tuple[int, int]
    owner: Any


class _Exposed:
    """Shows memory to NumPy, as unsigned integers of the same width."""

    def __init__(self, memory: Memory) -> None:
        self.owner, size = memory.owner, memory.dtype.itemsize
        self.__array_interface__ = {
            "version": 3,
            "data": (memory.address, False),
            "shape": tuple(memory.shape),
            "strides": tuple(stride * size for stride in memory.strides),
            "typestr": f"=u{size}",
        }


def host_array(memory: Memory) -> np.ndarray[Any, Any]:
    """A view of memory that the host can read."""
    if 0 in memory.shape:  # Then there may be no address.
        return np.empty(memory.shape, memory.dtype.numpy)
    return np.asarray(_Exposed(memory)).view(memory.dtype.numpy)


def _header(capsule: Any) -> _Versioned | None:
    name = b"dltensor_versioned"
    return _Versioned.from_address(_pointer(capsule, name)) if _is_valid(capsule, name) else None


def _tensor(capsule: Any) -> _Tensor:
    if (header := _header(capsule)) is not None:
        if header.major != VERSION[0]:
            raise BufferError(f"from_dlpack: the capsule is of DLPack {header.major}, and only {VERSION[0]} is known.")
        return header.tensor
    if not _is_valid(capsule, b"dltensor"):
        raise TypeError(
            f"from_dlpack: expected an object with `__dlpack__`, or a capsule that is not used yet, not {capsule!r}."
        )
    return _Tensor.from_address(_pointer(capsule, b"dltensor"))


def pack(memory: Memory, *, versioned: bool) -> Any:
    """A capsule that gives away a copy. It holds the owner until its consumer is done, or until it is dropped unused.

    NumPy makes the capsule, and its device and dtype are corrected here, so that the deleter is native code. One
    written in Python would fail if it ran while an exception is being raised, or while the interpreter exits.
    """
    capsule = np.asarray(_Exposed(memory)).__dlpack__(max_version=VERSION if versioned else None)
    tensor = _tensor(capsule)
    tensor.device_type, tensor.device_id = memory.device
    tensor.code = _CODES[memory.dtype]
    if (header := _header(capsule)) is not None:
        header.flags |= _IS_COPIED
    return capsule


def unpack(capsule: Any) -> Memory:
    """What a capsule describes. It is borrowed and not consumed, so dropping it runs the producer's deleter."""
    tensor = _tensor(capsule)
    dtype = _DTYPES.get((tensor.code, tensor.bits, tensor.lanes))
    if dtype is None:
        raise BufferError(
            f"from_dlpack: there is no tensor dtype for DLPack's type {tensor.code} with {tensor.bits} bits and "
            f"{tensor.lanes} lanes. Convert the data to one of {', '.join(dtypes.BY_NAME)}."
        )
    shape = tuple(tensor.shape[dim] for dim in range(tensor.ndim))
    strides = tuple(tensor.strides[dim] for dim in range(tensor.ndim)) if tensor.strides else dense_strides(shape)
    address = (tensor.data or 0) + tensor.byte_offset
    return Memory(address, shape, strides, dtype, (tensor.device_type, tensor.device_id), capsule)
