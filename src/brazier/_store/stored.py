"""What every format is read into: tensors whose shapes are known, and whose elements are still in the file."""

from __future__ import annotations

import math
import reprlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from brazier._core import dtypes
from brazier._core.dtypes import DType
from brazier._core.shapes import Shape, dense_strides
from brazier._ops.op import Array
from brazier._store.errors import damaged

_MAX_RANK = 64  # NumPy's limit.
_MAX_EXTENT = 1 << 56


class Readable(Protocol):
    """What a format needs of a tensor to write it."""

    @property
    def shape(self) -> Shape: ...

    @property
    def dtype(self) -> DType: ...

    def read(self) -> Array: ...


@dataclass(frozen=True, eq=False)
class Storage:
    """A flat run of elements, which several tensors may share."""

    dtype: DType
    length: int
    #: Gives the elements, or their bytes, in one dimension.
    fetch: Callable[[], Array]

    @property
    def nbytes(self) -> int:
        return self.length * self.dtype.itemsize

    def read(self) -> Array:
        array = self.fetch()
        # Kernels assume that a bool's byte is 0 or 1.
        if self.dtype is dtypes.bool_ and array.view(np.uint8).max(initial=0) > 1:
            raise damaged("a bool tensor holds bytes other than 0 and 1")
        return array.view(self.dtype.numpy)


@dataclass(frozen=True, eq=False)
class Stored:
    """One tensor object. It is checked when it is made, so it never reaches outside its storage."""

    storage: Storage
    shape: Shape
    strides: Shape
    offset: int = 0
    #: The device that it was saved from, if the file says.
    device: str | None = None
    requires_grad: bool = False
    parameter: bool = False
    #: Whether it is a NumPy array, and so loads as one.
    numpy: bool = False

    def __post_init__(self) -> None:
        check_shape(self.shape)
        if len(self.strides) != len(self.shape) or not _are_sizes((self.offset, *self.strides)):
            raise damaged(f"a tensor has the strides {reprlib.repr(self.strides)} and the shape {self.shape}")
        last = self.offset + sum((size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True))
        if 0 not in self.shape and last >= self.storage.length:
            raise damaged(f"a tensor of shape {self.shape} reaches beyond its {self.storage.length:,} stored elements")
        if self.requires_grad and not self.dtype.is_inexact:
            raise damaged(f"a tensor requires grad but holds {self.dtype}")

    @classmethod
    def dense(cls, shape: Sequence[int], dtype: DType, fetch: Callable[[], Array]) -> Stored:
        """A row-major tensor with a storage of its own."""
        check_shape(shape)
        return cls(Storage(dtype, math.prod(shape), fetch), tuple(shape), dense_strides(tuple(shape)))

    @property
    def dtype(self) -> DType:
        return self.storage.dtype

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def elements(self) -> tuple[Storage, Shape, Shape, int]:
        """Equal for tensors that are tied."""
        return self.storage, self.shape, self.strides, self.offset

    def read(self) -> Array:
        """The elements, which may be a read-only view of the file."""
        if 0 in self.shape:
            return np.empty(self.shape, self.dtype.numpy)
        flat, itemsize = self.storage.read(), self.dtype.itemsize
        strides = [stride * itemsize for stride in self.strides]
        return np.ndarray(self.shape, flat.dtype, flat.view(np.uint8), self.offset * itemsize, strides)


@dataclass(frozen=True, eq=False)
class Foreign:
    """Stands for what Brazier cannot or will not build. It is an error only if it is asked for."""

    what: str


class Contents(NamedTuple):
    format: str
    #: Plain values and containers, with a `Stored` for each tensor.
    root: Any
    metadata: dict[str, str]


def _are_sizes(numbers: Sequence[Any]) -> bool:
    return all(type(number) is int and 0 <= number < _MAX_EXTENT for number in numbers)


def check_shape(shape: Sequence[Any]) -> None:
    if len(shape) > _MAX_RANK or not _are_sizes(shape) or math.prod(filter(None, shape)) >= _MAX_EXTENT:
        raise damaged(f"a tensor has the impossible shape {reprlib.repr(shape)}")


def cast(array: Array, dtype: DType) -> Array:
    """As `Tensor.to`, under which a float that is too large becomes infinite."""
    with np.errstate(over="ignore", invalid="ignore"):
        return array.astype(dtype.numpy, copy=False)
