"""Every environment variable that Brazier reads. All but the token are read once, on import."""

import os
import sys
from pathlib import Path

from brazier._core.errors import DeviceError

DEBUG_STAGES = ("trace", "plan", "ir", "code", "timings")


def _debug_stages(text: str) -> frozenset[str]:
    names = {name.strip() for name in text.lower().split(",")} - {"", "0"}
    if names & {"1", "all"}:
        return frozenset(DEBUG_STAGES)
    if unknown := names.difference(DEBUG_STAGES):
        raise ValueError(f"BRAZIER_DEBUG: no stage is called {min(unknown)!r}. Use all, or {', '.join(DEBUG_STAGES)}.")
    return frozenset(names)


def _thread_count(text: str) -> int | None:
    if text and not (text.isdecimal() and int(text) > 0):
        raise ValueError(f"BRAZIER_NUM_THREADS must be a positive whole number, not {text!r}.")
    return int(text) if text else None


#: The stages to print to standard error.
DEBUG = _debug_stages(os.environ.get("BRAZIER_DEBUG", ""))
#: The device of tensors that are made without naming one.
DEVICE = os.environ.get("BRAZIER_DEVICE") or "cpu"
#: Threads for the `cpu` device; None means one for each core that the process may use.
NUM_THREADS = _thread_count(os.environ.get("BRAZIER_NUM_THREADS", ""))
#: An LLVM processor name, such as `haswell`, to compile for in place of this machine's own.
CPU_TARGET = os.environ.get("BRAZIER_CPU_TARGET") or None
#: Whether autotune compares what its candidates compute.
CHECK_TUNING = os.environ.get("BRAZIER_CHECK_TUNING", "") not in ("", "0")
#: Whether `cuda` races its products against cuBLASLt and cuDNN.
VENDOR_LIBRARIES = os.environ.get("BRAZIER_VENDOR_LIBRARIES", "") not in ("", "0")
#: Whether the functions that record ops are compiled from the start; None means once a program is busy.
NATIVE = os.environ["BRAZIER_NATIVE"] != "0" if os.environ.get("BRAZIER_NATIVE") else None
#: Whether `wgpu` keeps to the features and limits that every adapter has.
WGPU_PORTABLE = os.environ.get("BRAZIER_WGPU_PORTABLE", "") not in ("", "0")
#: The folder that ROCm is installed in; None means the usual places.
ROCM_PATH = os.environ.get("ROCM_PATH") or None
#: Set by `brazier run` for its ranks: the socket through which it lends its terminal to a dashboard.
DASHBOARD = os.environ.get("BRAZIER_DASHBOARD") or None
#: Not a variable: `set_float32_matmul_precision` changes it.
MATMUL_PRECISION = "highest"
_CACHE_DIR = os.environ.get("BRAZIER_CACHE_DIR")


def token() -> str:
    """The secret that a remote device and its server share. A program may set it just before it connects."""
    token = os.environ.get("BRAZIER_TOKEN", "").strip()
    if not (token.isascii() and token.isprintable()):
        raise DeviceError("BRAZIER_TOKEN may hold only printable ASCII characters.")
    return token


def cache_dir() -> Path:
    """Where compiled kernels and tuning results are kept."""
    if _CACHE_DIR:
        return Path(_CACHE_DIR).expanduser()
    import platformdirs

    return platformdirs.user_cache_path("brazier")


def show(stage: str, text: str) -> None:
    """Prints one stage's report. Callers test `stage in DEBUG` first, to skip building the text."""
    print(f"[brazier {stage}] {text}", file=sys.stderr, flush=True)
