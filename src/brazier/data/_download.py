"""Fetches and unpacks files. What an interrupted run leaves behind is never taken for a finished file."""

from __future__ import annotations

import shutil
import tarfile
import tempfile
import zipfile
import zlib
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit

from brazier._core.extras import from_extra
from brazier._core.settings import cache_dir
from brazier.data._files import PathLike, as_path


def fetch(
    extra: str, url: str, folder: Path, filename: str | None, checksum: str | None, progress: bool = True
) -> Path:
    """`download`, for a data set whose libraries come with `extra`."""
    pooch = from_extra(extra, "pooch")
    try:
        return Path(pooch.retrieve(url, checksum, filename, folder, progressbar=progress))
    except (OSError, ValueError) as error:
        raise OSError(f"Cannot download {url} into {folder}: {error}") from error


def _untar(archive: Path, folder: Path) -> None:
    """Only files and folders are made, so no link can lead outside. `tarfile` has no such filter before 3.11.4."""
    folder = folder.resolve()
    with tarfile.open(archive) as tar:
        for member in tar:
            path = (folder / member.name).resolve()
            if not path.is_relative_to(folder):
                raise tarfile.TarError(f"{member.name!r} would lie outside the folder")
            if not (member.isdir() or member.isfile()):
                raise tarfile.TarError(f"{member.name!r} is a link or a device, and not a file")
            (path if member.isdir() else path.parent).mkdir(parents=True, exist_ok=True)
            if source := tar.extractfile(member):
                with path.open("wb") as target:
                    shutil.copyfileobj(source, target)


def unpack(archive: Path, target: Path, member: str = "") -> Path:
    """Makes the folder `target` from a tar or zip file, or from the folder `member` in it, unless it is there."""
    if target.is_dir():
        return target
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".unpacking-") as scratch:
        content = Path(scratch, "content")
        try:
            if tarfile.is_tarfile(archive):
                _untar(archive, content)
            else:
                with zipfile.ZipFile(archive) as zipped:
                    zipped.extractall(content)  # It drops roots and ".." from names, and makes no links.
            (content / member).rename(target)
        except (OSError, EOFError, tarfile.TarError, zipfile.BadZipFile, zlib.error) as error:
            if not target.is_dir():  # If it is, another process finished first.
                raise OSError(f"Cannot unpack {archive} as a tar or zip file: {error}") from error
    return target


def download(
    url: str,
    folder: PathLike | None = None,
    *,
    checksum: str | None = None,
    filename: str | None = None,
    extract: bool = False,
    progress: bool = True,
) -> Path:
    """The path of a local copy of `url`, which is fetched unless it is already there and has the `checksum`.

    `checksum` is a SHA-256 in hexadecimal, or names its algorithm, as in "md5:1a2b...". Without a `folder` the file
    goes into Brazier's cache. With `extract`, the result is a folder with the contents of a tar or zip file.
    """
    if filename is None and folder is not None:  # In the shared cache, pooch makes a name that is the URL's alone.
        filename = PurePosixPath(urlsplit(url).path).name or None
    place = cache_dir() / "datasets" if folder is None else as_path(folder)
    path = fetch("data", url, place, filename, checksum, progress)
    if not extract:
        return path
    # The hash in the name keeps the contents of an earlier archive from passing for this one's.
    digest = (checksum or from_extra("data", "pooch").file_hash(path)).rpartition(":")[2].lower()
    return unpack(path, path.with_name(f"{path.name}-{digest[:8]}"))
