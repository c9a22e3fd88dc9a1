"""Finds out what the processor can do."""

import functools
from pathlib import Path
from typing import NamedTuple

import llvmlite.binding as llvm

from brazier._core import settings
from brazier._core.errors import DeviceError

# The targets that BRAZIER_CPU_TARGET can name, each with the features that tell its vector width.
_HASWELL = {"sse4.2", "avx2", "fma", "f16c"}
_LOWER_TARGETS = {"nehalem": {"sse4.2"}, "haswell": _HASWELL, "skylake-avx512": {*_HASWELL, "avx512f"}}


class Processor(NamedTuple):
    name: str
    features: str
    vector_bytes: int
    vector_registers: int
    #: The private cache of one core.
    l2_bytes: int
    #: Whether it has instructions that convert float16.
    converts_half: bool = True
    #: Whether it multiplies pairs of bfloat16s twice as fast as float32s. That is known only of AMD's.
    multiplies_pairs: bool = False

    @property
    def fetches_across_pages(self) -> bool:
        """Whether it follows a stream of loads into the next page by itself. Hints then only slow it down."""
        return self.name.startswith("znver")


def architecture() -> str:
    """That of this process, such as "x86_64" or "aarch64". Under emulation, `platform.machine()` may name another."""
    return llvm.get_process_triple().partition("-")[0].replace("arm64", "aarch64")


@functools.cache
def lower_targets() -> list[str]:
    """The values of BRAZIER_CPU_TARGET that this machine can run."""
    found = llvm.get_host_cpu_features()
    return [target for target, needs in _LOWER_TARGETS.items() if all(found.get(each) for each in needs)]


@functools.cache
def processor() -> Processor:
    """The processor that kernels are compiled for."""
    found = llvm.get_host_cpu_features()
    name, features, present = llvm.get_host_cpu_name(), found.flatten(), {key for key, has in found.items() if has}
    if settings.CPU_TARGET:
        runnable = lower_targets()
        if settings.CPU_TARGET not in runnable:
            raise DeviceError(f"BRAZIER_CPU_TARGET: this machine can run {runnable}, not {settings.CPU_TARGET!r}.")
        name, features, present = settings.CPU_TARGET, "", _LOWER_TARGETS[settings.CPU_TARGET]
    is_arm = architecture() == "aarch64"
    if "avx512f" in present:
        width, registers = 64, 32
    elif "avx2" in present:
        width, registers = 32, 16
    else:
        width, registers = 16, 32 if is_arm else 16
    multiplies_pairs = "avx512bf16" in present and name.startswith("znver")
    return Processor(name, features, width, registers, _l2_bytes(), is_arm or "f16c" in present, multiplies_pairs)


def _l2_bytes() -> int:
    try:
        kibibytes = int(Path("/sys/devices/system/cpu/cpu0/cache/index2/size").read_text().strip().removesuffix("K"))
    except (OSError, ValueError):
        kibibytes = 0
    return 1024 * (kibibytes or 512)
