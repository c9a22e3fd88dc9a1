"""Reads the arguments that say how a window slides."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

from brazier._core.errors import ShapeError
from brazier._core.memo import Memo
from brazier._core.native import native
from brazier._core.shapes import whole_sizes
from brazier._ops.windows import Window
from brazier._tensor.keys import is_key

#: One size for all dimensions, or one for each.
Sizes: TypeAlias = int | Sequence[int]


def as_tuple(sizes: Any, repeats: int = 1) -> tuple[int, ...]:
    """The items of a sequence or an array, or else one size so many times."""
    return tuple(sizes) if isinstance(sizes, Iterable) and getattr(sizes, "ndim", 1) > 0 else (sizes,) * repeats


def per_dimension(op: str, name: str, sizes: Any, rank: int) -> tuple[int, ...]:
    listed = tuple(whole_sizes(f"{op}, in {name}", as_tuple(sizes)))
    if len(listed) not in (1, rank):
        raise ShapeError(f"{op}: {name} is {sizes}, but must be one number or {rank} of them.")
    return listed * (rank // len(listed))


_KNOWN: Memo[tuple[Any, ...], tuple[Window, ...]] = Memo(1 << 10)


@native
def windows_of(op: str, rank: int, size: Sizes, stride: Sizes, padding: Sizes | str, dilation: Sizes) -> Any:
    """A `Window` for each dimension."""
    key = (rank, size, stride, padding, dilation)
    if not is_key(key):
        return _windows(op, *key)
    return _KNOWN.get(key) or _KNOWN.keep(key, _windows(op, *key))


def _windows(op: str, rank: int, size: Any, stride: Any, padding: Any, dilation: Any) -> tuple[Window, ...]:
    sizes = per_dimension(op, "kernel_size", size, rank)
    strides = per_dimension(op, "stride", stride, rank)
    dilations = per_dimension(op, "dilation", dilation, rank)
    if not isinstance(padding, str):
        before = after = per_dimension(op, "padding", padding, rank)
    elif padding == "valid":
        before = after = (0,) * rank
    elif padding != "same":
        raise ShapeError(f'{op}: the padding must be "same", "valid" or numbers, not {padding!r}.')
    elif set(strides) != {1}:
        raise ShapeError(f'{op}: padding="same" needs a stride of 1, not {stride}. Give the padding as numbers.')
    else:
        lost = [(taps - 1) * gap for taps, gap in zip(sizes, dilations, strict=True)]
        before, after = tuple(n // 2 for n in lost), tuple(n - n // 2 for n in lost)
    return tuple(map(Window, sizes, strides, before, after, dilations))
