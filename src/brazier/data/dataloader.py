"""The loader: a sampler's indices in, collated batches out."""

from __future__ import annotations

import itertools
import multiprocessing
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic, TypeVar

from brazier._backends.registry import DeviceLike, resolve
from brazier._tensor.random import Generator
from brazier._tensor.trees import map_leaves
from brazier.data._collation import default_collate, default_convert
from brazier.data._fetching import Fetcher, StreamEnded
from brazier.data._workers import Pool, get_worker_info
from brazier.data.dataset import IterableDataset
from brazier.data.sampler import BatchSampler, RandomSampler, SequentialSampler, new_seed

__all__ = ["DataLoader", "default_collate", "default_convert", "get_worker_info"]

T_co = TypeVar("T_co", covariant=True)
_FIXED = frozenset(["dataset", "batch_size", "sampler", "batch_sampler", "drop_last", "persistent_workers"])


def _forbid(holds: object, problem: str) -> None:
    if holds:
        raise ValueError(f"DataLoader: {problem}.")


class DataLoader(Generic[T_co]):
    """Batches from anything with `__getitem__` and `__len__`, or from an `IterableDataset`.

    With `num_workers`, that many processes each keep `prefetch_factor` batches ahead. Batches come in the sampler's
    order unless `in_order` is False, and the workers' seeds come from `generator`, so a seeded run repeats. `device`
    is where the batches' tensors are moved to.
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[Any] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], Any] | None = None,
        multiprocessing_context: Any = None,
        generator: Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
        device: DeviceLike = None,
    ) -> None:
        streams, orders = isinstance(dataset, IterableDataset), shuffle or sampler is not None
        _forbid(min(num_workers, timeout) < 0, "num_workers and timeout cannot be negative")
        _forbid(prefetch_factor is not None and prefetch_factor < 1, "prefetch_factor must be at least 1")
        _forbid(
            not num_workers and (prefetch_factor or persistent_workers or multiprocessing_context or timeout),
            "prefetch_factor, persistent_workers, multiprocessing_context and timeout need num_workers above 0",
        )
        _forbid(
            streams and (orders or batch_sampler is not None),
            "an IterableDataset has its own order. Leave out shuffle, sampler and batch_sampler",
        )
        _forbid(shuffle and sampler is not None, "a sampler sets the order. Leave out shuffle")
        _forbid(
            batch_sampler is not None and (batch_size != 1 or orders or drop_last),
            "a batch_sampler makes the batches. Leave out batch_size, shuffle, sampler and drop_last",
        )
        _forbid(batch_size is None and drop_last, "drop_last needs a batch_size")
        if sampler is None and streams:
            sampler = itertools.repeat(None)
        elif sampler is None:
            sampler = RandomSampler(dataset, generator=generator) if shuffle else SequentialSampler(dataset)
        if batch_sampler is not None:
            batch_size = None
        elif batch_size is not None:
            batch_sampler = BatchSampler(sampler, batch_size, drop_last)
        if isinstance(multiprocessing_context, str):
            multiprocessing_context = multiprocessing.get_context(multiprocessing_context)
        self.dataset, self.sampler, self.batch_sampler, self.generator = dataset, sampler, batch_sampler, generator
        self.batch_size, self.drop_last = batch_size, drop_last
        self.collate_fn: Any = collate_fn or (default_convert if batch_sampler is None else default_collate)
        self.num_workers, self.worker_init_fn, self.persistent_workers = num_workers, worker_init_fn, persistent_workers
        self.prefetch_factor = prefetch_factor or (2 if num_workers else None)
        self.multiprocessing_context, self.timeout, self.in_order = multiprocessing_context, timeout, in_order
        self.pin_memory, self.pin_memory_device = pin_memory, pin_memory_device
        self.device = None if device is None else resolve(device)
        self._persistent: _WorkersEpoch | None = None

    def __setattr__(self, name: str, value: Any) -> None:
        _forbid(name in _FIXED and "_persistent" in vars(self), f"{name} cannot be changed. Make a new loader")
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_persistent": None}

    @property
    def _tasks(self) -> Any:
        return self.sampler if self.batch_sampler is None else self.batch_sampler

    def __len__(self) -> int:
        if isinstance(self.dataset, IterableDataset):
            return len(BatchSampler(self.dataset, self.batch_size or 1, self.drop_last))
        return len(self._tasks)

    def __iter__(self) -> Iterator[Any]:
        seed = new_seed(self.generator)  # Drawn without workers too, so that their number changes no later draw.
        fetcher = Fetcher(self.dataset, self.collate_fn, self.batch_sampler is not None, self.drop_last)
        if not self.num_workers:
            return _OwnEpoch(self, fetcher)
        if self._persistent is not None and self._persistent.pool.close.alive:
            return self._persistent.begin(self, seed)
        context = self.multiprocessing_context or multiprocessing
        epoch = _WorkersEpoch(Pool(context, fetcher, self.num_workers, seed, self.worker_init_fn)).begin(self, seed)
        self._persistent = epoch if self.persistent_workers else None
        return epoch


class _Epoch(Iterator[Any]):
    """It does not hold its loader, which may hold it, so that no cycle keeps workers alive."""

    def _take(self, loader: DataLoader[Any]) -> None:
        self._tasks, self._device = iter(loader._tasks), loader.device
        self._sized = loader._tasks

    def __len__(self) -> int:
        return len(self._sized)

    def _placed(self, batch: Any) -> Any:
        return batch if self._device is None else map_leaves(lambda x: x.to(self._device), batch)


class _OwnEpoch(_Epoch):
    def __init__(self, loader: DataLoader[Any], fetcher: Fetcher) -> None:
        self._take(loader)
        self._fetcher = fetcher

    def __next__(self) -> Any:
        try:
            return self._placed(self._fetcher.fetch(next(self._tasks)))
        except StreamEnded:
            raise StopIteration from None


class _WorkersEpoch(_Epoch):
    """A worker that answers gets the next task. So in order, worker k makes every k-th batch, whatever the timing."""

    def __init__(self, pool: Pool) -> None:
        self.pool = pool

    def begin(self, loader: DataLoader[Any], seed: int) -> _WorkersEpoch:
        self.pool.restart(seed)
        self._take(loader)
        self._in_order, self._timeout, self._persists = loader.in_order, loader.timeout, loader.persistent_workers
        for worker in [*range(self.pool.count)] * (loader.prefetch_factor or 2):
            self._assign(worker)
        return self

    def _assign(self, worker: int) -> None:
        for task in itertools.islice(self._tasks, 1):
            self.pool.submit(worker, task)

    def __next__(self) -> Any:
        pool = self.pool
        while pool.owed and pool.close.alive:
            worker, batch, error = pool.receive(pool.owed[:1] if self._in_order else pool.owed, self._timeout or None)
            if isinstance(error, StreamEnded):
                continue
            self._assign(worker)
            if error is None:
                return self._placed(batch)
            try:
                raise error
            finally:
                del error  # Or the traceback and this frame would be a cycle, which keeps the workers alive.
        if not self._persists:
            pool.close()
        raise StopIteration
