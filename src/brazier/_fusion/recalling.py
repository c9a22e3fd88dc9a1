"""Lets a backward pass do without saved results that are nearly free to get from what it keeps anyway."""

from __future__ import annotations

from collections import defaultdict
from typing import TYPE_CHECKING

from brazier._core.shapes import numel
from brazier._core.sizes import current
from brazier._ops.elementwise import CAST, Elementwise
from brazier._ops.views import PAD, narrow

if TYPE_CHECKING:
    from brazier._fusion.graph import Graph, Node


class Recall:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        #: For the result of each layer norm, the nodes that were made for it.
        self.normalized: dict[Node, list[Node]] = {}
        self._readers: defaultdict[Node, list[Node]] = defaultdict(list)
        self._scanned = 0
        self._forms: dict[tuple[Node, bool], Node] = {}

    def form_of(self, node: Node, *, exactly: bool) -> Node:
        """A node with the same elements. New ones are made now, so that they run no earlier than they are needed."""
        if not isinstance(node.op, Elementwise) or current(numel(node.shape)) < self._graph.target.least_to_recall:
            return node
        if (node, exactly) not in self._forms:
            again = None if exactly else self._from_its_input(node)
            self._forms[node, exactly] = again or self._inside_its_margins(node) or node
        return self._forms[node, exactly]

    def _from_its_input(self, node: Node) -> Node | None:
        """A layer norm's result is made again, as its gradient needs the input in any case. It may round otherwise."""
        norm = node if node in self.normalized or node.op is not CAST else node.inputs[0]
        if norm not in self.normalized:
            return None
        # Its statistics are made again too. Otherwise it would join the kernel that made them, and be kept after all.
        copies: dict[Node, Node] = {}
        for part in dict.fromkeys([*self.normalized[norm], node]):
            if not part.weak:
                copies[part] = self._graph.primitive(part.op, part.attrs, [copies.get(x, x) for x in part.inputs])
        return copies[node]

    def _inside_its_margins(self, node: Node) -> Node | None:
        """An image that only a convolution has read is in the padded copy that the weight's gradient needs."""
        nodes = self._graph.nodes
        for reader in nodes[self._scanned :]:
            for x in reader.inputs:
                self._readers[x].append(reader)
        self._scanned = len(nodes)
        if [reader.op for reader in self._readers[node]] != [PAD]:
            return None
        inside = padded = self._readers[node][0]
        for dim, size in enumerate(node.shape):
            inside = inside if size == padded.shape[dim] else narrow(inside, dim, padded.attrs[0][2 * dim], size)
        self._graph.know(PAD, padded.attrs, [inside], padded)
        return inside
