"""An epoch's batches, which can be taken up again in the middle with the same order and the same random draws."""

from __future__ import annotations

import random
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from brazier._core import dtypes
from brazier._tensor.creation import tensor
from brazier._tensor.random import Generator, default_generator
from brazier.train._objective import length_of, size_of


def samplers_of(data: Any) -> list[Any]:
    sampler, batches = getattr(data, "sampler", None), getattr(data, "batch_sampler", None)
    return list({id(x): x for x in (sampler, batches, getattr(batches, "sampler", None))}.values())


def _described(sampler: Any) -> str:
    is_seeded = getattr(sampler, "shuffle", None) is True and isinstance(getattr(sampler, "seed", None), int)
    return f"{type(sampler).__name__} with seed {sampler.seed}" if is_seeded else type(sampler).__name__


def _order_of(data: Any) -> str:
    """In words, what chooses the order of a loader's rows."""
    samplers = [sampler for sampler in samplers_of(data) if sampler is not None]
    return " and ".join(map(_described, samplers)) or "the data itself"


class RandomState:
    """That of Brazier, Python and NumPy, and of the generators that some loaders and their samplers were given."""

    def __init__(self, *loaders: Any) -> None:
        own = [getattr(holder, "generator", None) for data in loaders for holder in (data, *samplers_of(data))]
        self._generators = [default_generator, *[each for each in own if isinstance(each, Generator)]]

    def get(self) -> dict[str, Any]:
        numpy: Any = np.random.get_state(legacy=False)
        numpy["state"] = {key: np.asarray(x).tolist() for key, x in numpy["state"].items()}
        ours = [(each._seed, each._drawn) for each in self._generators]
        return {"brazier": ours, "python": random.getstate(), "numpy": numpy}

    def set(self, state: dict[str, Any]) -> None:
        if len(state["brazier"]) != len(self._generators):
            raise ValueError("resume: the loaders have other generators than those of the saved run.")
        for generator, (seed, drawn) in zip(self._generators, state["brazier"], strict=True):
            generator._seed, generator._drawn = seed, drawn
        random.setstate(state["python"])
        np.random.set_state(state["numpy"])


class Feed(Iterator[Any]):
    """To resume, the batches that were done are read again and dropped. That works with any loader and its workers."""

    def __init__(self, data: Iterable[Any], epoch: int, randomness: RandomState, saved: Any = None) -> None:
        self._length = length_of(data)
        if saved is not None and saved["length"] != self._length:
            raise ValueError(
                f"resume: the run stopped in an epoch of {saved['length']} batches, but the data has {self._length}. "
                "Use the same data and batch size."
            )
        self._order = _order_of(data)
        if saved is not None and saved.get("order", self._order) != self._order:
            raise ValueError(
                f"resume: the run stopped in an epoch whose order came from {saved['order']}, but it now comes from "
                f"{self._order}. Some rows would be repeated and others left out: shuffle as before."
            )
        self._start = randomness.get() if saved is None else saved["start"]
        #: The default generator's count before each batch. In between, the model draws from it too.
        self._counts: list[int] = [] if saved is None else saved["counts"].tolist()
        #: The rows of the batches that are done.
        self.rows = 0
        #: A batch that `skip` read but did not drop, with its count.
        self._held: tuple[int, Any] | None = None
        now = randomness.get()
        randomness.set(self._start)
        for sampler in samplers_of(data):
            if hasattr(sampler, "set_epoch"):
                sampler.set_epoch(epoch - 1)
        self._batches = iter(data)
        for done, count in enumerate(self._counts):
            default_generator._drawn = count
            if (batch := next(self._batches, self)) is self:
                raise ValueError(f"resume: the saved run was at batch {self.done}, but the data has only {done}.")
            self.rows += size_of(batch)
        if saved is not None:
            randomness.set(now)

    @property
    def done(self) -> int:
        return len(self._counts)

    def __next__(self) -> Any:
        held, self._held = self._held, None
        count, batch = held or (default_generator._drawn, next(self._batches))
        self._counts.append(count)
        self.rows += size_of(batch)
        return batch

    def skip(self, rows: int) -> None:
        """Drops the batches that lie wholly within so many rows from the start."""
        for batch in self:
            if self.rows > rows:
                self._held = self._counts.pop(), batch
                self.rows -= size_of(batch)
                return

    def state_dict(self) -> dict[str, Any]:
        return {
            "start": self._start,
            "length": self._length,
            "order": self._order,
            "rows": self.rows,
            "counts": tensor(self._counts, dtype=dtypes.int64, device="numpy"),
        }
