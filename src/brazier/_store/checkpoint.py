"""`save` and `load`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from brazier._core.device import Device
from brazier._core.errors import DeviceError
from brazier._store import files, formats
from brazier._store.files import FileLike
from brazier._store.formats import safetensors
from brazier._store.placement import MapLocation, placed


def save(obj: object, f: FileLike, *, _use_new_zipfile_serialization: bool = True) -> None:
    """Writes tensors and plain values, nested in dicts, lists and tuples, to a path or a binary file object.

    The file is safetensors, and the tensors of a flat `state_dict` are stored under its keys. A save that fails
    leaves the old file as it was. PyTorch's choice between its two containers is accepted: `load` reads the file
    either way, and `torch.load` neither way.
    """
    safetensors.write_nested(f, obj, {})


def load(
    f: FileLike, map_location: MapLocation = None, *, weights_only: bool | None = None, mmap: bool | None = None
) -> Any:
    """Reads what `save` or `torch.save` wrote. Any other safetensors file, a Burnpack file, and a Hugging Face
    checkpoint's folder or index give a flat dict.

    Tensors return to the device that they were saved from, or to the default device if the file names none.
    `map_location` changes that: it is a device, a dict from saved devices to new ones, or a function of a tensor
    on `cpu` and the name of its saved device. Loading never runs code from the file, so every load meets
    `weights_only=True`. Whatever `mmap` says, the file is mapped and the tensors are copied out of it.
    """
    if not (map_location is None or isinstance(map_location, str | Device | Mapping) or callable(map_location)):
        raise TypeError(f"load: map_location must be a device, a dict or a function, not {map_location!r}.")
    with files.blaming("load", f):
        try:
            return placed(formats.read(f).root, map_location)
        except DeviceError as error:
            raise DeviceError(f"load: cannot read {files.describe(f)}: {error}") from None
