"""The processors that a model can be compiled for."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import llvmlite.binding as llvm

from brazier._core import dtypes
from brazier._core.dtypes import DType
from brazier._runtime.cpu import host
from brazier._runtime.cpu.host import Processor

_ROUNDING = ("floor", "ceil", "trunc", "roundeven")


class Machine(NamedTuple):
    triple: str
    processor: Processor
    #: The type of sizes and offsets.
    index_type: DType = dtypes.int64
    #: The functions of the C math library that are instructions here. Brazier's own library has the others.
    instructions: tuple[str, ...] = ("sqrt", "fabs", "copysign", "fma", *_ROUNDING)
    #: A microcontroller has no float64, and its memory is scarcer than its time.
    is_small: bool = False
    abi: str = ""

    @property
    def alignment(self) -> int:
        return 8 if self.is_small else 64

    @property
    def is_wasm(self) -> bool:
        return self.triple.startswith("wasm")


def _host() -> Machine:
    return Machine(llvm.get_process_triple(), host.processor())


def _microcontroller(triple: str, name: str, features: str, abi: str = "") -> Machine:
    # It has no vectors. Kernels keep to four lanes, which LLVM gives a register each: the 32 make 8 such vectors.
    processor = Processor(name, features, 16, 8, l2_bytes=8 << 10, converts_half=False)
    return Machine(triple, processor, dtypes.int32, ("sqrt", "fabs", "copysign", "fma"), is_small=True, abi=abi)


MACHINES: dict[str, Callable[[], Machine]] = {
    "host": _host,
    "aarch64": lambda: Machine("aarch64-unknown-linux-gnu", Processor("generic", "+neon", 16, 32, 256 << 10)),
    "thumbv7em": lambda: _microcontroller("thumbv7em-unknown-none-eabihf", "cortex-m4", ""),
    "riscv32": lambda: _microcontroller("riscv32-unknown-elf", "generic-rv32", "+m,+f,+c", "ilp32f"),
    "wasm32": lambda: Machine(
        "wasm32-unknown-unknown",
        # Engines keep two of x86's 16 registers for themselves.
        Processor("mvp", "+simd128,+sign-ext,+nontrapping-fptoint", 16, 14, 512 << 10, converts_half=False),
        dtypes.int32,
    ),
}
