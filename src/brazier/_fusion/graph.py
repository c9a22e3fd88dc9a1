"""A trace as a graph of primitives. Equal nodes are one node, and each has the layout that it would be stored in."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from brazier._core import dtypes
from brazier._core.device import Device
from brazier._core.dtypes import DType
from brazier._core.shapes import Order, Shape, dense_strides, reshaped_strides, with_size
from brazier._core.sizes import Extent, Varying
from brazier._fusion.recalling import Recall
from brazier._fusion.sums import with_products_joined
from brazier._kernels.target import Routine, Target, order_of
from brazier._ops.elementwise import CAST, COPY, Elementwise
from brazier._ops.indexing import PUT, TAKE
from brazier._ops.layers import NORMALIZE
from brazier._ops.op import Input, Operand
from brazier._ops.products import CONTRACT
from brazier._ops.reductions import Reduction
from brazier._ops.views import EXPAND, PAD, PASTE, PERMUTE, RESHAPE, SLICE
from brazier._ops.windows import UNFOLD

# The nodes that no op makes. A routine's node stands for the call, and each RESULT for one thing that it gives.
# An INPUT whose elements are known while planning has them as its attribute, in the order of memory.
INPUT, SCALAR, CONSTANT, RESULT = "input", "scalar", "constant", "result"
VIEWS = (RESHAPE, PERMUTE, EXPAND, SLICE, UNFOLD)

#: Gives a simpler way to an op's result, or None.
Rewrite = Callable[["Graph", Any, tuple[Any, ...], list["Node"]], Any]


class Node(Operand):
    __slots__ = (
        "attrs",
        "dtype",
        "graph",
        "inputs",
        "number",
        "offset",
        "op",
        "origin",
        "root",
        "shape",
        "strides",
        "weak",
    )

    def __init__(
        self, graph: Graph, op: Any, attrs: tuple[Any, ...], inputs: Sequence[Node], shape: Shape, dtype: DType
    ) -> None:
        self.graph = graph
        self.op = op
        self.attrs = attrs
        self.inputs = inputs
        self.shape = tuple(shape)
        self.dtype = dtype
        self.weak = False
        self.number = len(graph.nodes)
        self.origin = graph.origin
        #: For a view that strides can express, the node whose memory it would show. Otherwise None.
        self.root: Node | None = None
        self.offset: Extent = 0
        self.strides: Shape = ()
        graph.nodes.append(self)

    @property
    def device(self) -> Device:  # type: ignore[override]
        return self.graph.device

    @property
    def base(self) -> Node:
        return self.root or self

    @property
    def order(self) -> Order:
        return order_of(self.shape, self.strides)

    def _apply(self, op: Any, attrs: tuple[Any, ...], *inputs: Input) -> Any:
        return self.graph.apply(op, attrs, inputs)

    def _total(self, others: Sequence[Any]) -> Any:
        first, *rest = with_products_joined([self, *others])
        return Operand._total(first, rest)

    def _recalled(self, *, exactly: bool) -> Any:
        return self.graph.recall.form_of(self, exactly=exactly)

    def __repr__(self) -> str:
        return f"{type(self.op).__name__ if isinstance(self.op, Routine) else self.op}#{self.number}"


class Graph:
    def __init__(self, device: Device, target: Target, rewrites: Sequence[Rewrite]) -> None:
        self.device = device
        self.target = target
        #: In an order that has each node after its inputs.
        self.nodes: list[Node] = []
        #: The slot of the trace's result that new nodes are made for.
        self.origin = 0
        #: The right operands of the products so far.
        self.multiplied: set[Node] = set()
        self.recall = Recall(self)
        self._rewrites = rewrites
        self._known: dict[tuple[Any, ...], Any] = {}

    def laid_out(
        self, op: Any, attrs: tuple[Any, ...], inputs: Sequence[Node], shape: Shape, dtype: DType, order: Order | None
    ) -> Node:
        """A new node that would be stored densely."""
        node = Node(self, op, attrs, inputs, shape, dtype)
        node.strides = dense_strides(shape, order)
        return node

    def number(self, op: str, attr: Any, dtype: DType) -> Node:
        """A Python number: a `SCALAR` that is read at run time, or a `CONSTANT`."""
        key = (op, repr(attr), dtype)
        if key not in self._known:
            self._known[key] = Node(self, op, (attr,), (), (), dtype)
            self._known[key].weak = True
        return self._known[key]

    def _node(self, x: Input) -> Node:
        if isinstance(x, Node):
            return x
        if isinstance(x, Varying):
            return self.number(SCALAR, x, dtypes.int64)
        return self.number(CONSTANT, x, dtypes.OF_PYTHON_TYPE[type(x)])

    def apply(self, op: Any, attrs: tuple[Any, ...], inputs: Sequence[Input]) -> Any:
        nodes = [self._node(x) for x in inputs]
        key = (op, attrs, *nodes)
        if key not in self._known:
            first = len(self.nodes)
            self._known[key] = result = self._derive(op, attrs, nodes)
            if op is NORMALIZE and not attrs[1]:
                self.recall.normalized[result] = self.nodes[first:]
        return self._known[key]

    def know(self, op: Any, attrs: tuple[Any, ...], inputs: Sequence[Node], result: Node) -> None:
        """Says what an op would give, so that it is not computed."""
        self._known[op, attrs, *inputs] = result

    def _derive(self, op: Any, attrs: tuple[Any, ...], inputs: list[Node]) -> Any:
        if isinstance(op, Routine):
            call = Node(self, op, attrs, inputs, (), dtypes.bool_)
            return [self.laid_out(RESULT, (), [call], *result) for result in op.results(*inputs, *attrs)]
        for rewrite in self._rewrites:
            if (result := rewrite(self, op, attrs, inputs)) is not None:
                return result
        if not op.is_primitive:
            return op.decompose(*inputs, *attrs)
        return self.primitive(op, attrs, inputs)

    def primitive(self, op: Any, attrs: tuple[Any, ...], inputs: list[Node]) -> Node:
        """A new node, with no rewrite tried."""
        shape, dtype = op.infer(*inputs, *attrs)
        if isinstance(op, Elementwise):
            return self._elementwise(op, attrs, inputs, shape, dtype)
        if op in VIEWS and (placed := _view_strides(op, attrs, inputs[0], shape)) is not None:
            node = Node(self, op, attrs, inputs, shape, dtype)
            node.root, node.strides, node.offset = inputs[0].base, placed[0], inputs[0].offset + placed[1]
            return node
        order = None
        if op is CONTRACT:
            order = attrs[0].order
        elif op is PAD or isinstance(op, Reduction):
            order = inputs[0].order
        elif op in (PASTE, PUT, TAKE):
            order = _common_order(shape, inputs if op is PASTE else inputs[: op is PUT])
        return self.laid_out(op, attrs, inputs, shape, dtype, order)

    def _elementwise(
        self, op: Elementwise, attrs: tuple[Any, ...], inputs: list[Node], shape: Shape, dtype: DType
    ) -> Node:
        if op is not CAST:
            wanted = [op.conversion(x, common) for x, common in zip(inputs, op.operand_types(*inputs), strict=True)]
            inputs = [
                x if x.dtype is each else self.apply(CAST, (each,), [x]) for x, each in zip(inputs, wanted, strict=True)
            ]
        node = self.laid_out(
            op, attrs, inputs, shape, dtype, attrs[0] if op is COPY and attrs else _common_order(shape, inputs)
        )
        node.weak = all(x.weak for x in inputs)
        return node

    def copy(self, x: Node) -> Node:
        """A node with the elements of `x` and memory of its own."""
        return self.laid_out(COPY, (), [x], x.shape, x.dtype, x.order)


def _view_strides(op: Any, attrs: tuple[Any, ...], x: Node, shape: Shape) -> tuple[Shape, Extent] | None:
    """A view's strides, and how far its first element lies from that of `x`."""
    if op is PERMUTE:
        return tuple(x.strides[dim] for dim in attrs[0]), 0
    if op is EXPAND:
        kept = (0 if size == 1 else stride for size, stride in zip(x.shape, x.strides, strict=True))
        return (*[0] * (len(shape) - len(x.shape)), *kept), 0
    if op is SLICE:
        dim, (start, _), step = attrs
        return with_size(x.strides, dim, x.strides[dim] * step), start * x.strides[dim]
    if op is UNFOLD:
        dim, window, _ = attrs
        return (*with_size(x.strides, dim, x.strides[dim] * window.stride), x.strides[dim] * window.dilation), 0
    strides = reshaped_strides(x.shape, x.strides, shape)
    return None if strides is None else (strides, 0)


def _common_order(shape: Shape, operands: Sequence[Node]) -> Order | None:
    """The layout of the operand that spans the most dimensions. A tie goes to one that is not row-major, since
    something chose that layout, and its neighbours should follow."""
    best, plain = (0, False), tuple(range(len(shape)))
    order = None
    for x in operands:
        spanned = sum(size != 1 and stride != 0 for size, stride in zip(x.shape, x.strides, strict=True))
        if spanned > 1 and spanned >= best[0]:
            added = len(shape) - len(x.shape)
            own = order_of((*[1] * added, *x.shape), (*[0] * added, *x.strides))
            if (spanned, own != plain) > best:
                best, order = (spanned, own != plain), own
    return order
