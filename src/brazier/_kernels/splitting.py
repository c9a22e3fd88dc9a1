"""A product with few results and a long sum has little to share out, until it is cut along that sum."""

from __future__ import annotations

from typing import Any

from brazier._ops.products import CONTRACT, Roles
from brazier._ops.reductions import sum_over
from brazier._ops.views import permute, reshape


def contract_in_parts(a: Any, b: Any, roles: Roles, parts: int) -> Any:
    """A batch of `parts` products, added up. The first summed dimension must divide into them."""
    inner, operands = roles.split(a.shape, b.shape)[3], []
    for x in (a, b):
        dim = len(x.shape) - len(inner)
        cut = reshape(x, (*x.shape[:dim], parts, inner[0] // parts, *inner[1:]))
        operands.append(permute(cut, (dim, *range(dim), *range(dim + 1, len(cut.shape)))))
    partial = a.graph.primitive(CONTRACT, (roles._replace(batch=roles.batch + 1),), operands)
    return sum_over(partial, (0,), keepdim=False)
