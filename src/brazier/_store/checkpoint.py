"""`save` and `load`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from brazier._backends.registry import resolve
from brazier._core.device import Device
from brazier._core.errors import DeviceError
from brazier._ops.op import Array
from brazier._store import container, files, structure
from brazier._store.errors import CheckpointError, damaged
from brazier._store.files import FileLike
from brazier._tensor.conversion import download, upload
from brazier._tensor.parameter import Parameter
from brazier._tensor.tensor import Tensor

MapLocation: TypeAlias = Device | str | Mapping[Any, Device | str] | Callable[[Tensor, str], Tensor | None] | None

_STRUCTURE_KEY = "brazier"


def save(obj: object, f: FileLike) -> None:
    """Writes tensors and plain values, nested in dicts, lists and tuples, to a path or a binary file object.

    The file is safetensors, and the tensors of a flat `state_dict` are stored under its keys. A save that fails
    leaves the old file as it was.
    """
    text, tensors = structure.encode(obj)
    with files.writing(f) as path:
        arrays = {name: download(tensor) for name, tensor in tensors.items()}
        # Hugging Face's loaders read "format" to learn whose layouts the weights have.
        container.write(path, arrays, {"format": "pt", _STRUCTURE_KEY: text})


def load(f: FileLike, map_location: MapLocation = None, *, weights_only: bool | None = None) -> Any:
    """Reads what `save` wrote, or any other safetensors file as a flat dict of tensors.

    Tensors return to the device that they were saved from, or to the default device if the file names none.
    `map_location` changes that: it is a device, a dict from saved devices to new ones, or a function of a tensor
    on `cpu` and the name of its saved device. Loading never runs code from the file, so every load meets
    `weights_only=True`.
    """
    if not (map_location is None or isinstance(map_location, str | Device | Mapping) or callable(map_location)):
        raise TypeError(f"load: map_location must be a device, a dict or a function, not {map_location!r}.")
    try:
        with files.reading(f) as path, container.opened(path) as reader:
            if _STRUCTURE_KEY in reader.metadata:
                return _restore(reader, map_location)
            return {name: _place(reader.read(name), None, map_location) for name in reader.names}
    except CheckpointError as error:
        raise CheckpointError(f"load: cannot read {files.describe(f)}: {error}") from None


def _restore(reader: container.Reader, map_location: MapLocation) -> Any:
    loaded: dict[str, Tensor] = {}

    def make_tensor(entry: structure.Entry) -> Tensor:
        if entry.name not in loaded:
            loaded[entry.name] = _place(reader.read(entry.name, paired=entry.paired), entry.device, map_location)
        tensor = loaded[entry.name].detach()
        if entry.requires_grad and not tensor.dtype.is_inexact:
            raise damaged(f"the tensor {entry.name!r} requires grad but holds {tensor.dtype}")
        return Parameter(tensor, entry.requires_grad) if entry.parameter else tensor.requires_grad_(entry.requires_grad)

    return structure.decode(reader.metadata[_STRUCTURE_KEY], make_tensor)


def _place(array: Array, saved_on: str | None, map_location: MapLocation) -> Tensor:
    if isinstance(map_location, str | Device):
        return upload(array, resolve(map_location))
    saved_on = saved_on or str(resolve(None))
    if isinstance(map_location, Mapping):
        for source, target in map_location.items():
            if str(source) == saved_on:
                return upload(array, resolve(target))
    elif map_location is not None and (placed := map_location(upload(array, resolve("cpu")), saved_on)) is not None:
        return placed
    try:
        device = resolve(saved_on)
    except DeviceError as error:
        raise DeviceError(f'load: a tensor was saved from "{saved_on}", so pass `map_location`. {error}') from None
    return upload(array, device)
