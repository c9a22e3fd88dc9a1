"""How a tensor prints."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from brazier._backends.registry import get_default_device
from brazier._core import dtypes
from brazier._tensor.base import node_of
from brazier._tensor.conversion import plain_array

if TYPE_CHECKING:
    from brazier._tensor.tensor import Tensor


def describe(self: Tensor) -> str:
    """The elements, abridged past a thousand, and whatever else differs from the defaults."""
    array = plain_array(self)
    parts = [np.array2string(array, 100, 4, separator=", ", prefix="tensor(", floatmode="maxprec_equal")]
    if array.size == 0 and self.shape != (0,):
        parts.append(f"size={tuple(self.shape)}")
    if self.device is not get_default_device():
        parts.append(f"device='{self.device}'")
    if self.dtype not in (dtypes.float32, dtypes.complex64, dtypes.int64, dtypes.bool_):
        parts.append(f"dtype={self.dtype}")
    if (node := node_of(self)) is not None:
        parts.append("requires_grad=True" if node.signature is None else f"grad_fn={node}")
    return f"tensor({', '.join(parts)})"
