"""Orders in which to read a data set. They are drawn on the `numpy` device, so that they compile nothing."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import Any, Generic, TypeVar

import numpy as np

from brazier._core import dtypes
from brazier._ops.op import Array
from brazier._tensor.conversion import plain_array
from brazier._tensor.creation import as_tensor
from brazier._tensor.random import Generator, rand, randint
from brazier._tensor.tensor import Tensor

__all__ = [
    "BatchSampler",
    "RandomSampler",
    "Sampler",
    "SequentialSampler",
    "SubsetRandomSampler",
    "WeightedRandomSampler",
]

T_co = TypeVar("T_co", covariant=True)


def _uniform(count: int, generator: Generator | None) -> Array:
    return rand(count, dtype=dtypes.float64, device="numpy", generator=generator).numpy()


def new_seed(generator: Generator | None) -> int:
    return int(randint(1 << 62, (), device="numpy", generator=generator))


def shuffled(count: int, generator: Generator | None) -> list[int]:
    return np.argsort(_uniform(count, generator), kind="stable").tolist()


def _require_count(owner: object, name: str, count: Any) -> None:
    if not isinstance(count, int | np.integer) or isinstance(count, bool) or count < 1:
        raise ValueError(f"{type(owner).__name__}: {name} must be an integer above 0, not {count!r}.")


class Sampler(Generic[T_co]):
    """Yields indices. A loader takes any other iterable as well."""

    def __iter__(self) -> Iterator[T_co]:
        raise NotImplementedError(f"{type(self).__name__} does not define `__iter__`.")


class SequentialSampler(Sampler[int]):
    """Every index, in order."""

    def __init__(self, data_source: Sized) -> None:
        self.data_source = data_source

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self)))

    def __len__(self) -> int:
        return len(self.data_source)


class RandomSampler(Sampler[int]):
    """A new order each time. Without `replacement`, more samples than items come from several shuffles."""

    def __init__(
        self,
        data_source: Sized,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: Generator | None = None,
    ) -> None:
        if not isinstance(replacement, bool):
            raise TypeError(f"RandomSampler: replacement must be True or False, not {replacement!r}.")
        self.data_source, self.replacement, self.generator = data_source, replacement, generator
        self._num_samples = num_samples
        _require_count(self, "num_samples, which is the data set's length by default,", self.num_samples)

    @property
    def num_samples(self) -> int:
        return len(self.data_source) if self._num_samples is None else self._num_samples

    def _round(self, source: Generator) -> list[int]:
        count = len(self.data_source)
        if not count:
            raise ValueError("RandomSampler: cannot sample from an empty data set.")
        if self.replacement:
            return randint(count, (1024,), device="numpy", generator=source).tolist()
        return shuffled(count, source)

    def __iter__(self) -> Iterator[int]:
        # `num_samples` may be vast, so later rounds are drawn on demand, from a stream that nothing else uses.
        rounds = map(self._round, itertools.repeat(Generator().manual_seed(new_seed(self.generator))))
        return itertools.islice(itertools.chain.from_iterable(rounds), self.num_samples)

    def __len__(self) -> int:
        return self.num_samples


class SubsetRandomSampler(Sampler[int]):
    """The given indices, in a new order each time."""

    def __init__(self, indices: Sequence[int], generator: Generator | None = None) -> None:
        self.indices, self.generator = indices, generator

    def __iter__(self) -> Iterator[int]:
        return (self.indices[position] for position in shuffled(len(self), self.generator))

    def __len__(self) -> int:
        return len(self.indices)


class WeightedRandomSampler(Sampler[int]):
    """Indices drawn in proportion to `weights`."""

    def __init__(
        self,
        weights: Sequence[float] | Tensor,
        num_samples: int,
        replacement: bool = True,
        generator: Generator | None = None,
    ) -> None:
        _require_count(self, "num_samples", num_samples)
        self.weights = as_tensor(weights, dtypes.float64, "numpy")
        self.num_samples, self.replacement, self.generator = num_samples, replacement, generator
        values = plain_array(self.weights)
        if values.ndim != 1 or not ((values >= 0).all() and 0 < values.sum() < np.inf):
            raise ValueError(
                "WeightedRandomSampler: the weights must be one row of finite numbers from 0 up, not all 0."
            )
        if not replacement and num_samples > len(values):
            raise ValueError(f"WeightedRandomSampler: {num_samples} samples of {len(values)} need `replacement=True`.")

    def __iter__(self) -> Iterator[int]:
        weights = plain_array(self.weights)
        if self.replacement:
            ends = np.cumsum(weights)
            return iter(np.searchsorted(ends, _uniform(len(self), self.generator) * ends[-1], "right").tolist())
        # Each index runs a race with an exponential time, at a speed that is its weight.
        speeds = weights / (1e-300 - np.log1p(-_uniform(len(weights), self.generator)))
        return iter(np.argsort(-speeds, kind="stable")[: len(self)].tolist())

    def __len__(self) -> int:
        return self.num_samples


class BatchSampler(Sampler[list[Any]]):
    """Lists of `batch_size` indices from another sampler. With `drop_last`, a short last one is left out."""

    def __init__(self, sampler: Iterable[Any], batch_size: int, drop_last: bool) -> None:
        _require_count(self, "batch_size", batch_size)
        self.sampler, self.batch_size, self.drop_last = sampler, batch_size, drop_last

    def __iter__(self) -> Iterator[list[Any]]:
        indices = iter(self.sampler)
        while len(batch := list(itertools.islice(indices, self.batch_size))) == self.batch_size:
            yield batch
        if batch and not self.drop_last:
            yield batch

    def __len__(self) -> int:
        whole, rest = divmod(len(self.sampler), self.batch_size)  # type: ignore[arg-type]
        return whole + bool(rest and not self.drop_last)
