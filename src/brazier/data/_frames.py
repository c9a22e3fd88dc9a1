"""The rows of a Polars or pandas data frame."""

from __future__ import annotations

import datetime
import decimal
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from brazier.data._indexing import BatchedDataset
from brazier.data._rows import Row, find_column


def _plain(value: Any) -> Any:
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    return float(value) if isinstance(value, decimal.Decimal) else value


def _stored(series: Any) -> np.ndarray[Any, Any] | list[Any]:
    """A column as an array of numbers, or else as a list of values that `default_collate` can batch."""
    array = series.to_numpy()
    if array.dtype.kind in "biufc":
        return array.copy()
    gaps = (series.is_null() if hasattr(series, "is_null") else series.isna()).to_list()
    values = [None if gap else _plain(value) for value, gap in zip(series.to_list(), gaps, strict=True)]
    present = [value for value in values if value is not None]
    if all(isinstance(value, int | float) for value in present):
        return np.array([math.nan if value is None else value for value in values])
    if all(isinstance(value, str) for value in present):
        return [value or "" for value in values]
    return values


class DataFrameDataset(BatchedDataset[dict[str, Any]]):
    """A dict for each row of a Polars or pandas frame, or of its `columns`, as the frame is now.

    A null is NaN among numbers and "" among text. Dates become ISO 8601 text, and durations seconds.
    """

    def __init__(self, frame: Any, columns: Sequence[str] | None = None) -> None:
        if not hasattr(frame, "shape") or not hasattr(frame, "columns"):
            found = type(frame).__name__
            raise TypeError(f"DataFrameDataset: give a Polars or pandas DataFrame, not a {found}. Collect a lazy one.")
        names = list(frame.columns)
        if len(set(names)) < len(names):
            raise ValueError(f"DataFrameDataset: the columns {names} repeat a name. Rename them.")
        # The columns are copied out, because Polars' threads do not survive the fork that starts a loader's worker.
        self._columns = {
            key: _stored(frame[find_column(key, names, "The frame")]) for key in (names if columns is None else columns)
        }
        self._length: int = frame.shape[0]

    def _read(self, positions: list[int]) -> list[dict[str, Any]]:
        rows: list[dict[str, Any]] = [Row() for _ in positions]
        for name, column in self._columns.items():
            # NumPy's scalars keep the column's dtype through `default_collate`.
            values = column[positions] if isinstance(column, np.ndarray) else [column[each] for each in positions]
            for row, value in zip(rows, values, strict=True):
                row[name] = value
        return rows

    def __len__(self) -> int:
        return self._length
