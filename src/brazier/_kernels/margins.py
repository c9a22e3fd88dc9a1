"""Lets a product write its result straight into the padded image that the next convolution or pool reads."""

from __future__ import annotations

from typing import Any

from brazier._core.dtypes import Number
from brazier._core.shapes import Size, numel, with_size
from brazier._ops.elementwise import Elementwise
from brazier._ops.products import CONTRACT
from brazier._ops.reductions import Reduction
from brazier._ops.views import PASTE, Span, full

#: Below this, the margins' own launches cost more than a copy does.
_LEAST_ELEMENTS = 1 << 15
_MOST_STEPS = 40


def _is_epilogue(x: Any) -> bool:
    """Whether `x` is an elementwise formula of a product, which needs no sum over that product first."""
    pending, seen, has_product = [x], {x}, False
    for node in pending:
        if isinstance(node.op, Reduction) or len(pending) > _MOST_STEPS:
            return False
        has_product |= node.op is CONTRACT and numel(node.shape) == numel(x.shape)
        if isinstance(node.op, Elementwise) or node.root is not None:
            pending += [each for each in node.inputs if each not in seen]
            seen.update(node.inputs)
    return has_product


def framed(x: Any, margins: Size, fill: Number) -> Any:
    """`pad` as pieces, of which the inner one can join the kernel that makes it. None where that does not pay."""
    if not all(isinstance(size, int) for size in (*x.shape, *margins)) or numel(x.shape) < _LEAST_ELEMENTS:
        return None
    widths = {dim: margins[2 * dim : 2 * dim + 2] for dim in range(len(x.shape)) if any(margins[2 * dim : 2 * dim + 2])}
    if not 0 < len(widths) <= 2 or any(x.strides[dim] == 1 for dim in widths) or not _is_epilogue(x):
        return None
    whole = tuple(size + sum(widths.get(dim, ())) for dim, size in enumerate(x.shape))
    pieces: list[tuple[Any, tuple[Span, ...]]] = []
    shape: tuple[int, ...] = whole
    inside: tuple[Span, ...] = ()
    for dim, (before, after) in widths.items():
        for start, width in ((0, before), (before + x.shape[dim], after)):
            if width:
                pieces.append((full(x, with_size(shape, dim, width), fill), (*inside, (dim, Size((start, width)), 1))))
        shape, inside = with_size(shape, dim, x.shape[dim]), (*inside, (dim, Size((before, x.shape[dim])), 1))
    return PASTE(full(x, whole, fill), x, *[piece for piece, _ in pieces], attrs=((inside, *[at for _, at in pieces]),))
