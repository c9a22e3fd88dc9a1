"""Keeps PyTorch from multiplying float32 with fewer digits, as it does by default in convolutions on a GPU."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator
from typing import Any

import torch

_backends: Any = torch.backends
_SWITCHES = {
    "cpu": (_backends.mkldnn.matmul, _backends.mkldnn.conv),
    "cuda": (_backends.cuda.matmul, _backends.cudnn.conv),
}
#: The switches belong to the whole process, so one thread must not restore them under another.
_lock = threading.Lock()


@contextlib.contextmanager
def full_precision(device: torch.device) -> Iterator[None]:
    with _lock:
        chosen = [(switch, switch.fp32_precision) for switch in _SWITCHES.get(device.type, ())]
        reduced = [(switch, precision) for switch, precision in chosen if precision not in ("ieee", "none")]
        try:
            for switch, _ in reduced:
                switch.fp32_precision = "ieee"
            yield
        finally:
            for switch, precision in reduced:
                switch.fp32_precision = precision
