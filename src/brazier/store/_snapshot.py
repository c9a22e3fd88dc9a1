"""A tensor that is described now and read later."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from brazier._backends.registry import DeviceLike, resolve
from brazier._core.device import Device
from brazier._core.dtypes import DType
from brazier._core.errors import DTypeError, ShapeError
from brazier._core.shapes import Size
from brazier._ops.op import Array
from brazier._store.stored import cast
from brazier._tensor.base import require_tensor, value_of, wrap
from brazier._tensor.conversion import download, upload
from brazier._tensor.tensor import Tensor
from brazier.nn import Module


@dataclass(frozen=True, eq=False)
class TensorSnapshot:
    """A name, a shape and a dtype, and a function that gives the elements as a NumPy array.

    `module` is the layer that the tensor belongs to. It is known inside `collect` and `apply`, for adapters to see.
    A quantized tensor's elements are the floats that it stands for, and `packed` gives the tensor itself on a device.
    """

    name: str
    shape: Size
    dtype: DType
    source: Callable[[], Array] = field(repr=False)
    module: Module | None = field(default=None, repr=False)
    packed: Callable[[Device], Tensor] | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", Size(self.shape))

    @classmethod
    def of(cls, name: str, tensor: Tensor, module: Module | None = None) -> TensorSnapshot:
        """A tensor's present elements, which later writes do not change. Nothing is copied until they are read."""
        require_tensor("TensorSnapshot.of", tensor)
        present = wrap(value_of(tensor))
        return cls(name, tensor.shape, tensor.dtype, lambda: download(present), module)

    @property
    def nbytes(self) -> int:
        return self.shape.numel() * self.dtype.itemsize

    def read(self) -> Array:
        """The elements, in an array that may be a read-only view of a file."""
        array = np.asarray(self.source())
        if array.shape != self.shape:
            raise ShapeError(f"The snapshot {self.name!r} promised {tuple(self.shape)}, but gave {array.shape}.")
        if array.dtype != self.dtype.numpy:
            raise DTypeError(f"The snapshot {self.name!r} promised {self.dtype.name}, but gave {array.dtype}.")
        return array

    def tensor(self, device: DeviceLike = None) -> Tensor:
        """The elements, in a new tensor."""
        if self.packed is not None:
            return self.packed(resolve(device)).to(self.dtype)
        return upload(self.read(), resolve(device))

    def renamed(self, name: str) -> TensorSnapshot:
        return replace(self, name=name)

    def map(
        self, function: Callable[[Array], Array], *, shape: Sequence[int] | None = None, dtype: DType | None = None
    ) -> TensorSnapshot:
        """A snapshot of `function(elements)`. Give the result's shape and dtype where they change."""
        shape = self.shape if shape is None else shape
        return replace(
            self, shape=Size(shape), dtype=dtype or self.dtype, source=lambda: function(self.read()), packed=None
        )

    def to(self, dtype: DType) -> TensorSnapshot:
        if dtype is self.dtype:
            return self
        converted = self.map(lambda array: cast(array, dtype), dtype=dtype)
        return replace(converted, packed=self.packed) if dtype.is_floating_point else converted

    def transposed(self) -> TensorSnapshot:
        """With its dimensions reversed."""
        return self.map(np.transpose, shape=self.shape[::-1])


def by_name(op: str, snapshots: Iterable[TensorSnapshot]) -> dict[str, TensorSnapshot]:
    named: dict[str, TensorSnapshot] = {}
    for snapshot in snapshots:
        if not isinstance(snapshot, TensorSnapshot):
            raise TypeError(f"{op}: expected snapshots, not {type(snapshot).__name__}. Use `TensorSnapshot.of`.")
        if snapshot.name in named:
            raise ValueError(f"{op}: two tensors have the name {snapshot.name!r}. Check the rules that rename them.")
        named[snapshot.name] = snapshot
    return named
