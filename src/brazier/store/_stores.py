"""Files as lists of snapshots."""

from __future__ import annotations

import io
from collections.abc import Iterable, Mapping
from typing import ClassVar

from brazier._core.device import Device
from brazier._core.shapes import Size
from brazier._ops.op import Array
from brazier._store import files, formats, placement, quantized, trees
from brazier._store.errors import CheckpointError
from brazier._store.files import FileLike
from brazier._store.formats import burnpack, safetensors
from brazier._store.stored import Contents, Stored
from brazier._store.trees import QuantizedParts
from brazier._tensor.tensor import Tensor
from brazier.store._snapshot import TensorSnapshot, by_name


class Store:
    """Reads whatever `brazier.load` reads, from a path, a binary file object or bytes. Subclasses take one format.

    Nested tensors get dotted names, and plain values are passed over. `key` picks one part of a nested checkpoint,
    such as "model". The file is opened on first use, and stays mapped while the store or a snapshot of it lives.
    """

    _format: ClassVar[str] = ""

    def __init__(self, file: FileLike | bytes, *, key: str | None = None) -> None:
        self.file = io.BytesIO(file) if isinstance(file, bytes | bytearray | memoryview) else file
        self.key = key
        self._is_bytes = self.file is not file
        self._contents: Contents | None = None

    def _opened(self) -> Contents:
        if self._contents is None:
            with files.blaming(type(self).__name__, self.file):
                contents = formats.read(self.file)
                if self._format not in contents.format:
                    raise CheckpointError(f"its format is {contents.format}, not {self._format}. `Store` reads any.")
            self._contents = contents
        return self._contents

    @property
    def metadata(self) -> dict[str, str]:
        """The text that the file has beside its tensors."""
        return dict(self._opened().metadata)

    def snapshots(self) -> list[TensorSnapshot]:
        """The file's tensors. None is read yet."""
        root = self._opened().root
        with files.blaming(type(self).__name__, self.file):
            leaves = trees.flattened(trees.part(root, self.key), whole=QuantizedParts)
            return [
                self._snapshot(name, leaf) if isinstance(leaf, Stored) else self._quantized_snapshot(name, leaf)
                for name, leaf in leaves.items()
                if isinstance(leaf, Stored | QuantizedParts)
            ]

    def _quantized_snapshot(self, name: str, parts: QuantizedParts) -> TensorSnapshot:
        def packed(device: Device | str) -> Tensor:
            with files.blaming(type(self).__name__, self.file):
                return placement.placed(parts, device)

        return TensorSnapshot(name, *quantized.described(parts), lambda: packed("numpy").numpy(), packed=packed)

    def _snapshot(self, name: str, stored: Stored) -> TensorSnapshot:
        def read() -> Array:
            with files.blaming(type(self).__name__, self.file):
                return stored.read()

        return TensorSnapshot(name, Size(stored.shape), stored.dtype, read)

    def write(self, snapshots: Iterable[TensorSnapshot], metadata: Mapping[str, str] | None = None) -> None:
        """Replaces the file, atomically if it is a path. A file object is written from its position."""
        if self._is_bytes:
            raise TypeError("write: bytes cannot be written to. Give the store an `io.BytesIO`.")
        if self.key is not None:
            raise ValueError(f"write: a store with the key {self.key!r} is a part of a file, and cannot replace it.")
        metadata = dict(metadata or {})
        if not all(isinstance(text, str) for pair in metadata.items() for text in pair):
            raise TypeError("write: the keys and values of the metadata must be strings.")
        self._contents = None
        self._write(by_name("write", snapshots), metadata)

    def _write(self, tensors: dict[str, TensorSnapshot], metadata: dict[str, str]) -> None:
        raise NotImplementedError(f"write: a {type(self).__name__} only reads. Use SafetensorsStore or BurnpackStore.")


class SafetensorsStore(Store):
    """A safetensors file, or the folder or index of a sharded one. It writes a flat file that any program reads."""

    _format = safetensors.NAME

    def _write(self, tensors: dict[str, TensorSnapshot], metadata: dict[str, str]) -> None:
        safetensors.write(self.file, tensors, metadata)


class BurnpackStore(Store):
    """A file in Burn's own format. For Burn's layouts and names, use `FromBurnAdapter` and `ToBurnAdapter` too."""

    _format = burnpack.NAME

    def _write(self, tensors: dict[str, TensorSnapshot], metadata: dict[str, str]) -> None:
        burnpack.write(self.file, tensors, metadata, {})


class PyTorchStore(Store):
    """What `torch.save` wrote, in its zip, legacy or tar format. It is read without PyTorch, and never written."""

    _format = "PyTorch"
