"""Items held in a list, and the tables that are read into one."""

from __future__ import annotations

import copy
import io
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from brazier._lookalikes import lookalike_at
from brazier.data._cells import MISSING, Column, Spelling, typed
from brazier.data._csv import (
    csv_cells,
    csv_records,
    refuse_data_as_header,
    without_footer,
    without_repeated_header,
    without_titles,
)
from brazier.data._files import PathLike, as_path, read_text
from brazier.data._indexing import position
from brazier.data._json_rows import json_column, json_objects, json_values
from brazier.data._rows import Row, find_column
from brazier.data.dataset import Dataset, T_co


def _choose(
    path: object, names: Collection[str], columns: Sequence[str] | None, types: Mapping[str, type] | None
) -> dict[str, tuple[str, type | None]]:
    """For each key of a row, its column's name in the file and the type that was asked for."""
    if isinstance(columns, str):
        raise TypeError(f"columns must be a list of names. Pass `columns=[{columns!r}]`.")
    kinds = {find_column(name, names, path): kind for name, kind in (types or {}).items()}
    for name, kind in kinds.items():
        if kind not in (str, int, float, bool):
            raise TypeError(f"The type of the column {name!r} must be str, int, float or bool, not {kind!r}.")
    found = {key: find_column(key, names, path) for key in (names if columns is None else columns)}
    return {key: (name, kinds.get(name)) for key, name in found.items()}


def _lines(path: PathLike, encoding: str | None, skip_rows: int) -> list[str]:
    """The lines, with those to skip left blank so that the rest keep their numbers."""
    if skip_rows < 0:
        raise ValueError(f"skip_rows cannot be negative, but is {skip_rows}.")
    if as_path(path).stat().st_size and (cause := lookalike_at(as_path(path))):
        raise ValueError(f"Cannot read {path} as a table: {cause}")
    text = read_text(path, encoding)
    lines = io.StringIO(text, newline="").readlines()  # `splitlines` would also break at characters inside values.
    lines[:skip_rows] = ["\n"] * len(lines[:skip_rows])
    if not any(map(str.strip, lines)):
        raise ValueError(f"{path} has no rows{f' after the {skip_rows} skipped' if skip_rows else ''}.")
    return lines


def _unchosen(
    path: object, cells: Mapping[str, list[str]], chosen: Mapping[str, Any], lines: list[int], spelling: Spelling
) -> list[Column]:
    taken = {name for name, _ in chosen.values()}
    return [Column(path, name, column, lines, None, spelling) for name, column in cells.items() if name not in taken]


def _rows(columns: dict[str, list[Any]]) -> list[Row]:
    return [Row(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]


class InMemoryDataset(Dataset[T_co]):
    """The items of any iterable, held in the list `items`."""

    def __init__(self, items: Iterable[T_co]) -> None:
        self.items = list(items)

    def __getitem__(self, index: int) -> T_co:
        item = self.items[position(self, index)]
        # A transform that pops or replaces a row's values must find them again in the next epoch.
        return copy.copy(item) if isinstance(item, dict) else item

    def __len__(self) -> int:
        return len(self.items)

    @classmethod
    def from_csv(
        cls: type[InMemoryDataset[Any]],
        path: PathLike,
        *,
        columns: Sequence[str] | None = None,
        types: Mapping[str, type] | None = None,
        names: Sequence[str] | None = None,
        skip_rows: int | None = None,
        skip_footer: int | None = None,
        delimiter: str | None = None,
        quote: str | None = '"',
        decimal: str | None = None,
        day_first: bool | None = None,
        missing: Collection[str] = MISSING,
        encoding: str | None = None,
    ) -> InMemoryDataset[dict[str, Any]]:
        """A dict for each row, in which a column is all int, float, bool or str. Dates become ISO 8601 text.

        What is left as None is found from the file, and where the file is ambiguous the error names the argument that
        settles it. `columns` picks columns, `types` sets their types, and `names` stands for a header that the file
        lacks. `skip_rows` counts the lines above the table, and `skip_footer` the rows below it. Among numbers, a cell
        in `missing` becomes NaN.
        """
        records, delimiter = csv_records(path, _lines(path, encoding, skip_rows or 0), delimiter, quote)
        spelling = Spelling(decimal, day_first, missing, doubts_points=delimiter == ";")
        if names is None:
            if skip_rows is None:
                records = without_titles(records)
                refuse_data_as_header(path, records[0])
            _, names = records.pop(0)
            records = without_repeated_header(names, records)
        records = without_footer(path, records, skip_footer)
        cells, lines = csv_cells(path, names, records), [line for line, _ in records]
        chosen = _choose(path, cells, columns, types).items()
        table = {key: Column(path, name, cells[name], lines, kind, spelling) for key, (name, kind) in chosen}
        return cls(_rows(typed(table, _unchosen(path, cells, dict(chosen), lines, spelling))))

    @classmethod
    def from_json_rows(
        cls: type[InMemoryDataset[Any]],
        path: PathLike,
        *,
        columns: Sequence[str] | None = None,
        types: Mapping[str, type] | None = None,
        skip_rows: int = 0,
        decimal: str | None = None,
        day_first: bool | None = None,
        missing: Collection[str] = MISSING,
        encoding: str | None = None,
    ) -> InMemoryDataset[dict[str, Any]]:
        """A dict for each line's JSON object. Every row gets every key. The arguments are those of `from_csv`."""
        spelling, objects = Spelling(decimal, day_first, missing), json_objects(path, _lines(path, encoding, skip_rows))
        values, lines = json_values(objects.values()), list(objects)
        chosen = _choose(path, values, columns, types).items()
        table = {key: json_column(path, name, values[name], lines, kind, spelling) for key, (name, kind) in chosen}
        texts = {name: [x for x in column if isinstance(x, str)] for name, column in values.items()}
        return cls(_rows(typed(table, _unchosen(path, texts, dict(chosen), lines, spelling))))
