"""The binding's ways to pick elements, with the layouts and shapes that it insists on."""

from __future__ import annotations

import candle

from brazier._backends.eager import Elements


def choose(condition: candle.Tensor, a: candle.Tensor, b: candle.Tensor) -> candle.Tensor:
    """`where`, for a condition of the result's shape."""
    return condition.where_cond(a.broadcast_as(condition.shape), b.broadcast_as(condition.shape))


def looked_up(table: candle.Tensor, index: candle.Tensor) -> candle.Tensor:
    return table.index_select(index.flatten_all().contiguous(), 0).reshape(index.shape)


def selected(x: Elements, dim: int, index: Elements) -> Elements:
    """The elements at some positions along one dimension. The shape of `index` is ignored."""
    data = x.data.contiguous().index_select(index.data.flatten_all().contiguous(), dim)
    return Elements(x.backend, data, data.shape, x.dtype)
