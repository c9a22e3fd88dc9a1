"""Compiles CUDA C++ to machine code with NVRTC, through the disk cache. It needs no GPU."""

from __future__ import annotations

import logging
import time
from collections.abc import Iterable, Sequence
from typing import Any

from cuda.bindings import nvrtc

from brazier._core.errors import KernelError
from brazier._runtime.driver.compiler import compile_cached

_LOG = logging.getLogger("brazier.compile")
# The planner chooses the fused multiply-adds, so that a value has the same bits in every kernel.
_OPTIONS = ("--std=c++17", "--fmad=false", "-w")


def _checked(result: tuple[Any, ...]) -> Any:
    if result[0] != nvrtc.nvrtcResult.NVRTC_SUCCESS:
        raise KernelError(f"NVRTC failed with {result[0].name}.")
    return result[1] if len(result) == 2 else result[1:]


def _compile(text: str, options: Sequence[str]) -> bytes:
    started = time.perf_counter()
    program = _checked(nvrtc.nvrtcCreateProgram(text.encode(), b"kernel.cu", 0, [], []))
    try:
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [option.encode() for option in options])
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            log = bytearray(_checked(nvrtc.nvrtcGetProgramLogSize(program)))
            nvrtc.nvrtcGetProgramLog(program, log)
            raise KernelError(f"NVRTC could not compile a kernel:\n{log[:-1].decode(errors='replace')[:2000]}")
        code = bytearray(_checked(nvrtc.nvrtcGetCUBINSize(program)))
        _checked(nvrtc.nvrtcGetCUBIN(program, code))
        _LOG.info("NVRTC made %d bytes in %.3f s", len(code), time.perf_counter() - started)
        return bytes(code)
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def compile_all(texts: Iterable[str], capability: int) -> list[bytes]:
    """The machine code of each text, for one compute capability."""
    options = (f"--gpu-architecture=sm_{capability}{'a' * (capability == 90)}", *_OPTIONS)
    version = str(_checked(nvrtc.nvrtcVersion()))
    return compile_cached(texts, lambda text: _compile(text, options), "nvrtc", version, *options)
