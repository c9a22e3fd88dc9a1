"""Calls of NVIDIA's driver, with its errors as Python's."""

from __future__ import annotations

import ctypes
import os
from typing import Any

from cuda.bindings import driver

from brazier._core.errors import DeviceError
from brazier._core.native import native


def checked(result: tuple[Any, ...]) -> Any:
    """What a driver call returned. Raises if it failed."""
    if result[0]:
        if result[0] == driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
            raise MemoryError("The GPU is out of memory.")
        raise DeviceError(f"The CUDA driver failed with {result[0].name}.")
    return result[1] if len(result) == 2 else result[1:]


@native
def require_success(status: int) -> None:
    """The same for a `plain` function."""
    if status:
        checked((driver.CUresult(status),))


def plain(name: str, arguments: int) -> Any:
    """A driver function as plain C. The bindings run Python code after a call, which takes time and Ctrl-C can end."""
    library = ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    return ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * arguments)((name, library))
