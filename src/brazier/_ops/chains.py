"""A chain of views as one op, and the two ways back through one: writing, and gathering gradients."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

from brazier._core.dtypes import DType
from brazier._core.shapes import Shape, Size, inverse_permutation, numel, with_size
from brazier._ops.creation import positions
from brazier._ops.elementwise import Gradients, cast
from brazier._ops.indexing import PUT, Lookup
from brazier._ops.op import Call, Op, Operand, Result
from brazier._ops.views import (
    EXPAND,
    PASTE,
    PERMUTE,
    SLICE,
    Span,
    embed,
    expand,
    full,
    narrow,
    permute,
    reshape,
    sum_to,
    total,
)

#: Reshapes, permutes, expands and slices, each with its attributes.
Chain = tuple[tuple[Op, tuple[Any, ...]], ...]
#: A gradient with respect to the view that a chain gives.
Piece = tuple[Chain, Operand]


class _Outline(NamedTuple):
    shape: Shape
    dtype: DType | None = None


def _shapes(shape: Shape, chain: Chain) -> list[Shape]:
    """The shape before each step, and after the last."""
    shapes = [shape]
    for op, attrs in chain:
        shapes.append(op.infer(_Outline(shapes[-1]), *attrs)[0])
    return shapes


def _undo(x: Operand, op: Op, attrs: tuple[Any, ...], shape: Shape) -> Any:
    """Takes a gradient back through one step."""
    if op is SLICE:
        return embed(shape, [(x, (attrs,))])
    if op is PERMUTE:
        return permute(x, inverse_permutation(attrs[0]))
    return sum_to(x, shape) if op is EXPAND else reshape(x, shape)


class View(Op):
    def infer(self, x: Any, chain: Chain) -> Result:
        return _shapes(x.shape, chain)[-1], x.dtype

    def decompose(self, x: Operand, chain: Chain) -> Any:
        for op, attrs in chain:
            x = op(x, attrs=attrs)
        return x

    def gradient(self, call: Call, grad: Operand, chain: Chain) -> Gradients:
        return (gather_pieces(call.inputs[0].shape, [(chain, grad)]),)


class Write(Op):
    """`write(base, x)`: the base, with `x` in the place that a chain shows.

    `x` is broadcast and converted. An element that the chain shows twice takes either of its values.
    """

    def infer(self, base: Any, x: Any, chain: Chain) -> Result:
        EXPAND.infer(x, Size(_shapes(base.shape, chain)[-1]))
        return base.shape, base.dtype

    def decompose(self, base: Operand, x: Operand, chain: Chain) -> Any:
        views = [base]
        for op, attrs in chain:
            views.append(op(views[-1], attrs=attrs))
        x = expand(cast(x, base.dtype), views.pop().shape)
        if any(op is EXPAND for op, _ in chain):  # A broadcast cannot be undone, so each element is sent home.
            size = numel(base.shape)
            homes = VIEW.decompose(reshape(positions(base, size), base.shape), chain)
            lookup = Lookup(Size(x.shape), (None,), self.name, wraps=False)
            return reshape(PUT(reshape(base, (size,)), x, homes, attrs=(lookup, False)), base.shape)
        region: tuple[Span, ...] = ()
        for position in reversed(range(len(chain))):
            (op, attrs), before = chain[position], views[position]
            if op is SLICE:
                region = (attrs, *region)
                earlier = chain[position - 1] if position else (None, ())
                if earlier[0] is not SLICE or any(earlier[1][0] == dim for dim, _, _ in region):
                    x, region = PASTE(before, x, attrs=((region,),)), ()
            else:
                x = _undo(x, op, attrs, before.shape)
        return x

    def gradient(self, call: Call, grad: Operand, chain: Chain) -> Gradients:
        by_base = WRITE(grad, full(grad, (), 0), attrs=(chain,)) if call.needs[0] else None
        return by_base, VIEW(grad, attrs=(chain,)) if call.needs[1] else None


class Cat(Op):
    def infer(self, *args: Any) -> Result:
        *parts, dim = args
        return with_size(parts[0].shape, dim, sum(part.shape[dim] for part in parts)), parts[0].dtype

    def decompose(self, *args: Any) -> Any:
        *parts, dim = args
        spans = _consecutive(parts, dim)
        return embed(self.infer(*args)[0], [(part, (span,)) for part, span in zip(parts, spans, strict=True)])

    def gradient(self, call: Call, grad: Operand, dim: int) -> Gradients:
        return [narrow(grad, dim, *bounds) for _, bounds, _ in _consecutive(call.inputs, dim)]


def _consecutive(parts: Sequence[Operand], dim: int) -> list[Span]:
    lengths = [part.shape[dim] for part in parts]
    starts = itertools.accumulate(lengths, initial=0)
    return [(dim, Size(bounds), 1) for bounds in zip(starts, lengths, strict=False)]


VIEW = View("view")
WRITE = Write("write")
CAT = Cat("cat")


def gather_pieces(shape: Shape, pieces: Sequence[Piece]) -> Any:
    """The sum of gradients with respect to several views of one tensor.

    Slices that lie side by side, as `chunk` and `unbind` make them, go into one buffer. Padding each with zeros
    and adding them up would take time in proportion to the square of their number.
    """
    terms = []
    sliced: dict[tuple[Chain, int], list[tuple[Operand, Span]]] = {}
    for chain, grad in pieces:
        shapes = _shapes(shape, chain)
        first = next((position for position, (op, _) in enumerate(chain) if op is SLICE), -1)
        for position in range(len(chain) - 1, first, -1):
            grad = _undo(grad, *chain[position], shapes[position])
        if first < 0:
            terms.append(grad)
        else:
            span = chain[first][1]
            sliced.setdefault((chain[:first], span[0]), []).append((grad, span))
    for (prefix, _), parts in sliced.items():
        inner = _shapes(shape, prefix)[-1]
        layers = [embed(inner, [(grad, (span,)) for grad, span in layer]) for layer in _disjoint_layers(parts)]
        terms.append(gather_pieces(shape, [(prefix, total(layers))]))
    return total(terms)


def _disjoint_layers(parts: list[tuple[Operand, Span]]) -> list[list[tuple[Operand, Span]]]:
    """Adds up the parts that have one span, and deals the rest into groups that do not overlap."""
    by_span: dict[Span, list[Operand]] = {}
    for grad, span in parts:
        by_span.setdefault(span, []).append(grad)
    layers: list[list[tuple[Operand, Span]]] = []
    for span in sorted(by_span, key=lambda span: span[1][0]):
        for layer in layers:
            _, (start, length), step = layer[-1][1]
            if step > 0 and span[2] > 0 and start + (length - 1) * step < span[1][0]:
                break
        else:
            layers.append(layer := [])
        layer.append((total(by_span[span]), span))
    return layers
