"""The checks of arguments and batches that several metrics share."""

from __future__ import annotations

from typing import Any, TypeVar

from brazier._core.errors import DTypeError, ShapeError
from brazier._tensor.base import require_tensor
from brazier._tensor.indexing import check_range
from brazier._tensor.tensor import Tensor

T = TypeVar("T")


def one_of(metric: str, argument: str, value: T, *choices: Any) -> T:
    if value not in choices:
        raise ValueError(f"{metric}: {argument} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
    return value


def at_least(metric: str, argument: str, value: int, lowest: int) -> int:
    if not isinstance(value, int) or value < lowest:
        raise ValueError(f"{metric}: {argument} must be a whole number of {lowest} or more, not {value!r}.")
    return value


def average_of(metric: str, average: str | None) -> str:
    return one_of(metric, "average", average, "micro", "macro", "weighted", "none", None) or "none"


def misfit(metric: str, preds: Tensor, target: Tensor, fix: str) -> ShapeError:
    return ShapeError(
        f"{metric}: the predictions are {tuple(preds.shape)} and the targets are {tuple(target.shape)}. {fix}"
    )


def require_tensors(metric: str, preds: Tensor, target: Tensor) -> None:
    require_tensor(metric, preds)
    require_tensor(metric, target)


def require_same_shape(metric: str, preds: Tensor, target: Tensor) -> None:
    require_tensors(metric, preds, target)
    if preds.shape != target.shape:
        raise misfit(metric, preds, target, "They must have one shape, and are not broadcast: reshape one of them.")


def require_classes(metric: str, numbers: Tensor, count: int | None, ignored: int | None) -> None:
    """The range is checked only where the host knows it, as a JIT device does for an upload, so nothing waits."""
    if not numbers.dtype.is_integer:
        raise DTypeError(
            f"{metric}: class numbers must be integers, but {tuple(numbers.shape)} is {numbers.dtype}. Use `.long()`."
        )
    if count is not None:
        try:
            check_range(metric, numbers, count, ignored=ignored)
        except IndexError as error:
            raise IndexError(f"{error} Number the classes from 0, and give padding as `ignore_index`.") from None
