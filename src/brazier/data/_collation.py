"""From a list of items to one batch of tensors."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping, MutableMapping, Sequence
from typing import Any

import numpy as np

from brazier._core import dtypes
from brazier._core.errors import ShapeError
from brazier._tensor.conversion import download, upload
from brazier._tensor.creation import tensor
from brazier._tensor.shaping import stack
from brazier._tensor.tensor import Tensor


def _is_numeric(x: Any) -> bool:
    return isinstance(x, np.ndarray | np.generic) and x.dtype.kind not in "OSU"


def _rebuilt(model: Any, items: Iterable[Any]) -> Any:
    """A container of the model's type where that can be made, and else a dict or a list. Plain tuples become lists."""
    if hasattr(model, "_fields"):
        return type(model)(*items)
    if not isinstance(model, Mapping):
        return list(items)
    result = copy.copy(model) if isinstance(model, MutableMapping) else {}
    for key, item in zip(model, items, strict=True):
        result[key] = item
    return result


def default_convert(data: Any) -> Any:
    """`data` with its NumPy arrays as tensors. A loader without a batch size applies it to each item."""
    if isinstance(data, Mapping):
        return _rebuilt(data, map(default_convert, data.values()))
    if isinstance(data, list | tuple):
        return _rebuilt(data, map(default_convert, data))
    return tensor(data) if _is_numeric(data) else data


def _require_alike(what: str, found: Sequence[Any]) -> None:
    for position, each in enumerate(found):
        if each != found[0]:
            raise ShapeError(
                f"default_collate: item 0 has the {what} {found[0]}, but item {position} has {each}. Make the items "
                "equal in size, or pass a `collate_fn` that pads them."
            )


def _stacked(batch: Sequence[Any]) -> Tensor:
    first = batch[0]
    is_plain = all(isinstance(x, Tensor) and x._spec is first._spec and not x.requires_grad for x in batch)
    if is_plain and first.device.type == "cpu":  # A kernel with an operand for each item is slow to plan.
        return upload(np.stack([download(x) for x in batch]), first.device)
    return stack(list(batch))


def default_collate(batch: Sequence[Any]) -> Any:
    """Stacks tensors, arrays and numbers along a new first dimension, inside any dicts, tuples and lists.

    Python floats become float64, and strings stay as they are.
    """
    first = batch[0]
    if isinstance(first, Tensor) or _is_numeric(first):
        _require_alike("shape", [tuple(getattr(x, "shape", ())) for x in batch])
        return _stacked(batch) if isinstance(first, Tensor) else tensor(np.stack(batch))
    if isinstance(first, int | float):
        return tensor(batch, dtype=dtypes.float64 if isinstance(first, float) else None)
    if isinstance(first, str | bytes):
        return batch
    if isinstance(first, Mapping):
        return _rebuilt(first, [default_collate([item[key] for item in batch]) for key in first])
    if isinstance(first, Sequence):
        _require_alike("length", [len(item) for item in batch])
        return _rebuilt(first, map(default_collate, zip(*batch, strict=True)))
    found = f"an array of {first.dtype}" if isinstance(first, np.ndarray) else type(first).__name__
    raise TypeError(
        f"default_collate: items must hold tensors, arrays, numbers, strings, dicts or lists, not {found}. "
        "Convert it in the data set, or pass a `collate_fn`."
    )
