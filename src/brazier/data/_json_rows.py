"""Reads a JSON Lines file into columns."""

from __future__ import annotations

import json
import math
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

from brazier.data._cells import Column, Spelling
from brazier.data._rows import folded


def json_objects(path: object, lines: list[str]) -> dict[int, dict[str, Any]]:
    """The object on each line, by the line's number."""
    objects: dict[int, dict[str, Any]] = {}
    for line, text in enumerate(lines, 1):
        if not (text := text.lstrip("\ufeff").strip()):  # Joining files leaves their byte order marks inside.
            continue
        try:
            row = json.loads(text)
        except json.JSONDecodeError as error:
            row, problem = None, f"is not JSON ({error.msg}, column {error.colno})"
        else:
            problem = "is not a JSON object"
        if not isinstance(row, dict):
            is_title = not objects and text[0] not in "[{"
            fix = "Each line must hold one whole {...}, with decimal points, and no array around the lines."
            fix = f"If it is a title, pass `skip_rows={line}`." if is_title else fix
            raise ValueError(f"{path}, line {line}: {text[:60]!r} {problem}. {fix}")
        objects[line] = row
    return objects


def json_values(rows: Collection[dict[str, Any]]) -> dict[str, list[Any]]:
    """The values of each key. Keys that differ only in letter case are one column, unless some row has both."""
    layouts = dict.fromkeys(tuple(row) for row in rows)
    distinct = {key for keys in layouts for key, count in Counter(map(folded, keys)).items() if count > 1}
    first: dict[str, str] = {}
    names = {
        key: key if folded(key) in distinct else first.setdefault(folded(key), key) for keys in layouts for key in keys
    }
    columns: dict[str, list[Any]] = {name: [None] * len(rows) for name in names.values()}
    for number, row in enumerate(rows):
        for key, value in row.items():
            columns[names[key]][number] = value
    return columns


def json_column(
    path: object, name: str, values: list[Any], lines: Sequence[int], kind: type | None, spelling: Spelling
) -> Column | list[Any]:
    """The finished values where JSON's own types settle the column, and else its cells as text."""
    found = {type(value) for value in values if value is not None}
    if kind is None and (found & {list, dict} or (len(found) == 1 and None not in values and str not in found)):
        return values
    if kind is None and found <= {int, float, bool}:
        return [math.nan if value is None else float(value) for value in values]
    cells = ["" if value is None else value if isinstance(value, str) else json.dumps(value) for value in values]
    if kind is not str and str not in found:
        spelling = Spelling(".", spelling.day_first, spelling.missing)
    column = Column(path, name, cells, lines, kind, spelling)
    # JSON has no decimal comma, so such numbers come quoted. Other quoted numbers, such as "007", are meant as text.
    if kind is None and found == {str} and not (column.marks and any("," in cell for cell in cells)):
        return column.dates_or_text()
    return column
