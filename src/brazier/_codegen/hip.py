"""Prints the kernel IR as HIP C++.

A warp is 32 threads on every GPU. Where a wavefront has 64, it holds two warps, which exchange nothing with each other.
"""

from __future__ import annotations

from brazier._codegen.cpp import Printer, header
from brazier._codegen.lanes import Lanes
from brazier._lang.blocks import WARP
from brazier._lang.ir import Instruction


class HipPrinter(Printer):
    device = "rocm"
    calls = Printer.calls | {"warp_barrier": "warp_barrier"}

    def headers(self) -> list[str]:
        return [header("cpp.h"), header("hip.h")]

    def occupancy(self) -> str:
        return f"wavefronts_per_unit({self.function.threads * self.function.resident})"

    def global_pointer(self, i: Instruction, word: str) -> Lanes:
        return self.pointer(i, f"global_address({word})")

    def print_exchange(self, i: Instruction, x: Lanes) -> Lanes:
        return self.lanewise(i, f"__shfl_xor(+{{}}, {i.attr}, {WARP})", x)

    def print_uniform(self, _: Instruction, x: Lanes) -> Lanes:
        """The hint is dropped, as a scalar register would serve both warps of a wavefront."""
        return x
