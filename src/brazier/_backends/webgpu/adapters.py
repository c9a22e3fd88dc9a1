"""What an adapter offers, in the terms of the code generator and of the kernels."""

from __future__ import annotations

from typing import Any

from brazier._codegen.wgsl import PORTABLE, Features
from brazier._core import settings
from brazier._core.errors import DeviceError
from brazier._runtime.webgpu.context import Context, adapters

_VULKAN = "Install your GPU's Vulkan driver. Debian's `mesa-vulkan-drivers` also has one that needs no GPU."
_DRIVERS = {"wgpu": _VULKAN, "vulkan": _VULKAN, "metal": "Metal is part of macOS."}
#: NVIDIA and AMD, whose subgroups have at least 32 threads. WebGPU promises only 4.
_WIDE_VENDORS = (0x10DE, 0x1002)
#: WebGPU does not tell. The figure only decides how finely work is divided.
_PROCESSORS = {"DiscreteGPU": 128, "CPU": 4}


def adapters_of(type: str) -> list[Any]:
    found = [each for each in adapters() if type in ("wgpu", each.info["backend_type"].lower())]
    if not found:
        raise DeviceError(f"{type}: no adapter was found. {_DRIVERS[type]}")
    return found


def features_of(context: Context) -> Features:
    info, limits = context.info, context.limits
    estimates_quotients = info["adapter_type"] != "CPU"
    if settings.WGPU_PORTABLE:
        return PORTABLE._replace(estimates_quotients=estimates_quotients)
    is_wide = info["vendor_id"] in _WIDE_VENDORS or info["device"].startswith("Apple")
    return Features(
        threads=min(limits["max-compute-invocations-per-workgroup"], limits["max-compute-workgroup-size-x"]),
        shared_bytes=limits["max-compute-workgroup-storage-size"],
        bindings=min(limits["max-storage-buffers-per-shader-stage"], limits["max-bindings-per-bind-group"] - 1),
        window_bytes=min(1 << 30, 1 << limits["max-storage-buffer-binding-size"].bit_length() - 1),
        blocks_per_axis=limits["max-compute-workgroups-per-dimension"],
        has_float16="shader-f16" in context.features,
        has_float64={"shader-f64", "shader-int64"} <= context.features,
        subgroup=0 if "subgroup" not in context.features else 32 if is_wide else 4,
        estimates_quotients=estimates_quotients,
    )


def processors_of(context: Context) -> int:
    return _PROCESSORS.get(context.info["adapter_type"], 16)
