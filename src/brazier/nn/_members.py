"""A module's members of one kind, as a mapping that can be written to."""

from __future__ import annotations

from collections.abc import Iterator, MutableMapping
from typing import Any


class Members(MutableMapping[str, Any]):
    """Each member is held twice: in the table of its kind, and as a plain attribute, which is the fastest to read.

    Writes through this view keep the two alike. A module does not store its views, as that would form a cycle.
    """

    def __init__(self, table: dict[str, Any], attributes: dict[str, Any]) -> None:
        self._table = table
        self._attributes = attributes

    def __getitem__(self, name: str) -> Any:
        return self._table[name]

    def __setitem__(self, name: str, member: Any) -> None:
        self._table[name] = self._attributes[name] = member

    def __delitem__(self, name: str) -> None:
        del self._table[name], self._attributes[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._table)

    def __len__(self) -> int:
        return len(self._table)

    def __repr__(self) -> str:
        return repr(self._table)

    def copy(self) -> dict[str, Any]:
        return dict(self._table)
