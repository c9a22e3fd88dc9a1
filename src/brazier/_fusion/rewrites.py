"""Simplifications, tried in turn on each op before it becomes a node. Each returns a result, or None to pass."""

from __future__ import annotations

import itertools
import math
from typing import Any

from brazier._core.shapes import Size, numel
from brazier._core.sizes import ceil_div, current
from brazier._fusion.graph import Graph, Node, Rewrite
from brazier._ops.creation import FULL
from brazier._ops.elementwise import CAST, COPY, cast, widen
from brazier._ops.indexing import PUT, TAKE
from brazier._ops.products import CONTRACT, Roles
from brazier._ops.reductions import Reduction, reduced_shape
from brazier._ops.views import PAD, PASTE, RESHAPE, expand, pad, reshape

Attrs = tuple[Any, ...]


def broadcast_constants(graph: Graph, op: Any, attrs: Attrs, inputs: list[Node]) -> Any:
    """A tensor of one value is a broadcast of a single element."""
    if op is FULL:
        shape, dtype, _ = attrs
        return expand(graph.laid_out(CAST, (dtype,), inputs, (), dtype, None), shape)
    return None


def skip_empty_operands(graph: Graph, op: Any, attrs: Attrs, inputs: list[Node]) -> Any:
    """No kernel sees a tensor without elements."""
    if op is PUT and 0 in attrs[0].shape:
        return inputs[0]
    if not op.is_primitive or not any(0 in x.shape for x in inputs):
        return None
    if op is PASTE:
        pieces = [(piece, region) for piece, region in zip(inputs[1:], attrs[0], strict=True) if 0 not in piece.shape]
        if not pieces:
            return inputs[0]
        return PASTE(inputs[0], *[piece for piece, _ in pieces], attrs=(tuple(region for _, region in pieces),))
    shape, dtype = op.infer(*inputs, *attrs)
    fill = op.identity(dtype) if isinstance(op, Reduction) else attrs[1] if op is PAD else 0
    return graph.apply(FULL, (Size(shape), dtype, graph.device), [fill])


def skip_copies(graph: Graph, op: Any, attrs: Attrs, inputs: list[Node]) -> Any:
    """Values never change, so a copy is needed only to change the layout."""
    if op is COPY and attrs:
        (x,) = inputs
        strides = [current(x.strides[dim]) for dim in attrs[0] if x.shape[dim] != 1]
        is_arranged = strides[-1:] in ([], [1]) and all(a >= b for a, b in itertools.pairwise(strides))
        return x if is_arranged else None
    return inputs[0] if op is COPY or (op is CAST and inputs[0].dtype is attrs[0]) else None


def merge_reshapes(graph: Graph, op: Any, attrs: Attrs, inputs: list[Node]) -> Any:
    if op is RESHAPE and inputs[0].op is RESHAPE:
        return reshape(inputs[0].inputs[0], attrs[0])
    return None


def take_before_widening(graph: Graph, op: Any, attrs: Attrs, inputs: list[Node]) -> Any:
    """What is indexed has to be stored, and the narrow form takes less memory."""
    x = inputs[0] if op is TAKE else None
    if x is not None and x.op is CAST and x.shape and x.inputs[0].dtype.itemsize < x.dtype.itemsize:
        return cast(TAKE(x.inputs[0], *inputs[1:], attrs=attrs), x.dtype)
    return None


def merge_columns(graph: Graph, op: Any, attrs: Attrs, inputs: list[Node]) -> Any:
    """Matrix kernels have one axis of columns."""
    if op is CONTRACT and attrs[0].columns != 1:
        (a, b), roles = inputs, attrs[0]
        batch, rows, columns, inner = roles.split(a.shape, b.shape)
        product = CONTRACT(a, reshape(b, (*batch, numel(columns), *inner)), attrs=(Roles(roles.batch, roles.rows, 1),))
        return reshape(product, (*batch, *rows, *columns))
    return None


def normalise_reductions(graph: Graph, op: Any, attrs: Attrs, inputs: list[Node]) -> Any:
    """One form for each reduction, so that equal ones are found equal: it keeps its dimensions, and none has size 1."""
    if not isinstance(op, Reduction):
        return None
    (x,), (dims, keepdim) = inputs, attrs
    real = tuple(dim for dim in dims if x.shape[dim] != 1)
    if real and real == dims and keepdim:
        return _in_parts(graph, op, x, dims)
    return reshape(op(x, attrs=(real, True)) if real else x, reduced_shape(x.shape, dims, keepdim))


def _in_parts(graph: Graph, op: Reduction, x: Node, dims: tuple[int, ...]) -> Any:
    """A long reduction with few results as two: of independent parts, and then of their results."""
    order = [dim for dim in x.order if x.shape[dim] != 1]
    shape = reduced_shape(x.shape, dims, True)
    parts = graph.target.reduction_parts(
        numel(shape), numel(x.shape[dim] for dim in dims), by_columns=order[-1] not in dims
    )
    if parts < 2:
        return None
    wide, outer, inner = widen(x), [], [dim for dim in order if dim in dims]
    while len(inner) > 1 and parts > 1 and current(x.shape[inner[0]]) <= 2 * parts:
        outer.append(inner.pop(0))
        parts //= current(x.shape[outer[-1]])
    if parts > 1:
        dim, size = inner[0], x.shape[inner[0]]
        nearby = sorted(range(max(2, parts // 2), 2 * parts), key=lambda n: abs(math.log(n / parts)))
        parts = next((n for n in nearby if isinstance(size, int) and size % n == 0), parts)
        length = ceil_div(size, parts)
        wide = pad(wide, {dim: (0, parts * length - size)}, op.identity(wide.dtype))
        wide = reshape(wide, (*x.shape[:dim], parts, length, *x.shape[dim + 1 :]))
        outer, inner = [*[d + (d > dim) for d in outer], dim], [d + (d >= dim) for d in inner]
    partial = graph.primitive(op, (tuple(sorted(inner)), True), [wide])
    return cast(reshape(graph.primitive(op, (tuple(sorted(outer)), True), [partial]), shape), x.dtype)


def ask_the_target(graph: Graph, op: Any, attrs: Attrs, inputs: list[Node]) -> Any:
    return None if any(0 in x.shape for x in inputs) else graph.target.rewrite(op, attrs, inputs)


def share_operands(graph: Graph, op: Any, attrs: Attrs, inputs: list[Node]) -> Any:
    """A recurrent layer multiplies by one weight many times, so a target may prepare that weight once."""
    if op is not CONTRACT:
        return None
    if inputs[1] in graph.multiplied:
        return graph.target.repeated_product(inputs[0], inputs[1], attrs[0])
    graph.multiplied.add(inputs[1])
    return None


REWRITES: tuple[Rewrite, ...] = (
    broadcast_constants,
    skip_empty_operands,
    skip_copies,
    merge_reshapes,
    take_before_widening,
    merge_columns,
    normalise_reductions,
    ask_the_target,
    share_operands,
)
