"""The three containers that `torch.save` has written. Each holds a pickle, and beside it the storages' bytes."""

from __future__ import annotations

import functools
import struct
import tarfile
import zipfile
import zlib
from io import BytesIO
from typing import Any

import numpy as np

from brazier._core.dtypes import DType
from brazier._ops.op import Array
from brazier._store.errors import CheckpointError, check_header_size, damaged
from brazier._store.formats.pickles import unpickle
from brazier._store.formats.pytorch_objects import Region, Vocabulary
from brazier._store.mapping import MappedFile
from brazier._store.stored import Contents, Foreign, Storage

_LEGACY_MAGIC, _LEGACY_VERSION = 0x1950A86A20F9469CFC6C, 1001
#: What precedes an entry's bytes in a zip archive: a mark, and the lengths of the name and the padding that follow.
_ZIP_ENTRY = struct.Struct("<4s22xHH")


def read_zip(file: MappedFile) -> Contents:
    """The format since PyTorch 1.6: a folder with `data.pkl`, and `data/KEY` for each storage."""
    try:
        with zipfile.ZipFile(file.path) as archive:
            entries = {entry.filename.partition("/")[2]: entry for entry in archive.infolist()}
    except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        raise damaged(f"it is a truncated or invalid zip archive ({error})") from None
    if "data.pkl" not in entries:
        raise CheckpointError("it is a zip archive, but `torch.save` did not write it. Unpack it, or check the path.")
    if "constants.pkl" in entries:
        raise CheckpointError("it is a TorchScript program. In PyTorch, load it and save its `state_dict()`.")

    def header(name: str) -> bytes:
        check_header_size(entries[name].file_size)
        return _zip_entry(file, entries[name]).tobytes()

    @functools.cache
    def storage(key: str, dtype: DType, length: int) -> Storage:
        entry = entries.get(f"data/{key}")
        if entry is None or not 0 <= length * dtype.itemsize <= entry.file_size:
            raise damaged(f"the storage {key!r} is missing, or has fewer than the {length:,} elements that it claims")
        return Storage(dtype, length, functools.partial(_zip_entry, file, entry))

    def find_persistent(name: Any) -> Region | Foreign:
        match name:
            case ("storage", DType() as dtype, str(key), str(device), int(length)):
                return Region(storage(key, dtype, length), device)
            case ("storage", Foreign() as kind, *_):
                return kind
        raise ValueError("it refers to something that is not a storage")

    vocabulary = Vocabulary(big_endian="byteorder" in entries and header("byteorder") == b"big")
    return Contents("PyTorch zip", unpickle(BytesIO(header("data.pkl")), vocabulary.names, find_persistent), {})


def _zip_entry(file: MappedFile, entry: zipfile.ZipInfo) -> Array:
    """PyTorch compresses nothing, so this is a view of the file, unless another program has packed it again."""
    mark, *lengths = _ZIP_ENTRY.unpack(file.view(entry.header_offset, _ZIP_ENTRY.size).tobytes())
    data = file.view(entry.header_offset + _ZIP_ENTRY.size + sum(lengths), entry.compress_size)
    if entry.compress_type == zipfile.ZIP_DEFLATED:
        try:
            data = np.frombuffer(zlib.decompressobj(-zlib.MAX_WBITS).decompress(data.data, entry.file_size + 1), "u1")
        except (zlib.error, OverflowError) as error:
            raise damaged(f"{entry.filename!r} cannot be unpacked ({error})") from None
    elif entry.compress_type != zipfile.ZIP_STORED:
        raise CheckpointError(f"{entry.filename!r} is compressed by a method other than deflate. Pack it again.")
    if mark != b"PK\x03\x04" or len(data) != entry.file_size:
        raise damaged(f"{entry.filename!r} is not what the archive's directory says")
    return data


def read_legacy(file: MappedFile) -> Contents:
    """The format before 1.6: three small pickles, the object's, a list of storages' keys, and those storages."""
    vocabulary = Vocabulary()
    storages: dict[str, Storage] = {}
    starts: dict[str, int] = {}

    def find_persistent(name: Any) -> Any:
        match name:
            case ("storage", DType() as dtype, str(key), str(device), int(length), None | (_, int(), int()) as part):
                storage = Storage(dtype, length, lambda: file.view(starts[key], length * dtype.itemsize))
                return Region(storages.setdefault(key, storage), device, part[1] if part else 0)
            case ("storage", Foreign(what), *_):  # The storages after one of an unknown width cannot be found.
                raise CheckpointError(f"it has a storage of {what}, which is not one of Brazier's dtypes.")
            case ("module", cls, *_):
                return cls
        raise ValueError("it refers to something that is not a storage")

    following = functools.partial(unpickle, file.memory, vocabulary.names)
    if following() != _LEGACY_MAGIC or following() != _LEGACY_VERSION:
        raise CheckpointError("it is a pickle, but `torch.save` did not write it. Check the path.")
    following()  # It describes the machine, which has no effect on the bytes.
    root, keys = following(find_persistent), following()
    if not isinstance(keys, list) or not all(isinstance(key, str) for key in keys) or set(keys) != storages.keys():
        raise damaged("its list of storages does not match its tensors")
    for key in keys:
        length, starts[key] = _skip_storage(file, storages[key].dtype)
        if length != storages[key].length:
            raise damaged(f"the storage {key!r} has {length:,} elements, not {storages[key].length:,}")
    return Contents("PyTorch legacy", root, {})


def read_tar(file: MappedFile) -> Contents:
    """The format of the first releases: the members `storages`, `tensors` and `pickle`."""
    try:
        with tarfile.open(file.path, "r:") as archive:
            starts = {member.name: member.offset_data for member in archive}
    except (tarfile.TarError, ValueError, OverflowError, MemoryError) as error:
        raise damaged(f"it is a truncated or invalid tar archive ({error})") from None
    if not starts.keys() >= {"storages", "tensors", "pickle"}:
        raise CheckpointError("it is a tar archive, but is truncated or `torch.save` did not write it. Check the path.")
    vocabulary = Vocabulary()
    following = functools.partial(unpickle, file.memory, vocabulary.names)
    objects: dict[int, Any] = {}
    try:
        file.memory.seek(starts["storages"])
        for _ in range(following()):
            key, device, dtype = following()
            if not isinstance(device, str):
                raise TypeError("a device has no name")
            length, start = _skip_storage(file, dtype)
            storage = Storage(dtype, length, functools.partial(file.view, start, length * dtype.itemsize))
            objects[int(key)] = Region(storage, device)
        for key, whole, start, _ in following():
            objects[int(key)] = Region(objects[int(whole)].storage, objects[int(whole)].device, start)
        file.memory.seek(starts["tensors"])
        for _ in range(following()):
            key, region, _ = following()
            (rank,) = _unpack(file, "<i4x")
            shape, strides, (offset,) = (_unpack(file, f"<{count}q") for count in (rank, rank, 1))
            objects[int(key)] = vocabulary.tensor(objects[int(region)], offset, shape, strides)
        file.memory.seek(starts["pickle"])
    except CheckpointError:
        raise
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError, struct.error) as error:
        raise damaged(f"its list of storages or tensors is invalid ({error})") from None
    root = following(lambda name: name[0] if isinstance(name, tuple) else objects[int(name)])
    return Contents("PyTorch tar", root, {})


def _unpack(file: MappedFile, layout: str) -> tuple[Any, ...]:
    """The numbers at the file's position."""
    file.require(file.memory.tell(), nbytes := struct.calcsize(layout))
    return struct.unpack(layout, file.memory.read(nbytes))


def _skip_storage(file: MappedFile, dtype: DType) -> tuple[int, int]:
    """Moves past a count and that many elements. Returns the count, and where the elements start."""
    (length,), start = _unpack(file, "<q"), file.memory.tell()
    file.require(start, length * dtype.itemsize)
    file.memory.seek(start + length * dtype.itemsize)
    return length, start
