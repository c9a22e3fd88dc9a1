"""What a library that takes any array can ask about this one."""

from __future__ import annotations

from brazier._backends import registry
from brazier._backends.registry import DeviceLike
from brazier._core import dtypes
from brazier._core.device import Device
from brazier._core.dtypes import DType
from brazier.array_api._dtypes import isdtype

#: Data enters and leaves through NumPy, whose limit this is.
_MAX_DIMENSIONS = 64


class NamespaceInfo:
    def capabilities(self) -> dict[str, bool | int]:
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": _MAX_DIMENSIONS}

    def default_device(self) -> Device:
        return registry.get_default_device()

    def devices(self) -> tuple[Device, ...]:
        return tuple(registry.devices())

    def default_dtypes(self, *, device: DeviceLike = None) -> dict[str, DType]:
        """They are the same on every device, and follow `brazier.set_default_dtype`."""
        registry.resolve(device)
        return {
            "real floating": dtypes.default,
            "complex floating": dtypes.complex_of(dtypes.default),
            "integral": dtypes.int64,
            "indexing": dtypes.int64,
        }

    def dtypes(self, *, device: DeviceLike = None, kind: str | tuple[str, ...] | None = None) -> dict[str, DType]:
        """By name. The half types are left out, since the standard has none."""
        place = registry.resolve(device)
        return {
            name: dtype
            for name, dtype in dtypes.BY_NAME.items()
            if not dtype.is_half and place.supports_dtype(dtype) and (kind is None or isdtype(dtype, kind))
        }


def __array_namespace_info__() -> NamespaceInfo:  # noqa: N807
    return NamespaceInfo()
