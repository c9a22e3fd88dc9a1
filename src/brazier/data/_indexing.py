"""What data sets share in finding their items."""

from __future__ import annotations

import operator
from collections.abc import Sequence, Sized
from typing import Any

from brazier.data._fetching import cut_trace
from brazier.data.dataset import Dataset, Subset, T_co


def position(dataset: Sized, index: Any) -> int:
    """`index` counted from the start. The `IndexError` is also what ends a `for` loop over a data set."""
    number, length = operator.index(index), len(dataset)
    if not -length <= number < length:
        raise IndexError(f"{type(dataset).__name__}: index {number} is out of range for {length} items.")
    return number % length


def read_many(dataset: Any, indices: Sequence[int]) -> list[Any]:
    """The items at `indices`, in one read if the data set can do that."""
    if hasattr(dataset, "__getitems__"):
        return dataset.__getitems__(indices)
    if type(dataset).__getitem__ is Subset.__getitem__:
        return read_many(dataset.dataset, [dataset.indices[index] for index in indices])
    return _read_each(dataset, indices)


def _read_each(dataset: Any, indices: Sequence[int]) -> list[Any]:
    items = []
    for index in indices:
        items.append(dataset[index])
        cut_trace()
    return items


class BatchedDataset(Dataset[T_co]):
    """A data set that reads many items more cheaply than one at a time."""

    def _read(self, positions: list[int]) -> list[T_co]:
        raise NotImplementedError

    def __len__(self) -> int:
        raise NotImplementedError

    def __getitem__(self, index: int) -> T_co:
        return self._read([position(self, index)])[0]

    def __getitems__(self, indices: Sequence[int]) -> list[T_co]:
        if type(self).__getitem__ is not BatchedDataset.__getitem__:  # A user's subclass must see every item.
            return _read_each(self, indices)
        return self._read([position(self, index) for index in indices])
