"""Compiled kernels and tuning results on disk.

An entry is one file, named by a hash of everything that its content depends on. It holds a format tag, a SHA-256
of its name and payload, and the payload. The cache only saves time: an entry that is missing, damaged, of another
format or open to other users is made again, and one that cannot be written is dropped.
"""

import contextlib
import hashlib
import logging
import os
import re
import stat
import tempfile
from pathlib import Path
from typing import NamedTuple

from brazier._core import settings
from brazier._core.sizes import round_up

LIMIT_BYTES = 1 << 30

_LOG = logging.getLogger("brazier.cache")
_TAG = b"brazier-cache-2\n"
# Only these are ever deleted, wherever the folder's name leads. A killed writer leaves a partial file.
_OUR_FILES = re.compile(r"[0-9a-f]{40}|tmp\w+\.partial")
_DISK_BLOCK_BYTES = 4096
# The limit is checked about so many times in the writing of that many bytes, since a check lists the whole folder.
_CHECKS_PER_LIMIT = 256
# A link could lead to any file, and opening a pipe would wait for a writer.
_PLAIN_FILE = getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)


class Entry(NamedTuple):
    last_used: float
    #: In whole blocks, as the disk holds it.
    nbytes: int
    path: str


def key(*parts: str) -> str:
    """The name of the entry that depends on `parts`."""
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:40]


def folder() -> Path:
    """Where the entries are, or will be."""
    return settings.cache_dir() / "kernels"


def _require_private(status: os.stat_result) -> None:
    if not hasattr(os, "geteuid"):  # Windows has access lists, and those of a user's own folders are private.
        return
    if status.st_uid != os.geteuid():
        raise PermissionError("it belongs to another user")
    if status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        raise PermissionError("other users can write to it")


def private_folder() -> Path:
    """The folder, made if it is missing. Raises an OSError unless it is safe to run code from it."""
    path = folder()
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    _require_private(path.stat())
    return path


def _header(name: str, payload: bytes) -> bytes:
    return _TAG + hashlib.sha256(name.encode() + payload).digest()


def read(name: str) -> bytes | None:
    """An entry's payload, if it is whole and no other user could have written it."""
    try:
        with open(private_folder() / name, "rb", opener=lambda path, flags: os.open(path, flags | _PLAIN_FILE)) as file:
            # The open file is what counts: whoever can write to a folder above this one can swap it for their own.
            _require_private(status := os.fstat(file.fileno()))
            data = file.read() if stat.S_ISREG(status.st_mode) and status.st_size <= LIMIT_BYTES else b""
    except OSError as error:
        _LOG.debug("missing %s: %s", name, error)
        return None
    payload = data[len(_TAG) + 32 :]
    is_whole = data.startswith(_header(name, payload))
    _LOG.debug("%s %s", "found" if is_whole else "damaged", name)
    return payload if is_whole else None


def write(name: str, payload: bytes) -> None:
    """Stores an entry. Other processes see all of it or none."""
    data = _header(name, payload) + payload
    try:
        place = private_folder()
        # A name is as good as a random draw, so short-lived processes share the checks without keeping a count.
        if int(name[:8], 16) / 16**8 < _CHECKS_PER_LIMIT * round_up(len(data), _DISK_BLOCK_BYTES) / LIMIT_BYTES:
            trim(LIMIT_BYTES - len(data))
        handle, partial = tempfile.mkstemp(dir=place, suffix=".partial")
        try:
            with os.fdopen(handle, "wb") as file:
                file.write(data)
            os.replace(partial, place / name)
        finally:
            Path(partial).unlink(missing_ok=True)
    except OSError as error:
        _LOG.info("an entry is not kept in %s: %s", folder(), error)


def entries() -> list[Entry]:
    """What the cache holds, the most recently used first. Most file systems note a read about once a day."""
    found = []
    with os.scandir(private_folder()) as files:
        for file in files:
            if _OUR_FILES.fullmatch(file.name) and not file.is_dir(follow_symlinks=False):
                with contextlib.suppress(FileNotFoundError):  # Another process has renamed or deleted it.
                    status = file.stat(follow_symlinks=False)
                    nbytes = round_up(status.st_size or 1, _DISK_BLOCK_BYTES)
                    found.append(Entry(max(status.st_atime, status.st_mtime), nbytes, file.path))
    return sorted(found, reverse=True)


def trim(nbytes: int) -> None:
    """Deletes the entries that have gone unused for longest, until the rest take at most `nbytes`."""
    for entry in entries():
        nbytes -= entry.nbytes
        if nbytes < 0:
            Path(entry.path).unlink(missing_ok=True)
