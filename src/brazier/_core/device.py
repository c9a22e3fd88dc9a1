"""The name of a device."""

from __future__ import annotations

from typing import Any, ClassVar

from brazier._core.dtypes import DType
from brazier._core.errors import DeviceError


class Device:
    """Where a tensor lives: `device("cpu")`, `device("cuda:1")` or `device("cuda", 1)`.

    Naming a device does not open it. There is one object for each name, so they compare by identity.
    """

    _known: ClassVar[dict[tuple[str, int | None], Device]] = {}

    type: str
    index: int | None
    _backend: Any  # Set once the device is opened.

    def __new__(cls, type: str | Device, index: int | None = None) -> Device:
        if not isinstance(type, str | Device):
            raise DeviceError(f'A device is named by a string such as "cpu", not by {type!r}.')
        kind, colon, number = str(type).partition(":")
        if colon:
            if index is not None or not number.isdecimal():
                raise DeviceError(f'Cannot read the device "{type}". Write it like "cpu" or "cuda:0".')
            index = int(number)
        device = super().__new__(cls)
        device.type, device.index, device._backend = kind, index, None
        return cls._known.setdefault((kind, index), device)

    def supports_dtype(self, dtype: DType) -> bool:
        """Whether tensors of this dtype can live here. Each device that Brazier has takes them all."""
        if not isinstance(dtype, DType):
            raise TypeError(f"supports_dtype: expected a dtype such as `brazier.float32`, not {dtype!r}.")
        return True

    def __str__(self) -> str:
        return self.type if self.index is None else f"{self.type}:{self.index}"

    def __repr__(self) -> str:
        return f"device(type='{self.type}'" + (")" if self.index is None else f", index={self.index})")

    def __reduce__(self) -> tuple[Any, ...]:
        return Device, (str(self),)
