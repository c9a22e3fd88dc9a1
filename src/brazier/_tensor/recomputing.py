"""Automatic checkpointing: the tape keeps how to make a cheap result again, where it holds the operands anyway."""

from __future__ import annotations

import weakref
from typing import Any, NamedTuple

from brazier._autodiff.modes import Setter, set_interceptor
from brazier._autodiff.tape import Node, Recipe
from brazier._core.mode import MODE
from brazier._ops.elementwise import Elementwise
from brazier._ops.op import Op
from brazier._ops.signature import Signature
from brazier._ops.value import Value
from brazier._tensor.base import TensorBase, apply

#: Besides the elementwise ops, those whose time goes into moving memory.
_CHEAP = frozenset(["gelu", "silu", "hardtanh", "normalize", "softmax", "log_softmax", "pad"])
#: The most ops that are run again for one value.
_MAX_OPS = 8


class _Draft(NamedTuple):
    """A recipe that no node has taken yet, and that must not keep its operands alive."""

    signature: Signature
    #: Each is a number, a draft, or a weak reference to a value.
    operands: list[Any]
    ops: int

    def recipe(self) -> Recipe | None:
        operands = [x.recipe() if type(x) is _Draft else x() if type(x) is weakref.ref else x for x in self.operands]
        return None if any(x is None for x in operands) else Recipe(self.signature, operands)


_drafts: weakref.WeakKeyDictionary[Value, _Draft] = weakref.WeakKeyDictionary()
_on_tape: weakref.WeakSet[Value] = weakref.WeakSet()


def _cheaper(item: Any) -> Any:
    """What to save in place of a saved operand."""
    if type(item) is tuple:
        return item[0], _cheaper(item[1])
    if type(item) is not Value:
        return item
    if item not in _on_tape and item in _drafts and (recipe := _drafts[item].recipe()) is not None:
        return recipe
    _on_tape.add(item)
    return item


def _draft(node: Node, operands: tuple[Any, ...]) -> _Draft | None:
    parts: list[Any] = []
    for x in operands:
        if not isinstance(x, TensorBase):
            parts.append(node.saved[node.kept.index(len(parts))])  # type: ignore[index]
            continue
        value, is_parameter = x._cell.value, x._node is not None and x._node.signature is None
        part = weakref.ref(value) if is_parameter or value in _on_tape else _drafts.get(value)
        if part is None:
            return None
        parts.append(part if x._view is None else _Draft(x._view.signature, [part], getattr(part, "ops", 0)))
    ops = 1 + sum(getattr(part, "ops", 0) for part in parts)
    return _Draft(node.signature, parts, ops) if ops <= _MAX_OPS else None


def _intercept(op: Op, attrs: tuple[Any, ...], *operands: Any) -> Any:
    result = apply(op, attrs, *operands)
    node = (result[0] if op.returns_list else result)._node
    if node is None or not op.has_gradient or node.saved is None:
        return result
    # The operands come first, since the result's own recipe may use those that stay.
    node.saved = [item if place < 0 else _cheaper(item) for place, item in zip(node.kept, node.saved, strict=True)]
    if (isinstance(op, Elementwise) or op.name in _CHEAP) and (draft := _draft(node, operands)) is not None:
        _drafts[result._cell.value] = draft
    node.saved = [_cheaper(item) if place < 0 else item for place, item in zip(node.kept, node.saved, strict=True)]
    return result


def _configure(enabled: bool) -> tuple[bool]:
    before = _intercept in MODE.interceptors
    set_interceptor(_intercept, enabled)
    return (before,)


class set_checkpointing(Setter):  # noqa: N801
    """With True, the backward pass computes cheap results again: activations, norms, casts and elementwise chains.

    With False, the default, the tape stores all that gradients need. Gradients are the same either way. It sets this
    thread's mode at once and, as a context manager, restores it. For whole blocks, see `utils.checkpoint`.
    """

    def __init__(self, mode: bool) -> None:
        if not isinstance(mode, bool):
            raise TypeError(f"set_checkpointing: expected True, to recompute, or False, to store, not {mode!r}.")
        super().__init__(_configure, mode)
