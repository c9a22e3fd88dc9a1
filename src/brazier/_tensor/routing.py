"""Devices of different backends, numbered as one list."""

from __future__ import annotations

from collections.abc import Iterable

from brazier._backends.registry import resolve
from brazier._core.device import Device
from brazier._core.errors import DeviceError


class Router(tuple[Device, ...]):
    """Open devices of any backends, so that a program can place its parts by number: `x.to(router[1])`.

    Each op runs on the device of its operands, and `to` carries values and gradients between any two backends.
    """

    __slots__ = ()

    def __new__(cls, devices: Iterable[Device | str]) -> Router:
        if isinstance(devices, str | Device):
            raise DeviceError(f'Router: give a list of devices, such as ["{devices}"].')
        router = super().__new__(cls, map(resolve, devices))
        if not router:
            raise DeviceError("Router: the list of devices is empty. `brazier.devices()` has those that work here.")
        return router

    def __repr__(self) -> str:
        return f"Router({list(map(str, self))})"
