"""Copies a checkpoint into another format, without making tensors."""

from __future__ import annotations

import dataclasses
from pathlib import Path
from typing import Any

from brazier._core.dtypes import DType
from brazier._store import files, formats, trees
from brazier._store.formats import burnpack, safetensors
from brazier._store.stored import Stored, cast
from brazier._store.structure import is_paired


def convert(source: Path, target: Path, key: str | None = None, dtype: DType | None = None) -> None:
    """The target's suffix names its format. `key` picks one part, and `dtype` is for the floating-point tensors."""
    if target.suffix not in (".safetensors", burnpack.SUFFIX):
        raise ValueError(f'convert: the name "{target}" must end in .safetensors or {burnpack.SUFFIX}.')
    with files.blaming("convert", source):
        contents = formats.read(source)
        root = trees.part(contents.root, key)
        if dtype is not None:
            root = _with_floats_as(root, dtype)
        flat = trees.flattened(root)
        tensors = {name: leaf for name, leaf in flat.items() if isinstance(leaf, Stored)}
        if target.suffix == burnpack.SUFFIX:
            scalars = {name: leaf for name, leaf in flat.items() if name not in tensors}
            burnpack.write(target, tensors, contents.metadata, scalars)
        elif isinstance(root, dict) and root == tensors and not any(map(is_paired, tensors.values())):
            safetensors.write(target, tensors, contents.metadata)  # Every reader then finds every name, tied or not.
        else:
            safetensors.write_nested(target, root, contents.metadata)


def _with_floats_as(root: Any, dtype: DType) -> Any:
    converted: dict[object, Stored] = {}

    def replace(stored: Stored) -> Stored:
        if not stored.dtype.is_floating_point:
            return stored
        fresh = Stored.dense(stored.shape, dtype, lambda: cast(stored.read(), dtype).ravel())
        tied = converted.setdefault(stored.elements, fresh)
        return dataclasses.replace(stored, storage=tied.storage, strides=tied.strides, offset=0)

    def refuse(_: Any) -> None:
        raise ValueError("convert: the file has quantized tensors, whose scales keep their dtype. Leave the dtype out.")

    return trees.rebuilt(root, replace, refuse)
