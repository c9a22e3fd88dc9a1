"""Adding to a metric's states, and reading them for the last step of arithmetic, which NumPy does in float64."""

from __future__ import annotations

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from brazier._tensor.control import fetch
from brazier._tensor.creation import tensor
from brazier._tensor.tensor import Tensor
from brazier.train.metrics._metric import Metric

Array: TypeAlias = NDArray[Any]
#: A count that shapes alone decide stays a Python number, which saves an op.
Sum: TypeAlias = Tensor | float
Result: TypeAlias = Tensor | float


def add_sums(metric: Metric, *names: str) -> None:
    for name in names:
        metric.add_state(name)


def add_to(metric: Metric, **terms: Sum) -> None:
    """Adds each term to the state of its name. It never writes in place, as a `state_dict` may hold the old sum."""
    for name, term in terms.items():
        old = getattr(metric, name)
        if isinstance(old, Tensor) and isinstance(term, Tensor):
            if old.shape != term.shape:
                raise ValueError(
                    f"{metric.name}: this batch gives sums of {tuple(term.shape)}, but earlier ones gave "
                    f"{tuple(old.shape)}. Keep the number of classes or outputs the same, or call `reset()`."
                )
            if old.device is not term.device:  # A checkpoint may have been loaded elsewhere.
                old = old.to(term.device)
        setattr(metric, name, old + term)


def read(*states: Sum) -> list[Array]:
    """Each state as a float64 array, with one wait for all of them."""
    arrays = iter(fetch(*[state for state in states if isinstance(state, Tensor)]))
    return [np.asarray(next(arrays) if isinstance(state, Tensor) else state, np.float64) for state in states]


def result(values: Any, like: Sum) -> Result:
    """A float, or for several values a tensor on the device of the state `like`."""
    if np.ndim(values) and isinstance(like, Tensor):
        return tensor(values, dtype=like.device._widest_float, device=like.device)
    return float(values)


def divide(top: Any, bottom: Any, otherwise: float = math.nan) -> Array:
    return np.where(bottom == 0, otherwise, top / np.where(bottom == 0, 1, bottom))


def mean_of(total: Sum, count: Sum) -> Result:
    top, bottom = read(total, count)
    return result(divide(top, bottom), total)
