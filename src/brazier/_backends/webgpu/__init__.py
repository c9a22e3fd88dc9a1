"""The `wgpu`, `vulkan` and `metal` devices: plans printed as WGSL, and run by one submission each.

`adapters` reads what an adapter offers, `bindings` fits a launch's buffers into its limits, `runs` encodes a plan,
`sources` runs users' own WGSL, and `backend` is the device.
"""

from brazier._backends.webgpu.adapters import adapters_of
from brazier._backends.webgpu.backend import WebGpuBackend
from brazier._core.device import Device
from brazier._ops.value import Backend


def available(type: str) -> list[Device]:
    return [Device(type, index) for index in range(len(adapters_of(type)))]


def open_backend(device: Device) -> Backend:
    return WebGpuBackend(device, adapters_of(device.type)[device.index or 0])
