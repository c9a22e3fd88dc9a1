"""Reading and writing at positions that tensors give."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from brazier._core import dtypes
from brazier._core.errors import index_error
from brazier._core.shapes import Shape, Size, numel
from brazier._ops.arithmetic import eq
from brazier._ops.elementwise import Gradients, cast, where
from brazier._ops.op import Array, Call, Op, Operand, Result
from brazier._ops.promotion import require_index
from brazier._ops.views import full, unsqueeze


class Lookup(NamedTuple):
    """How each element of a selection finds its place in the indexed tensor."""

    #: The selection's shape. The index tensors broadcast to it.
    shape: Size
    #: For each dimension of the indexed tensor: the selection's dimension that runs along it, or None if the next
    #: index tensor gives the position.
    follows: tuple[int | None, ...]
    #: The public op, for errors.
    name: str
    #: Whether negative indices count from the end.
    wraps: bool

    def check(self, x: Any, indices: Sequence[Any]) -> None:
        for index in indices:
            require_index(self.name, index)
        if 0 in self.indexed_sizes(x.shape) and numel(self.shape) != 0:
            raise index_error(self.name, 0)

    def indexed_sizes(self, shape: Shape) -> Shape:
        """The size of the dimension that each index tensor points into."""
        return tuple(size for size, follows in zip(shape, self.follows, strict=True) if follows is None)

    def key(self, x: Array, indices: Sequence[Array]) -> tuple[Array, ...]:
        """NumPy's index for the selection."""
        key, given = [], iter(indices)
        for size, follows in zip(x.shape, self.follows, strict=True):
            if follows is None:
                index = next(given).astype(np.int64)
                outside = (index >= size) | (index < (-size if self.wraps else 0))
                if numel(self.shape) and outside.any():
                    raise index_error(self.name, size, int(index[outside][0]))
            else:
                index = np.arange(self.shape[follows]).reshape(-1, *[1] * (len(self.shape) - follows - 1))
            key.append(np.broadcast_to(index, self.shape))
        return tuple(key)


class Take(Op):
    """`take(x, *indices)`: the selection that a `Lookup` describes."""

    def infer(self, x: Any, *args: Any) -> Result:
        *indices, lookup = args
        lookup.check(x, indices)
        return lookup.shape, x.dtype

    def reference(self, x: Array, *args: Any) -> Array:
        *indices, lookup = args
        return x[lookup.key(x, indices)]

    def saved_for(self, position: int, count: int) -> Sequence[int]:
        return range(1, count)

    def gradient(self, call: Call, grad: Operand, lookup: Lookup) -> Gradients:
        x, *indices = call.inputs
        return [PUT(full(grad, x.shape, 0), grad, *indices, attrs=(lookup, True)), *[None] * len(indices)]


class Put(Op):
    """`put(base, values, *indices)`: the base with a selection replaced by the values or, to accumulate, increased."""

    def infer(self, base: Any, values: Any, *args: Any) -> Result:
        *indices, lookup, _ = args
        lookup.check(base, indices)
        return base.shape, base.dtype

    def reference(self, base: Array, values: Array, *args: Any) -> Array:
        *indices, lookup, accumulate = args
        result = base.copy()
        if accumulate:
            np.add.at(result, lookup.key(base, indices), values)
        else:
            result[lookup.key(base, indices)] = values
        return result

    def saved_for(self, position: int, count: int) -> Sequence[int]:
        return range(2, count)

    def gradient(self, call: Call, grad: Operand, lookup: Lookup, accumulate: bool) -> Gradients:
        indices = call.inputs[2:]
        by_base = grad
        if call.needs[0] and not accumulate:
            by_base = PUT(grad, full(grad, (), 0), *indices, attrs=(lookup, False))
        return [by_base, TAKE(grad, *indices, attrs=(lookup,)) if call.needs[1] else None, *[None] * len(indices)]


class Embedding(Op):
    saves = ((1,),)

    def infer(self, weight: Any, ids: Any, padding: int | None) -> Result:
        return TAKE.infer(weight, ids, self._lookup(weight, ids))

    def _lookup(self, weight: Any, ids: Any) -> Lookup:
        return Lookup(Size((*ids.shape, weight.shape[1])), (None, len(ids.shape)), self.name, wraps=False)

    def decompose(self, weight: Operand, ids: Operand, padding: int | None) -> Any:
        return TAKE(weight, unsqueeze(ids, -1), attrs=(self._lookup(weight, ids),))

    def gradient(self, call: Call, grad: Operand, padding: int | None) -> Gradients:
        weight, ids = call.inputs
        rows = unsqueeze(ids, -1)
        if padding is not None:
            grad = where(eq(cast(rows, dtypes.int64), padding), 0, grad)
        return PUT(full(grad, weight.shape, 0), grad, rows, attrs=(self._lookup(weight, ids), True)), None


TAKE = Take("take")
PUT = Put("put")
EMBEDDING = Embedding("embedding")


def take_along(x: Operand, index: Operand, dim: int, name: str) -> Any:
    """`torch.gather`."""
    return TAKE(x, index, attrs=(along(index.shape, dim, name),))


def along(shape: Shape, dim: int, name: str) -> Lookup:
    """The lookup in which an index tensor of the same rank replaces one coordinate."""
    return Lookup(Size(shape), tuple(None if axis == dim else axis for axis in range(len(shape))), name, wraps=False)
