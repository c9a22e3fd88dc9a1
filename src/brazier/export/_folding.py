"""Computes at export time what depends only on weights: their layouts, and formulas such as batch norm's scale."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from brazier._backends.eager import Elements
from brazier._backends.reference import ReferenceBackend
from brazier._core import dtypes
from brazier._core.shapes import Order, reshaped_strides
from brazier._fusion.graph import CONSTANT, INPUT, VIEWS, Graph, Node
from brazier._ops.elementwise import COPY
from brazier._ops.op import Array
from brazier._ops.views import RESHAPE


def constant(graph: Graph, array: Array, order: Order | None = None) -> Node:
    """A node for known elements, which will be stored in the given order."""
    stored = np.ascontiguousarray(array if order is None else array.transpose(order)).reshape(-1)
    return graph.laid_out(INPUT, (stored,), (), array.shape, dtypes.named(array.dtype.name), order)


def strided(data: Array, offset: Any, shape: Sequence[Any], strides: Sequence[Any]) -> Array:
    return np.lib.stride_tricks.as_strided(data[offset:], shape, [stride * data.itemsize for stride in strides])


def elements_of(node: Node) -> Array | None:
    """Those of a constant, or of a view of one."""
    base = node.base
    return strided(base.attrs[0], node.offset, node.shape, node.strides) if base.op is INPUT and base.attrs else None


def _stored_bytes(node: Node) -> int:
    spanned = math.prod(size for size, stride in zip(node.shape, node.strides, strict=True) if stride)
    return min(spanned, node.base.attrs[0].size) * node.dtype.itemsize


def fold_constants(graph: Graph, op: Any, attrs: tuple[Any, ...], inputs: list[Node]) -> Any:
    """A rewrite. A result that is larger than its operands is left to run time, so quantized weights stay packed."""
    tensors = [x for x in inputs if x.op is not CONSTANT]
    if not op.is_primitive or not tensors or any(x.base.op is not INPUT or not x.base.attrs for x in tensors):
        return None
    if op in VIEWS and (op is not RESHAPE or reshaped_strides(inputs[0].shape, inputs[0].strides, attrs[0])):
        return None
    shape, dtype = op.infer(*inputs, *attrs)
    if math.prod(shape) * dtype.itemsize > max(64, sum(map(_stored_bytes, tensors))):
        return None
    reference = ReferenceBackend(graph.device)
    operands = [
        x.attrs[0] if x.op is CONSTANT else Elements(reference, elements_of(x), x.shape, x.dtype) for x in inputs
    ]
    with np.errstate(all="ignore"):
        result = np.asarray(reference.evaluate(op, attrs, operands).data)
    return constant(graph, result, attrs[0] if op is COPY and attrs else None)
