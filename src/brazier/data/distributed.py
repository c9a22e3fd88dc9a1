"""One process's share of a data set."""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable, Iterator, Sized

from brazier._distributed import world
from brazier._tensor.random import Generator
from brazier.data.sampler import Sampler, shuffled

__all__ = ["DistributedSampler"]


def _given_or_inherited(name: str, given: int | None, of_group: Callable[[], int], variable: str) -> int:
    if given is not None:
        return given
    if world.is_initialized():
        return of_group()
    if variable not in os.environ:
        raise ValueError(f"DistributedSampler: call `distributed.init_process_group()` first, or pass `{name}`.")
    return int(os.environ[variable])


class DistributedSampler(Sampler[int]):
    """Every `num_replicas`-th index of an order that all processes share. Call `set_epoch` for a new order.

    So that all shares are equal, the first indices are repeated or, with `drop_last`, the last ones left out.
    `num_replicas` and `rank` are by default the process group's or, without one, WORLD_SIZE and RANK.
    """

    def __init__(
        self,
        dataset: Sized,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
    ) -> None:
        self.num_replicas = _given_or_inherited("num_replicas", num_replicas, world.get_world_size, "WORLD_SIZE")
        self.rank = _given_or_inherited("rank", rank, world.get_rank, "RANK")
        if not 0 <= self.rank < self.num_replicas:
            raise ValueError(f"DistributedSampler: rank must lie from 0 to {self.num_replicas - 1}, not {self.rank}.")
        self.dataset, self.shuffle, self.seed, self.drop_last, self.epoch = dataset, shuffle, seed, drop_last, 0
        self.num_samples = (len(dataset) + (0 if drop_last else self.num_replicas - 1)) // self.num_replicas
        self.total_size = self.num_samples * self.num_replicas

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __iter__(self) -> Iterator[int]:
        count = len(self.dataset)
        order = shuffled(count, Generator().manual_seed(self.seed + self.epoch)) if self.shuffle else range(count)
        return itertools.islice(itertools.cycle(order), self.rank, self.total_size, self.num_replicas)

    def __len__(self) -> int:
        return self.num_samples
