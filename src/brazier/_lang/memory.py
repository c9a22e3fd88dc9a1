"""Pointers, and the memory that a kernel can ask for."""

from __future__ import annotations

from brazier._core import dtypes
from brazier._core.dtypes import DType
from brazier._core.errors import KernelError
from brazier._lang.builder import active
from brazier._lang.ir import Register, Space, Type
from brazier._lang.values import Expr, Value, convert, is_static


class Pointer(Register):
    """An address of typed elements. `p[i]` reads or writes one, and `p + i` moves by whole elements."""

    __slots__ = ()

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    def __add__(self, index: Expr) -> Pointer:
        return self if is_static(index, 0) else active().pure(Pointer, "offset", self.type, self, _index(index))

    def __getitem__(self, index: Expr) -> Value:
        return self.load(index)

    def __setitem__(self, index: Expr, value: Expr) -> None:
        self.store(index, value)

    def load(self, index: Expr, lanes: int = 1, mask: Value | None = None) -> Value:
        """`lanes` adjacent elements, or one for each lane of a vector `index`. Masked lanes are not read."""
        index = _index(index)
        lanes = max(lanes, index.lanes)
        return active().fresh(Value, "load", Type(self.dtype, lanes), self, index, *_mask(mask, lanes))

    def store(self, index: Expr, value: Expr, mask: Value | None = None) -> None:
        """The reverse of `load`. The value is converted to the pointer's type."""
        index = _index(index)
        value = convert(value, self.dtype, index.lanes)
        active().effect("store", self, index, value, *_mask(mask, value.lanes))

    def atomic_add(self, index: Expr, value: Expr, mask: Value | None = None) -> None:
        """Adds to elements that other threads may be adding to."""
        index = _index(index)
        value = convert(value, self.dtype, index.lanes)
        active().effect("atomic", self, index, value, *_mask(mask, value.lanes))

    def reinterpret(self, dtype: DType) -> Pointer:
        """The same memory as elements of another type."""
        return active().pure(Pointer, "reinterpret", self.type._replace(dtype=dtype), self)

    def prefetch(self, index: Expr, to_write: bool = False) -> None:
        """Starts to fetch an element into the cache, and with `to_write` out of other cores'. Any index is safe."""
        place = _index(index)
        assert place.lanes == 1, "LLVM would end the process"
        active().effect("prefetch", self, place, attr=to_write)


def _index(index: Expr) -> Value:
    value = convert(index)
    if not value.dtype.is_integer:
        raise KernelError(f"An index must be an integer, not {value.type}.")
    return value if value.dtype in (dtypes.int32, dtypes.int64) else value.to(dtypes.int64)


def _mask(mask: Value | None, lanes: int) -> list[Value]:
    return [] if mask is None else [convert(mask, dtypes.bool_, lanes)]


def pointer_parameter(position: int, dtype: DType, beyond: Value | None = None) -> Pointer:
    """An argument that points at a tensor's memory. `beyond` is added to the position."""
    type = Type(dtype, space="global")
    return active().pure(Pointer, "param", type, *[] if beyond is None else [beyond], attr=position)


def allocate(dtype: DType, count: int, space: Space = "shared") -> Pointer:
    """Uninitialised memory that lasts for one block or task."""
    if not is_static(count):
        raise KernelError("The size of an allocation must be known at compile time.")
    return active().fresh(Pointer, "allocate", Type(dtype, space=space), attr=count)
