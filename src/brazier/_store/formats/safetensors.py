"""Safetensors files, with or without Brazier's structure. The library is imported on first use."""

from __future__ import annotations

import dataclasses
import functools
import json
import os
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from brazier._core import dtypes
from brazier._ops.op import Array
from brazier._store import files, structure
from brazier._store.errors import CheckpointError, check_header_size, damaged
from brazier._store.files import FileLike
from brazier._store.mapping import MappedFile
from brazier._store.stored import Contents, Foreign, Readable, Stored

NAME = "safetensors"

_STRUCTURE_KEY = "brazier"
_DTYPES = {
    "BOOL": dtypes.bool_,
    "U8": dtypes.uint8,
    "U16": dtypes.uint16,
    "U32": dtypes.uint32,
    "U64": dtypes.uint64,
    "I8": dtypes.int8,
    "I16": dtypes.int16,
    "I32": dtypes.int32,
    "I64": dtypes.int64,
    "F16": dtypes.float16,
    "BF16": dtypes.bfloat16,
    "F32": dtypes.float32,
    "F64": dtypes.float64,
    "C64": dtypes.complex64,
}


def read(file: MappedFile) -> Contents:
    from safetensors import SafetensorError, safe_open

    data_start = 8 + int.from_bytes(file.memory[:8], "little")
    file.require(0, data_start)
    check_header_size(data_start - 8)
    try:
        with safe_open(file.path, "numpy", backend="pread") as checked:
            names, metadata = checked.offset_keys(), checked.metadata() or {}
        # The library has checked the header, but does not tell where the tensors lie.
        header = json.loads(file.memory[8:data_start])
        tensors = {name: _tensor(file, data_start, header[name]) for name in names}
    except CheckpointError:
        raise
    except (SafetensorError, ValueError, TypeError) as error:
        raise damaged(f"it is truncated or its header is wrong ({error})") from None
    if _STRUCTURE_KEY not in metadata:
        return Contents(NAME, tensors, metadata)
    text = metadata.pop(_STRUCTURE_KEY)
    return Contents(NAME, _nested(text, tensors), metadata)


def _tensor(file: MappedFile, data_start: int, fields: dict[str, Any]) -> Stored | Foreign:
    code, (begin, end) = fields["dtype"], fields["data_offsets"]
    if code not in _DTYPES:
        return Foreign(f"{code} elements")
    return Stored.dense(fields["shape"], _DTYPES[code], functools.partial(file.view, data_start + begin, end - begin))


def _nested(text: str, tensors: dict[str, Stored | Foreign]) -> Any:
    @functools.cache  # Entries are tied by having one storage.
    def find(name: str, paired: bool) -> Stored:
        if not isinstance(stored := tensors.get(name), Stored):
            raise damaged(f"the tensor {name!r} is missing")
        if not paired:
            return stored
        if stored.dtype is not dtypes.float64 or stored.shape[-1:] != (2,):
            raise damaged(f"the complex tensor {name!r} is {stored.dtype.name} {stored.shape}, not pairs of F64")
        return Stored.dense(stored.shape[:-1], dtypes.complex128, stored.storage.fetch)

    def make_tensor(entry: structure.Entry) -> Stored:
        stored = find(entry.name, entry.paired)
        return dataclasses.replace(
            stored, device=entry.device, requires_grad=entry.requires_grad, parameter=entry.parameter, numpy=entry.numpy
        )

    return structure.decode(text, make_tensor)


def write(target: FileLike, tensors: Mapping[str, Readable], metadata: Mapping[str, str]) -> None:
    """A flat file, as any program would write it."""
    if _STRUCTURE_KEY in metadata or "__metadata__" in tensors:
        raise ValueError(f"save: the metadata key {_STRUCTURE_KEY!r} and the tensor name '__metadata__' are reserved.")
    for name, tensor in tensors.items():
        if structure.is_paired(tensor):
            raise NotImplementedError(f"save: {name!r} holds {tensor.dtype}, which only `brazier.save` can store.")
    _write(target, tensors, metadata)


def write_nested(target: FileLike, obj: object, metadata: Mapping[str, str]) -> None:
    """A file that also records the containers, the plain values and the ties."""
    text, tensors = structure.encode(obj)
    _write(target, tensors, {**metadata, _STRUCTURE_KEY: text})


def _storable(tensor: Readable) -> Array:
    array = np.asarray(tensor.read(), order="C")
    return array[..., None].view(np.float64) if structure.is_paired(tensor) else array


def _write(target: FileLike, tensors: Mapping[str, Readable], metadata: Mapping[str, str]) -> None:
    from safetensors import SafetensorError
    from safetensors.numpy import save_file

    with files.writing(target) as path:
        arrays = {name: _storable(tensor) for name, tensor in tensors.items()}
        try:
            # Hugging Face's loaders read "format" to learn whose layouts the weights have.
            save_file(arrays, path, {"format": "pt", **metadata})
        except SafetensorError as error:
            if code := re.search(r"os error (\d+)", str(error)):
                number = int(code[1])
                if os.name == "nt":  # The code is Windows' own, which `OSError` translates.
                    number = OSError(0, "", None, number).errno or 0
                raise OSError(number, f"save: {os.strerror(number)}. Nothing was overwritten.") from None
            raise ValueError(f"save: {error}. A header holds at most 100 MB: keep long lists in tensors.") from None
