"""The `torch` devices: every op at once on PyTorch's tensors, with Brazier's autodiff.

`backend` is the device, `primitives` and `coarse` are its ops, and `storage` says how each dtype is held.
This file only names devices. It imports PyTorch, which takes seconds, no sooner than it must.
"""

from __future__ import annotations

import importlib
import os
import sys
from importlib.util import find_spec
from typing import Any

from brazier._core.device import Device
from brazier._core.errors import DeviceError
from brazier._ops.value import Backend

_CPU = Device("torch:cpu")
_INSTALL = 'Run `pip install "brazier-ml[torch]"`.'
#: On Linux, the drivers of NVIDIA, AMD, Intel and WSL each show as one of these.
_DRIVER_FILES = ("/dev/nvidiactl", "/dev/kfd", "/dev/dri", "/dev/dxg")


def _torch() -> Any:
    try:
        return importlib.import_module("torch")
    except (ImportError, OSError) as error:
        raise DeviceError(f"torch: PyTorch does not load ({error}). {_INSTALL}") from None


def _accelerators() -> list[Device]:
    accelerator = _torch().accelerator
    if not accelerator.is_available():
        return []
    kind = accelerator.current_accelerator().type
    return [Device(f"torch:{kind}:{index}") for index in range(accelerator.device_count())]


def available(type: str) -> list[Device]:
    if find_spec("torch") is None:
        raise DeviceError(f"torch: PyTorch is not installed. {_INSTALL}")
    may_have_gpu = sys.platform != "linux" or any(map(os.path.exists, _DRIVER_FILES))
    return [_CPU, *_accelerators()] if may_have_gpu else [_CPU]


def locate(device: Device) -> Device:
    """As in PyTorch, "torch" is its CPU and "torch:cuda" its first GPU."""
    if str(device) in ("torch", "torch:cpu", "torch:cpu:0"):
        return _CPU
    present = _accelerators()
    for each in present:
        if str(each) in (str(device), f"{device}:0"):
            return each
    raise DeviceError(f'PyTorch has no device for "{device}" here. Use {" or ".join(map(str, [_CPU, *present]))}.')


def open_backend(device: Device) -> Backend:
    _torch()
    from brazier._backends.pytorch.backend import TorchBackend

    return TorchBackend(device)
