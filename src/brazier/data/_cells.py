"""Gives a column of text cells one type, so that any of its rows can share a batch."""

from __future__ import annotations

import datetime
import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from brazier._core.extras import from_extra

MISSING = ("", "na", "n/a", "#n/a", "null", "none")
_BOOLEANS = {"true": True, "false": False}
_GROUPING = {".": ", '\u2019\u00a0\u202f", ",": ". '\u2019\u00a0\u202f"}
_SIGN = "[+\u2212-]?"
_NUMBER = {
    mark: re.compile(
        rf"{_SIGN}(((\d+|[1-9]\d{{0,2}}([{grouping}]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)(e{_SIGN}\d+)?|inf(inity)?|nan)",
        re.IGNORECASE | re.ASCII,
    )
    for mark, grouping in _GROUPING.items()
}
_TO_PYTHON = {mark: str.maketrans(mark + "\u2212", ".-", grouping) for mark, grouping in _GROUPING.items()}
# dateutil finds a date in "May" or "3.1". So it sees only cells that spell out a day, a month and a year.
_DATE = re.compile(
    r"((mon|tue|wed|thu|fri|sat|sun|(mon|tues|wednes|thurs|fri|satur|sun)day),? )?"
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?"
    r"|(?P<first>\d\d?)(?P<mark>[-/]|\. ?(?=\d\d?\. ?\d{4})|(?<=\d\d)\.(?=\d\d\.))(?P<second>\d\d?)(?P=mark)"
    r"(?P<last>\d{4}|\d\d)"
    r"|\d\d?(\.|st|nd|rd|th)?[- /][a-z]{3,9}\.?[- /](\d{4}|\d\d)|[a-z]{3,9}\.? \d\d?(st|nd|rd|th)?,? \d{4})"
    r"(?P<time>(t|,? )\d\d?:\d\d(:\d\d(\.\d+)?)?([ \u202f]?[ap]m|z| utc| gmt|[+-]\d\d| ?[+-]\d\d:?\d\d)?)?",
    re.IGNORECASE | re.ASCII,
)
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:[\d:.+Z-]+)?")
# A column of numbers with more kinds of other cells than this holds codes, such as ticket numbers.
_MAX_ODD_SPELLINGS = 3


def is_number(cell: str) -> bool:
    return any(pattern.fullmatch(cell.strip()) for pattern in _NUMBER.values())


def is_date(cell: str) -> bool:
    return bool(_DATE.fullmatch(cell.strip()))


def _may_start_with_the_year(dates: list[re.Match[str]]) -> bool:
    """As 24-01-31 and 24-02-15 do: all could be read so, and the last part varies more than the first."""
    fits = all(len(date["first"]) == 2 and int(date["second"]) <= 12 and 1 <= int(date["last"]) <= 31 for date in dates)
    return fits and len({date["last"] for date in dates}) > len({date["first"] for date in dates})


@dataclass(frozen=True)
class Spelling:
    """How a file writes its values. None leaves the matter to the file's cells."""

    decimal: str | None
    day_first: bool | None
    missing: Collection[str]
    #: Whether the file's form hints at a decimal comma, so that a point may separate thousands.
    doubts_points: bool = False

    def __post_init__(self) -> None:
        if isinstance(self.missing, str):
            raise TypeError(f"missing must be a list of words. Pass `missing=[{self.missing!r}]`.")
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ',', not {self.decimal!r}.")


class Column:
    """`lines` has the line of each cell, and `kind` is the type that the user asked for, if any."""

    def __init__(
        self, path: object, name: str, cells: Sequence[str], lines: Sequence[int], kind: type | None, spelling: Spelling
    ) -> None:
        self._path, self._name, self._lines, self._kind, self._spelling = path, name, lines, kind, spelling
        self._text, self._cells = cells, [cell.strip() for cell in cells]
        self._missing = {"", *(each.strip().casefold() for each in spelling.missing)}
        self._filled = [cell for cell in dict.fromkeys(self._cells) if cell.casefold() not in self._missing]
        candidates = "" if kind is str else spelling.decimal or ".,"
        #: The decimal marks with which every cell is a number.
        self.marks = [mark for mark in candidates if all(map(_NUMBER[mark].fullmatch, self._filled))]

    def values(self, marks_elsewhere: Collection[str]) -> list[Any]:
        """`marks_elsewhere` are the decimal marks that the file's other columns leave no doubt about."""
        if self._kind is str:
            return list(self._text)
        if self._kind is bool or (self._kind is None and self._filled and self._all_in(_BOOLEANS)):
            return self._booleans()
        if self.marks:
            return self._numbers(self._decimal_mark(marks_elsewhere))
        self._refuse_near_numbers()
        return self.dates_or_text()

    def _all_in(self, words: Collection[str]) -> bool:
        return all(cell.casefold() in words for cell in self._filled)

    def _error(self, cell: str, problem: str, fix: str) -> ValueError:
        line = self._lines[self._cells.index(cell)]
        return ValueError(
            f"{self._path}, line {line}: {cell!r} in the column {self._name!r} {problem}. {fix}, "
            f"or keep the column as text with `types={{{self._name!r}: str}}`."
        )

    def _spread(self, values: Iterable[Any], missing: Any) -> list[Any]:
        """From a value for each distinct cell to one for each row."""
        by_cell = dict(zip(self._filled, values, strict=True))
        return [by_cell.get(cell, missing) for cell in self._cells]

    def _booleans(self) -> list[Any]:
        words = _BOOLEANS | {"1": True, "0": False, "yes": True, "no": False}
        if self._kind is None and len(set(self._cells)) > len(self._filled):
            return self._spread((float(words[cell.casefold()]) for cell in self._filled), math.nan)
        for cell in self._cells:
            if cell.casefold() not in words:
                raise self._error(cell, "is neither true nor false", "Correct it")
        return [words[cell.casefold()] for cell in self._cells]

    def _decimal_mark(self, marks_elsewhere: Collection[str]) -> str:
        for marks in (self.marks, marks_elsewhere):
            if len(marks) == 1:
                return next(iter(marks))
        for cell in self._filled:
            if "," in cell or ("." in cell and self._spelling.doubts_points):
                problem = f"may have a decimal {'comma' if ',' in cell else 'point'} or a thousands separator"
                raise self._error(cell, problem, "Pass `decimal=','` or `decimal='.'`")
        return "."

    def _numbers(self, mark: str) -> list[Any]:
        plain = [cell.translate(_TO_PYTHON[mark]) for cell in self._filled]
        is_whole = all(cell.lstrip("+-").isdigit() for cell in plain)
        if self._kind is None and is_whole and any(len(cell) > 20 or abs(int(cell)) >> 63 for cell in plain):
            return list(self._text)  # Only identifiers outgrow int64, and a float would lose their last digits.
        if self._kind is not float and is_whole and len(set(self._cells)) == len(plain):
            return self._spread(map(int, plain), None)
        numbers = self._spread(map(float, plain), math.nan)
        if self._kind is not int:
            return numbers
        for cell, number in zip(self._cells, numbers, strict=True):
            if not number.is_integer():
                raise self._error(cell, "is not a whole number", "Correct it, read the column as `float`")
        return [int(number) for number in numbers]

    def _refuse_near_numbers(self) -> None:
        """One odd cell would otherwise turn a column of numbers into text without a word."""
        marks = self._spelling.decimal or ".,"
        odd = min(([cell for cell in self._filled if not _NUMBER[mark].fullmatch(cell)] for mark in marks), key=len)
        if all(map(is_number, self._filled)):
            raise self._error(odd[0], "has another decimal mark than expected", "Correct it or `decimal=`")
        numeric = set(self._filled).difference(odd)
        count, odd_count = (sum(cell in cells for cell in self._cells) for cells in (numeric, set(odd)))
        if self._kind is not None or (len(odd) <= _MAX_ODD_SPELLINGS and count >= odd_count):
            fix = "If it marks a gap, list it in `missing=`"
            if odd[0] == self._cells[0]:
                fix += f". If it is the header, below a title, pass `skip_rows={self._lines[0] - 1}`"
                fix += f", or with `names=`, `skip_rows={self._lines[0]}`"
            raise self._error(odd[0], "is not a number", f"{fix}. Else correct it")

    def dates_or_text(self) -> list[Any]:
        """Dates become ISO 8601 text, which sorts in time order and which `default_collate` can batch."""
        if not self._filled or not all(map(_DATE.fullmatch, self._filled)):
            return list(self._text)
        matches: list[Any] = [_DATE.fullmatch(cell) for cell in self._filled]
        day_first = self._day_first([match for match in matches if match["first"]])
        parse, moments = from_extra("data", "dateutil.parser").parse, []
        for cell, match in zip(self._filled, matches, strict=True):
            try:
                if _ISO_DATE.fullmatch(cell):  # This is 100 times as quick, and logs have a time in every row.
                    moments.append(datetime.datetime.fromisoformat(cell))
                else:
                    plain = cell.replace(". ", ".") if match["first"] else cell
                    moments.append(parse(plain, dayfirst=day_first and bool(match["first"])))
            except ValueError:
                if not moments:  # Codes such as "10-ABC-24" only look like dates.
                    return list(self._text)
                raise self._error(cell, "is not a date", "Correct it") from None
        has_time = any(match["time"] for match in matches)
        return self._spread((moment.isoformat() if has_time else moment.date().isoformat() for moment in moments), "")

    def _day_first(self, dates: list[re.Match[str]]) -> bool:
        if any(max(int(date["first"]), int(date["second"])) > 31 for date in dates[:1]):
            return True  # It is no date in either order.
        needs_day_first = [date[0] for date in dates if int(date["first"]) > 12]
        needs_month_first = [date[0] for date in dates if int(date["second"]) > 12]
        day_first = self._spelling.day_first
        if day_first is None and _may_start_with_the_year(dates):
            fix = "If it does, write years with four digits. If not, pass `day_first=True` or `day_first=False`"
            raise self._error(dates[0][0], "is a date that may start with the year", fix)
        if day_first is None and (needs_day_first or needs_month_first):
            day_first = bool(needs_day_first)
        if day_first is None:
            for date in dates:
                if not date["mark"].startswith(".") and int(date["first"]) != int(date["second"]):
                    problem = "is a date that may start with the day or with the month"
                    raise self._error(date[0], problem, "Pass `day_first=True` or `day_first=False`")
            return True
        if against := needs_month_first if day_first else needs_day_first:
            problem = f"does not start with {'a day and a month' if day_first else 'a month and a day'}"
            raise self._error(against[0], problem, "Correct it or `day_first=`")
        return day_first


def typed(columns: Mapping[str, Column | list[Any]], others: Iterable[Column | list[Any]]) -> dict[str, list[Any]]:
    """The values of the columns, of which some may be finished already. `others` only show the decimal mark."""
    certain = {
        each.marks[0] for each in (*columns.values(), *others) if isinstance(each, Column) and len(each.marks) == 1
    }
    return {name: column.values(certain) if isinstance(column, Column) else column for name, column in columns.items()}
