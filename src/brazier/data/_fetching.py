"""Reads a batch from a data set, in the loader's process or in a worker."""

from __future__ import annotations

import contextlib
import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from brazier._core.device import Device
from brazier._tensor.creation import tensor
from brazier.data._collation import default_collate
from brazier.data.dataset import IterableDataset, Subset, TensorDataset

_CPU = Device("cpu")


class StreamEnded(Exception):  # noqa: N818
    """An `IterableDataset` has no more batches."""


def cut_trace() -> None:
    if _CPU._backend is not None:
        _CPU._backend.flush()


def _computed(items: Iterator[Any]) -> list[Any]:
    """Each item's ops are a trace of their own. A trace of a whole batch of random transforms would never repeat."""
    return [cut_trace() or item for item in items]  # type: ignore[func-returns-value]


def _reads_as(dataset: Any, kind: Any) -> bool:
    return getattr(type(dataset), "__getitem__", None) is kind.__getitem__ and not hasattr(dataset, "__getitems__")


class Fetcher:
    def __init__(self, dataset: Any, collate: Callable[[Any], Any], batches: bool, drop_last: bool) -> None:
        self.dataset, self._collate, self._batches, self._drop_last = dataset, collate, batches, drop_last
        self._stream: Iterator[Any] | None = None

    def restart(self) -> None:
        self._stream = None

    def fetch(self, task: Any) -> Any:
        """`task` is an index, or a list of them. For a stream only its length counts."""
        if isinstance(self.dataset, IterableDataset):
            items = self._streamed(len(task) if self._batches else 1)
            return self._collate(items if self._batches else items[0])
        return self._batch(self.dataset, task) if self._batches else self._collate(self.dataset[task])

    def _streamed(self, count: int) -> list[Any]:
        if self._stream is None:
            self._stream = iter(self.dataset)
        items = _computed(itertools.islice(self._stream, count))
        if len(items) < count:
            self._stream = iter(())  # The user's iterator might start again.
            if self._drop_last or not items:
                raise StreamEnded
        return items

    def _batch(self, dataset: Any, indices: Sequence[Any]) -> Any:
        while _reads_as(dataset, Subset):
            dataset, indices = dataset.dataset, [dataset.indices[index] for index in indices]
        if self._collate is default_collate and _reads_as(dataset, TensorDataset):
            with contextlib.suppress(TypeError):  # An index may be something else than a row's number.
                rows = list(map(operator.index, indices))
                return [x[tensor(rows, device=x.device)] for x in dataset.tensors]
        if hasattr(dataset, "__getitems__"):
            return self._collate(dataset.__getitems__(indices))
        return self._collate(_computed(dataset[index] for index in indices))
