"""Gradients as transformations of functions."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from brazier._autodiff.modes import enable_grad
from brazier._autodiff.tape import Node, tick
from brazier._core.mode import MODE
from brazier._tensor import conversion, creation, gradients
from brazier._tensor.base import node_of, require_tensor


def _mapped(function: Callable[[Any], Any], tree: Any) -> Any:
    if isinstance(tree, dict):
        return {key: _mapped(function, item) for key, item in tree.items()}
    if isinstance(tree, list | tuple):
        items = [_mapped(function, item) for item in tree]
        return type(tree)(*items) if hasattr(tree, "_fields") else type(tree)(items)
    return function(tree)


def _reaches_before(root: Node, time: int) -> bool:
    """Whether the tape behind `root` holds a node from before `time`, which someone outside may differentiate by."""
    pending, seen = [root], {root}
    for node in pending:
        if node.time < time:
            return True
        fresh = {source for source in node.sources if source is not None} - seen
        seen |= fresh
        pending += fresh
    return False


def value_and_grad(function: Callable[..., Any], argnums: int | Sequence[int] = 0) -> Callable[..., tuple[Any, Any]]:
    """A function that returns the scalar result of `function` and its gradient by the arguments at `argnums`.

    An argument may be a tensor, or nested lists, tuples and dicts of them. The gradient has the same structure.
    """
    positions = [argnums] if isinstance(argnums, int) else list(argnums)

    @functools.wraps(function)
    def both(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        start, outer_mode, variables, arguments = tick(), MODE.enabled, [], list(args)

        def variable(x: Any) -> Any:
            require_tensor("grad", x)
            variables.append(gradients.requires_grad_(conversion.clone(x)))
            return variables[-1]

        with enable_grad():
            for position in positions:
                arguments[position] = _mapped(variable, args[position])
            value = function(*arguments, **kwargs)
            require_tensor("grad", value)
            root = node_of(value)
            nested = root is not None and outer_mode and _reaches_before(root, start)
            if root is None:
                found = [creation.zeros_like(x) for x in variables]
            else:
                found = list(gradients.grad(value, variables, create_graph=nested, materialize_grads=True))
        remaining = iter(found)
        grads = tuple(_mapped(lambda _: next(remaining), args[position]) for position in positions)
        return value if nested else conversion.detach(value), grads[0] if isinstance(argnums, int) else grads

    return both


def grad(function: Callable[..., Any], argnums: int | Sequence[int] = 0) -> Callable[..., Any]:
    """A function that returns the gradient of `function`. It can be applied again, for higher orders."""
    both = value_and_grad(function, argnums)
    return functools.wraps(function)(lambda *args, **kwargs: both(*args, **kwargs)[1])
