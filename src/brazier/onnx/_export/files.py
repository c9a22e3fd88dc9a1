"""Writes a graph to one file, or to a file and its external data."""

from __future__ import annotations

import functools
import os
from pathlib import Path
from typing import IO, TypeAlias

import numpy as np
import onnx
from onnx import numpy_helper

from brazier._store.files import writing
from brazier.onnx._export.protos import Graph
from brazier.onnx._types import Array, element_of

Destination: TypeAlias = str | os.PathLike[str] | IO[bytes]

#: Protobuf cannot hold 2 GiB in one message. The margin is for the nodes.
_MOST_INLINE = (1 << 31) - (1 << 26)
#: Smaller tensors stay in the model, where shape inference can read them.
_LEAST_EXTERNAL = 1024
#: Each tensor starts on a page, so that a runtime can map it.
_ALIGNMENT = 4096


def write(graph: Graph, name: str, file: Destination | None, external_data: bool | None) -> onnx.ModelProto:
    size = sum(array.nbytes for array in graph.initializers.values())
    is_path = isinstance(file, str | os.PathLike)
    if size > _MOST_INLINE and (external_data is False or not is_path):
        raise ValueError(
            f"onnx.export: the weights take {size / 1e9:.1f} GB, which is too much for one ONNX file. "
            "Give a path as `f`, and do not pass external_data=False."
        )
    if external_data and not is_path:
        raise ValueError("onnx.export: external data is written beside the model, so `f` must be a path.")
    if file is None:
        return graph.model(name, numpy_helper.from_array)
    with writing(file) as scratch:
        if isinstance(file, str | os.PathLike) and (external_data or size > _MOST_INLINE):
            target = Path(f"{os.fspath(file)}.data")
            with writing(target) as data_scratch, data_scratch.open("wb") as data:
                model = graph.model(name, functools.partial(_appended, data, target.name))
        else:
            model = graph.model(name, numpy_helper.from_array)
        scratch.write_bytes(model.SerializeToString())
    return model


def _appended(data: IO[bytes], location: str, array: Array, name: str) -> onnx.TensorProto:
    if array.nbytes < _LEAST_EXTERNAL:
        return numpy_helper.from_array(array, name)
    data.write(bytes(-data.tell() % _ALIGNMENT))
    tensor = onnx.TensorProto(
        name=name, data_type=element_of(array.dtype), dims=array.shape, data_location=onnx.TensorProto.EXTERNAL
    )
    for key, value in {"location": location, "offset": data.tell(), "length": array.nbytes}.items():
        tensor.external_data.add(key=key, value=str(value))
    data.write(np.ravel(array).view(np.uint8).data)
    return tensor
