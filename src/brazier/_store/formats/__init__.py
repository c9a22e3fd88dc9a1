"""The kinds of file. Each module's `read` takes a mapped file, checks it, and hands on its `Contents`.

A file's first bytes say which kind it is. Its name is never asked.
"""

from __future__ import annotations

import os
import re
from pathlib import Path

from brazier._lookalikes import START_BYTES, lookalike
from brazier._store import files
from brazier._store.errors import CheckpointError, prefixed
from brazier._store.files import FileLike
from brazier._store.formats import burnpack, safetensors, shards
from brazier._store.mapping import MappedFile
from brazier._store.stored import Contents

#: Protobuf's tag and value for `ir_version`, and the tag of any field that may follow it.
_ONNX = re.compile(rb"\x08[\x01-\x3f][\x12\x1a\x22\x28\x32\x3a\x42]")


def read(source: FileLike) -> Contents:
    """What a file or a Hugging Face folder holds. No tensor's elements are read."""
    if isinstance(source, str | os.PathLike) and os.path.isdir(source):
        path = shards.find_weights(Path(source))
        with prefixed(f'in "{path.name}"'):
            return read(path)
    with files.reading(source) as path:
        file = _mapped(path)
        if not shards.is_index(file):
            return _read_weights(file)
        if not isinstance(source, str | os.PathLike):
            raise CheckpointError("it is JSON. If it is an index of shards, pass its path, so that they can be found.")
        return shards.read(file, lambda shard: _read_weights(_mapped(shard)))


def _mapped(path: Path) -> MappedFile:
    if path.stat().st_size == 0:
        raise CheckpointError("it is empty. Save or download it again.")
    return MappedFile(path)


def _read_weights(file: MappedFile) -> Contents:
    start = file.memory[:START_BYTES]
    if start.startswith(burnpack.MAGIC):
        return burnpack.read(file)
    if start[8:9] == b"{":  # It comes before the others, whose marks its header's length may happen to spell.
        return safetensors.read(file)

    from brazier._store.formats import pytorch  # The modules for archives would slow `import brazier`.

    if start.startswith(b"PK\x03\x04"):
        return pytorch.read_zip(file)
    if start.startswith((b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")):
        return pytorch.read_legacy(file)
    if start[257:262] == b"ustar":
        return pytorch.read_tar(file)
    if cause := lookalike(start):
        raise CheckpointError(cause)
    if _ONNX.match(start):
        raise CheckpointError("it is an ONNX model. Load it with `brazier.onnx.load`.")
    raise CheckpointError(
        f"it is not a safetensors, PyTorch or Burnpack file, or is truncated: it begins {start[:16]!r}. Check the path."
    )
