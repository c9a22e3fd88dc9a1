"""What calls of cuBLASLt and cuDNN share."""

from __future__ import annotations

import ctypes
import functools
from typing import Any

from cuda import pathfinder

from brazier._core.errors import DeviceError
from brazier._runtime.driver.context import queue

#: What cuBLAS recommends for compute capability 9.0.
WORKSPACE_BYTES = 32 << 20
#: How many of a library's own suggestions are raced.
SUGGESTIONS = 3
ONE, ZERO = ctypes.pointer(ctypes.c_float(1)), ctypes.pointer(ctypes.c_float(0))


class Library:
    """Its functions are named without their prefix, return a status, and take only integers and pointers."""

    def __init__(self, name: str, unsupported: range) -> None:
        try:
            self._raw = ctypes.CDLL(pathfinder.load_nvidia_dynamic_lib(name).abs_path)
        except pathfinder.DynamicLibNotFoundError:
            raise DeviceError(
                f'cuda: BRAZIER_VENDOR_LIBRARIES is set, but {name} is missing. Run `pip install "brazier-ml[vendor]"`.'
            ) from None
        self._name, self._unsupported = name, unsupported
        self.version: int = self._raw[f"{name}GetVersion"]()

    def _require_success(self, function: str, status: int) -> None:
        if status in self._unsupported:
            raise NotImplementedError(f"{self._name}{function} does not support this problem.")
        if status:
            raise DeviceError(f"cuda: {self._name}{function} failed with status {status}.")

    def call(self, function: str, *args: Any) -> None:
        self.queue([], function, *args)

    def create(self, function: str, *args: Any) -> ctypes.c_void_p:
        """The handle that a function gives through its first argument."""
        self.call(function, ctypes.byref(handle := ctypes.c_void_p()), *args)
        return handle

    def queue(self, receipts: list[Any], function: str, *args: Any) -> None:
        words = [ctypes.c_int64(x) if isinstance(x, int) else x for x in args]
        check = functools.partial(self._require_success, function)
        queue(receipts, check, getattr(self._raw, self._name + function), *words)
