"""Compiled kernels and tuning results on disk.

An entry is one file, named by a hash of everything that its content depends on. It holds a format tag, a SHA-256
of the payload, and the payload. The cache only saves time: an entry that is missing, damaged or of another format
is made again, and one that cannot be written is dropped.
"""

import contextlib
import functools
import hashlib
import logging
import os
import tempfile
from pathlib import Path

from brazier._core import settings

_LOG = logging.getLogger("brazier.cache")
_TAG = b"brazier-cache-1\n"
_LIMIT_BYTES = 1 << 30


def key(*parts: str) -> str:
    """The name of the entry that depends on `parts`."""
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:40]


@functools.cache
def _folder() -> Path | None:
    """The cache's folder, if it is safe to run code from it."""
    folder = settings.cache_dir() / "kernels"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.stat()
    except OSError as error:
        _LOG.info("%s is not used: %s", folder, error)
        return None
    others_can_write = hasattr(os, "getuid") and (status.st_uid != os.getuid() or status.st_mode & 0o022)
    if others_can_write:
        _LOG.info("%s is not used, as others can write to it", folder)
    return None if others_can_write else folder


def read(name: str) -> bytes | None:
    """An entry's payload, if it is whole."""
    folder = _folder()
    try:
        data = (folder / name).read_bytes() if folder else b""
    except OSError:
        data = b""
    payload = data[len(_TAG) + 32 :]
    is_whole = data.startswith(_TAG + hashlib.sha256(payload).digest())
    _LOG.debug("%s %s", "found" if is_whole else "damaged" if data else "missing", name)
    return payload if is_whole else None


def write(name: str, payload: bytes) -> None:
    """Stores an entry. Other processes see all of it or none."""
    if (folder := _folder()) is None:
        return
    with contextlib.suppress(OSError):
        if name.startswith("00"):  # One write in 256 pays for a look at the whole folder.
            _trim(folder)
        handle, partial = tempfile.mkstemp(dir=folder, suffix=".partial")
        try:
            with os.fdopen(handle, "wb") as file:
                file.write(_TAG + hashlib.sha256(payload).digest() + payload)
            os.replace(partial, folder / name)
        finally:
            Path(partial).unlink(missing_ok=True)


def _trim(folder: Path) -> None:
    entries = sorted(((path.stat(), path) for path in folder.iterdir()), key=lambda entry: -entry[0].st_mtime)
    total = 0
    for status, path in entries:
        total += status.st_size
        if total > _LIMIT_BYTES:
            path.unlink(missing_ok=True)
