"""Prints the kernel IR as CUDA C++, with PTX for tensor cores and the copy engine."""

from __future__ import annotations

from brazier._codegen.cpp import Printer, header
from brazier._codegen.lanes import Lanes
from brazier._core import dtypes
from brazier._lang.ir import Instruction, walk

_IN_HOPPER_HEADER = ("open_gate", "await_phase", "publish_shared", "arrive", "arrive_expecting", "arrive_after_copies")


class CudaPrinter(Printer):
    device, unchanging = "cuda", "__grid_constant__ "
    calls = Printer.calls | {"warp_barrier": "__syncwarp"} | {name: name for name in _IN_HOPPER_HEADER}

    def word(self, position: int | str) -> str:
        is_early = self.overlaps and not self.given_words and isinstance(position, int)
        return f"early_word(words + {position})" if is_early else super().word(position)

    def _has(self, op: str) -> bool:
        return any(instruction.op == op for instruction in walk(self.function.body))

    def prologue(self) -> list[str]:
        return [] if self._has("await_earlier_kernels") else ["await_earlier_kernels();"] * self.overlaps

    def print_await_earlier_kernels(self, _: Instruction) -> None:
        self.lines += ["await_earlier_kernels();"] * self.overlaps

    def headers(self) -> list[str]:
        return [header("cpp.h") + header("cuda.cuh"), header("hopper.cuh") if self._has("open_gate") else ""]

    def occupancy(self) -> str:
        return str(self.function.resident)

    def global_pointer(self, i: Instruction, word: str) -> Lanes:
        return self.pointer(i, f"__cvta_global_to_generic({word})")

    def print_prefetch(self, _: Instruction, *place: Lanes) -> None:
        address = " + ".join(each[0] for each in place)
        self.lines.append(f'asm volatile("prefetch.global.L2 [%0];" :: "l"({address}));')

    # Warps

    def print_exchange(self, i: Instruction, x: Lanes) -> Lanes:
        return self.lanewise(i, f"__shfl_xor_sync(~0u, +{{}}, {i.attr})", x)

    def print_load_matrices(self, i: Instruction, row: Lanes) -> Lanes:
        results = [self.define("u32") for _ in range(4)]
        instruction = f"ldmatrix.sync.aligned.m8n8.x4{'.trans' * i.attr}.shared.b16 {{%0, %1, %2, %3}}, [%4];"
        outputs = ", ".join(f'"=r"({name})' for name in results)
        self.lines.append(f'asm volatile("{instruction}" : {outputs} : "r"(shared_address({row[0]})) : "memory");')
        return results

    def print_multiply_matrices(self, i: Instruction, a: Lanes, b0: Lanes, b1: Lanes, totals: Lanes) -> Lanes:
        results, half = [self.define("float", x) for x in totals], "bf16" if i.attr is dtypes.bfloat16 else "f16"
        registers = "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3}"
        outputs, inputs = ", ".join(f'"+f"({x})' for x in results), ", ".join(f'"r"({x})' for x in a + b0 + b1)
        self.lines.append(
            f'asm("mma.sync.aligned.m16n8k16.row.col.f32.{half}.{half}.f32 {registers};" : {outputs} : {inputs});'
        )
        return results

    def print_uniform(self, i: Instruction, x: Lanes) -> Lanes:
        return self.lanewise(i, "__shfl_sync(~0u, {}, 0)", x)

    # Warpgroups

    def print_tensor_map(self, i: Instruction) -> Lanes:
        return self.pointer(i, f"tensor_map(words, {i.attr})")

    def print_copy_box(self, _: Instruction, target: Lanes, source: Lanes, gate: Lanes, *corner: Lanes) -> None:
        places = ", ".join(f"%{n}" for n in range(3, 3 + len(corner)))
        name = f"cp.async.bulk.tensor.{len(corner)}d.shared::cluster.global.mbarrier::complete_tx::bytes"
        inputs = f'"r"(shared_address({target[0]})), "l"({source[0]}), "r"(shared_address({gate[0]}))'
        inputs += "".join(f', "r"({x[0]})' for x in corner)
        self.lines.append(f'asm volatile("{name} [%0], [%1, {{{places}}}], [%2];" :: {inputs} : "memory");')

    def print_limit_registers(self, i: Instruction) -> None:
        count, grows = i.attr
        self.lines.append(f'asm volatile("setmaxnreg.{"inc" if grows else "dec"}.sync.aligned.u32 {count};");')

    def print_describe_tile(self, i: Instruction, start: Lanes) -> Lanes:
        return [self.define("u64", f"describe_tile({start[0]}, {i.attr[0]}, {i.attr[1]})")]

    def print_multiply_tiles(self, i: Instruction, totals: Lanes, adds: Lanes, *operands: Lanes) -> Lanes:
        (dtype, flips_left, flips_right), count = i.attr, len(totals)
        half, results = "bf16" if dtype is dtypes.bfloat16 else "f16", [self.define("float", x) for x in totals]
        name = f"wgmma.mma_async.sync.aligned.m64n{2 * count}k16.f32.{half}.{half}"
        registers = ", ".join(f"%{n}" for n in range(count))
        inputs, lines = [f'"r"((u32){adds[0]})'], [f"{{ .reg .pred adds; setp.ne.u32 adds, %{count}, 0;"]
        lines.append("wgmma.fence.sync.aligned;")
        for left, (right,) in zip(operands[::2], operands[1::2], strict=True):
            *a, b = (f"%{count + len(inputs) + n}" for n in range(len(left) + 1))
            inputs += [*[f'"{"l" if len(left) == 1 else "r"}"({x})' for x in left], f'"l"({right})']
            first, flips = (a[0], f"{flips_left:d}, ") if len(a) == 1 else (f"{{{', '.join(a)}}}", "")
            keeps = "adds" if len(lines) == 2 else "1"
            lines.append(f"{name} {{{registers}}}, {first}, {b}, {keeps}, 1, 1, {flips}{flips_right:d};")
        outputs = ", ".join(f'"+f"({x})' for x in results)
        text = " ".join([*lines, "wgmma.commit_group.sync.aligned; }"])
        self.lines.append(f'asm volatile("{text}" : {outputs} : {", ".join(inputs)} : "memory");')
        return results

    def print_await_products(self, i: Instruction) -> None:
        self.lines.append(f'asm volatile("wgmma.wait_group.sync.aligned {i.attr};" ::: "memory");')

    def print_settle(self, _: Instruction, x: Lanes) -> Lanes:
        """Empty statements that claim to write the registers, so that no use of them moves above the wait.

        Each has one, since NVRTC 13.0 never finishes some kernels that have a single statement for all.
        """
        results = [self.define("float", lane) for lane in x]
        self.lines += [f'asm volatile("" : "+f"({lane}) :: "memory");' for lane in results]
        return results
