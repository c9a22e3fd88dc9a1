"""The names that PyTorch's pickles use, and what each builds here."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from brazier._core import dtypes
from brazier._core.device import Device
from brazier._core.dtypes import DType
from brazier._core.errors import DeviceError
from brazier._core.shapes import Size
from brazier._ops.op import Array
from brazier._store.errors import damaged
from brazier._store.formats import pickles
from brazier._store.stored import Foreign, Storage, Stored
from brazier._tensor.conversion import TYPE_NAMES

#: Strides can show a few stored elements as any number, and loading writes them all out.
_MAX_REPEATED_BYTES = 1 << 30
#: It is named only as the class of a tensor that has attributes.
_TENSOR_CLASS = object()
_KINDS = {name.removesuffix("Tensor"): dtype for dtype, name in TYPE_NAMES.items()} | {
    "ComplexFloat": dtypes.complex64,
    "ComplexDouble": dtypes.complex128,
}


@dataclass(frozen=True, eq=False)
class Region:
    """One of PyTorch's storages. The oldest files have some that are a part of another, from the element `start`."""

    storage: Storage
    device: str
    start: int = 0


class Vocabulary:
    """The names for one file, whose tensors it builds."""

    def __init__(self, *, big_endian: bool = False) -> None:
        self._big_endian = big_endian
        self._derived: dict[tuple[Storage, DType], Storage] = {}
        self._repeated_bytes = 0
        self.names: dict[str, Any] = {
            **pickles.PLAIN,
            **{f"torch.{name}": dtype for name, dtype in dtypes.BY_NAME.items()},
            # A class of storages or tensors is named only to give a dtype.
            **{
                f"{module}.{kind}{suffix}": dtype
                for module in ("torch", "torch.cuda")
                for kind, dtype in _KINDS.items()
                for suffix in ("Storage", "Tensor")
            },
            "torch.storage.UntypedStorage": dtypes.uint8,
            "torch.Size": _size,
            "torch.device": _device,
            "torch.torch_version.TorchVersion": _version,
            "torch.Tensor": _TENSOR_CLASS,
            "torch.nn.parameter.Parameter": _parameter,
            "torch._utils._rebuild_tensor": self.tensor,
            "torch._utils._rebuild_tensor_v2": self._tensor_v2,
            "torch._utils._rebuild_tensor_v3": self._tensor_v3,
            "torch._utils._rebuild_parameter": _parameter,
            "torch._utils._rebuild_parameter_with_state": _parameter,
            "torch._utils._rebuild_device_tensor_from_cpu_tensor": _from_device,
            "torch._tensor._rebuild_from_type_v2": _with_attributes,
            "torch._utils._rebuild_sparse_tensor": Foreign("a sparse tensor"),
            "torch._utils._rebuild_qtensor": Foreign("one of PyTorch's quantized tensors"),
            "torch._utils._rebuild_meta_tensor_no_storage": Foreign("a meta tensor, which has no elements"),
        }

    def tensor(self, region: Region, offset: int, shape: Any, strides: Any, dtype: DType | None = None) -> Stored:
        if offset < 0:
            raise damaged("a tensor has a negative offset")
        storage = self._typed(region.storage, dtype or region.storage.dtype)
        stored = Stored(storage, tuple(shape), tuple(strides), region.start + offset, region.device)
        self._repeated_bytes += max(0, stored.nbytes - storage.nbytes)
        if self._repeated_bytes > _MAX_REPEATED_BYTES:
            raise damaged(
                f"its tensors, such as one of {math.prod(shape):,} elements, repeat what is stored to more than 1 GiB"
            )
        return stored

    def _tensor_v2(
        self, region: Region, offset: int, shape: Any, strides: Any, tracked: bool, hooks: Any, flags: Any = None
    ) -> Stored:
        return self._tensor_v3(region, offset, shape, strides, tracked, hooks, region.storage.dtype, flags)

    def _tensor_v3(
        self,
        region: Region,
        offset: int,
        shape: Any,
        strides: Any,
        tracked: bool,
        hooks: Any,
        dtype: DType,
        flags: Any = None,
    ) -> Stored:
        stored = self.tensor(region, offset, shape, strides, dtype)
        storage = stored.storage
        # PyTorch conjugates and negates lazily, and saves the flag with the unchanged elements.
        for flag, function in (("conj", np.conjugate), ("neg", np.negative)):
            if flags and flags.get(flag) and dtype.is_inexact:
                storage = _transformed(storage, function)
        return dataclasses.replace(stored, storage=storage, requires_grad=bool(tracked))

    def _typed(self, raw: Storage, dtype: DType) -> Storage:
        """The bytes of a storage as a tensor reads them. Newer dtypes have storages of plain bytes."""
        if (raw, dtype) not in self._derived:
            length = raw.nbytes // dtype.itemsize
            typed = Storage(dtype, length, lambda: raw.fetch()[: length * dtype.itemsize])
            self._derived[raw, dtype] = _transformed(typed, _swapped) if self._big_endian else typed
        return self._derived[raw, dtype]


def _transformed(storage: Storage, function: Callable[[Array], Array]) -> Storage:
    return Storage(storage.dtype, storage.length, lambda: function(storage.read()))


def _swapped(array: Array) -> Array:
    width = array.itemsize // 2 if array.dtype.kind == "c" else array.itemsize
    return array.view(f"u{width}").byteswap()


def _size(sizes: Any) -> Size:
    if not all(type(size) is int for size in sizes):
        raise TypeError("a size is not an integer")
    return Size(sizes)


def _version(text: Any) -> str:
    if not isinstance(text, str):
        raise TypeError("a version is not text")
    return text


def _device(kind: str, index: int | None = None) -> Device:
    if not isinstance(kind, str) or not isinstance(index, int | None):
        raise TypeError("a device is not a name and a number")
    try:
        return Device(kind, index)
    except DeviceError as error:
        raise ValueError(error) from None


def _parameter(data: Stored, tracked: bool = True, *hooks_and_attributes: Any) -> Stored:
    return dataclasses.replace(data, requires_grad=bool(tracked), parameter=True)


def _from_device(data: Stored, dtype: DType, device: Any, tracked: bool) -> Stored:
    if dtype is not data.dtype or not isinstance(device, str | Device):
        raise TypeError("a tensor's dtype or device is wrong")
    return dataclasses.replace(data, device=str(device), requires_grad=bool(tracked))


def _with_attributes(rebuild: Any, cls: Any, arguments: Any, attributes: Any) -> Any:
    """A tensor that had Python attributes, without them."""
    if rebuild is _with_attributes:
        raise TypeError("a tensor is rebuilt from itself")
    return pickles.call(rebuild, arguments)
