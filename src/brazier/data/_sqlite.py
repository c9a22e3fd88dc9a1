"""Data sets in an SQLite file, for those too large for memory.

The writer's file has the table `splits(id, name)`, and for each split `items_<id>(id, item)` with ids from 0. A split's
name is thus only ever a value, never a part of a statement.
"""

from __future__ import annotations

import contextlib
import os
import sqlite3
import threading
import uuid
import weakref
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

import numpy as np

from brazier.data._files import PathLike, as_path
from brazier.data._indexing import BatchedDataset
from brazier.data._packing import pack, unpack
from brazier.data._rows import Row

_APPLICATION_ID = int.from_bytes(b"BRZD")
_FORMAT_VERSION = 1


class SqliteDataset(BatchedDataset[Any]):
    """One split of a file from `SqliteDatasetWriter`. In any other SQLite file, a split is a table of dict rows."""

    def __init__(self, path: PathLike, split: str = "train") -> None:
        self.path, self.split = as_path(path), split
        self.path.open("rb").close()  # SQLite would not say why it cannot open a file.
        with self._connected() as database:
            self._is_packed = database.execute("PRAGMA application_id").fetchone()[0] == _APPLICATION_ID
            tables = self._tables(database)
            if split not in tables:
                raise ValueError(f"SqliteDataset: {self.path} has no split {split!r}. It has {list(tables)}.")
            self.splits, self._table = list(tables), '"' + tables[split].replace('"', '""') + '"'
            self._ids: Sequence[int] | np.ndarray[Any, Any]
            if self._is_packed:
                (last,) = database.execute(f"SELECT max(id) FROM {self._table}").fetchone()
                self._ids = range(0 if last is None else last + 1)
            else:  # Deleted rows leave gaps.
                found = database.execute(f"SELECT _rowid_ FROM {self._table} ORDER BY _rowid_")
                self._ids = np.fromiter((row[0] for row in found), np.int64)

    def _tables(self, database: sqlite3.Connection) -> dict[str, str]:
        if not self._is_packed:
            return {name: name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
        (version,) = database.execute("PRAGMA user_version").fetchone()
        if version > _FORMAT_VERSION:
            raise ValueError(
                f"SqliteDataset: {self.path} has format version {version}, but this Brazier reads only up to "
                f"{_FORMAT_VERSION}. Upgrade Brazier."
            )
        return dict(database.execute("SELECT name, 'items_' || id FROM splits ORDER BY id").fetchall())

    @contextlib.contextmanager
    def _connected(self) -> Iterator[sqlite3.Connection]:
        """A connection for one batch, since none may cross into another thread or a forked worker."""
        name = quote(os.fsencode(self.path), safe="")  # SQLite refuses the host that `as_uri` gives a Windows share.
        try:
            with contextlib.closing(sqlite3.connect(f"file:{name}?mode=ro", uri=True)) as database:
                yield database
        except sqlite3.Error as error:
            raise OSError(f"SqliteDataset: cannot read the split {self.split!r} of {self.path}: {error}.") from error

    def _read(self, positions: list[int]) -> list[Any]:
        with self._connected() as database:
            database.execute("BEGIN")  # The file is then locked once, not for every row.
            return [self._item(database, number) for number in positions]

    def _item(self, database: sqlite3.Connection, number: int) -> Any:
        cursor = database.execute(f"SELECT * FROM {self._table} WHERE _rowid_ = ?", [int(self._ids[number])])
        if (row := cursor.fetchone()) is None:
            raise sqlite3.DataError(f"item {number} is gone, so the file has changed since it was opened")
        if not self._is_packed:
            return Row(zip((column[0] for column in cursor.description), row, strict=True))
        try:
            return unpack(row[1])
        except ValueError as error:
            raise sqlite3.DataError(f"item {number} is damaged ({error})") from error

    def __len__(self) -> int:
        return len(self._ids)


def _discard(database: sqlite3.Connection, partial: Path, owner: int) -> None:
    if os.getpid() == owner:  # A forked child has a copy of the writer, but the file is not its to remove.
        database.close()
        partial.unlink(missing_ok=True)


class SqliteDatasetWriter:
    """Writes items for `SqliteDataset`, from any number of threads. The file appears only on `close`.

    A `with` block closes the writer at its end, or leaves no file if it ends in an exception.
    """

    def __init__(self, path: PathLike, overwrite: bool = False) -> None:
        self.path, self.overwrite = as_path(path), overwrite
        self._refuse_existing()
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self._partial = self.path.with_name(f".{self.path.name}.{uuid.uuid4().hex}.partial")
        self._partial.touch()  # SQLite would not say why it cannot make a file.
        self._database = sqlite3.connect(self._partial, check_same_thread=False)
        self._owner, self._lock = os.getpid(), threading.Lock()
        self._discard = weakref.finalize(self, _discard, self._database, self._partial, self._owner)
        #: Each split's id and its number of items.
        self._splits: dict[str, tuple[int, int]] = {}
        self._is_complete = False
        with self._writing():
            # A failed run's file is thrown away whole, so there is nothing for a journal to restore.
            self._database.executescript(
                f"PRAGMA journal_mode = OFF; PRAGMA application_id = {_APPLICATION_ID}; "
                f"PRAGMA user_version = {_FORMAT_VERSION}; CREATE TABLE splits (id INTEGER PRIMARY KEY, name TEXT)"
            )

    def _refuse_existing(self) -> None:
        if self.path.exists() and not self.overwrite:
            raise FileExistsError(f"SqliteDatasetWriter: {self.path} exists. Pass `overwrite=True` to replace it.")

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        if os.getpid() != self._owner:
            raise RuntimeError(f"SqliteDatasetWriter: only the process that opened {self.path} can write to it.")
        with self._lock:
            if not self._discard.alive:
                raise ValueError(f"SqliteDatasetWriter: the writer of {self.path} is closed.")
            try:
                yield
            except sqlite3.Error as error:
                self._discard()
                raise OSError(f"SqliteDatasetWriter: cannot write {self.path}: {error}.") from error

    def write(self, split: str, item: Any) -> int:
        """Appends an item to a split, and returns its index there."""
        if not isinstance(split, str):
            raise TypeError(f"SqliteDatasetWriter: the split's name comes first, not a {type(split).__name__}.")
        content = pack(item)
        with self._writing():
            table, index = self._splits.get(split, (len(self._splits), 0))
            if not index:
                self._database.execute("INSERT INTO splits VALUES (?, ?)", [table, split])
                self._database.execute(f"CREATE TABLE items_{table} (id INTEGER PRIMARY KEY, item BLOB NOT NULL)")
            self._database.execute(f"INSERT INTO items_{table} VALUES (?, ?)", [index, content])
            self._splits[split] = table, index + 1
        return index

    def close(self) -> None:
        """Completes the file, and gives it its name."""
        if self._is_complete:
            return
        with self._writing():
            self._refuse_existing()
            self._database.commit()
            self._database.close()
            self._partial.replace(self.path)
            self._discard.detach()
            self._is_complete = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        try:
            if kind is None:
                self.close()
        finally:
            with self._lock:
                self._discard()
