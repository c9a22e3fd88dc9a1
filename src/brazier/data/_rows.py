"""The row of a table, and how a column is found by its name."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any


def folded(name: Any) -> Any:
    return name.strip().casefold() if isinstance(name, str) else name


def find_column(name: Any, names: Collection[Any], where: object) -> Any:
    """The one of `names` that is `name`, if need be in another letter case."""
    if name in names:
        return name
    matches = [each for each in names if folded(each) == folded(name)]
    if len(matches) != 1:
        raise KeyError(f"{where} has no column {name!r}. Its columns are {list(names)}.")
    return matches[0]


class Row(dict[str, Any]):
    """A dict in which `row["price"]` also finds "Price", so that a program survives a header being retyped."""

    __slots__ = ()

    def __missing__(self, name: str) -> Any:
        return self[find_column(name, self, "The table")]
