"""The safetensors file itself: named arrays and text metadata. The library is imported on first use."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from brazier._core import dtypes
from brazier._ops.op import Array
from brazier._store.errors import CheckpointError, damaged, explain_unreadable

_DTYPES = {
    "BOOL": dtypes.bool_,
    "U8": dtypes.uint8,
    "U16": dtypes.uint16,
    "U32": dtypes.uint32,
    "U64": dtypes.uint64,
    "I8": dtypes.int8,
    "I16": dtypes.int16,
    "I32": dtypes.int32,
    "I64": dtypes.int64,
    "F16": dtypes.float16,
    "BF16": dtypes.bfloat16,
    "F32": dtypes.float32,
    "F64": dtypes.float64,
    "C64": dtypes.complex64,
}


class Reader:
    """An open file, whose arrays are read one at a time."""

    def __init__(self, handle: Any) -> None:
        self._handle = handle
        self.names: list[str] = handle.offset_keys()
        self.metadata: dict[str, str] = handle.metadata() or {}
        self._present = set(self.names)

    def read(self, name: str, *, paired: bool = False) -> Array:
        """With `paired`, the stored array holds the two parts of complex128 numbers in its last dimension."""
        from safetensors import SafetensorError

        if name not in self._present:
            raise damaged(f"the tensor {name!r} is missing")
        code = self._handle.get_slice(name).get_dtype()
        if code not in _DTYPES:
            raise CheckpointError(f"the tensor {name!r} holds {code}. Convert it to one of {', '.join(_DTYPES)}.")
        dtype = _DTYPES[code].numpy  # Asking for it also teaches NumPy bfloat16, which the library relies on.
        try:
            array = self._handle.get_tensor(name)
        except (SafetensorError, ValueError, OverflowError) as error:
            raise damaged(f"the tensor {name!r} cannot be read ({error})") from None
        # Kernels assume that a bool's byte is 0 or 1.
        if dtype == np.bool_ and array.view(np.uint8).max(initial=0) > 1:
            raise damaged(f"the bool tensor {name!r} holds bytes other than 0 and 1")
        if paired and (code != "F64" or array.shape[-1:] != (2,)):
            raise damaged(f"the complex tensor {name!r} is stored as {code} {array.shape}, not as pairs of F64")
        return array.view(np.complex128)[..., 0] if paired else array


@contextmanager
def opened(path: Path) -> Iterator[Reader]:
    from safetensors import SafetensorError, safe_open

    with path.open("rb") as file:
        start = file.read(64)
    try:
        # Mapping the file would keep all of it resident beside the tensors made from it.
        handle = safe_open(path, "numpy", backend="pread")
    except SafetensorError as error:
        raise explain_unreadable(start, path.stat().st_size, str(error)) from None
    with handle:
        yield Reader(handle)


def is_paired(dtype: dtypes.DType) -> bool:
    """Whether elements are stored as pairs of real numbers, because safetensors lacks their dtype."""
    return dtype is dtypes.complex128


def _storable(array: Array) -> Array:
    array = np.asarray(array, order="C")
    return array[..., None].view(np.float64) if is_paired(dtypes.named(array.dtype.name)) else array


def write(path: Path, arrays: dict[str, Array], metadata: dict[str, str]) -> None:
    from safetensors import SafetensorError
    from safetensors.numpy import save_file

    try:
        save_file({name: _storable(array) for name, array in arrays.items()}, path, metadata)
    except SafetensorError as error:
        if code := re.search(r"os error (\d+)", str(error)):
            raise OSError(int(code[1]), f"save: {os.strerror(int(code[1]))}. Nothing was overwritten.") from None
        raise ValueError(f"save: {error}. A header holds at most 100 MB: keep long lists in tensors.") from None
