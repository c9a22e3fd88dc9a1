"""The ES module beside a model for the web, and its types. All that comes from the model enters them as JSON."""

from __future__ import annotations

import json
from collections.abc import Sequence
from importlib import resources
from typing import Any

from brazier._capture import Variable
from brazier._core.dtypes import DType
from brazier.export._planning import Planned


def _array(dtype: DType) -> str:
    """Half types travel as their bits."""
    if dtype.is_half or dtype.kind == "bool":
        return f"Uint{dtype.bits}Array"
    return f"{'Big' * (dtype.is_integer and dtype.bits == 64)}{dtype.name.title()}Array"


def _json(value: Any) -> str:
    """It is ASCII, and cannot end a script that it is pasted into."""
    return json.dumps(value).replace("<", "\\u003c")


def _described(variables: Sequence[Variable]) -> list[dict[str, Any]]:
    return [{"name": x.name, "dtype": x.dtype.name, "shape": x.shape, "array": _array(x.dtype)} for x in variables]


def _source(name: str) -> str:
    return resources.files(__package__).joinpath("web", name).read_text("utf-8")


def _module(model: Planned, engine: str, file: str, **details: Any) -> dict[str, bytes]:
    inputs, outputs = [x for x, _ in model.inputs], [x for x, _ in model.outputs]
    facts = {"file": file, "inputs": _described(inputs), "outputs": _described(outputs), "failures": model.failures}
    script = f"// A model compiled by Brazier.\nconst MODEL = {_json(facts | details)};\n\n"
    types = [
        f"type {kind} = [{', '.join(_array(x.dtype) for x in each)}];\n"
        for kind, each in (("Inputs", inputs), ("Outputs", outputs))
    ]
    return {
        ".mjs": (script + _source("interface.js") + "\n" + _source(engine)).encode(),
        ".d.mts": ("".join(f"export {line}" for line in types) + "\n" + _source("interface.d.ts")).encode(),
    }


def for_wasm(name: str, model: Planned, arena_bytes: int) -> dict[str, bytes]:
    return _module(model, "wasm.js", f"{name}.wasm", arenaBytes=arena_bytes)


def for_webgpu(name: str, model: Planned, **details: Any) -> dict[str, bytes]:
    return _module(model, "webgpu.js", f"{name}.bin", **details)
