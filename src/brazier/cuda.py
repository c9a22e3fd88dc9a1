"""NVIDIA GPUs, with the names that PyTorch scripts use."""

from __future__ import annotations

from typing import Any

from brazier._backends import registry
from brazier._core.device import Device
from brazier._core.errors import DeviceError
from brazier._tensor import random

__all__ = [
    "device_count",
    "empty_cache",
    "get_device_capability",
    "get_device_name",
    "is_available",
    "manual_seed",
    "manual_seed_all",
    "max_memory_allocated",
    "memory_allocated",
    "reset_peak_memory_stats",
    "synchronize",
]

_Gpu = Device | str | int | None


def _backend(device: _Gpu) -> Any:
    resolved = registry.resolve(Device("cuda", device) if device is None or isinstance(device, int) else device)
    if resolved.type != "cuda":
        raise DeviceError(f'Expected a GPU such as "cuda:0", not "{resolved}".')
    return resolved._backend


def device_count() -> int:
    return sum(device.type == "cuda" for device in registry.devices())


def is_available() -> bool:
    return device_count() > 0


def get_device_name(device: _Gpu = None) -> str:
    return _backend(device).context.name


def get_device_capability(device: _Gpu = None) -> tuple[int, int]:
    return divmod(_backend(device).context.capability, 10)


def manual_seed(seed: int) -> None:
    """The same as `brazier.manual_seed`, since one generator serves every device."""
    random.manual_seed(seed)


manual_seed_all = manual_seed


def synchronize(device: _Gpu = None) -> None:
    """Computes every tensor that the program holds on this GPU, and waits for it."""
    _backend(device).synchronize()


def memory_allocated(device: _Gpu = None) -> int:
    """The bytes that computed tensors hold."""
    return _backend(device).pool.in_use


def max_memory_allocated(device: _Gpu = None) -> int:
    """The most bytes that tensors and a running plan's temporaries have held together."""
    return _backend(device).pool.peak


def reset_peak_memory_stats(device: _Gpu = None) -> None:
    pool = _backend(device).pool
    pool.peak = pool.in_use


def empty_cache() -> None:
    """Gives the driver back all the memory that no tensor holds."""
    for device in registry.devices():
        if device.type == "cuda" and device._backend is not None:
            device._backend.release_memory()
