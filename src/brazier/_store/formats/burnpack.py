"""Burn's format: a mark, a version, a CBOR header, and the tensors' elements on 256-byte boundaries."""

from __future__ import annotations

import functools
import math
import reprlib
import struct
from collections.abc import Mapping
from typing import Any

import numpy as np

from brazier._core import dtypes
from brazier._store import files
from brazier._store.errors import MAX_DEPTH, MAX_HEADER_BYTES, check_header_size, damaged, too_new
from brazier._store.files import FileLike
from brazier._store.mapping import MappedFile
from brazier._store.stored import Contents, Foreign, Readable, Stored

NAME = "Burnpack"
SUFFIX = ".bpk"
MAGIC = b"NRUB"  # "BURN" as a little-endian number.

_VERSION = 1
_PREFIX = struct.Struct("<4sHI")
_ALIGNMENT = 256
_CODES = {
    dtypes.uint8: "U8",
    dtypes.uint16: "U16",
    dtypes.uint32: "U32",
    dtypes.uint64: "U64",
    dtypes.int8: "I8",
    dtypes.int16: "I16",
    dtypes.int32: "I32",
    dtypes.int64: "I64",
    dtypes.float16: "F16",
    dtypes.bfloat16: "BF16",
    dtypes.float32: "F32",
    dtypes.float64: "F64",
}
_DTYPES = {code: dtype for dtype, code in _CODES.items()} | {"Flex32": dtypes.float32, "Bool": dtypes.bool_}
_BOOL_WIDTHS = {"Native": 1, "U8": 1, "U32": 4}


def _aligned(offset: int) -> int:
    return offset + -offset % _ALIGNMENT


def read(file: MappedFile) -> Contents:
    import cbor2

    _, version, header_size = _PREFIX.unpack(file.view(0, _PREFIX.size).tobytes())
    if version > _VERSION:
        raise too_new(NAME, version, _VERSION)
    check_header_size(header_size)
    try:
        header = cbor2.loads(
            file.view(_PREFIX.size, header_size).tobytes(), max_depth=MAX_DEPTH, strict_hashable_types=True
        )
    except cbor2.CBORDecodeError as error:
        raise damaged(f"its header is not valid CBOR ({error})") from None
    if not isinstance(header, dict) or "tensors" not in header:
        raise damaged("its header lists no tensors")
    tensors, scalars, metadata = (_table(header, key) for key in ("tensors", "scalars", "metadata"))
    if not all(isinstance(text, str) for text in metadata.values()):
        raise damaged("its metadata is not text")
    if both := tensors.keys() & scalars.keys():
        raise damaged(f"{min(both)!r} names both a tensor and a scalar")
    data_start = _aligned(_PREFIX.size + header_size)
    root = {name: _tensor(file, data_start, name, fields) for name, fields in tensors.items()}
    return Contents(NAME, root | {name: _scalar(name, node) for name, node in scalars.items()}, metadata)


def _table(header: dict[str, Any], key: str) -> dict[str, Any]:
    table = header.get(key, {})
    if not isinstance(table, dict) or not all(isinstance(name, str) for name in table):
        raise damaged(f"the {key} in its header are not listed by name")
    return table


def _tensor(file: MappedFile, data_start: int, name: str, fields: Any) -> Stored | Foreign:
    match fields:
        case {"dtype": code, "shape": list(shape), "data_offsets": [int(begin), int(end)]} if begin >= 0:
            file.require(data_start + begin, end - begin)
            fetch = functools.partial(file.view, data_start + begin, end - begin)
        case _:
            raise damaged(f"the tensor {name!r} is described as {reprlib.repr(fields)}")
    match code:
        case str() if code in _DTYPES:
            stored, width = Stored.dense(shape, _DTYPES[code], fetch), _DTYPES[code].itemsize
        case {"Bool": str(kind)} if kind in _BOOL_WIDTHS:
            width = _BOOL_WIDTHS[kind]
            stored = Stored.dense(shape, dtypes.bool_, lambda: fetch().view(f"<u{width}") != 0)
        case {"QFloat": _}:
            return Foreign("Burn's quantized elements")
        case _:
            return Foreign(f"{reprlib.repr(code)} elements")
    if stored.storage.length * width != end - begin:
        raise damaged(f"the tensor {name!r} has {end - begin:,} bytes, which does not fit its shape {stored.shape}")
    return stored


def _scalar(name: str, node: Any) -> bool | int | float:
    match node:
        case {"Bool": bool(number)} | {"Int": int(number)} | {"UInt": int(number)} | {"Float": float(number)}:
            return number
    raise damaged(f"the scalar {name!r} is {reprlib.repr(node)}")


def write(
    target: FileLike, tensors: Mapping[str, Readable], metadata: Mapping[str, str], scalars: Mapping[str, Any]
) -> None:
    """Holds one tensor in memory at a time."""
    import cbor2

    described, end = {}, 0
    for name, tensor in tensors.items():
        begin = _aligned(end)
        end = begin + math.prod(tensor.shape) * tensor.dtype.itemsize
        described[name] = {"dtype": _code(name, tensor), "shape": list(tensor.shape), "data_offsets": [begin, end]}
    optional = {"metadata": dict(metadata), "scalars": {name: _tagged(name, each) for name, each in scalars.items()}}
    header = cbor2.dumps({"tensors": described} | {key: table for key, table in optional.items() if table})
    if len(header) > MAX_HEADER_BYTES:
        raise ValueError(f"save: the header takes {len(header):,} bytes, and the limit is {MAX_HEADER_BYTES:,}.")
    with files.writing(target) as path, path.open("wb") as stream:
        stream.write(_PREFIX.pack(MAGIC, _VERSION, len(header)) + header)
        stream.write(bytes(-stream.tell() % _ALIGNMENT))
        for tensor in tensors.values():
            stream.write(bytes(-stream.tell() % _ALIGNMENT))
            stream.write(tensor.read().ravel().view(np.uint8).data)


def _code(name: str, tensor: Readable) -> str | dict[str, str]:
    if tensor.dtype is dtypes.bool_:
        return {"Bool": "Native"}
    if tensor.dtype not in _CODES:
        raise NotImplementedError(f"save: {name!r} holds {tensor.dtype}, which Burnpack lacks. Use safetensors.")
    return _CODES[tensor.dtype]


def _tagged(name: str, value: Any) -> dict[str, Any]:
    match value:
        case bool():
            return {"Bool": value}
        case int() if -(1 << 63) <= value < 1 << 64:
            return {"Int" if value < 1 << 63 else "UInt": value}
        case float():
            return {"Float": value}
    raise NotImplementedError(
        f"save: {name!r} is {reprlib.repr(value)}, but Burnpack holds only tensors and 64-bit numbers. "
        "Use safetensors, or pick the part with the weights."
    )
