"""Copies arrays into a device's memory, so that a mapped file is never resident beside its copy."""

from __future__ import annotations

import mmap
from typing import Any

import numpy as np

_SLAB_BYTES = 4 << 20


def _read_only_mapping(array: Any) -> mmap.mmap | None:
    while isinstance(array, np.ndarray | memoryview):
        array = array.base if isinstance(array, np.ndarray) else array.obj
    return array if isinstance(array, mmap.mmap) and memoryview(array).readonly else None


def copy_into(target: Any, source: Any) -> None:
    """`target[...] = source`, for a row-major target of the same shape and dtype."""
    is_worth_it = source.nbytes > _SLAB_BYTES and source.flags.c_contiguous and hasattr(mmap, "MADV_DONTNEED")
    if not is_worth_it or (mapping := _read_only_mapping(source)) is None:
        target[...] = source
        return
    target, source = (x.reshape(-1).view(np.uint8) for x in (target, source))
    offset = source.ctypes.data - np.frombuffer(mapping, np.uint8).ctypes.data
    for start in range(0, len(source), _SLAB_BYTES):
        target[start : start + _SLAB_BYTES] = source[start : start + _SLAB_BYTES]
        mapping.madvise(mmap.MADV_DONTNEED, (offset + start) // mmap.PAGESIZE * mmap.PAGESIZE, _SLAB_BYTES)
