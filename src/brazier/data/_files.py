"""Finds a data set's files, and reads those that hold text."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from pathlib import Path

from brazier._core.extras import from_extra

PathLike = str | os.PathLike[str]

# A short file has too few letters to tell one 8-bit code page from another, so only the commonest is a candidate.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")


def as_path(path: PathLike) -> Path:
    """An absolute path, which stays right if the program changes its directory."""
    return Path(path).expanduser().absolute()


def read_text(path: PathLike, encoding: str | None) -> str:
    content = as_path(path).read_bytes()
    if encoding is None:
        chardet = from_extra("data", "chardet")
        encoding = chardet.detect(content, max_bytes=len(content) + 1, include_encodings=_ENCODINGS)["encoding"]
    if encoding is None:
        raise ValueError(
            f"{path} is not text in UTF-8, UTF-16 or Windows-1252. If it is a workbook or an archive, export or "
            "unpack it. If it is text, pass `encoding=`."
        )
    try:
        return content.decode(encoding).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not {encoding} text at byte {error.start}. Pass its `encoding=`.") from None


def _is_stray(name: str) -> bool:
    """Whether an operating system or a tool left this among the user's files."""
    return name.startswith(".") or name in ("__MACOSX", "__pycache__", "@eaDir")


def _raise(error: OSError) -> None:
    raise error


def _refuse_loop(folder: Path) -> None:
    """`os.walk` would list the same files again and again, until the system gave up following links."""
    if folder.is_symlink() and any(above.resolve().is_relative_to(folder.resolve()) for above in folder.parents):
        raise OSError(f"{folder} is a link to a folder that contains it. Remove the link.")


def files_under(folder: Path, accepts: Callable[[str], bool]) -> Iterator[str]:
    """The accepted files at any depth, in an order that is the same on every file system."""
    found = {}
    for parent, folders, names in os.walk(folder, onerror=_raise, followlinks=True):
        folders[:] = [name for name in folders if not _is_stray(name)]
        for name in folders:
            _refuse_loop(Path(parent, name))
        found[parent] = sorted(name for name in names if not _is_stray(name))
    return filter(accepts, (os.path.join(parent, name) for parent in sorted(found) for name in found[parent]))


def has_extension(extensions: tuple[str, ...]) -> Callable[[str], bool]:
    lowered = tuple(extension.lower() for extension in extensions)
    return lambda path: path.lower().endswith(lowered)


def files_by_class(
    root: Path, accepts: Callable[[str], bool], wanted: str, allow_empty: bool
) -> tuple[list[str], list[tuple[str, int]]]:
    """The names of the folders in `root`, and each file with its folder's number. `wanted` describes the files."""
    classes = sorted(entry.name for entry in root.iterdir() if entry.is_dir() and not _is_stray(entry.name))
    if not classes:
        raise FileNotFoundError(f"{root} has no folders. Put the files of each class in a folder named after it.")
    samples: list[tuple[str, int]] = []
    for label, name in enumerate(classes):
        paths = list(files_under(root / name, accepts))
        if not paths and not allow_empty:
            raise FileNotFoundError(f"{root / name} has no {wanted}. Remove the folder, or pass `allow_empty=True`.")
        samples += [(path, label) for path in paths]
    return classes, samples


def require_downloaded(owner: object, path: Path) -> Path:
    if not path.exists():
        raise FileNotFoundError(f"{type(owner).__name__}: {path} is missing. Pass `download=True` to fetch it.")
    return path
