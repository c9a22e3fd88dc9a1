"""Reads a CSV file into columns of text cells."""

from __future__ import annotations

import csv
import itertools
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from brazier._core.extras import from_extra
from brazier.data._cells import is_date, is_number

_DELIMITERS = [",", ";", "\t", "|"]
# Finding the delimiter parses the sample once for every candidate dialect.
_SAMPLE_LINES, _SAMPLE_CHARACTERS = 100, 50_000
_TOTAL = re.compile(r"(grand |sub-?)?(totals?|sum):?", re.IGNORECASE)

Record = tuple[int, list[str]]


def _refuse_spaced_columns(path: object, sample: str) -> None:
    """Spaces also lie inside texts and numbers, so they are never taken for the delimiter unasked."""
    rows = [line.split() for line in sample.splitlines()]
    if len(rows) < 2 or len(rows[0]) < 2 or any(len(row) != len(rows[0]) for row in rows):
        return
    if any(all(map(is_number, column)) for column in zip(*rows[1:], strict=True)):
        raise ValueError(
            f"{path}: spaces seem to separate the columns {rows[0][:8]}. If they do, pass `delimiter=' '`, and if "
            "it is one column, `delimiter=','`."
        )


def csv_records(path: object, lines: list[str], delimiter: str | None, quote: str | None) -> tuple[list[Record], str]:
    """The rows that are not blank, each with the number of its first line; and the delimiter."""
    for number, text in enumerate(lines, 1):
        if "\0" in text:
            raise ValueError(
                f"{path}, line {number}: there is a NUL character. If the file is text, remove it or pass the right "
                "`encoding=`. If it is a workbook or an archive, export or unpack it."
            )
    if delimiter is None:
        sample = "".join(itertools.islice(filter(str.strip, lines), _SAMPLE_LINES))[:_SAMPLE_CHARACTERS]
        dialect = from_extra("data", "clevercsv").Sniffer().sniff(sample, delimiters=_DELIMITERS)
        if dialect is None:
            raise ValueError(f"{path}: it is unclear what separates the columns. Pass `delimiter=`.")
        if not dialect.delimiter:
            _refuse_spaced_columns(path, sample)
        delimiter = dialect.delimiter or ","
    csv.field_size_limit(max(csv.field_size_limit(), 2**31 - 1))  # A cell may hold a whole document.
    quoting: Any = csv.QUOTE_MINIMAL if quote else csv.QUOTE_NONE
    reader = csv.reader(
        lines, delimiter=delimiter, quotechar=quote, quoting=quoting, skipinitialspace=True, strict=True
    )
    records, line = [], 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                records.append((line, cells))
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f"{path}, line {line}: a quotation mark is unclosed or out of place ({error}). Correct it, or pass "
            "`quote=None` if quotation marks are ordinary text in this file."
        ) from None
    if not records:
        raise ValueError(f"{path} has no rows.")
    return records, delimiter


def without_titles(records: list[Record]) -> list[Record]:
    """A title fills only the first cell of its row, above a table of several columns."""
    wide = [number for number, (_, cells) in enumerate(records) if any(map(str.strip, cells[1:]))]
    return records[wide[0] :] if wide and 2 * len(wide) >= len(records) - wide[0] else records


def without_repeated_header(header: Sequence[str], records: list[Record]) -> list[Record]:
    """Files that were joined end to end each bring their header. In a single column, such a row may be a value."""
    names = [name.strip() for name in header]
    if len(names) < 2 or any(map(is_number, names)):
        return records

    def repeats(cells: list[str]) -> bool:
        # A file's byte order mark stays in front of its header, where it also keeps the quotation marks from working.
        return cells[0].strip(' "\ufeff') == names[0] and [cell.strip() for cell in cells[1:]] == names[1:]

    return [record for record in records if not repeats(record[1])]


def without_footer(path: object, records: list[Record], count: int | None) -> list[Record]:
    """Without a `count`, a last row of numbers that is labelled as a total is refused, as it might also be data."""
    if count is not None:
        if type(count) is not int or not 0 <= count <= len(records):
            raise ValueError(f"{path}: `skip_footer` must be a count of rows, from 0 to {len(records)}, not {count!r}.")
        return records[: len(records) - count]
    last = next((n for n in reversed(range(len(records))) if any(map(is_number, records[n][1]))), 0)
    labels = [next(filter(None, map(str.strip, cells))) for _, cells in records[: last + 1]]
    if last and _TOTAL.fullmatch(labels[-1]) and labels.count(labels[-1]) == 1:
        line, cells = records[last]
        raise ValueError(
            f"{path}, line {line}: {cells[:8]} may be the total of the rows above it. If it is, pass "
            f"`skip_footer={len(records) - last}`, and if it is data, `skip_footer=0`."
        )
    return records


def refuse_data_as_header(path: object, header: Record) -> None:
    line, cells = header
    filled = [cell.strip() for cell in cells if cell.strip()]
    numbers = [cell for cell in filled if is_number(cell) and not cell.isalpha()]
    if sum(map(is_date, filled)) == 1:
        raise ValueError(
            f"{path}, line {line}: {filled[:8]} has a date, so it may be a title or data. If it is a title, pass "
            f"`skip_rows={line}`; if it is the header, `skip_rows={line - 1}`; and if there is no header, `names=`."
        )
    is_counting = filled == [str(number) for number in range(len(filled))]  # As pandas names columns.
    if not is_counting and (numbers == filled or not all(map(str.isdigit, numbers))):
        raise ValueError(
            f"{path}, line {line}: {filled[:8]} looks like data, not a header. If the file has no header, pass "
            f"`names=`. If this is the header, pass `skip_rows={line - 1}`. If the file is one column with decimal "
            "commas, pass `delimiter=';'`."
        )


def csv_cells(path: object, header: Sequence[str], records: list[Record]) -> dict[str, list[str]]:
    """The cells of each column. Spreadsheets pad a table with columns that have no name and no cells."""
    header = [name.strip() for name in header]
    width = max((number + 1 for number, name in enumerate(header) if name), default=0)
    for line, cells in records:
        if len(cells) < width or any(map(str.strip, cells[len(header) :])):
            raise ValueError(
                f"{path}, line {line}: the row has {len(cells)} cells, but the header {header[:8]} has {len(header)}. "
                "If that is a title, pass `skip_rows=`. If the columns are split wrongly, pass `delimiter=`. A cell "
                "that holds the delimiter, such as a number with a decimal comma, needs quotation marks."
            )
    columns = []
    for number, name in enumerate(header):
        column = [cells[number] if number < len(cells) else "" for _, cells in records]
        if name or any(map(str.strip, column)):
            columns.append((name or f"column_{number}", column))
    for name, count in Counter(name for name, _ in columns).items():
        if count > 1:
            raise ValueError(f"{path} has {count} columns named {name!r}. Rename them, or pass `names=`.")
    return dict(columns)
