"""Turns a path or a binary file object into a path to read, or a path to write that takes effect all at once."""

from __future__ import annotations

import errno
import io
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import IO, TypeAlias

from brazier._store.errors import prefixed

FileLike: TypeAlias = str | os.PathLike[str] | IO[bytes]


def describe(file: FileLike) -> str:
    """What to call the file in an error."""
    name = file if isinstance(file, str | os.PathLike) else getattr(file, "name", None)
    return f'"{os.fspath(name)}"' if isinstance(name, str | os.PathLike) else "the file object"


def blaming(op: str, file: FileLike) -> AbstractContextManager[None]:
    """Puts the file's name in each `CheckpointError`."""
    return prefixed(f"{op}: cannot read {describe(file)}")


@contextmanager
def reading(file: FileLike) -> Iterator[Path]:
    """A path with the file's contents. A file object is copied to disk, so that it is never all in memory."""
    if not isinstance(file, str | os.PathLike):
        _require_binary("load", file, "read", "rb")
        with _scratch() as path:
            with path.open("wb") as copy:
                shutil.copyfileobj(file, copy)
            yield path
    elif Path(file).is_fifo():
        with open(file, "rb") as stream, reading(stream) as path:
            yield path
    else:
        yield Path(file)


@contextmanager
def writing(file: FileLike) -> Iterator[Path]:
    """A path to write to. Its contents reach `file` only if the block succeeds."""
    if not isinstance(file, str | os.PathLike):
        _require_binary("save", file, "write", "wb")
        with _scratch() as path:
            yield path
            with path.open("rb") as finished:
                shutil.copyfileobj(finished, file)
    elif os.path.exists(file) and not os.path.isfile(file):  # A pipe or a device must be written to, not replaced.
        with open(file, "wb") as stream, writing(stream) as path:
            yield path
    else:
        with _replacing(Path(os.path.realpath(file))) as path:
            yield path


@contextmanager
def _replacing(target: Path) -> Iterator[Path]:
    if not target.parent.is_dir():
        raise FileNotFoundError(errno.ENOENT, "save: the folder does not exist. Create it first", str(target.parent))
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, "save: the file is read-only", str(target))
    # A rename is atomic only within one file system.
    with _scratch(target.parent) as path:
        # The safetensors library makes its files private. An empty one shows the mode that the umask asks for.
        path.touch()
        mode = (target if target.exists() else path).stat().st_mode
        yield path
        with path.open("r+b") as finished:
            os.fsync(finished.fileno())
        path.chmod(mode)
        path.replace(target)


@contextmanager
def _scratch(parent: Path | None = None) -> Iterator[Path]:
    # Windows cannot delete a file that is still mapped.
    with tempfile.TemporaryDirectory(prefix=".brazier-", dir=parent, ignore_cleanup_errors=True) as folder:
        yield Path(folder, "checkpoint")


def _require_binary(op: str, file: object, method: str, mode: str) -> None:
    if isinstance(file, io.TextIOBase) or not hasattr(file, method):
        raise TypeError(f'{op}: expected a path or a file opened with "{mode}", not {type(file).__name__}.')
