"""Hugging Face's checkpoints: a folder with one file of weights, or with several and a JSON index of them."""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from pathlib import Path, PureWindowsPath

from brazier._store.errors import CheckpointError, check_header_size, damaged, prefixed
from brazier._store.mapping import MappedFile
from brazier._store.stored import Contents

#: In order of preference. The patterns serve libraries that name the weights otherwise, such as diffusers.
_WEIGHTS = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
    "*.safetensors.index.json",
    "*.safetensors",
)


def find_weights(folder: Path) -> Path:
    for pattern in _WEIGHTS:
        found = sorted(path for path in folder.glob(pattern) if path.is_file())
        if any(path.match("*-[0-9]*-of-[0-9]*.safetensors") for path in found):
            raise CheckpointError("it is a folder with shards but no index of them. Download the rest.")
        if len(found) > 1:
            raise CheckpointError(f"it is a folder with {', '.join(path.name for path in found)}. Name one of them.")
        if found:
            return found[0]
    raise CheckpointError(f"it is a folder with none of {', '.join(_WEIGHTS)}. Name the file.")


def is_index(file: MappedFile) -> bool:
    # A safetensors file may begin with a brace too, as part of a length, which has zero bytes.
    start = file.memory[:64]
    return start.lstrip().startswith(b"{") and b"\0" not in start


def read(index: MappedFile, read_shard: Callable[[Path], Contents]) -> Contents:
    shard_of = _weight_map(index)
    shards: dict[str, Contents] = {}
    for shard in dict.fromkeys(shard_of.values()):
        relative = PureWindowsPath(shard)  # It knows both separators.
        if relative.anchor or ".." in relative.parts:
            raise damaged(f"its shard {shard!r} lies outside its folder")
        if not os.path.isfile(path := index.path.parent / shard):
            raise CheckpointError(f'its shard "{shard}" is missing. Download it into the same folder.')
        with prefixed(f'in the shard "{shard}"'):
            shards[shard] = read_shard(path)
    for name, shard in shard_of.items():
        if not isinstance(shards[shard].root, dict) or name not in shards[shard].root:
            raise damaged(f'its shard "{shard}" lacks the tensor {name!r}')
    kinds = " and ".join(sorted({contents.format for contents in shards.values()}))
    metadata = {key: text for contents in shards.values() for key, text in contents.metadata.items()}
    return Contents(f"sharded {kinds}", {name: shards[shard].root[name] for name, shard in shard_of.items()}, metadata)


def _weight_map(index: MappedFile) -> dict[str, str]:
    check_header_size(index.size)
    try:
        document = json.loads(index.memory[:])
    except (ValueError, RecursionError) as error:
        raise damaged(f"it is truncated or is not valid JSON ({error})") from None
    match document:
        case {"weight_map": dict(shard_of)} if shard_of and all(isinstance(each, str) for each in shard_of.values()):
            return shard_of
    raise CheckpointError('it is JSON, but not an index of shards with a "weight_map". Name the file of weights.')
