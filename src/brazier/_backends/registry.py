"""Opens devices on first use, and knows which is the default."""

from __future__ import annotations

import contextlib
import importlib
import threading
from typing import Any, TypeAlias

from brazier._core import settings
from brazier._core.device import Device
from brazier._core.errors import DeviceError
from brazier._core.native import native

DeviceLike: TypeAlias = Device | str | None

#: For each type of device: its module in this package, and what installs the libraries that the module imports.
#: A module has `available(type) -> list[Device]`, which raises a DeviceError that says why there is none, and
#: `open_backend(device) -> Backend`. One whose devices have a location also has `locate(device) -> Device`.
_MODULES = {
    "cpu": ("cpu", "llvmlite"),
    "numpy": ("reference", "numpy"),
    "cuda": ("cuda", "brazier-ml[cuda]"),
    "rocm": ("rocm", "brazier-ml"),
    "wgpu": ("webgpu", "brazier-ml[wgpu]"),
    "vulkan": ("webgpu", "brazier-ml[wgpu]"),
    "metal": ("webgpu", "brazier-ml[wgpu]"),
    "torch": ("pytorch", "brazier-ml[torch]"),
    "candle": ("candle", "brazier-ml[candle]"),
    "ws": ("remote", "brazier-ml[remote]"),
    "wss": ("remote", "brazier-ml[remote]"),
}
TYPES = tuple(_MODULES)

_opened: dict[DeviceLike, Device] = {}
_lock = threading.RLock()
#: For some types, the device that the bare name means. It wraps round, as a launcher may show a rank only its own GPU.
CURRENT: dict[str, int] = {}


def resolve(name: DeviceLike) -> Device:
    """The open device that a `device=` argument means."""
    return _opened.get(name) or _open(name)


def resolve_stored(name: str) -> Device:
    """The device that a file names. A file cannot choose a server, which would be sent the token."""
    if Device(name).type in ("ws", "wss") and Device(name)._backend is None:
        raise DeviceError("Loading connects to no server that the program has not used.")
    return resolve(name)


Device._open = resolve


def _module(type: str) -> Any:
    module, requirement = _MODULES[type]
    try:
        return importlib.import_module(f"brazier._backends.{module}")
    except ImportError as error:
        fix = f'Run `pip install "{requirement}"`' + (", or set BRAZIER_DEVICE=numpy" if type == "cpu" else "")
        raise DeviceError(f"{type}: a library is missing ({error}). {fix}.") from None


def _open(name: DeviceLike) -> Device:
    named = Device(settings.DEVICE if name is None else name)
    if named.type not in _MODULES:
        raise DeviceError(f'There is no device called "{named}". The types of device are {", ".join(TYPES)}.')
    with _lock:
        module = _module(named.type)
        device = module.locate(named) if hasattr(module, "locate") else _numbered(named)
        if device._backend is None:
            device._backend = module.open_backend(device)
        _opened[name] = _opened[device] = device
        return device


def _numbered(named: Device) -> Device:
    present = present_of(named.type)
    if named.index is None and named.type in CURRENT:
        return present[CURRENT[named.type] % len(present)]
    device = next((each for each in present if (each.index or 0) == (named.index or 0)), None)
    if device is None:
        raise DeviceError(f'This machine has no "{named}". Of that type it has {", ".join(map(str, present))}.')
    return device


def set_current(type: str, index: int) -> None:
    """Changes which device a bare name such as "cuda" means. A default device that it meant changes with it."""
    with _lock:
        default = _opened.get(None)
        is_default = default is not None and default.type == type and default is resolve(type)
        CURRENT[type] = index
        for name in (type, Device(type)):
            _opened.pop(name, None)
        if is_default:
            _opened[None] = resolve(type)


def present_of(type: str) -> list[Device]:
    """The devices of one type. If there is none, the error says why, and what to install."""
    return _module(type).available(type)


def devices(type: str | None = None) -> list[Device]:
    """The devices that work on this machine: all of them, or those of one type."""
    if type is not None and type not in _MODULES:
        raise DeviceError(f'devices: there is no type called "{type}". The types are {", ".join(TYPES)}.')
    found = []
    for each in TYPES if type is None else [type]:
        with contextlib.suppress(DeviceError):
            found += present_of(each)
    return found


@native
def opened() -> list[Device]:
    """The devices that this process has used."""
    return list(dict.fromkeys(_opened.values()))


def default_name() -> str:
    """The default device's name, without opening it."""
    return str(_opened.get(None) or settings.DEVICE)


def get_default_device() -> Device:
    """The device of tensors that are made without naming one."""
    return resolve(None)


def is_default(device: Device) -> bool:
    """It opens nothing, so it answers even where the default does not work."""
    default = _opened.get(None) or Device(settings.DEVICE)
    return device is _opened.get(default, default)


def host() -> Device:
    """The device for "in the host's memory": `cpu`, unless that does not work and the user has chosen `numpy`."""
    try:
        return resolve("cpu")
    except DeviceError:
        if is_default(resolve("numpy")):
            return resolve("numpy")
        raise


def set_default_device(device: DeviceLike) -> None:
    """Changes the device of tensors that are made without naming one. None restores the first default."""
    _opened[None] = resolve(settings.DEVICE if device is None else device)


@native
def synchronize() -> None:
    """Computes every tensor that the program still holds, on every device, and waits for it."""
    for device in opened():
        device._backend.synchronize()
