"""The name of a device."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any, ClassVar
from weakref import WeakValueDictionary

from brazier._core import dtypes
from brazier._core.dtypes import DType
from brazier._core.errors import DeviceError

#: The types whose names go on with a place in something else, as in "torch:cuda:0" and "ws://host:8765".
_LOCATED = ("torch", "ws", "wss")


class Device:
    """Where a tensor lives: `device("cpu")`, `device("cuda:1")` or `device("cuda", 1)`.

    Naming a device does not open it. There is one object for each name, so they compare by identity.
    """

    #: Weak, as files and clients can name any number of devices. The registry holds those that are open.
    _known: ClassVar[WeakValueDictionary[str, Device]] = WeakValueDictionary()
    _naming = threading.RLock()
    #: Set by the registry, which lies above this layer.
    _open: ClassVar[Callable[[Device], Device]]

    type: str
    index: int | None
    #: What follows the colon, for a device of another library or machine. Otherwise it is empty.
    location: str
    _name: str
    _backend: Any  # Set once the device is opened.

    def __new__(cls, type: str | Device, index: int | None = None) -> Device:
        if not isinstance(type, str | Device):
            raise DeviceError(f'A device is named by a string such as "cpu", not by {type!r}.')
        (kind, colon, rest), location = str(type).partition(":"), ""
        if colon and index is None and rest.isdecimal():
            index = int(rest)
        elif colon and index is None and rest and kind in _LOCATED:
            location = rest
        elif colon:
            raise DeviceError(f'Cannot read the device "{type}". Write it like "cpu" or "cuda:0".')
        name = f"{kind}:{location or index}" if location or index is not None else kind
        if (device := cls._known.get(name)) is not None:
            return device
        device = super().__new__(cls)
        device.type, device.index, device.location, device._name, device._backend = kind, index, location, name, None
        with cls._naming:
            return cls._known.setdefault(name, device)

    def supports_dtype(self, dtype: DType) -> bool:
        """Whether tensors of this dtype can live here. It opens the device."""
        if not isinstance(dtype, DType):
            raise TypeError(f"supports_dtype: expected a dtype such as `brazier.float32`, not {dtype!r}.")
        return dtype.real not in Device._open(self)._backend.lacks

    @property
    def _widest_float(self) -> DType:
        """What Brazier's own functions compute in where float32 would lose digits."""
        return dtypes.float64 if self.supports_dtype(dtypes.float64) else dtypes.float32

    def __str__(self) -> str:
        return self._name

    def __repr__(self) -> str:
        if self.index is None:
            return f"device(type='{self}')"
        return f"device(type='{self.type}', index={self.index})"

    def __reduce__(self) -> tuple[Any, ...]:
        return Device, (str(self),)
