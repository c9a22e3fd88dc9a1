"""Compiles HIP C++ to machine code with hipRTC, through the disk cache. It needs no GPU."""

from __future__ import annotations

import ctypes
import logging
import time
from collections.abc import Iterable, Sequence
from typing import Any

from brazier._core.errors import KernelError
from brazier._runtime.driver.compiler import compile_cached
from brazier._runtime.hip.bindings import library, result_of

_LOG = logging.getLogger("brazier.compile")
_OPTIONS = (
    "-std=c++17",
    "-O3",
    "-w",
    "-ffp-contract=off",  # The planner chooses the fused multiply-adds, so that a value has the same bits everywhere.
    "-fwrapv",  # A tensor's integers wrap.
    "-fno-strict-aliasing",  # Kernels read one buffer as elements, as vectors and as words.
)


def _check(status: int) -> None:
    if status:
        raise KernelError(f"hipRTC failed with {library().hiprtcGetErrorString(status).decode()}.")


def _fetch(program: ctypes.c_void_p, get_size: Any, get_bytes: Any) -> bytes:
    size = ctypes.c_size_t()
    _check(get_size(program, size))
    buffer = ctypes.create_string_buffer(size.value + 1)  # A log's size leaves out its terminator.
    _check(get_bytes(program, buffer))
    return buffer.raw[: size.value]


def _compile(text: str, options: Sequence[str]) -> bytes:
    hip, program, started = library(), ctypes.c_void_p(), time.perf_counter()
    _check(hip.hiprtcCreateProgram(program, text.encode(), b"kernel.hip", 0, None, None))
    try:
        encoded = (ctypes.c_char_p * len(options))(*map(str.encode, options))
        if hip.hiprtcCompileProgram(program, len(options), encoded):
            log = _fetch(program, hip.hiprtcGetProgramLogSize, hip.hiprtcGetProgramLog)
            raise KernelError(f"hipRTC could not compile a kernel:\n{log.decode(errors='replace')[:2000]}")
        code = _fetch(program, hip.hiprtcGetCodeSize, hip.hiprtcGetCode)
        _LOG.info("hipRTC made %d bytes in %.3f s", len(code), time.perf_counter() - started)
        return code
    finally:
        hip.hiprtcDestroyProgram(program)


def compile_all(texts: Iterable[str], architecture: str) -> list[bytes]:
    """The machine code of each text, for an architecture such as `gfx1100` or `gfx90a:sramecc+:xnack-`."""
    options = (f"--offload-arch={architecture}", *_OPTIONS)
    version = result_of(library().hipRuntimeGetVersion)  # `hiprtcVersion` does not tell releases apart.
    return compile_cached(texts, lambda text: _compile(text, options), "hiprtc", str(version), *options)
