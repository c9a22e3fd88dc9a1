"""Data sets of the Hugging Face Hub, through its `datasets` library."""

from __future__ import annotations

import os
from typing import Any

from brazier._core.extras import from_extra
from brazier.data._files import PathLike
from brazier.data._indexing import BatchedDataset
from brazier.data._rows import Row


class HuggingFaceDataset(BatchedDataset[dict[str, Any]]):
    """A dict for each row of one split of a data set on the Hub, or in a local folder of the same layout.

    `options` go to `datasets.load_dataset`, such as `revision`, `token` or `cache_dir`. `dataset` is its result, which
    is mapped from the disk and so is shared by a loader's workers.
    """

    def __init__(self, name: PathLike, subset: str | None = None, split: str = "train", **options: Any) -> None:
        if options.get("streaming") or not isinstance(split, str):
            raise ValueError("HuggingFaceDataset: it reads one split by index. Name a split, and leave out streaming.")
        self.dataset = from_extra("data", "datasets").load_dataset(os.fspath(name), subset, split=split, **options)

    def _read(self, positions: list[int]) -> list[dict[str, Any]]:
        columns = self.dataset[positions]
        return [Row(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]

    def __len__(self) -> int:
        return len(self.dataset)
