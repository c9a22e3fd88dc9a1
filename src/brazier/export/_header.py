"""The C header. Names from a model become plain identifiers, and none reaches the source in any other form."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence

from brazier._capture import Variable
from brazier._core.dtypes import DType
from brazier.export._planning import Planned


def _type(dtype: DType) -> str:
    if dtype.is_integer:
        return f"{dtype.name}_t"
    return {"bool": "uint8_t", "float32": "float", "float64": "double"}.get(dtype.name, "uint16_t")


def _plain(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9 _:,.-]", "_", text)


def _ports(name: str, kind: str, variables: Sequence[Variable]) -> tuple[list[str], list[str]]:
    """The lines that describe them, and their parameters."""
    lines, parameters = [], []
    for n, x in enumerate(variables):
        lines += [
            f"/* {_plain(x.name[:80])}: {x.dtype.name}{list(x.shape)} */",
            f"#define {name.upper()}_{kind.upper()}{n}_COUNT {math.prod(x.shape)}",
        ]
        parameters.append(f"{'const ' * (kind == 'input')}{_type(x.dtype)} *{kind}{n}")
    return lines, parameters


def header(name: str, target: str, model: Planned, arena_bytes: int, alignment: int, needs: Sequence[str]) -> str:
    inputs, read = _ports(name, "input", [x for x, _ in model.inputs])
    outputs, written = _ports(name, "output", [x for x, _ in model.outputs])
    failures = [f" *   {n}: {_plain(text)}" for n, text in enumerate(model.failures, 1)]
    lines = [
        f"/* A model compiled by Brazier for {target}. Link with {name}.o. */",
        *[f"/* It calls {symbol}, from the compiler's support library. */" for symbol in needs],
        f"#ifndef {name.upper()}_H",
        f"#define {name.upper()}_H",
        "",
        "#include <stdint.h>",
        "",
        *inputs,
        *outputs,
        f"#define {name.upper()}_ARENA_BYTES {max(arena_bytes, alignment)}",
        f"#define {name.upper()}_ARENA_ALIGNMENT {alignment}",
        "",
        "#ifdef __cplusplus",
        'extern "C"',
        "#endif",
        "/* Tensors are row-major and must not overlap. The arena keeps nothing between calls, and each thread that",
        " * calls needs its own." + (" Returns 0, or the number of what went wrong:" if failures else " Returns 0."),
        *failures,
        " */",
        f"int {name}_run({', '.join([*read, *written, 'void *arena'])});",
        "",
        "#endif",
    ]
    return "\n".join(lines) + "\n"
