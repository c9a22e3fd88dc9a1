"""Generated rows, to test a program before its data exists."""

from __future__ import annotations

import string
from collections.abc import Mapping
from typing import Any

import numpy as np

from brazier.data._indexing import position
from brazier.data.dataset import Dataset


def _draw(name: str, field: Any, rng: np.random.Generator) -> Any:
    if field is float:
        return rng.standard_normal()
    if field is int:
        return int(rng.integers(1000))
    if field is bool:
        return bool(rng.integers(2))
    if field is str:
        return "".join(rng.choice(list(string.ascii_lowercase), 8))
    if isinstance(field, tuple) and all(isinstance(size, int) for size in field):
        return rng.standard_normal(field, dtype=np.float32)
    if isinstance(field, list | range) and field:
        return field[rng.integers(len(field))]
    if callable(field) and not isinstance(field, type):
        return field(rng)
    raise TypeError(
        f"FakeDataset: the field {name!r} is {field!r}. Give float, int, bool, str, a shape as a tuple, "
        "a list or range to choose from, or a function of a NumPy generator."
    )


class FakeDataset(Dataset[dict[str, Any]]):
    """`size` random rows, each of which depends only on `seed` and its index.

    A field is `float`, `int`, `bool` or `str`; a shape, for a normal float32 array; a list or a range to choose from;
    or a function of a NumPy generator: `FakeDataset(100, {"image": (3, 32, 32), "label": range(10)})`.
    """

    def __init__(self, size: int, fields: Mapping[str, Any], seed: int = 0) -> None:
        if min(size, seed) < 0:
            raise ValueError(f"FakeDataset: size and seed cannot be negative, but are {size} and {seed}.")
        self.size, self.fields, self.seed = size, dict(fields), seed
        self._row(0)  # A wrong field fails at the line that gave it.

    def _row(self, number: int) -> dict[str, Any]:
        rng = np.random.default_rng([self.seed, number])
        return {name: _draw(name, field, rng) for name, field in self.fields.items()}

    def __getitem__(self, index: int) -> dict[str, Any]:
        return self._row(position(self, index))

    def __len__(self) -> int:
        return self.size
