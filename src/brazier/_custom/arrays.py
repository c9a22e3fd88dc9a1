"""Arrays as a kernel sees them: tensors and shared memory, indexed by one integer for each dimension."""

from __future__ import annotations

import functools
import inspect
import math
import operator
from collections.abc import Callable, Sequence
from typing import Annotated, Any

from brazier import _lang as lang
from brazier._core import dtypes
from brazier._core.dtypes import DType
from brazier._core.errors import KernelError
from brazier._core.shapes import dense_strides
from brazier._core.sizes import round_up
from brazier._custom.scope import Check, current_scope
from brazier._lang import Expr, Pointer, Value
from brazier._lang.logic import choose

# What every supported GPU gives a block. The same limit on a CPU keeps a kernel that runs there portable.
_MAX_SHARED_BYTES, _SHARED_ALIGNMENT = 64 << 10, 128


class Array:
    """A tensor or shared memory inside a kernel. `x[i, j]` reads or writes an element.

    As an annotation, `Array` takes any tensor, and `Array[float32, 2]`, `Array[float32]` and `Array[2]` restrict the
    dtype and the number of dimensions.
    """

    def __init__(
        self, label: str, pointer: Pointer, shape: Sequence[Expr], strides: Sequence[Expr], first_word: int | None
    ) -> None:
        self.dtype: DType = pointer.dtype
        self.shape = tuple(shape)
        self.ndim = len(shape)
        self._label = label
        self._pointer = pointer
        self._strides = strides
        self._is_written = False
        scope = current_scope()
        self._flags = None if scope.flags is None else scope.flags + len(scope.checks)
        for dim, size in enumerate(shape if self._flags is not None else ()):
            where = f"{label}, dimension {dim}"
            scope.checks.append(Check(where, None, size) if first_word is None else Check(where, first_word + dim))

    def __class_getitem__(cls, limits: Any) -> Any:
        return Annotated[(cls, *(limits if isinstance(limits, tuple) else (limits,)))]

    def __iter__(self) -> Any:
        raise KernelError(f"The {self._label} cannot be iterated over. Loop over `range` and index it.")

    def __getitem__(self, index: Expr) -> Value:
        return self._access(index, lambda offset: self._pointer[offset].to(self.dtype.widened))

    def __setitem__(self, index: Expr, value: Expr) -> None:
        self._update(self._pointer.store, index, value)

    def _update(self, write: Callable[[Expr, Expr], None], index: Expr, value: Expr) -> None:
        def access(offset: Expr) -> Value:
            write(offset, value)
            return self._zero()

        self._is_written = True
        self._access(index, access)

    def _zero(self) -> Value:
        return lang.constant(0, self.dtype.widened)

    def _coordinates(self, index: Expr) -> list[Value]:
        items = index if isinstance(index, tuple) else (index,)
        if len(items) != self.ndim:
            raise KernelError(f"The {self._label} takes {self.ndim} indices, not {len(items)}.")
        for x in items:
            if not (x.dtype.is_integer if isinstance(x, Value) else type(x) is int):
                found = x.type if isinstance(x, Value) else type(x).__name__
                raise KernelError(f"An index of the {self._label} must be an integer, not {found}.")
        return [lang.convert(x, dtypes.int64) for x in items]

    def _access(self, index: Expr, access: Callable[[Expr], Value]) -> Value:
        """Out of bounds, a checked array raises its flag in place of the access."""
        coordinates, flags = self._coordinates(index), self._flags
        offset = lang.dot(coordinates, self._strides)
        if flags is None:
            return access(offset)
        inside = list(map(lang.within, coordinates, self.shape))

        def report() -> Value:
            for dim, is_inside in enumerate(inside):
                flags.store(dim, 1, ~is_inside)
            return self._zero()

        return choose(functools.reduce(operator.and_, inside) if inside else True, lambda: access(offset), report)


def is_written(array: Array) -> bool:
    """Whether the kernel, as built so far, has a write to the array."""
    return array._is_written


def shared(shape: int | Sequence[int], dtype: DType = dtypes.float32) -> Array:
    """An uninitialised array that the threads of a block share. Its shape must be known at compile time."""
    sizes = tuple(shape) if isinstance(shape, tuple | list) else (shape,)
    if not all(type(size) is int and size > 0 for size in sizes):
        raise KernelError("The sizes of a shared array must be positive integers known at compile time.")
    if not isinstance(dtype, DType):
        raise KernelError(f"`shared` takes a dtype such as `brazier.float32`, not {dtype!r}.")
    scope, count = current_scope(), math.prod(sizes)
    scope.shared_bytes += round_up(count * dtype.itemsize, _SHARED_ALIGNMENT)
    if scope.shared_bytes > _MAX_SHARED_BYTES:
        raise KernelError(
            f"The shared arrays take {scope.shared_bytes} bytes, but a block has {_MAX_SHARED_BYTES}. Shrink them."
        )
    frame = inspect.currentframe()
    label = f"shared array of line {frame.f_back.f_lineno}" if frame and frame.f_back else "shared array"
    return Array(label, lang.allocate(dtype, count), sizes, dense_strides(sizes), None)


def atomic_add(array: Array, index: Expr, value: Expr) -> None:
    """`array[index] += value`, for an element that other threads may be adding to."""
    if not isinstance(array, Array):
        raise KernelError("`atomic_add` takes the array and the index apart, as in `atomic_add(x, (i, j), 1)`.")
    if array.dtype.itemsize < 4:
        raise KernelError(f"`atomic_add` needs elements of 32 or 64 bits, but the {array._label} is {array.dtype}.")
    array._update(array._pointer.atomic_add, index, value)
