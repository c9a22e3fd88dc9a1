"""Batches of sequences that differ in length: padded to the longest, or packed without padding.

Lengths decide shapes, so they are read on the host, and tensors of them stay there.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from brazier._backends.registry import host
from brazier._core.errors import ShapeError
from brazier._ops import views
from brazier._ops.op import Array
from brazier._tensor import creation, shaping
from brazier._tensor.tensor import Tensor

__all__ = [
    "PackedSequence",
    "pack_padded_sequence",
    "pack_sequence",
    "pad_packed_sequence",
    "pad_sequence",
    "unpack_sequence",
    "unpad_sequence",
]


class PackedSequence(NamedTuple):
    """Sequences from the longest to the shortest: first the first element of each, then the second ones, and so on."""

    data: Tensor
    #: For each step, the number of sequences that reach it.
    batch_sizes: Tensor
    #: The original position of each sorted sequence, and the inverse of that. None if they came sorted.
    sorted_indices: Tensor | None = None
    unsorted_indices: Tensor | None = None

    def to(self, *args: Any, **kwargs: Any) -> PackedSequence:
        data = self.data.to(*args, **kwargs)
        return PackedSequence(data, self.batch_sizes, *[x if x is None else x.to(data.device) for x in self[2:]])

    def cpu(self) -> PackedSequence:
        return self.to(host())

    def cuda(self) -> PackedSequence:
        return self.to("cuda")


def _on_host(counts: Array, beside: Tensor) -> Tensor:
    return creation.tensor(counts.astype(np.int64), device="numpy" if beside.device.type == "numpy" else "cpu")


def pad_sequence(
    sequences: Iterable[Tensor | Sequence[float]],
    batch_first: bool = False,
    padding_value: float = 0.0,
    padding_side: str = "right",
    *,
    return_mask: bool = False,
) -> Any:
    """Stacks tensors of (length, ...), or lists of tokens, into (longest, batch, ...).

    With `return_mask`, it also gives a mask of (batch, longest) that is true at the padding, as attention takes it.
    """
    if padding_side not in ("left", "right"):
        raise ValueError(f'pad_sequence: padding_side must be "left" or "right", not {padding_side!r}.')
    tensors = [creation.as_tensor(x) for x in sequences]
    if not tensors or any(not x.ndim or x.shape[1:] != tensors[0].shape[1:] for x in tensors):
        raise ShapeError(
            f"pad_sequence: got {[tuple(x.shape) for x in tensors]}, but needs one or more tensors that differ only "
            "in their first dimension."
        )
    lengths, is_left = [len(x) for x in tensors], padding_side == "left"
    longest, dtype = max(lengths), next((x for x in tensors if len(x)), tensors[0]).dtype
    fill = padding_value if dtype.is_inexact else int(padding_value)
    rows = [
        views.pad(x.to(dtype), {0: (longest - len(x), 0) if is_left else (0, longest - len(x))}, fill) for x in tensors
    ]
    padded = shaping.stack(rows, 0 if batch_first else 1)
    if not return_mask:
        return padded
    mask = np.arange(longest) >= np.array(lengths)[:, None]
    return padded, creation.tensor(mask[:, ::-1] if is_left else mask, device=padded.device)


def unpad_sequence(
    padded_sequences: Tensor, lengths: Tensor | Sequence[int], batch_first: bool = False
) -> list[Tensor]:
    """The inverse of `pad_sequence`."""
    rows = padded_sequences.unbind(0 if batch_first else 1)
    return [row[:length] for row, length in zip(rows, np.asarray(lengths).tolist(), strict=True)]


def pack_padded_sequence(
    input: Tensor, lengths: Tensor | Sequence[int], batch_first: bool = False, enforce_sorted: bool = True
) -> PackedSequence:
    """Packs (longest, batch, ...). With `enforce_sorted`, the lengths must not increase."""
    x, counts = input.transpose(0, 1) if batch_first else input, np.asarray(lengths).astype(np.int64)
    if counts.shape != x.shape[1:2] or not counts.size or counts.min() < 1 or counts.max() > x.shape[0]:
        raise ShapeError(
            f"pack_padded_sequence: the lengths {counts.tolist()} do not fit {tuple(input.shape)} with "
            f"batch_first={batch_first}. Give one for each sequence, from 1 up to the padded length."
        )
    if enforce_sorted and (np.diff(counts) > 0).any():
        raise ShapeError("pack_padded_sequence: the lengths must not increase. Pass `enforce_sorted=False`.")
    order = np.argsort(-counts, kind="stable")
    is_element = np.arange(counts.max())[:, None] < counts[order]
    steps, ranks = is_element.nonzero()
    data = x.flatten(0, 1).index_select(0, creation.tensor(steps * len(counts) + order[ranks], device=x.device))
    orders = [] if enforce_sorted else [creation.tensor(each, device=x.device) for each in (order, np.argsort(order))]
    return PackedSequence(data, _on_host(is_element.sum(1), x), *orders)


def pad_packed_sequence(
    sequence: PackedSequence, batch_first: bool = False, padding_value: float = 0.0, total_length: int | None = None
) -> tuple[Tensor, Tensor]:
    """The inverse of `pack_padded_sequence`: the padded batch in its original order, and the lengths."""
    data, sizes = sequence.data, sequence.batch_sizes.numpy()
    if total_length is not None:
        if total_length < len(sizes):
            raise ShapeError(f"pad_packed_sequence: total_length {total_length} is below the longest, {len(sizes)}.")
        sizes = np.pad(sizes, (0, total_length - len(sizes)))
    ranks = np.arange(sizes[0]) if sequence.unsorted_indices is None else sequence.unsorted_indices.numpy()
    is_element = ranks < sizes[:, None]
    rows = np.where(is_element, (np.cumsum(sizes) - sizes)[:, None] + ranks, len(data))
    source = views.pad(data, {0: (0, 1)}, padding_value if data.dtype.is_inexact else int(padding_value))
    padded = source[creation.tensor(rows.T if batch_first else rows, device=data.device)]
    return padded, _on_host(is_element.sum(0), data)


def pack_sequence(sequences: Sequence[Tensor], enforce_sorted: bool = True) -> PackedSequence:
    return pack_padded_sequence(pad_sequence(sequences), [len(x) for x in sequences], enforce_sorted=enforce_sorted)


def unpack_sequence(packed_sequences: PackedSequence) -> list[Tensor]:
    return unpad_sequence(*pad_packed_sequence(packed_sequences))
