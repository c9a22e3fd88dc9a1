"""Sliding windows, which convolution and pooling are built on, and pooling itself."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from brazier._core import dtypes
from brazier._core.dtypes import Number
from brazier._core.errors import ShapeError
from brazier._core.shapes import Shape, Size, numel, with_size
from brazier._core.sizes import Extent, ceil_div
from brazier._ops.arithmetic import eq, maximum, minimum, ne, trunc_divide
from brazier._ops.creation import positions
from brazier._ops.elementwise import Gradients, cast, where, widen
from brazier._ops.op import OUT, Array, Call, Op, Operand, Result
from brazier._ops.promotion import require_floating
from brazier._ops.reductions import AMAX, AMIN, sum_over
from brazier._ops.views import embed, narrow, pad, reshape, total


class Window(NamedTuple):
    """How a window slides along one dimension."""

    size: int
    stride: int = 1
    before: int = 0
    after: int = 0
    dilation: int = 1

    @property
    def span(self) -> int:
        return (self.size - 1) * self.dilation + 1

    def count(self, length: Extent, ceil_mode: bool = False) -> Extent:
        """How many places it takes along `length` elements."""
        room = length + self.before + self.after - self.span
        if not ceil_mode:
            return room // self.stride + 1
        count = ceil_div(room, self.stride) + 1
        return count - 1 if (count - 1) * self.stride >= length + self.before else count


def slid_shape(op: str, shape: Shape, windows: Sequence[Window], ceil_mode: bool = False) -> Shape:
    """The number of places along each of the last dimensions."""
    lengths = shape[len(shape) - len(windows) :]
    if any(min(w.size, w.stride, w.dilation) < 1 or min(w.before, w.after) < 0 for w in windows):
        raise ShapeError(f"{op}: kernel size, stride and dilation must be positive, and padding not negative.")
    counts = tuple(w.count(length, ceil_mode) for w, length in zip(windows, lengths, strict=True))
    if any(count < 1 for count in counts) or 0 in lengths:
        raise ShapeError(
            f"{op}: the input {tuple(shape)} is smaller than the kernel, which spans "
            f"{tuple(w.span for w in windows)}. Use a larger input, more padding or a smaller kernel."
        )
    return counts


class Unfold(Op):
    """Replaces one dimension by a window's places, and adds a last dimension for its taps."""

    def infer(self, x: Any, dim: int, window: Window, count: Shape) -> Result:
        return (*with_size(x.shape, dim, count[0]), window.size), x.dtype

    def reference(self, x: Array, dim: int, window: Window, count: Shape) -> Array:
        every = np.lib.stride_tricks.sliding_window_view(x, window.span, dim)[..., :: window.dilation]
        return every[(*[slice(None)] * dim, slice(0, count[0] * window.stride, window.stride))]

    def gradient(self, call: Call, grad: Operand, dim: int, window: Window, count: Shape) -> Gradients:
        taps = [reshape(narrow(grad, len(grad.shape) - 1, tap, 1), grad.shape[:-1]) for tap in range(window.size)]
        spans = [(dim, Size((tap * window.dilation, count[0])), window.stride) for tap in range(window.size)]
        return (total([embed(call.inputs[0].shape, [(g, (span,))]) for g, span in zip(taps, spans, strict=True)]),)


UNFOLD = Unfold("unfold")


def padded(x: Operand, windows: Sequence[Window], counts: Shape, fill: Number = 0) -> Any:
    """`x` with the margins that the windows reach into."""
    margins = {}
    for dim, (window, count) in enumerate(zip(windows, counts, strict=True), len(x.shape) - len(windows)):
        overhang = (count - 1) * window.stride + window.span - window.before - x.shape[dim]
        margins[dim] = (window.before, overhang if overhang > window.after else window.after)
    return pad(x, margins, fill)


def unfolded(x: Operand, windows: Sequence[Window], counts: Shape) -> Any:
    """(..., *lengths), already padded, as (..., *places, *taps)."""
    for dim, (window, count) in enumerate(zip(windows, counts, strict=True), len(x.shape) - len(windows)):
        x = UNFOLD(x, attrs=(dim, window, Size((count,))))
    return x


def _spread(
    per_window: Sequence[Operand], windows: Sequence[Window], shape: Shape, share: Callable[..., Operand]
) -> Any:
    """Gives each element of `shape` the sum of its shares from the windows that cover it.

    An element at `stride * q + r` lies at offset `stride * t + r` of window `q - t`, for a few `t`. So the sum has
    a fixed number of terms and needs no scatter. `share(*per_window, offsets)` gives one term.
    """
    rank, lead = len(windows), shape[: len(shape) - len(windows)]
    counts = per_window[0].shape[len(lead) :]
    reach = [ceil_div(window.span, window.stride) for window in windows]
    blocks = [count + extra - 1 for count, extra in zip(counts, reach, strict=True)]
    split = (*lead, *[size for block in blocks for size in (block, 1)])
    terms = []
    for shifts in itertools.product(*map(range, reach)):
        margins = {len(lead) + n: (shift, reach[n] - 1 - shift) for n, shift in enumerate(shifts)}
        offsets = [
            positions(per_window[0], window.stride, 2 * (rank - 1 - n), dtypes.int32) + shift * window.stride
            for n, (window, shift) in enumerate(zip(windows, shifts, strict=True))
        ]
        terms.append(share(*[reshape(pad(x, margins), split) for x in per_window], offsets))
    lengths = [block * window.stride for block, window in zip(blocks, windows, strict=True)]
    margins = {
        len(lead) + n: (-window.before, shape[len(lead) + n] + window.before - length)
        for n, (window, length) in enumerate(zip(windows, lengths, strict=True))
    }
    return pad(reshape(total(terms), (*lead, *lengths)), margins)


def require_summable(op: str, x: Any) -> None:
    """Of the integers, only int64 passes, as in PyTorch: the sums over windows of a narrower one would soon wrap."""
    if x.dtype is not dtypes.int64:
        require_floating(op, x)


class Pool(Op):
    def infer(self, x: Any, windows: Sequence[Window], ceil_mode: bool, *attrs: Any) -> Any:
        if len(x.shape) - len(windows) not in (1, 2):
            rank = len(windows)
            raise ShapeError(f"{self.name}: the input {tuple(x.shape)} must have {rank + 1} or {rank + 2} dimensions.")
        if any(2 * window.before > window.size for window in windows):
            raise ShapeError(f"{self.name}: the padding must be at most half of the kernel size.")
        return (*x.shape[: -len(windows)], *slid_shape(self.name, x.shape, windows, ceil_mode)), x.dtype


def _tap_dims(x: Operand, windows: Sequence[Window]) -> tuple[int, ...]:
    return tuple(range(len(x.shape), len(x.shape) + len(windows)))


def _offset_code(offsets: Sequence[Any], windows: Sequence[Window]) -> Any:
    """One number for an element's offsets in its window, in row-major order."""
    code = offsets[0]
    for offset, window in zip(offsets[1:], windows[1:], strict=True):
        code = code * (window.span + window.stride) + offset
    return code


class MaxPool(Pool):
    """Gives the maxima and, for the gradient, where in its window each one first occurs."""

    returns_list = True
    saves = ((OUT - 1,),)

    def infer(self, x: Any, windows: Sequence[Window], ceil_mode: bool) -> list[Result]:
        if x.dtype.kind == "bool" or x.dtype.is_complex:
            require_floating(self.name, x)
        shape, dtype = super().infer(x, windows, ceil_mode)
        few = numel(window.span + window.stride for window in windows) < 256
        return [(shape, dtype), (shape, dtypes.uint8 if few else dtypes.int32)]

    def decompose(self, x: Operand, windows: Sequence[Window], ceil_mode: bool) -> Any:
        _, (shape, code_dtype) = self.infer(x, windows, ceil_mode)
        counts, dims = shape[-len(windows) :], _tap_dims(x, windows)
        taps = unfolded(padded(x, windows, counts, x.dtype.lowest), windows, counts)
        peak = AMAX(taps, attrs=(dims, True))
        offsets = [positions(x, w.size, len(windows) - 1 - n, dtypes.int32) * w.dilation for n, w in enumerate(windows)]
        codes = where(eq(taps, peak) | ne(taps, taps), _offset_code(offsets, windows), code_dtype.highest)
        return [reshape(peak, shape), cast(AMIN(codes, attrs=(dims, False)), code_dtype)]

    def gradient(self, call: Call, grad: Operand, windows: Sequence[Window], ceil_mode: bool) -> Gradients:
        def share(grad: Operand, code: Operand, offsets: Sequence[Operand]) -> Any:
            return where(eq(cast(code, dtypes.int32), _offset_code(offsets, windows)), grad, 0)

        return (_spread([grad, call.outputs[1]], windows, call.inputs[0].shape, share),)


class AvgPool(Pool):
    def infer(self, x: Any, *attrs: Any) -> Any:
        require_summable(self.name, x)
        return super().infer(x, *attrs)

    def _divisor(self, x: Operand, windows: Sequence[Window], counts: Shape, count_padding: bool) -> Any:
        """The elements in each window, within the padded input or within the input alone."""
        divisor: Any = 1
        for n, (window, count) in enumerate(zip(windows, counts, strict=True)):
            length = x.shape[len(x.shape) - len(windows) + n]
            low, high = (-window.before, length + window.after) if count_padding else (0, length)
            if -window.before >= low and (count - 1) * window.stride - window.before + window.size <= high:
                divisor = divisor * window.size
            else:
                start = positions(x, count, len(windows) - 1 - n) * window.stride - window.before
                divisor = divisor * (minimum(start + window.size, high) - maximum(start, low))
        return divisor

    def decompose(
        self, x: Operand, windows: Sequence[Window], ceil_mode: bool, count_padding: bool, divisor: int | None
    ) -> Any:
        counts = slid_shape(self.name, x.shape, windows, ceil_mode)
        sums = sum_over(unfolded(padded(widen(x), windows, counts), windows, counts), _tap_dims(x, windows), False)
        divisor = divisor or self._divisor(x, windows, counts, count_padding)
        return cast(sums / divisor, x.dtype) if x.dtype.is_floating_point else trunc_divide(sums, divisor)

    def gradient(
        self, call: Call, grad: Operand, windows: Sequence[Window], _: bool, count_padding: bool, divisor: int | None
    ) -> Gradients:
        def share(grad: Operand, offsets: Sequence[Operand]) -> Any:
            for offset, window in zip(offsets, windows, strict=True):
                grad = where(offset < window.size, grad, 0)
            return grad

        (x,) = call.inputs
        divisor = divisor or self._divisor(x, windows, grad.shape[-len(windows) :], count_padding)
        return (_spread([widen(grad) / divisor], windows, x.shape, share),)


MAX_POOL = MaxPool("max_pool")
AVG_POOL = AvgPool("avg_pool")
