"""Runs what was exported the way its users would: linked into a C program with no library, or in Node."""

import atexit
import functools
import json
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import brazier as bz

BOARD = Path(__file__).parents[2] / "examples" / "ship_digits" / "firmware"
#: For each target: Clang's options, and the command that runs a program.
NATIVE = {
    "host": ([f"--target={platform.machine()}-linux-gnu"], []),
    "aarch64": (["--target=aarch64-linux-gnu"], ["qemu-aarch64"]),
    "riscv32": (["--target=riscv32-unknown-elf", "-march=rv32imfc", "-mabi=ilp32f", "-mno-relax"], ["qemu-riscv32"]),
    "thumbv7em": (
        ["--target=thumbv7em-none-eabihf", "-mcpu=cortex-m4"],
        ["qemu-system-arm", "-machine", "mps2-an386", "-nographic", "-semihosting", "-kernel"],
    ),
}
SUPPORT = {
    "riscv32": ["-target", "riscv32-freestanding", "-mcpu", "generic_rv32+m+f+c"],
    "thumbv7em": ["-target", "thumb-freestanding-eabihf", "-mcpu", "cortex_m4+vfp4d16sp"],
}
IN_NODE = """
const { load } = await import(process.argv[1]);
const inputs = JSON.parse(await new Response(process.stdin).text());
const arrays = inputs.map(([type, hex]) => new globalThis[type](Uint8Array.from(Buffer.from(hex, "hex")).buffer));
const model = await load();
await model.run(...arrays).catch(() => {});
for (const array of await model.run(...arrays)) console.log(Buffer.from(array.buffer).toString("hex"));
"""


class Result(NamedTuple):
    outputs: list
    report: bz.export.Report
    status: int = 0
    stack_bytes: int = 0


def require(*programs):
    for program in programs:
        if shutil.which(program) is None:
            pytest.skip(f"needs {program}")


def typed_array(x):
    from brazier.export._javascript import _array

    return [_array(x.dtype), x.numpy().tobytes().hex()]


def decoded(lines, program):
    pairs = zip(lines, program.outputs, strict=True)
    return [np.frombuffer(bytes.fromhex(line), x.dtype.numpy).reshape(x.shape) for line, x in pairs]


def run(program, target, inputs, folder):
    zig = pytest.importorskip("ziglang", reason="needs the export extra")
    if target != "wasm32" and sys.platform != "linux":
        pytest.skip("the harness makes Linux's system calls")
    require(*(["node"] if target == "wasm32" else NATIVE[target][1][:1]))
    report = bz.export.build(program, target, folder)
    if target == "wasm32":
        command = ["node", "--input-type=module", "-e", IN_NODE, (folder / "model.mjs").as_uri()]
        node = subprocess.run(command, input=json.dumps(list(map(typed_array, inputs))), capture_output=True, text=True)
        assert node.returncode == 0, node.stderr[-2000:]
        return Result(decoded(node.stdout.splitlines(), program), report)
    _write_ports(program, inputs, folder)
    options, emulator = NATIVE[target]
    tool, sources, layout = Path(zig.__file__).with_name("zig"), [Path(__file__).with_name("harness.c")], []
    if target == "thumbv7em":
        sources.append(BOARD / "board.c")
        (folder / "board.ld").write_text((BOARD / "board.ld").read_text().replace("256K", "4M").replace("128K", "4M"))
        layout = ["-T", "board.ld"]
    options = [*options, "-ffreestanding", "-O1", "-Wall", "-Werror", "-I.", "-isystem", tool.parent / "lib/include"]
    subprocess.run([tool, "clang", *options, "-c", *sources], cwd=folder, check=True)
    objects = [f"{source.stem}.o" for source in sources]
    objects += [_support_library(tool, target)] if report.needs else []
    subprocess.run(
        [tool, "ld.lld", "--gc-sections", *layout, *objects, "model.o", "-o", "program"], cwd=folder, check=True
    )
    with (folder / "printed").open("w") as file:  # QEMU drops what a full pipe does not take.
        subprocess.run([*emulator, folder / "program"], input=b"", stdout=file, stderr=file, timeout=120, check=True)
    printed = (folder / "printed").read_text().splitlines()
    status, stack = (int.from_bytes(bytes.fromhex(line), "little") for line in printed[:2])
    return Result(decoded(printed[2:], program), report, status, stack)


@functools.cache
def _support_library(tool, target):
    """The C compiler's routines for 64-bit numbers, from the source that Zig's package has."""
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder)
    options = [*SUPPORT[target], "-OReleaseSmall", "-ffunction-sections", "-fno-builtin", "--global-cache-dir", "."]
    subprocess.run([tool, "build-obj", tool.parent / "lib/compiler_rt.zig", *options], cwd=folder, check=True)
    return Path(folder, "compiler_rt.o")


def _write_ports(program, inputs, folder):
    ports = [(f"INPUT{n}", x) for n, x in enumerate(program.inputs)]
    ports += [(f"OUTPUT{n}", x) for n, x in enumerate(program.outputs)]
    sizes = [*[f"MODEL_{name}_COUNT * {x.dtype.itemsize}" for name, x in ports], "MODEL_ARENA_BYTES"]
    texts = ['"{}"'.format("".join(f"\\x{byte:x}" for byte in x.numpy().tobytes())) for x in inputs]
    lines = [
        f"static const unsigned sizes[] = {{{', '.join(sizes)}}};",
        f"static const char *const data[] = {{{', '.join(texts)}}};",
        f"#define TOTAL_BYTES ({' + '.join(sizes)})",
        f"#define ARGUMENTS {', '.join(f'ports[{n}]' for n in range(len(sizes)))}",
    ]
    (folder / "ports.h").write_text("\n".join(lines) + "\n")
