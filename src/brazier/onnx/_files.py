"""Reads a model, and the tensors in it."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from onnx import inliner, numpy_helper

from brazier._lookalikes import START_BYTES, lookalike
from brazier.onnx._errors import ModelError
from brazier.onnx._operators import is_registered
from brazier.onnx._schemas import domain_of
from brazier.onnx._types import Array, numpy_dtype


def read_model(data: bytes) -> onnx.ModelProto:
    """The model, without its external data."""
    try:
        model = onnx.load_model_from_string(data)
        if model.HasField("graph"):
            return model
    except DecodeError:
        pass
    start = data[:START_BYTES]
    if start.lstrip().startswith(b"<"):
        cause = "it is an HTML or XML page. Download the raw file."
    elif start.startswith(b"PK\x03\x04"):
        cause = "it is a zip archive. For a PyTorch checkpoint, use `brazier.load`."
    else:
        cause = lookalike(start) or "it is cut short, or another kind of file."
    raise ModelError(f"It is not an ONNX model: {cause}")


def _read_external(tensor: onnx.TensorProto, model_path: Path) -> Array:
    """`onnx` refuses all links. But in Hugging Face's cache, the model and its data are links into one other folder."""
    located = onnx.TensorProto()
    located.CopyFrom(tensor)
    entries = [entry for entry in located.external_data if entry.key == "location"]
    if len(entries) != 1:
        raise ValueError("it must have one location.")
    location = entries[0].value
    file = Path(os.path.realpath(model_path.parent / location))
    homes = model_path.parent.resolve(), model_path.resolve().parent
    leaves = Path(location).anchor or Path(os.path.normpath(location)).parts[:1] == ("..",)
    if leaves or not any(home in file.parents for home in homes):
        raise ValueError(f"its location {location!r} leads out of the model's folder.")
    entries[0].value = file.name
    return numpy_helper.to_array(located, str(file.parent))


def read_tensor(tensor: onnx.TensorProto | onnx.SparseTensorProto, model_path: Path | None) -> Array:
    if isinstance(tensor, onnx.SparseTensorProto):
        values, indices = read_tensor(tensor.values, model_path), read_tensor(tensor.indices, model_path)
        shape = tuple(tensor.dims)
        try:
            dense = np.zeros(math.prod(shape), values.dtype)
            dense[indices if indices.ndim == 1 else np.ravel_multi_index(tuple(indices.T), shape)] = values
            return dense.reshape(shape)
        except (IndexError, MemoryError, TypeError, ValueError) as error:
            raise ModelError(f"Cannot read the sparse tensor {tensor.values.name!r}: {error}") from None
    is_external = tensor.data_location == onnx.TensorProto.EXTERNAL
    if model_path is None and is_external:
        raise ModelError(f"The tensor {tensor.name!r} lies in another file. Load the model by its path.")
    try:
        numpy_dtype(tensor.data_type)
        return _read_external(tensor, model_path) if model_path and is_external else numpy_helper.to_array(tensor)
    except (onnx.checker.ValidationError, KeyError, OSError, TypeError, ValueError) as error:
        raise ModelError(f"Cannot read the tensor {tensor.name!r}: {error}") from None


def _require_text(names: Iterable[str | bytes]) -> None:
    """Protobuf hands over a string that is not UTF-8 as bytes."""
    for name in names:
        if isinstance(name, bytes):
            raise ModelError(f"The name {name!r} is not text, so the model is damaged.")


def _nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    _require_text(each.name for each in (*graph.input, *graph.output, *graph.initializer))
    for node in graph.node:
        names = (node.op_type, node.domain, *node.input, *node.output, *(each.name for each in node.attribute))
        _require_text(names)
        yield node
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _nodes(attribute.g)


def _defined_by_functions(model: onnx.ModelProto) -> set[tuple[str, str]]:
    """The standard operators in the model that have a function body and no converter."""
    used = {(domain_of(node), node.op_type) for node in _nodes(model.graph)}
    schemas = [
        onnx.defs.get_schema(op, domain=domain)
        for domain, op in used
        if (domain or not is_registered(op)) and onnx.defs.has(op, domain)
    ]
    return {(s.domain, s.name) for s in schemas if s.has_function or s.has_context_dependent_function}  # type: ignore[attr-defined]


def without_functions(model: onnx.ModelProto) -> onnx.ModelProto:
    """The model with bodies in place of its own functions, and of the standard ones that have no converter."""
    try:
        if model.functions:
            model = inliner.inline_local_functions(model)
        tried: set[tuple[str, str]] = set()
        while (pending := _defined_by_functions(model)) - tried:
            typed = onnx.shape_inference.infer_shapes(model)  # A body may depend on the types of its inputs.
            model = inliner.inline_selected_functions(typed, sorted(pending), inline_schema_functions=True)
            tried |= pending
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError, RuntimeError, UnicodeError) as error:
        raise ModelError(f"Cannot inline the model's functions: {error}") from None
    return model
