"""Runs a module's backward hooks, by passing its inputs and its outputs through identities that see gradients."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from brazier._tensor.creation import zeros
from brazier._tensor.custom_gradients import Function
from brazier._tensor.tensor import Tensor

if TYPE_CHECKING:
    from brazier.nn._module import Module

_Grads = tuple[Tensor | None, ...]


class _Tap(Function):
    @staticmethod
    def forward(ctx: Any, callback: Callable[[_Grads], Sequence[Tensor | None]], *tensors: Tensor) -> Any:
        ctx.callback = callback
        ctx.set_materialize_grads(False)
        return tensors

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> Any:
        return None, *ctx.callback(grads)


def _tracked(items: Sequence[Any]) -> list[int]:
    return [position for position, x in enumerate(items) if isinstance(x, Tensor) and x.requires_grad]


def _tapped(items: tuple[Any, ...], callback: Callable[[_Grads], _Grads]) -> tuple[Any, ...]:
    """The same items. `callback` gets and returns a gradient or None for each."""
    positions, count = _tracked(items), len(items)

    def by_position(grads: _Grads) -> list[Tensor | None]:
        changed = callback(tuple(map(dict(zip(positions, grads, strict=True)).get, range(count))))
        return [changed[position] for position in positions]

    if not positions:
        return items
    tapped = dict(zip(positions, _Tap.apply(by_position, *[items[n] for n in positions]), strict=True))
    return tuple(tapped.get(position, x) for position, x in enumerate(items))


class BackwardHooks:
    """The hooks of one call of a module."""

    def __init__(self, module: Module) -> None:
        self._module = module
        self._hooks = list(module._backward_hooks.values())
        self._grad_output: _Grads | None = None
        #: The inputs' gradients if none of them gets one, in which case the hooks run at the outputs.
        self._no_grads: _Grads | None = None
        #: As in PyTorch, once any input gets a gradient, the hooks see zeros for the tensors that get none.
        self._zeros: list[Callable[[], Tensor] | None] = []

    def watch_inputs(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        self._no_grads = None if _tracked(args) else (None,) * len(args)
        self._zeros = [
            functools.partial(zeros, x.shape, dtype=x.dtype, device=x.device) if isinstance(x, Tensor) else None
            for x in args
        ]
        return _tapped(args, lambda grads: self._at_inputs(self._filled(grads)))

    def _filled(self, grads: _Grads) -> _Grads:
        return tuple(make() if x is None and make else x for x, make in zip(grads, self._zeros, strict=True))

    def watch_output(self, output: Any) -> Any:
        if not isinstance(output, tuple):
            return _tapped((output,), self._at_outputs)[0]
        return getattr(output, "_make", tuple)(_tapped(output, self._at_outputs))

    def _run(self, before: bool, grads: _Grads, *others: _Grads) -> _Grads:
        for hook, runs_before in self._hooks:
            if runs_before == before and (changed := hook(self._module, grads, *others)) is not None:
                if len(changed) != len(grads):
                    raise RuntimeError(
                        f"A backward hook of {type(self._module).__name__} returned {len(changed)} gradients. "
                        f"Return a tuple of {len(grads)}, or None."
                    )
                grads = tuple(changed)
        return grads

    def _at_outputs(self, grads: _Grads) -> _Grads:
        self._grad_output = grads = self._run(True, grads)
        if self._no_grads is not None:
            self._at_inputs(self._no_grads)
        return grads

    def _at_inputs(self, grads: _Grads) -> _Grads:
        grad_output, self._grad_output = self._grad_output, None
        return grads if grad_output is None else self._run(False, grads, grad_output)
