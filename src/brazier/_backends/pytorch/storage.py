"""Which of PyTorch's dtypes holds each of Brazier's."""

from __future__ import annotations

import torch

from brazier._core import dtypes
from brazier._core.dtypes import DType

#: PyTorch names these, but has almost no kernels for them. So they are held as int64, and wrapped after each op.
_CARRIED = (dtypes.uint16, dtypes.uint32)


def namesake(dtype: DType) -> torch.dtype:
    return getattr(torch, dtype.name)


def held_as(dtype: DType) -> torch.dtype:
    return torch.int64 if dtype in _CARRIED else namesake(dtype)


def converted(data: torch.Tensor, dtype: DType) -> torch.Tensor:
    if dtype in _CARRIED:
        return data.to(torch.int64) & dtype.highest
    if data.is_floating_point() and dtype.is_integer and dtype.bits < 32:
        data = data.to(torch.int32)  # So that negative numbers wrap, on every platform.
    return data.to(namesake(dtype))
