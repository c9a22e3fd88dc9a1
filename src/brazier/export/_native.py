"""The targets that LLVM compiles for. Each function gives the files' contents by their suffixes."""

from __future__ import annotations

import subprocess
import sys
import tempfile
from pathlib import Path

import llvmlite.binding as llvm

from brazier._capture import ExportedProgram, ExportError
from brazier._core.extras import require_extra
from brazier._core.sizes import round_up
from brazier.export import _javascript, _objects
from brazier.export._assembly import assembled
from brazier.export._fixed_weights import FixedWeightsTarget
from brazier.export._header import header
from brazier.export._machines import MACHINES
from brazier.export._planning import planned
from brazier.export._report import Report

_WASM_STACK_BYTES = 1 << 20


def compiled(program: ExportedProgram, target: str, name: str) -> tuple[dict[str, bytes], Report]:
    machine = MACHINES[target]()
    if machine.is_small or machine.is_wasm:
        require_extra("export", "ziglang" if machine.is_wasm else "elftools")
    model = planned(program, FixedWeightsTarget(machine))
    assembly = assembled(model, machine, "run" if machine.is_wasm else f"{name}_run")
    code = _objects.object_file(assembly.with_weights(machine.alignment), machine)
    needs = _objects.missing_symbols(code) if machine.is_small else ()
    ports = [buffer.nbytes for _, buffer in (*model.inputs, *model.outputs)]
    if machine.is_wasm:
        files = _javascript.for_wasm(name, model, _linked(code), assembly.arena_bytes)
        code_bytes = len(files[".wasm"]) - len(assembly.weights)
    else:
        text = header(name, target, model, assembly.arena_bytes, machine.alignment, needs)
        files = {".o": code, ".h": text.encode()}
        code_bytes = _loaded_bytes(code) - len(assembly.weights)
    report = Report(
        target=target,
        code_bytes=max(code_bytes, 0),
        weight_bytes=len(assembly.weights),
        arena_bytes=assembly.arena_bytes,
        live_bytes=assembly.live_bytes,
        io_bytes=sum(ports),
        stack_bytes=_objects.stack_bytes(assembly.text, machine) if machine.is_small else None,
        needs=needs,
    )
    return files, report


def _loaded_bytes(code: bytes) -> int:
    """Of the instructions and the constants."""
    sections = [(each.name() or b"", each.size()) for each in llvm.ObjectFileRef.from_data(code).sections()]
    kinds = (b".text", b".rodata", b".srodata", b".rdata", b"__text", b"__const", b"__literal")
    return sum(round_up(size, 4) for name, size in sections if name.startswith(kinds))


def _linked(code: bytes) -> bytes:
    """By LLVM's linker, which Zig's package has."""
    with tempfile.TemporaryDirectory() as folder:
        source, result = Path(folder, "model.o"), Path(folder, "model.wasm")
        source.write_bytes(code)
        options = ["--no-entry", "--export=run", "--export=__heap_base", "--strip-all", "--stack-first"]
        command = [sys.executable, "-m", "ziglang", "wasm-ld", *options, "-z", f"stack-size={_WASM_STACK_BYTES}"]
        linker = subprocess.run([*command, source, "-o", result], capture_output=True, text=True)
        if linker.returncode:
            raise ExportError(f"The WebAssembly linker failed: {linker.stderr.strip()}")
        return result.read_bytes()
