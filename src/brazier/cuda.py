"""NVIDIA GPUs, with the names that PyTorch scripts use."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from brazier._backends import registry
from brazier._core.device import Device
from brazier._core.errors import DeviceError
from brazier._tensor import random
from brazier._tensor.tensor import Tensor

__all__ = [
    "current_device",
    "device_count",
    "empty_cache",
    "get_device_capability",
    "get_device_name",
    "get_rng_state",
    "get_rng_state_all",
    "is_available",
    "is_bf16_supported",
    "manual_seed",
    "manual_seed_all",
    "max_memory_allocated",
    "memory_allocated",
    "reset_peak_memory_stats",
    "set_device",
    "set_rng_state",
    "set_rng_state_all",
    "synchronize",
]

_Gpu = Device | str | int | None


def _backend(device: _Gpu) -> Any:
    resolved = registry.resolve(Device("cuda", device) if device is None or isinstance(device, int) else device)
    if resolved.type != "cuda":
        raise DeviceError(f'Expected a GPU such as "cuda:0", not "{resolved}".')
    return resolved._backend


def device_count() -> int:
    return len(registry.devices("cuda"))


def is_available() -> bool:
    return device_count() > 0


def current_device() -> int:
    """The index of the GPU that "cuda" means."""
    return registry.resolve("cuda").index or 0


def set_device(device: Device | str | int) -> None:
    """Changes the GPU that "cuda" means, for all threads."""
    registry.set_current("cuda", _backend(device).device.index)


def is_bf16_supported(including_emulation: bool = True) -> bool:
    """Every GPU computes with bfloat16. From compute capability 8, its hardware does."""
    return is_available() and (including_emulation or get_device_capability()[0] >= 8)


def get_device_name(device: _Gpu = None) -> str:
    return _backend(device).context.name


def get_device_capability(device: _Gpu = None) -> tuple[int, int]:
    return divmod(_backend(device).context.capability, 10)


def manual_seed(seed: int) -> None:
    """The same as `brazier.manual_seed`, since one generator serves every device."""
    random.manual_seed(seed)


manual_seed_all = manual_seed


def get_rng_state(device: _Gpu = "cuda") -> Tensor:
    """The same as `brazier.get_rng_state`, for a GPU that is present."""
    _backend(device)
    return random.get_rng_state()


def set_rng_state(new_state: Tensor, device: _Gpu = "cuda") -> None:
    """The same as `brazier.set_rng_state`, for a GPU that is present."""
    _backend(device)
    random.set_rng_state(new_state)


def get_rng_state_all() -> list[Tensor]:
    """The one generator's state, once for each GPU."""
    return [random.get_rng_state() for _ in range(device_count())]


def set_rng_state_all(new_states: Iterable[Tensor]) -> None:
    """Takes what `get_rng_state_all` gave, here or on a machine with other GPUs."""
    for state in new_states:
        random.set_rng_state(state)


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
    for device in registry.opened():
        if device.type == "cuda":
            device._backend.release_memory()
