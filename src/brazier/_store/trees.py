"""Walks the nested values that a file holds. A file may nest them absurdly, or repeat one container in many places."""

from __future__ import annotations

from collections import Counter, OrderedDict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

from brazier._core.device import Device
from brazier._core.dtypes import DType
from brazier._core.shapes import Size
from brazier._store.errors import MAX_DEPTH, CheckpointError, damaged, too_deep
from brazier._store.stored import Foreign, Stored

#: The keys and indices that lead from the saved object to a value.
Place: TypeAlias = tuple[Any, ...]


class QuantizedParts(dict[str, Any]):
    """A quantized tensor in a file: its scheme, shape and dtype, and the tensors that it consists of."""


_CONTAINERS = (QuantizedParts, dict, OrderedDict, Counter, list, tuple, set, frozenset)
_LEAVES = (Stored, type(None), bool, int, float, complex, str, bytes, bytearray, Size, DType, Device)
_MAX_REPEATED_VALUES = 1_000_000


def dotted(place: Place) -> str:
    """The name of the value at a place, as a flat file would have it."""
    return ".".join(map(str, place)).encode(errors="backslashreplace").decode() if place else "tensor"


def indexed(place: Place) -> str:
    """The expression for the value at a place."""
    return "obj" + "".join(f"[{key!r}]" for key in place)


def _items(container: Any) -> Iterable[tuple[Any, Any]]:
    return container.items() if isinstance(container, dict) else enumerate(container)


def describe_foreign(leaf: Any) -> str | None:
    """What a leaf is, if it cannot be loaded."""
    if type(leaf) in _LEAVES:
        return None
    return leaf.what if isinstance(leaf, Foreign) else "a class, a function or a bare storage"


def _check_leaf(leaf: Any, place: Place) -> None:
    if (what := describe_foreign(leaf)) is None:
        return
    advice = "Read the other parts with the `key` of `brazier.store`." if place else "Save a `state_dict()` instead."
    raise CheckpointError(
        f"{indexed(place)} holds {what}. Brazier loads only dense tensors of its own dtypes and plain values, "
        f"and runs no code from a file. {advice}"
    )


def rebuilt(root: Any, replace: Callable[[Stored], Any], assemble: Callable[[Any], Any] = QuantizedParts) -> Any:
    """A copy with each tensor replaced, and quantized ones then assembled. What was one object stays one object."""
    return _rebuilt(root, (), {Stored: replace, QuantizedParts: assemble}, {})


def _rebuilt(node: Any, place: Place, replace: dict[type, Callable[[Any], Any]], done: dict[int, Any]) -> Any:
    kind = type(node)
    if kind is not Stored and kind not in _CONTAINERS:
        _check_leaf(node, place)
        return node
    if id(node) in done:
        return done[id(node)]
    if kind is Stored:
        return done.setdefault(id(node), replace[Stored](node))
    if len(place) >= MAX_DEPTH:
        raise too_deep()
    items = [_rebuilt(item, (*place, key), replace, done) for key, item in _items(node)]
    if isinstance(node, dict):
        keys = [_rebuilt(key, (*place, key), replace, done) for key in node]
        return done.setdefault(id(node), replace.get(kind, kind)(dict(zip(keys, items, strict=True))))
    return done.setdefault(id(node), kind(items))


def leaves(root: Any, whole: type | None = None) -> Iterator[tuple[Place, Any]]:
    """Each value that is not a container, or is one of the type `whole`, at each place where it appears."""
    seen: set[int] = set()
    repeated = 0
    stack: list[tuple[Place, Any]] = [((), root)]
    while stack:
        place, node = stack.pop()
        if type(node) not in _CONTAINERS or type(node) is whole:
            yield place, node
            continue
        if len(place) >= MAX_DEPTH:
            raise too_deep()
        repeated += len(node) * (id(node) in seen)
        if repeated > _MAX_REPEATED_VALUES:
            raise damaged(f"its containers repeat more than {_MAX_REPEATED_VALUES:,} values")
        seen.add(id(node))
        stack += reversed([((*place, key), item) for key, item in _items(node)])


def flattened(root: Any, whole: type | None = None) -> dict[str, Any]:
    """The tensors and plain values by dotted name."""
    flat: dict[str, Any] = {}
    for place, leaf in leaves(root, whole):
        if type(leaf) is not whole:
            _check_leaf(leaf, place)
        if (name := dotted(place)) in flat:
            raise CheckpointError(f"two of its values have the name {name!r}. Read one part of it with `key`.")
        flat[name] = leaf
    return flat


def part(root: Any, key: str | None) -> Any:
    """What lies under a top-level key, or all if there is none."""
    if key is None:
        return root
    keys = list(root) if isinstance(root, dict) else []
    if key not in keys:
        raise CheckpointError(f"it has no top-level key {key!r}. Its first keys are {keys[:10]}.")
    return root[key]
