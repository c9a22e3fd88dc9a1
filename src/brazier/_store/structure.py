"""Nested Python values as JSON, with their tensors listed apart. docs/checkpoints.md gives the format."""

from __future__ import annotations

import base64
import contextlib
import dataclasses
import json
import math
import reprlib
from collections import Counter, OrderedDict
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from brazier._core import dtypes
from brazier._core.device import Device
from brazier._core.dtypes import DType
from brazier._core.errors import DeviceError
from brazier._core.shapes import Size
from brazier._ops.op import Array
from brazier._store import quantized
from brazier._store.errors import MAX_DEPTH, CheckpointError, damaged, too_deep, too_new
from brazier._store.stored import Readable, Stored
from brazier._store.trees import Place, QuantizedParts, dotted, indexed
from brazier._tensor.conversion import download
from brazier._tensor.parameter import Parameter
from brazier._tensor.tensor import Tensor

VERSION = 1

_MAPPINGS: dict[str, type] = {
    "dict": dict,
    "ordered_dict": OrderedDict,
    "counter": Counter,
    "quantized": QuantizedParts,
}
_COLLECTIONS: dict[str, type] = {"tuple": tuple, "set": set, "frozenset": frozenset}
_BYTES: dict[str, type] = {"bytes": bytes, "bytearray": bytearray}
_TAGS = {cls: tag for tag, cls in (_MAPPINGS | _COLLECTIONS).items()}


class Entry(NamedTuple):
    """One tensor object. Entries with the same name are tied: they share their elements."""

    name: str
    device: str
    requires_grad: bool
    parameter: bool
    #: Whether the stored array holds real and imaginary parts in its last dimension.
    paired: bool
    numpy: bool


def encode(obj: object) -> tuple[str, dict[str, Stored]]:
    """The JSON text for `obj`, and the tensors to store beside it by name."""
    encoder = _Encoder()
    root = encoder.encode(obj, ())
    document = {"version": VERSION, "tensors": [_node_of(entry) for entry in encoder.entries], "root": root}
    return json.dumps(document, separators=(",", ":"), allow_nan=False), encoder.stored


def _node_of(entry: Entry) -> dict[str, Any]:
    return {key: value for key, value in entry._asdict().items() if key not in ("paired", "numpy") or value}


def is_paired(tensor: Readable) -> bool:
    """Whether its elements are stored as pairs of real numbers, because safetensors lacks their dtype."""
    return tensor.dtype is dtypes.complex128


def _described_array(array: Array) -> Stored:
    dtype = dtypes.named(array.dtype.name)
    stored = Stored.dense(array.shape, dtype, lambda: array.astype(dtype.numpy, copy=False).ravel())
    return dataclasses.replace(stored, numpy=True)


def _described(tensor: Tensor) -> Stored:
    stored = Stored.dense(tensor.shape, tensor.dtype, lambda: download(tensor).ravel())
    return dataclasses.replace(
        stored, device=str(tensor.device), requires_grad=tensor.requires_grad, parameter=isinstance(tensor, Parameter)
    )


class _Encoder:
    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.stored: dict[str, Stored] = {}
        self._index_by_identity: dict[int, int] = {}
        self._name_by_elements: dict[object, str] = {}

    def encode(self, obj: Any, place: Place) -> Any:
        if isinstance(obj, np.generic) and obj.dtype.kind in "biufc":
            obj = obj.item()
        kind = type(obj)
        if obj is None or kind in (bool, int, str):
            return obj
        if kind is float:
            return obj if math.isfinite(obj) else {"float": repr(obj)}
        if kind is complex:
            return {"complex": repr(obj)}
        if kind in _BYTES.values():
            return {kind.__name__: base64.b64encode(obj).decode()}
        if isinstance(obj, Tensor) and obj.is_quantized:
            return self._container(quantized.taken_apart(obj), place)
        if isinstance(obj, Tensor | Stored) or (kind is np.ndarray and obj.dtype.name in dtypes.BY_NAME):
            return {"tensor": self._index(obj, place)}
        if isinstance(obj, Size):
            return {"size": list(obj)}
        if kind is DType:
            return {"dtype": obj.name}
        if kind is Device:
            return {"device": str(obj)}
        if kind is list or kind in _TAGS:
            return self._container(obj, place)
        fix = "Save its `state_dict()`." if hasattr(obj, "state_dict") else "Convert it to one of those."
        raise TypeError(
            f"save: {indexed(place)} is of type {kind.__name__}, but a checkpoint holds only tensors, numeric "
            f"NumPy arrays, numbers, strings, bytes, None, and plain dicts, lists, tuples and sets of them. {fix}"
        )

    def _container(self, obj: Any, place: Place) -> Any:
        if len(place) >= MAX_DEPTH:
            raise ValueError(
                f"save: obj[{place[0]!r}] is nested more than {MAX_DEPTH} deep, or contains itself. Flatten it."
            )
        if isinstance(obj, dict):
            items = [[self.encode(key, (*place, key)), self.encode(value, (*place, key))] for key, value in obj.items()]
        else:
            items = [self.encode(item, (*place, index)) for index, item in enumerate(obj)]
        return items if type(obj) is list else {_TAGS[type(obj)]: items}

    def _index(self, tensor: Tensor | Stored | Array, place: Place) -> int:
        if id(tensor) not in self._index_by_identity:
            elements: object
            if isinstance(tensor, Stored):
                stored, elements = tensor, tensor.elements
            elif isinstance(tensor, np.ndarray):
                stored, elements = _described_array(tensor), id(tensor)
            else:
                stored, elements = _described(tensor), (tensor._cell, tensor._view and tensor._view.chain)
            if elements not in self._name_by_elements:
                name = self._name_by_elements[elements] = self._unused_name(place)
                self.stored[name] = stored
            self._index_by_identity[id(tensor)] = len(self.entries)
            flags = stored.requires_grad, stored.parameter, is_paired(stored), stored.numpy
            self.entries.append(Entry(self._name_by_elements[elements], stored.device or "cpu", *flags))
        return self._index_by_identity[id(tensor)]

    def _unused_name(self, place: Place) -> str:
        name = dotted(place)
        while name in self.stored or name == "__metadata__":
            name += f"#{len(self.stored)}"
        return name


def decode(text: str, make_tensor: Callable[[Entry], Stored]) -> Any:
    """The object that `encode` gave `text` for. Nothing in the text is trusted."""
    try:
        document = json.loads(text)
    except RecursionError:
        raise too_deep() from None
    except ValueError as error:
        raise damaged(f"its structure is not JSON ({error})") from None
    match document:
        case {"version": int(version)} if version > VERSION:
            raise too_new("format", version, VERSION)
        case {"version": 1, "tensors": list(entries), "root": root}:
            return _decode(root, [make_tensor(_entry(entry)) for entry in entries], 0)
    raise damaged("its structure lacks a valid version, tensor list or root")


def _entry(node: Any) -> Entry:
    match node:
        case {"name": str(name), "device": str(device), "requires_grad": bool(tracked), "parameter": bool(parameter)}:
            paired, numpy = node.get("paired", False), node.get("numpy", False)
            if isinstance(paired, bool) and isinstance(numpy, bool):
                return Entry(name, device, tracked, parameter, paired, numpy)
    raise _malformed(node)


def _decode(node: Any, tensors: list[Stored], depth: int) -> Any:
    if not isinstance(node, list | dict):
        return node
    if isinstance(node, list):
        return _decode_items(node, tensors, depth)
    try:
        match list(node.items()):
            case [("float", "nan" | "inf" | "-inf" as text)]:
                return float(text)
            case [(tag, str(text))] if tag == "complex" or tag in _BYTES:
                with contextlib.suppress(ValueError):
                    return complex(text) if tag == "complex" else _BYTES[tag](base64.b64decode(text, validate=True))
            case [("tensor", int(index))] if 0 <= index < len(tensors):
                return tensors[index]
            case [("size", list(sizes))] if all(type(size) is int for size in sizes):
                return Size(sizes)
            case [("dtype", str(name))]:
                return dtypes.named(name)
            case [("device", str(name))]:
                return Device(name)
            case [(tag, list(items))] if tag in _COLLECTIONS:
                return _COLLECTIONS[tag](_decode_items(items, tensors, depth))
            case [(tag, list(pairs))] if tag in _MAPPINGS and all(type(p) is list and len(p) == 2 for p in pairs):
                keys = _decode_items([key for key, _ in pairs], tensors, depth)
                values = _decode_items([value for _, value in pairs], tensors, depth)
                return _MAPPINGS[tag](dict(zip(keys, values, strict=True)))
    except (TypeError, DeviceError) as error:  # An unhashable key, or a name that is no dtype or device.
        raise damaged(f"its structure is invalid ({error})") from None
    raise _malformed(node)


def _decode_items(items: list[Any], tensors: list[Stored], depth: int) -> list[Any]:
    if depth >= MAX_DEPTH:
        raise too_deep()
    return [_decode(item, tensors, depth + 1) for item in items]


def _malformed(node: Any) -> CheckpointError:
    return damaged(f"its structure holds {reprlib.repr(node)}, which is not in the format")
