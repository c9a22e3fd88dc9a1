"""Sequences, which are lists of tensors, and optionals, which are None when they are empty."""

from __future__ import annotations

from typing import Any

import numpy as np

import brazier as bz
from brazier import Tensor
from brazier.onnx._operators.registry import Runs, converts, one
from brazier.onnx._types import Array


@converts("SequenceEmpty", runs=Runs.ON_DEVICE)
def sequence_empty(*, dtype: int = 0) -> list[Tensor]:
    """A list has no dtype until it has a tensor."""
    return []


@converts("SequenceConstruct", runs=Runs.ON_DEVICE)
def sequence_construct(*items: Tensor) -> list[Tensor]:
    return list(items)


@converts("SequenceAt", reads="position")
def sequence_at(sequence: list[Tensor], position: Any) -> Tensor:
    return sequence[one(position)]


@converts("SequenceLength")
def sequence_length(sequence: list[Tensor]) -> Array:
    return np.array(len(sequence), np.int64)


@converts("SequenceInsert", reads="position")
def sequence_insert(sequence: list[Tensor], item: Tensor, position: Any = None) -> list[Tensor]:
    at = len(sequence) if position is None else one(position)
    if abs(at) > len(sequence):
        raise IndexError(f"SequenceInsert: position {at} is out of range for {len(sequence)} tensors.")
    return [*sequence[:at], item, *sequence[at:]]


@converts("SequenceErase", reads="position")
def sequence_erase(sequence: list[Tensor], position: Any = -1) -> list[Tensor]:
    rest = list(sequence)
    del rest[one(position)]
    return rest


@converts("SplitToSequence", reads="split", runs=Runs.ON_DEVICE)
def split_to_sequence(x: Tensor, split: Any = None, *, axis: int = 0, keepdims: int = 1) -> list[Tensor]:
    if split is None:
        return list(x.split(1, axis) if keepdims else x.unbind(axis))
    return list(x.split(split, axis))


@converts("ConcatFromSequence")
def concat_from_sequence(sequence: list[Tensor], *, axis: int, new_axis: int = 0) -> Tensor:
    return bz.stack(sequence, axis) if new_axis else bz.cat(sequence, axis)


@converts("Optional", raw=True, runs=Runs.ON_DEVICE)
def optional(value: Any = None, *, type: Any = None) -> Any:
    """None has no type."""
    return value


@converts("OptionalHasElement", raw=True)
def optional_has_element(value: Any = None) -> Array:
    return np.array(value is not None)


@converts("OptionalGetElement", raw=True)
def optional_get_element(value: Any) -> Any:
    if value is None:
        raise ValueError("OptionalGetElement: the optional is empty.")
    return value
