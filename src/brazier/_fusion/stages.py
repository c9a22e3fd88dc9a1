"""Writes each stored node as stages: loops that compute one expression from stored nodes and store it.

Views leave no trace here but the indices of loads.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

from brazier._core import dtypes
from brazier._core.shapes import Shape, dense_strides, numel, with_size
from brazier._fusion.graph import CONSTANT, SCALAR, Node
from brazier._fusion.indices import ZERO, Index, Term, before_reshape, fresh_axes, weighted
from brazier._fusion.storing import Storage
from brazier._ops.arithmetic import add, bitwise_and, mul, sub
from brazier._ops.creation import IOTA
from brazier._ops.elementwise import CAST, COPY, fence, where
from brazier._ops.indexing import PUT, TAKE, Lookup
from brazier._ops.products import CONTRACT
from brazier._ops.reductions import Reduction
from brazier._ops.views import EXPAND, PAD, PASTE, PERMUTE, RESHAPE, SLICE, Span
from brazier._ops.windows import UNFOLD

Position = Sequence[Index]


class Stage:
    """One loop nest that writes all or part of `node`."""

    def __init__(self, node: Node, storage: Storage, shape: Shape) -> None:
        self.node = node
        self.kind: Literal["map", "reduce", "product", "scatter"] = "map"
        self.position = fresh_axes(shape)
        #: The axes that a reduction or a product folds, or that a scatter may collide along, and the others.
        self.inner: list[Index] = []
        self.outer = self.position
        self.value: Term
        self.index: Index
        #: Whether it writes every element of the node, and whether it is the only stage that writes any.
        self.fills = self.is_whole = True
        #: A stage of the same node that has to run first.
        self.after: Stage | None = None
        self.loads: list[Term] = []
        #: Whether it must stay out of a product's kernel.
        self.is_fenced = False
        self._storage = storage
        self._terms: dict[tuple[Any, ...], Any] = {}

    @property
    def size(self) -> int:
        return len(self._terms)

    @property
    def is_plain_copy(self) -> bool:
        """Whether it moves one node's bytes as they are, and so is free if it can take over that node's memory."""
        load = self.value
        return load.kind == "load" and len(load.args) == 1 and self.kind == "map" and load.args[0].equals(self.index)

    def writes(self, value: Term, position: Position) -> Stage:
        self.value, self.index = value, weighted(position, self.node.strides)
        return self

    def folds(self, kind: Any, dims: Sequence[int]) -> None:
        self.kind = kind
        self.inner = [self.position[dim] for dim in dims]
        self.outer = [index for dim, index in enumerate(self.position) if dim not in dims]

    def read(self, node: Node, position: Position, mask: Term | None = None) -> Any:
        """The element of `node`, broadcast if need be, at `position`. Where `mask` is off, memory is not touched."""
        own = position[len(position) - len(node.shape) :]
        position = [ZERO if size == 1 else index for size, index in zip(node.shape, own, strict=True)]
        key = (node, None if node.weak else mask, *position)
        if key not in self._terms:
            is_stored = node.base in self._storage.stored
            self._terms[key] = self._load(node, position, mask) if is_stored else self.compute(node, position, mask)
        return self._terms[key]

    def _load(self, node: Node, position: Position, mask: Term | None) -> Term:
        index = weighted(position, node.strides, node.offset)
        self.loads.append(Term("load", node.dtype, [index] if mask is None else [index, mask], node.base))
        return self.loads[-1]

    def compute(self, node: Node, position: Position, mask: Term | None = None) -> Any:
        op, attrs = node.op, node.attrs
        if op is CONSTANT:
            return _constant(attrs[0], node.dtype)
        if op is SCALAR:
            return Term("scalar", node.dtype, attr=attrs[0])
        if op is IOTA:
            return Term("apply", node.dtype, [weighted(position, dense_strides(node.shape))], (CAST, (node.dtype,)))
        if op is PAD:
            return self._padded(node, position, mask)
        if op is TAKE:
            return self._taken(node, position, mask)
        if op in (RESHAPE, PERMUTE, EXPAND, SLICE, UNFOLD):
            return self.read(node.inputs[0], _before_view(node, position), mask)
        if op in (COPY, fence):
            self.is_fenced |= op is fence
            return self.read(node.inputs[0], position, mask)
        if op in (add, sub) and node.dtype.is_floating_point and node.dtype is not dtypes.float16 and not node.weak:
            # Decided by the graph alone, so that a node has the same bits in every kernel that computes it.
            for side, x in enumerate(node.inputs):
                if x.op is mul and not x.weak and self._storage.uses[x] == 1 and x not in self._storage.stored:
                    args = [self.read(each, position, mask) for each in (*x.inputs, node.inputs[1 - side])]
                    return Term("fma", node.dtype, args, (op is sub and side == 1, op is sub and side == 0))
        return Term("apply", node.dtype, [self.read(x, position, mask) for x in node.inputs], (op, attrs))

    def _padded(self, node: Node, position: Position, mask: Term | None) -> Term:
        (x,), (margins, fill) = node.inputs, node.attrs
        shifted, inside = list(position), mask
        for dim, size in enumerate(x.shape):
            if size != node.shape[dim]:
                shifted[dim] = weighted([position[dim]], [1], -margins[2 * dim])
                test = Term("within", dtypes.bool_, [shifted[dim]], size)
                inside = test if inside is None else Term("apply", dtypes.bool_, [inside, test], (bitwise_and, ()))
        if inside is None:
            return self.read(x, shifted)
        filler = Term("apply", node.dtype, [_constant(fill, dtypes.OF_PYTHON_TYPE[type(fill)])], (CAST, (node.dtype,)))
        return Term("apply", node.dtype, [inside, self.read(x, shifted, inside), filler], (where, ()))

    def _taken(self, node: Node, position: Position, mask: Term | None) -> Term:
        x, *indices = node.inputs
        place = self.looked_up(node, indices, position, mask)
        value = self.read(x, place, mask)
        for index, size, stride, follows in zip(place, x.shape, x.strides, node.attrs[0].follows, strict=True):
            if follows is None and (size == 1 or stride == 0):  # The load does not use this index. Check it anyway.
                inside = Term("within", dtypes.bool_, [index], size)
                value = Term("apply", node.dtype, [inside, value, value], (where, ()))
        return value

    def looked_up(
        self, node: Node, indices: Sequence[Node], position: Position, mask: Term | None = None
    ) -> list[Index]:
        """The position in the tensor that a take or a put indexes."""
        lookup: Lookup = node.attrs[0]
        given, result = iter(indices), []
        for size, follows in zip(node.inputs[0].shape, lookup.follows, strict=True):
            if follows is None:
                args = [self.read(next(given), position, mask), *([] if mask is None else [mask])]
                result.append(Index({Term("checked", None, args, (node, size)): 1}))
            else:
                result.append(position[follows])
        return result


def _constant(number: Any, dtype: Any) -> Term:
    return Term("constant", dtype, attr=repr(number + 0 if isinstance(number, bool) else number))


def _along(position: Position, span: Span) -> tuple[Index, ...]:
    dim, (start, _), step = span
    return with_size(tuple(position), dim, weighted([position[dim]], [step], start))


def _before_view(node: Node, position: Position) -> Position:
    op, attrs = node.op, node.attrs
    if op is RESHAPE:
        return before_reshape(position, node.shape, node.inputs[0].shape)
    if op is PERMUTE:
        return [position[attrs[0].index(dim)] for dim in range(len(position))]
    if op is SLICE:
        return _along(position, attrs)
    if op is UNFOLD:
        dim, window, _ = attrs
        tap = weighted([position[dim], position[-1]], [window.stride, window.dilation])
        return with_size(tuple(position[:-1]), dim, tap)
    return position


def stages_of(node: Node, storage: Storage) -> list[Stage]:
    if node.op in (PASTE, PUT):
        return _updates(node, storage)
    if node.op is CONTRACT:
        (a, b), roles = node.inputs, node.attrs[0]
        rank = len(node.shape)
        stage = Stage(node, storage, (*node.shape, *a.shape[rank - 1 :]))
        stage.folds("product", range(rank, len(stage.position)))
        left = [*stage.outer[:-1], *stage.inner]
        right = [*stage.outer[: roles.batch], stage.outer[-1], *stage.inner]
        return [
            stage.writes(Term("product", node.dtype, attr=(stage.read(a, left), stage.read(b, right))), stage.outer)
        ]
    if isinstance(node.op, Reduction):
        (x,), dims = node.inputs, node.attrs[0]
        stage = Stage(node, storage, x.shape)
        stage.folds("reduce", dims)
        total = Term("reduce", node.dtype, [stage.read(x, stage.position)], node.op)
        return [stage.writes(total, [ZERO if dim in dims else index for dim, index in enumerate(stage.position)])]
    stage = Stage(node, storage, node.shape)
    return [stage.writes(stage.compute(node, stage.position), stage.position)]


def _updates(node: Node, storage: Storage) -> list[Stage]:
    """A copy of the base, unless nothing of it remains, and then a stage for each part that changes."""
    base, *operands = node.inputs
    stages = []
    if node.op is PUT:
        lookup: Lookup = node.attrs[0]
        stage = Stage(node, storage, lookup.shape)
        stage.folds("scatter", [dim for dim in range(len(lookup.shape)) if dim not in lookup.follows])
        stages.append(
            stage.writes(stage.read(operands[0], stage.position), stage.looked_up(node, operands[1:], stage.position))
        )
    else:
        for piece, region in zip(operands, node.attrs[0], strict=True):
            stage = Stage(node, storage, piece.shape)
            position: Position = stage.position
            for span in region:
                position = _along(position, span)
            stages.append(stage.writes(stage.read(piece, stage.position), position))
    for stage in stages:
        stage.fills = False
    if node.op is PUT or sum(numel(piece.shape) for piece in operands) != numel(node.shape):
        first = Stage(node, storage, node.shape)
        for stage in stages:
            stage.after = first
        stages.insert(0, first.writes(first.read(base, first.position), first.position))
    for stage in stages:
        stage.is_whole = False
    return stages
