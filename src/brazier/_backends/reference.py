"""The `numpy` device: every op at once, by its NumPy reference. All other devices are tested against it."""

from __future__ import annotations

from typing import Any

import numpy as np

from brazier._backends.eager import EagerBackend, Elements
from brazier._core.device import Device
from brazier._core.dtypes import DType
from brazier._core.shapes import Shape
from brazier._ops.elementwise import CAST
from brazier._ops.op import Array, Op
from brazier._ops.value import Backend


class ReferenceBackend(EagerBackend):
    hardware = f"NumPy {np.__version__}"

    def store(self, array: Array, dtype: DType) -> Array:
        return np.array(array)

    def read(self, data: Array, dtype: DType) -> Array:
        return np.array(data, order="C")

    def convert(self, x: Elements, dtype: DType) -> Array:
        wide = x.data.astype(x.dtype.widened.numpy, copy=False)
        return wide if dtype is x.dtype.widened else np.asarray(CAST.reference(wide, dtype))

    def compute(self, op: Op, operands: list[Elements], attrs: tuple[Any, ...], shape: Shape, dtype: DType) -> Array:
        result = np.asarray(op.reference(*[x.data for x in operands], *attrs)).astype(dtype.numpy, copy=False)
        return result if result.shape == shape else np.broadcast_to(result, shape)


def available(type: str) -> list[Device]:
    return [Device("numpy")]


def open_backend(device: Device) -> Backend:
    return ReferenceBackend(device)
