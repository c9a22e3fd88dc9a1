"""Turns a sum of thin products into one product: `a @ b + c @ d` is `cat([a, c], 1) @ cat([b, d])`.

The gradient of a recurrent layer's weight is such a sum. One by one, each term would read and write all of it.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from brazier._core.shapes import numel
from brazier._core.sizes import current
from brazier._ops.chains import CAT
from brazier._ops.elementwise import CAST
from brazier._ops.products import CONTRACT
from brazier._ops.views import PERMUTE, RESHAPE

if TYPE_CHECKING:
    from brazier._fusion.graph import Node

#: The joined operands stay alive until the last term is ready, so their size is bounded.
_LEAST_TERMS, _MOST_ELEMENTS = 4, 1 << 24


def _unwrapped(node: Node) -> tuple[Node, list[tuple[Any, tuple[Any, ...]]]]:
    """The node behind conversions and rearrangements, and those, from the first to the last."""
    steps: list[tuple[Any, tuple[Any, ...]]] = []
    while node.op in (CAST, PERMUTE, RESHAPE):
        steps.insert(0, (node.op, node.attrs))
        node = node.inputs[0]
    return node, steps


def _form(term: Node) -> list[Any] | None:
    """What the terms that are joined have in common. None if this is no product, or its operands outweigh it."""
    product, steps = _unwrapped(term)
    if product.op is not CONTRACT or _operand_elements(product) > current(numel(product.shape)):
        return None
    return [steps, product.attrs, *[(x.dtype, x.shape) for x in product.inputs]]


def _operand_elements(product: Node) -> int:
    return sum(current(numel(x.shape)) for x in product.inputs)


def _joined(terms: Sequence[Node]) -> Node:
    products, steps = [_unwrapped(term)[0] for term in terms], _unwrapped(terms[0])[1]
    (roles,) = products[0].attrs
    a = CAT(*[each.inputs[0] for each in products], attrs=(roles.batch + roles.rows,))
    b = CAT(*[each.inputs[1] for each in products], attrs=(roles.batch + roles.columns,))
    joined: Node = CONTRACT(a, b, attrs=(roles,))
    for op, attrs in steps:
        joined = op(joined, attrs=attrs)
    return joined


def with_products_joined(terms: Sequence[Node]) -> list[Node]:
    """Terms with the same sum, in which the products that are like the middle one have become a few.

    Each joins a power of two of them: sizes are compiled in, and sequences of all lengths should share kernels.
    """
    if len(terms) < _LEAST_TERMS or (form := _form(terms[len(terms) // 2])) is None:
        return list(terms)
    alike: list[Node] = []
    result: list[Node] = []
    for term in terms:
        (alike if _form(term) == form else result).append(term)
    if len(alike) < _LEAST_TERMS or sum(_operand_elements(_unwrapped(term)[0]) for term in alike) > _MOST_ELEMENTS:
        return list(terms)
    while alike:
        count = len(alike) & -len(alike)
        result += [_joined(alike[:count])] if count >= _LEAST_TERMS else alike[:count]
        del alike[:count]
    return result
