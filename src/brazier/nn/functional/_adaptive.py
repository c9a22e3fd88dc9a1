"""Pools that are given the size of their result, and find the windows for it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from brazier._core.errors import ShapeError
from brazier._ops.elementwise import cast, widen
from brazier._ops.promotion import require_floating
from brazier._ops.windows import AVG_POOL, Window
from brazier._tensor import creation, pointwise, random
from brazier._tensor.base import apply
from brazier._tensor.tensor import Tensor
from brazier.nn.functional._windows import Sizes, per_dimension

#: Like `Sizes`, and None keeps a dimension as it is.
OutputSize: TypeAlias = int | Sequence[int | None]


def _counts(op: str, input: Tensor, output_size: OutputSize, rank: int) -> tuple[int, ...]:
    require_floating(op, input)
    lengths = input.shape[-rank:]
    if input.ndim - rank not in (1, 2) or 0 in lengths:
        raise ShapeError(
            f"{op}: the input is {tuple(input.shape)}, but must be ([batch,] channels, *lengths), "
            f"with {rank} lengths above 0."
        )
    if isinstance(output_size, Sequence) and len(output_size) == rank:
        output_size = [length if n is None else n for n, length in zip(output_size, lengths, strict=True)]
    counts = per_dimension(op, "output_size", output_size, rank)
    if min(counts) < 1:
        raise ShapeError(f"{op}: output_size must be positive, but is {output_size}.")
    return counts


def _spread_windows(x: Tensor, dim: int, count: int) -> tuple[Tensor, Tensor]:
    """(count, taps) positions, in which a short window repeats its last one, and which of them are no repeats."""
    length = x.shape[dim]
    widest = max(-(-(n + 1) * length // count) - n * length // count for n in range(count))
    n = creation.arange(count, device=x.device).unsqueeze(1)
    taps, last = n * length // count + creation.arange(widest, device=x.device), ((n + 1) * length - 1) // count
    return taps.minimum(last), taps <= last


def _uneven_means(x: Tensor, dim: int, count: int) -> Tensor:
    taps, counts = _spread_windows(x, dim, count)
    counts = counts.view(*counts.shape, *[1] * (-1 - dim))
    taken = x.index_select(dim, taps.flatten()).unflatten(dim, taps.shape)
    return pointwise.where(counts, taken, 0).sum(dim) / counts.sum(1)


def _adaptive_avg_pool(name: str, rank: int) -> Callable[..., Tensor]:
    def pool(input: Tensor, output_size: OutputSize) -> Tensor:
        """The means of `output_size` evenly spread windows over ([batch,] channels, *lengths)."""
        counts = _counts(name, input, output_size, rank)
        if set(counts) == {1}:
            return input.mean(tuple(range(-rank, 0)), True)
        sizes, spare = zip(*map(divmod, input.shape[-rank:], counts), strict=True)
        if not any(spare):
            return apply(AVG_POOL, (tuple(map(Window, sizes, sizes)), False, True, None), input)
        result = widen(input)
        for dim, count in enumerate(counts, -rank):
            result = _uneven_means(result, dim, count)
        return cast(result, input.dtype)

    pool.__name__ = pool.__qualname__ = name
    return pool


def _peaks(x: Tensor, windows: Sequence[Tensor], return_indices: bool) -> Any:
    """Each window tensor holds the positions along one dimension, as ([*batch and channels,] places, taps)."""
    rank, flat = len(windows), creation.zeros((), dtype=windows[0].dtype, device=x.device)
    for n, (taps, length) in enumerate(zip(windows, x.shape[-rank:], strict=True)):
        axes = [size if axis == n else 1 for size in taps.shape[-2:] for axis in range(rank)]
        flat = flat * length + taps.view(*taps.shape[:-2], *axes)
    flat = flat.flatten(-rank)
    flat = flat.expand(*x.shape[:-rank], *flat.shape[-rank - 1 :])
    source = x.flatten(-rank)
    candidates = source.detach().gather(-1, flat.flatten(-rank - 1)).view(flat.shape)
    indices = flat.gather(-1, candidates.argmax(-1, True)).squeeze(-1)
    peaks = source.gather(-1, indices.flatten(-rank)).view(indices.shape)
    return (peaks, indices) if return_indices else peaks


def _adaptive_max_pool(name: str, rank: int) -> Callable[..., Any]:
    def pool(input: Tensor, output_size: OutputSize, return_indices: bool = False) -> Any:
        """The largest elements of evenly spread windows and, on request, their positions in the flattened lengths."""
        counts = _counts(name, input, output_size, rank)
        return _peaks(input, [_spread_windows(input, *each)[0] for each in enumerate(counts, -rank)], return_indices)

    pool.__name__ = pool.__qualname__ = name
    return pool


def _fractional_max_pool(name: str, rank: int) -> Callable[..., Any]:
    def pool(
        input: Tensor,
        kernel_size: Sizes,
        output_size: Sizes | None = None,
        output_ratio: float | Sequence[float] | None = None,
        return_indices: bool = False,
        _random_samples: Tensor | None = None,
    ) -> Any:
        """A max pool whose stride is a fraction, rounded from a random start for each channel of each sample."""
        lengths, sizes = input.shape[-rank:], per_dimension(name, "kernel_size", kernel_size, rank)
        if output_size is None:
            if output_ratio is None:
                raise ValueError(f"{name}: give output_size or output_ratio.")
            ratios = output_ratio if isinstance(output_ratio, Sequence) else [output_ratio] * rank
            if len(ratios) != rank:
                raise ShapeError(f"{name}: output_ratio is {output_ratio}, but needs one number, or {rank} of them.")
            output_size = [int(length * ratio) for length, ratio in zip(lengths, ratios, strict=False)]
        counts, lead = _counts(name, input, output_size, rank), input.shape[:-rank]
        draws = random.rand(*lead, rank, device=input.device) if _random_samples is None else _random_samples
        shifts = widen(draws).reshape(*lead, rank, 1).unbind(-2)
        windows = []
        # In two dimensions, PyTorch gives its first draw to the width.
        for length, size, count, shift in zip(
            lengths, sizes, counts, shifts[::-1] if rank == 2 else shifts, strict=True
        ):
            if count + size - 1 > length:
                raise ShapeError(f"{name}: {counts} windows of {sizes} do not fit in {tuple(input.shape)}. Use fewer.")
            n, stride = creation.arange(count, device=input.device), (length - size) / max(count - 1, 1)
            starts = pointwise.where(
                n == count - 1, length - size, ((n + shift) * stride).long() - (shift * stride).long()
            )
            windows.append(starts.unsqueeze(-1) + creation.arange(size, device=input.device))
        return _peaks(input, windows, return_indices)

    pool.__name__ = pool.__qualname__ = name
    return pool


adaptive_avg_pool1d = _adaptive_avg_pool("adaptive_avg_pool1d", 1)
adaptive_avg_pool2d = _adaptive_avg_pool("adaptive_avg_pool2d", 2)
adaptive_avg_pool3d = _adaptive_avg_pool("adaptive_avg_pool3d", 3)
adaptive_max_pool1d = _adaptive_max_pool("adaptive_max_pool1d", 1)
adaptive_max_pool2d = _adaptive_max_pool("adaptive_max_pool2d", 2)
adaptive_max_pool3d = _adaptive_max_pool("adaptive_max_pool3d", 3)
fractional_max_pool2d = _fractional_max_pool("fractional_max_pool2d", 2)
fractional_max_pool3d = _fractional_max_pool("fractional_max_pool3d", 3)
