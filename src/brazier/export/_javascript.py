"""The ES module beside a model for the web, and its types. All that comes from the model enters them as JSON."""

from __future__ import annotations

import hashlib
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


def _files(model: Planned, engine: str, name: str, suffix: str, binary: bytes, **details: Any) -> dict[str, bytes]:
    """The binary ends in a stamp of all that the module assumes of it, as a custom section of WebAssembly."""
    inputs, outputs = [x for x, _ in model.inputs], [x for x, _ in model.outputs]
    facts = {"inputs": _described(inputs), "outputs": _described(outputs), "failures": model.failures, **details}
    stamp = f"brazier {hashlib.sha256(_json(facts).encode()).hexdigest()[:16]}"
    facts |= {"file": name + suffix, "stamp": stamp}
    script = f"// A model compiled by Brazier.\nconst MODEL = {_json(facts)};\n\n"
    types = [
        f"type {kind} = [{', '.join(_array(x.dtype) for x in each)}];\n"
        for kind, each in (("Inputs", inputs), ("Outputs", outputs))
    ]
    return {
        suffix: binary + bytes([0, len(stamp) + 1, len(stamp)]) + stamp.encode(),
        ".mjs": (script + _source("interface.js") + "\n" + _source(engine)).encode(),
        ".d.mts": ("".join(f"export {line}" for line in types) + "\n" + _source("interface.d.ts")).encode(),
    }


def for_wasm(name: str, model: Planned, code: bytes, arena_bytes: int) -> dict[str, bytes]:
    return _files(model, "wasm.js", name, ".wasm", code, arenaBytes=arena_bytes)


def for_webgpu(name: str, model: Planned, weights: bytes, **details: Any) -> dict[str, bytes]:
    return _files(model, "webgpu.js", name, ".bin", weights, **details)
