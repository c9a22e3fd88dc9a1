"""From LLVM assembly to an object file, and what that file asks of the program around it."""

from __future__ import annotations

import functools
import io
import re
from typing import Any

import llvmlite.binding as llvm

from brazier._core.extras import from_extra
from brazier.export._machines import Machine


@functools.cache
def _compiler(machine: Machine) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    is_fixed = machine.is_small or machine.is_wasm
    return llvm.Target.from_triple(machine.triple).create_target_machine(
        machine.processor.name,
        machine.processor.features,
        opt=2,
        reloc="static" if is_fixed else "pic",
        codemodel="default",
        abiname=machine.abi,
    )


def _optimised(text: str, machine: Machine) -> Any:
    compiler, module = _compiler(machine), llvm.parse_assembly(text)
    module.triple, module.data_layout = compiler.triple, str(compiler.target_data)
    options = llvm.create_pipeline_tuning_options(2)
    # Kernels arrive vectorised and unrolled.
    options.loop_unrolling = options.loop_vectorization = options.slp_vectorization = options.loop_interleaving = False
    builder = llvm.create_pass_builder(compiler, options)
    builder.getModulePassManager().run(module, builder)
    return module


def object_file(text: str, machine: Machine) -> bytes:
    return _compiler(machine).emit_object(_optimised(text, machine))


def missing_symbols(code: bytes) -> tuple[str, ...]:
    """The functions that an ELF object calls and does not have: a 32-bit processor's routines for 64-bit numbers."""
    symbols = from_extra("export", "elftools.elf.elffile").ELFFile(io.BytesIO(code)).get_section_by_name(".symtab")
    return tuple(sorted(x.name for x in symbols.iter_symbols() if x.name and x["st_shndx"] == "SHN_UNDEF"))


def stack_bytes(text: str, machine: Machine) -> int:
    """The entry's frame and the largest kernel's, read from their listings."""
    listing = _compiler(machine).emit_assembly(_optimised(text.replace("nounwind", "nounwind uwtable"), machine))
    *kernels, entry = map(_frame_bytes, re.split(r"[@%]function", listing)[1:])
    return entry + max(kernels, default=0)


def _frame_bytes(function: str) -> int:
    """RISC-V's is described for an unwinder. Arm's shows only in the instructions."""
    if described := re.findall(r"\.cfi_def_cfa_offset (\d+)", function):
        return max(map(int, described))
    pushed = re.findall(r"\t(v?)push(?:\.w)?\t\{(.*?)\}", function)
    reserved = re.findall(r"\tsub(?:\.?w)?\tsp, (?:sp, )?#(\d+)|\[sp, #-(\d+)\]!", function)
    saved = sum((8 if is_double else 4) * len(registers.split(",")) for is_double, registers in pushed)
    return saved + sum(int(a or b) for a, b in reserved)
