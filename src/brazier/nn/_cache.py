"""Keys and values that are kept between decoding steps."""

from __future__ import annotations

from brazier._core.errors import ShapeError
from brazier._tensor.shaping import cat
from brazier._tensor.tensor import Tensor


class KVCache:
    """The keys and values of one attention layer so far, as (batch, ..., length, width).

    Pass it as `cache=` to an attention layer, or call `update` in your own. With `max_length` it keeps only that many
    of the latest positions from one step to the next.

    >>> cache = KVCache()
    >>> keys, values = cache.update(new_keys, new_values)  # doctest: +SKIP
    """

    def __init__(self, max_length: int | None = None) -> None:
        if max_length is not None and max_length < 1:
            raise ValueError(f"KVCache: max_length must be positive or None, but is {max_length}.")
        self.max_length = max_length
        self.reset()

    def reset(self) -> None:
        self.keys: Tensor | None = None
        self.values: Tensor | None = None
        #: The number of positions seen, which is where the next one starts in a positional encoding.
        self.position = 0

    @property
    def length(self) -> int:
        """The number of positions kept."""
        return 0 if self.keys is None else self.keys.shape[-2]

    def update(self, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        """Appends new positions, and returns them after those that were kept."""
        if keys.ndim < 2 or keys.shape[:-1] != values.shape[:-1]:
            raise ShapeError(
                f"KVCache: the keys {tuple(keys.shape)} and the values {tuple(values.shape)} must be "
                "(..., length, width), and differ only in their width."
            )
        added = keys.shape[-2]
        if self.keys is not None and self.values is not None:
            keys, values = cat([self.keys, keys], -2), cat([self.values, values], -2)
        else:  # The caller may write to its tensors later.
            keys, values = keys.clone(), values.clone()
        self.keys, self.values, self.position = keys, values, self.position + added
        if self.max_length is not None and self.length > self.max_length:
            self.keys, self.values = (x[..., -self.max_length :, :] for x in (keys, values))
        return keys, values

    def reorder(self, samples: Tensor) -> None:
        """Keeps the given samples of the batch, in that order, as a beam search does."""
        if self.keys is not None and self.values is not None:
            self.keys, self.values = self.keys.index_select(0, samples), self.values.index_select(0, samples)

    def __repr__(self) -> str:
        return f"KVCache(length={self.length}, max_length={self.max_length})"
