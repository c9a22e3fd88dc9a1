"""Opens devices on first use, and knows which is the default."""

from __future__ import annotations

import importlib
import threading
from typing import TypeAlias

from brazier._core import settings
from brazier._core.device import Device
from brazier._core.errors import DeviceError

DeviceLike: TypeAlias = Device | str | None

#: Each module has `available() -> list[Device]` and `open_backend(device) -> Backend`.
_MODULES = {"cpu": "brazier._backends.cpu", "numpy": "brazier._backends.reference", "cuda": "brazier._backends.cuda"}

_opened: dict[DeviceLike, Device] = {}
_lock = threading.RLock()


def resolve(name: DeviceLike) -> Device:
    """The open device that a `device=` argument means."""
    return _opened.get(name) or _open(name)


def _open(name: DeviceLike) -> Device:
    named = Device(settings.DEVICE if name is None else name)
    if named.type not in _MODULES:
        raise DeviceError(f'There is no device called "{named}". Use one of {", ".join(map(str, devices()))}.')
    with _lock:
        module = importlib.import_module(_MODULES[named.type])
        present = module.available()
        device = next((each for each in present if (each.index or 0) == (named.index or 0)), None)
        if device is None:
            raise DeviceError(f'This machine has no "{named}". Use one of {", ".join(map(str, devices()))}.')
        if device._backend is None:
            device._backend = module.open_backend(device)
        _opened[name] = _opened[device] = device
        return device


def devices() -> list[Device]:
    """The devices that work on this machine."""
    found = []
    for path in _MODULES.values():
        try:
            found += importlib.import_module(path).available()
        except (ImportError, DeviceError):
            continue
    return found


def get_default_device() -> Device:
    """The device of tensors that are made without naming one."""
    return resolve(None)


def set_default_device(device: DeviceLike) -> None:
    """Changes the device of tensors that are made without naming one. None restores the first default."""
    _opened[None] = resolve(settings.DEVICE if device is None else device)


def synchronize() -> None:
    """Computes every tensor that the program still holds, on every device, and waits for it."""
    for device in set(_opened.values()):
        device._backend.synchronize()
