"""Models without Python: `export` captures one as plain data, and `build` compiles that ahead of time.

| module | job |
|---|---|
| `_tables`, `_folding` | what is computed from the weights at export time |
| `_planning`, `_fixed_weights`, `_arena` | the devices' planner, its choices for constant weights, and the memory |
| `_native`, `_machines`, `_assembly`, `_objects` | from a plan to machine code or WebAssembly |
| `_webgpu` | from a plan to shaders |
| `_header`, `_javascript`, `web`, `_report` | the C and the JavaScript around a model, and what a build tells |
"""

from __future__ import annotations

import dataclasses
import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from brazier._capture import ExportedProgram, ExportError, Node, Variable, capture
from brazier._tensor.tensor import Tensor
from brazier.export._report import Report

__all__ = ["TARGETS", "ExportError", "ExportedProgram", "Node", "Report", "Variable", "build", "export"]

TARGETS = ("host", "aarch64", "thumbv7em", "riscv32", "wasm32", "webgpu")


def export(
    mod: Callable[..., Any], args: Sequence[Any] | Tensor = (), kwargs: Mapping[str, Any] | None = None
) -> ExportedProgram:
    """Records `mod(*args, **kwargs)` as a graph with its weights, without running it.

    Each tensor among the arguments becomes an input of that shape and dtype. All else is fixed as it is now.
    """
    return capture(mod, args, kwargs)


def build(program: ExportedProgram, target: str, directory: str | os.PathLike[str], *, name: str = "model") -> Report:
    """Compiles a program for one of `TARGETS`, into files that need neither Python nor Brazier.

    `name` begins each file's name and each C symbol. Print the report for the memory that the model needs.
    """
    from brazier.export import _native, _tables, _webgpu  # They load the planner and LLVM.

    if not isinstance(program, ExportedProgram):
        raise TypeError(f"build: expected what `export(model, example_inputs)` gives, not a {type(program).__name__}.")
    if target not in TARGETS:
        raise ValueError(f"build: there is no target {target!r}. The targets are {', '.join(TARGETS)}.")
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,63}", name):
        raise ValueError(f"build: the name must be a C identifier that starts with a letter, not {name!r}.")
    contents, report = (_webgpu if target == "webgpu" else _native).compiled(_tables.with_tables(program), target, name)
    Path(directory).mkdir(parents=True, exist_ok=True)
    files = {Path(directory, name + suffix): content for suffix, content in contents.items()}
    for path, content in files.items():
        path.write_bytes(content)
    return dataclasses.replace(report, files=tuple(files))
