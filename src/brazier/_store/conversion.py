"""Copies a checkpoint into another format, without making tensors."""

from __future__ import annotations

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from brazier._core.dtypes import DType
from brazier._ops.op import Array
from brazier._store import files, formats, trees
from brazier._store.formats import burnpack, safetensors
from brazier._store.stored import Stored, cast
from brazier._store.structure import is_paired


def convert(source: Path, target: Path, key: str | None = None, dtype: DType | None = None) -> dict[str, int]:
    """The target's suffix names its format. `key` picks one part, and `dtype` is for the floating-point tensors.

    A value that is too large for `dtype` is an error. Returns how many became zero, for each tensor that has any.
    """
    if target.suffix not in (".safetensors", burnpack.SUFFIX):
        raise ValueError(f'convert: the name "{target}" must end in .safetensors or {burnpack.SUFFIX}.')
    # The source may be the target, and Windows cannot replace a file that is mapped. So it is let go of first.
    with files.writing(target) as scratch:
        return _copy(source, scratch, target.suffix, key, dtype)


def _copy(source: Path, target: Path, suffix: str, key: str | None, dtype: DType | None) -> dict[str, int]:
    vanished: dict[str, int] = {}
    with files.blaming("convert", source):
        contents = formats.read(source)
        root = trees.part(contents.root, key)
        if dtype is not None:
            root = _with_floats_as(root, dtype, vanished)
        flat = trees.flattened(root)
        tensors = {name: leaf for name, leaf in flat.items() if isinstance(leaf, Stored)}
        if suffix == burnpack.SUFFIX:
            scalars = {name: leaf for name, leaf in flat.items() if name not in tensors}
            burnpack.write(target, tensors, contents.metadata, scalars)
        elif isinstance(root, dict) and root == tensors and not any(map(_needs_structure, tensors.values())):
            safetensors.write(target, tensors, contents.metadata)  # Every reader then finds every name, tied or not.
        else:
            safetensors.write_nested(target, root, contents.metadata)
    return vanished


def _needs_structure(stored: Stored) -> bool:
    return stored.numpy or is_paired(stored)


def _with_floats_as(root: Any, dtype: DType, vanished: dict[str, int]) -> Any:
    converted: dict[object, Stored] = {}
    names: dict[object, str] = {}
    for place, leaf in trees.leaves(root):
        if isinstance(leaf, Stored):
            names.setdefault(leaf.elements, trees.dotted(place))

    def narrowed(stored: Stored) -> Array:
        before, name = stored.read(), names.get(stored.elements, "a key")
        after = cast(before, dtype)
        if (lost := before[np.isinf(after) & np.isfinite(before)]).size:
            raise ValueError(
                f"convert: {name!r} holds {float(lost[0]):g}, which is too large for {dtype.name}, so nothing was "
                "written. Use a wider dtype, or convert only the model with its key."
            )
        if count := np.count_nonzero((after == 0) & (before != 0)):
            vanished[name] = int(count)
        return after.ravel()

    def replace(stored: Stored) -> Stored:
        if stored.numpy or not stored.dtype.is_floating_point:
            return stored
        fresh = Stored.dense(stored.shape, dtype, lambda: narrowed(stored))
        tied = converted.setdefault(stored.elements, fresh)
        return dataclasses.replace(stored, storage=tied.storage, strides=tied.strides, offset=0)

    def refuse(_: Any) -> None:
        raise ValueError("convert: the file has quantized tensors, whose scales keep their dtype. Leave the dtype out.")

    return trees.rebuilt(root, replace, refuse)
