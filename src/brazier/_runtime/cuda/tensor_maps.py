"""Describes tensors to the copy engine."""

from __future__ import annotations

import ctypes
import functools

from cuda.bindings import driver

from brazier._core.errors import DeviceError
from brazier._runtime.cuda.calls import checked

#: A `CUtensorMap`.
_Words = ctypes.c_int64 * 16
_PROBE = 0x7F00_0000_0000


@functools.lru_cache(maxsize=4096)
def encode(sizes: tuple[int, ...], strides: tuple[int, ...], box: tuple[int, ...]) -> list[int]:
    """The words after the address, for 16-bit elements. The adjacent axis comes first, and has no stride."""
    encoded = checked(
        driver.cuTensorMapEncodeTiled(
            driver.CUtensorMapDataType.CU_TENSOR_MAP_DATA_TYPE_UINT16,
            len(sizes),
            _PROBE,
            [driver.cuuint64_t(size) for size in sizes],
            [driver.cuuint64_t(2 * stride) for stride in strides],
            [driver.cuuint32_t(size) for size in (*box, *[1] * (len(sizes) - len(box)))],
            [driver.cuuint32_t(1)] * len(sizes),
            driver.CUtensorMapInterleave.CU_TENSOR_MAP_INTERLEAVE_NONE,
            driver.CUtensorMapSwizzle.CU_TENSOR_MAP_SWIZZLE_128B,
            driver.CUtensorMapL2promotion.CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
            driver.CUtensorMapFloatOOBfill.CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
        )
    )
    address, *rest = _Words.from_address(encoded.getPtr())
    if address != _PROBE:
        raise DeviceError("cuda: this driver lays tensor maps out in a way that Brazier does not know.")
    return rest
