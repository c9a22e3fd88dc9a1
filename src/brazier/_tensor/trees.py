"""Tensors inside nested containers."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable
from typing import Any

from brazier._tensor.base import TensorBase


def map_leaves(function: Callable[[Any], Any], tree: Any, kind: type = TensorBase) -> Any:
    """Lists, tuples, dicts and dataclasses with `function` applied to each `kind` in them.

    A container in which nothing changes is kept, not copied.
    """
    if isinstance(tree, kind):
        return function(tree)
    if isinstance(tree, dict):
        old = dict(tree)
    elif isinstance(tree, list | tuple):
        old = dict(enumerate(tree))
    elif dataclasses.is_dataclass(tree) and not isinstance(tree, type):
        old = {field.name: getattr(tree, field.name, None) for field in dataclasses.fields(tree)}
    else:
        return tree
    changed = {key: new for key, item in old.items() if (new := map_leaves(function, item, kind)) is not item}
    if not changed:
        return tree
    if isinstance(tree, tuple):
        return tuple.__new__(type(tree), (old | changed).values())
    result: Any = copy.copy(tree)
    for key, item in changed.items():
        if isinstance(tree, dict | list):
            result[key] = item
        else:
            object.__setattr__(result, key, item)
    return result


def tensors_in(tree: Any) -> list[Any]:
    found: list[Any] = []
    map_leaves(lambda x: found.append(x) or x, tree)  # type: ignore[func-returns-value]
    return found
