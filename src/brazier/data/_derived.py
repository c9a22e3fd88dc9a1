"""Data sets that are made from another, without copying its items."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

from brazier._tensor.random import Generator
from brazier.data._fetching import cut_trace
from brazier.data._indexing import BatchedDataset, read_many
from brazier.data.dataset import Subset, T_co
from brazier.data.sampler import shuffled


class PartialDataset(Subset[T_co]):
    """The items from `start` up to `end`, which is left out."""

    def __init__(self, dataset: Any, start: int = 0, end: int | None = None) -> None:
        end = len(dataset) if end is None else end
        if not 0 <= start <= end <= len(dataset):
            raise ValueError(f"PartialDataset: {start} to {end} is not a range within the {len(dataset)} items.")
        super().__init__(dataset, range(start, end))

    @classmethod
    def split(cls, dataset: Any, parts: int) -> list[PartialDataset[Any]]:
        """Consecutive ranges that cover the data set, and differ in length by at most one."""
        if parts < 1:
            raise ValueError(f"PartialDataset.split: parts must be at least 1, not {parts}.")
        edges = (len(dataset) * part // parts for part in range(parts + 1))
        return [cls(dataset, start, end) for start, end in itertools.pairwise(edges)]


class ShuffledDataset(Subset[T_co]):
    """The items in one fixed random order. Without a `seed`, the order is drawn from the global generator."""

    def __init__(self, dataset: Any, seed: int | None = None) -> None:
        super().__init__(dataset, shuffled(len(dataset), None if seed is None else Generator().manual_seed(seed)))


class MappedDataset(BatchedDataset[T_co]):
    """`function` of each item, computed every time that it is read."""

    def __init__(self, dataset: Any, function: Callable[[Any], T_co]) -> None:
        self.dataset, self.function = dataset, function

    def _read(self, positions: list[int]) -> list[T_co]:
        results = []
        for item in read_many(self.dataset, positions):
            results.append(self.function(item))
            cut_trace()  # One item's ops repeat, and so are planned once. A whole batch's might not.
        return results

    def __len__(self) -> int:
        return len(self.dataset)


class WindowsDataset(BatchedDataset[list[Any]]):
    """Lists of `size` consecutive items, which start `step` apart. Items that fill no last window are left out."""

    def __init__(self, dataset: Any, size: int, step: int = 1) -> None:
        if min(size, step) < 1:
            raise ValueError(f"WindowsDataset: size and step must be at least 1, not {size} and {step}.")
        self.dataset, self.size, self.step = dataset, size, step

    def _read(self, positions: list[int]) -> list[list[Any]]:
        starts = (window * self.step for window in positions)
        return [read_many(self.dataset, list(range(start, start + self.size))) for start in starts]

    def __len__(self) -> int:
        return max(0, (len(self.dataset) - self.size) // self.step + 1)
