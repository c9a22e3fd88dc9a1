"""The part of HIP's C interface that Brazier uses, and where its libraries are. Tests check it against the headers."""

# ruff: noqa: N815

from __future__ import annotations

import ctypes
import functools
import sys
from ctypes import POINTER, c_char, c_char_p, c_float, c_int, c_size_t, c_ubyte, c_uint, c_ulonglong, c_void_p
from enum import IntEnum
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from brazier._core import settings
from brazier._core.errors import DeviceError

#: The major versions of ROCm that have this interface, newest first.
_VERSIONS = (7, 6)
_NEW_HANDLE = POINTER(c_void_p)


class Constant(IntEnum):
    """HIP's enumerators and flags, under their own names."""

    hipErrorOutOfMemory = 2
    hipErrorNotReady = 600
    hipEventDefault = 0
    hipEventDisableTiming = 2
    hipHostMallocDefault = 0
    hipHostMallocMapped = 2
    hipHostMallocCoherent = 0x4000_0000
    hipStreamNonBlocking = 1
    hipStreamCaptureModeRelaxed = 2


class Properties(ctypes.Structure):
    """`hipDeviceProp_tR0600`, with gaps for the fields that are not read."""

    _fields_ = (
        ("name", c_char * 256),
        ("_after_name", c_char * 40),
        ("sharedMemPerBlock", c_size_t),
        ("_after_shared", c_char * 84),
        ("multiProcessorCount", c_int),
        ("_after_count", c_char * 768),
        ("gcnArchName", c_char * 256),
        ("_after_arch", c_char * 56),
    )


#: Each function's result and then its parameters.
RUNTIME: dict[str, tuple[Any, ...]] = {
    "hipRuntimeGetVersion": (c_int, POINTER(c_int)),
    "hipGetErrorName": (c_char_p, c_int),
    "hipGetLastError": (c_int,),
    "hipGetDeviceCount": (c_int, POINTER(c_int)),
    "hipGetDevicePropertiesR0600": (c_int, POINTER(Properties), c_int),
    "hipSetDevice": (c_int, c_int),
    "hipStreamCreateWithFlags": (c_int, _NEW_HANDLE, c_uint),
    "hipStreamSynchronize": (c_int, c_void_p),
    "hipMalloc": (c_int, _NEW_HANDLE, c_size_t),
    "hipFree": (c_int, c_void_p),
    "hipHostMalloc": (c_int, _NEW_HANDLE, c_size_t, c_uint),
    "hipMemcpyHtoDAsync": (c_int, c_void_p, c_void_p, c_size_t, c_void_p),
    "hipMemcpyDtoHAsync": (c_int, c_void_p, c_void_p, c_size_t, c_void_p),
    "hipMemsetD8Async": (c_int, c_void_p, c_ubyte, c_size_t, c_void_p),
    "hipEventCreateWithFlags": (c_int, _NEW_HANDLE, c_uint),
    "hipEventRecord": (c_int, c_void_p, c_void_p),
    "hipEventQuery": (c_int, c_void_p),
    "hipEventSynchronize": (c_int, c_void_p),
    "hipEventElapsedTime": (c_int, POINTER(c_float), c_void_p, c_void_p),
    "hipEventDestroy": (c_int, c_void_p),
    "hipModuleLoadData": (c_int, _NEW_HANDLE, c_void_p),
    "hipModuleGetFunction": (c_int, _NEW_HANDLE, c_void_p, c_char_p),
    "hipModuleLaunchKernel": (c_int, c_void_p, *[c_uint] * 7, c_void_p, c_void_p, c_void_p),
    "hipModuleUnload": (c_int, c_void_p),
    "hipStreamBeginCapture": (c_int, c_void_p, c_int),
    "hipStreamEndCapture": (c_int, c_void_p, _NEW_HANDLE),
    "hipGraphInstantiateWithFlags": (c_int, _NEW_HANDLE, c_void_p, c_ulonglong),
    "hipGraphLaunch": (c_int, c_void_p, c_void_p),
    "hipGraphDestroy": (c_int, c_void_p),
    "hipGraphExecDestroy": (c_int, c_void_p),
}
COMPILER: dict[str, tuple[Any, ...]] = {
    "hiprtcGetErrorString": (c_char_p, c_int),
    "hiprtcCreateProgram": (c_int, _NEW_HANDLE, c_char_p, c_char_p, c_int, POINTER(c_char_p), POINTER(c_char_p)),
    "hiprtcCompileProgram": (c_int, c_void_p, c_int, POINTER(c_char_p)),
    "hiprtcGetProgramLogSize": (c_int, c_void_p, POINTER(c_size_t)),
    "hiprtcGetProgramLog": (c_int, c_void_p, c_char_p),
    "hiprtcGetCodeSize": (c_int, c_void_p, POINTER(c_size_t)),
    "hiprtcGetCode": (c_int, c_void_p, c_char_p),
    "hiprtcDestroyProgram": (c_int, _NEW_HANDLE),
}


def _bind(path: Path, prototypes: dict[str, tuple[Any, ...]]) -> dict[str, Any]:
    try:
        library = ctypes.CDLL(str(path))
        return {name: ctypes.CFUNCTYPE(*types)((name, library)) for name, types in prototypes.items()}
    except (OSError, AttributeError) as error:
        raise DeviceError(f"rocm: {path.name} cannot be used ({error}). Check ROCm's installation.") from None


def _is_installed(path: Path) -> bool:
    """A bare name is looked for by the system's loader."""
    if path.is_absolute():
        return path.exists()
    try:
        ctypes.CDLL(str(path))
    except OSError:
        return False
    return True


@functools.cache
def library() -> SimpleNamespace:
    """The functions of `RUNTIME` and `COMPILER`, from one installation."""
    if settings.ROCM_PATH is None:
        folders, where = [Path("/opt/rocm/lib"), Path(sys.prefix, "lib"), Path()], "was not found"
    else:
        root = Path(settings.ROCM_PATH).absolute()
        folders, where = [root / "lib", root / "lib64"], f"is not in ROCM_PATH, which is {root}"
    for folder in folders:
        for version in _VERSIONS:
            if _is_installed(runtime := folder / f"libamdhip64.so.{version}"):
                return SimpleNamespace(**_bind(runtime, RUNTIME), **_bind(folder / f"libhiprtc.so.{version}", COMPILER))
    raise DeviceError(
        f"rocm: libamdhip64 {where}. On Linux, install the HIP runtime of ROCm 6 or 7 (the package hip-runtime-amd), "
        "or set ROCM_PATH to its folder."
    )


def check(status: int) -> None:
    """Raises if a call of the runtime failed."""
    if status:
        library().hipGetLastError()  # Clears it, or another library in the process would take it for its own.
        if status == Constant.hipErrorOutOfMemory:
            raise MemoryError("The GPU is out of memory.")
        raise DeviceError(f"HIP failed with {library().hipGetErrorName(status).decode()}.")


def result_of(function: Any, *args: Any) -> Any:
    """Calls a function of the runtime whose first parameter points at its result."""
    result = function.argtypes[0]._type_()
    check(function(result, *args))
    return result if isinstance(result, ctypes.Structure) else result.value
