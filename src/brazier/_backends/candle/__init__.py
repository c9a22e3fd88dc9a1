"""The `candle` device: every op at once on the CPU tensors of Candle's Python binding, with Brazier's autodiff.

`backend` is the device, `storage` says how each dtype is held, and `primitives` is the table of ops. The binding has
few, so most are composed: in `floats`, `special`, `integers`, `arranging` and `scans`.
"""

from __future__ import annotations

import importlib

from brazier._core.device import Device
from brazier._core.errors import DeviceError
from brazier._ops.value import Backend

_INSTALL = 'Run `pip install "brazier-ml[candle]"`.'


def available(type: str) -> list[Device]:
    try:
        binding = importlib.import_module("candle")
    except ImportError as error:
        raise DeviceError(f"candle: Candle's binding does not load ({error}). {_INSTALL}") from None
    if not hasattr(binding, "Tensor"):
        raise DeviceError(f"candle: the installed module of that name is not Candle's binding. {_INSTALL}")
    return [Device("candle")]


def open_backend(device: Device) -> Backend:
    from brazier._backends.candle.backend import CandleBackend

    return CandleBackend(device)
