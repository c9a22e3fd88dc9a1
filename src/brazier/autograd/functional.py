"""Jacobians, Hessians and their products with vectors, of functions from tensors to tensors.

Inputs and outputs are a tensor or a tuple of them, and results nest as they do. With `create_graph` a result can be
differentiated again. With `strict`, an output that does not depend on an input raises instead of giving zeros.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from brazier._autodiff.modes import enable_grad
from brazier._core.errors import ShapeError
from brazier._tensor import gradients
from brazier._tensor.creation import arange, ones_like, zeros_like
from brazier._tensor.shaping import stack
from brazier._tensor.tensor import Tensor
from brazier._tensor.trees import map_leaves

__all__ = ["hessian", "hvp", "jacobian", "jvp", "vhp", "vjp"]


def _tuple(op: str, what: str, given: Any) -> tuple[Tensor, ...]:
    tensors = given if isinstance(given, tuple) else (given,)
    for x in tensors:
        if not isinstance(x, Tensor):
            raise TypeError(f"{op}: the {what} must be a tensor or a tuple of tensors, not {type(x).__name__}.")
    return tensors


def _nested_as(model: Any, items: Sequence[Any]) -> Any:
    return tuple(items) if isinstance(model, tuple) else items[0]


class _Call(NamedTuple):
    """One run of the user's function, on the tape."""

    op: str
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    returned: Any
    create_graph: bool
    strict: bool

    def pull(
        self, outputs: Sequence[Tensor], inputs: Sequence[Tensor], seeds: Sequence[Tensor], *, tracks: bool = False
    ) -> list[Tensor]:
        """The gradients of `inputs`. With `tracks` they go on the tape, whatever the user asked for."""
        pairs = [(y, seed) for y, seed in zip(outputs, seeds, strict=True) if y.requires_grad]
        grads: Sequence[Any] = [None] * len(inputs)
        if pairs:
            roots, starts = zip(*pairs, strict=True)
            grads = gradients.grad(roots, inputs, starts, True, tracks or self.create_graph, allow_unused=True)
        if self.strict and (len(pairs) < len(outputs) or any(grad is None for grad in grads)):
            raise RuntimeError(f"{self.op}: an output is independent of an input. Pass `strict=False` to get zeros.")
        return [zeros_like(x) if grad is None else grad for x, grad in zip(inputs, grads, strict=True)]

    def push(self, outputs: Sequence[Tensor], tangents: Sequence[Tensor]) -> list[Tensor]:
        """The derivatives of `outputs` along the tangents. That is the gradient of a gradient by its seed."""
        seeds = [zeros_like(y).requires_grad_(y.dtype.is_inexact) for y in outputs]
        return self.pull(self.pull(outputs, self.inputs, seeds, tracks=True), seeds, tangents)

    def vectors(self, given: Any, like: Sequence[Tensor]) -> Sequence[Tensor]:
        if given is None and len(like) == 1 and like[0].numel() == 1:
            return [ones_like(like[0])]
        vectors = () if given is None else _tuple(self.op, "v", given)
        shapes, expected = ([tuple(x.shape) for x in each] for each in (vectors, like))
        if shapes != expected:
            raise ShapeError(f"{self.op}: v must have the shapes {expected}, but has {shapes}.")
        return vectors

    def gradient(self) -> list[Tensor]:
        if isinstance(self.returned, tuple) or self.returned.numel() != 1:
            raise ShapeError(
                f"{self.op}: the function must return one tensor of one element. Reduce it, as with `sum`."
            )
        return self.pull(self.outputs, self.inputs, [ones_like(self.returned)], tracks=True)

    def blocks(self, y: Tensor) -> list[Tensor]:
        """The Jacobian of `y` by each input, a row at a time."""
        if not y.numel():
            return [x.new_zeros(*y.shape, *x.shape) for x in self.inputs]
        rows = [self.pull([y], self.inputs, [seed]) for seed in unit_tensors(y)]
        columns = zip(self.inputs, zip(*rows, strict=True), strict=True)
        return [stack(column).reshape((*y.shape, *x.shape)) for x, column in columns]

    def finished(self, result: Any) -> Any:
        return result if self.create_graph else map_leaves(Tensor.detach, result)


def unit_tensors(like: Tensor) -> Iterator[Tensor]:
    """Each tensor like `like` that has a single 1. Its place is a number, so one plan serves them all."""
    places = arange(like.numel(), device=like.device).reshape(like.shape)
    return ((places == place).to(like.dtype) for place in range(like.numel()))


def _run(op: str, func: Callable[..., Any], inputs: Any, create_graph: bool, strict: bool) -> _Call:
    own = tuple(
        x.clone() if create_graph and x.requires_grad else x.detach().requires_grad_()
        for x in _tuple(op, "inputs", inputs)
    )
    returned = func(*own)
    return _Call(op, own, _tuple(op, "function's result", returned), returned, create_graph, strict)


def _require_strategy(op: str, strategy: str) -> None:
    if strategy not in ("reverse-mode", "forward-mode"):
        raise ValueError(f"{op}: the strategy must be 'reverse-mode' or 'forward-mode', not {strategy!r}.")


@enable_grad()
def vjp(func: Callable[..., Any], inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False) -> Any:
    """The function's result, and `v` times its Jacobian."""
    call = _run("vjp", func, inputs, create_graph, strict)
    product = call.pull(call.outputs, call.inputs, call.vectors(v, call.outputs))
    return call.finished((call.returned, _nested_as(inputs, product)))


@enable_grad()
def jvp(func: Callable[..., Any], inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False) -> Any:
    """The function's result, and its Jacobian times `v`."""
    call = _run("jvp", func, inputs, create_graph, strict)
    product = call.push(call.outputs, call.vectors(v, call.inputs))
    return call.finished((call.returned, _nested_as(call.returned, product)))


@enable_grad()
def vhp(func: Callable[..., Any], inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False) -> Any:
    """A scalar function's result, and `v` times its Hessian."""
    call = _run("vhp", func, inputs, create_graph, strict)
    product = call.pull(call.gradient(), call.inputs, call.vectors(v, call.inputs))
    return call.finished((call.returned, _nested_as(inputs, product)))


@enable_grad()
def hvp(func: Callable[..., Any], inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False) -> Any:
    """A scalar function's result, and its Hessian times `v`. For a smooth function `vhp` gives the same, faster."""
    call = _run("hvp", func, inputs, create_graph, strict)
    product = call.push(call.gradient(), call.vectors(v, call.inputs))
    return call.finished((call.returned, _nested_as(inputs, product)))


@enable_grad()
def jacobian(
    func: Callable[..., Any],
    inputs: Any,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    strategy: str = "reverse-mode",
) -> Any:
    """For output i and input j, a tensor of their two shapes joined. `vectorize` and `strategy` are hints."""
    _require_strategy("jacobian", strategy)
    call = _run("jacobian", func, inputs, create_graph, strict)
    return call.finished(_nested_as(call.returned, [_nested_as(inputs, call.blocks(y)) for y in call.outputs]))


@enable_grad()
def hessian(
    func: Callable[..., Any],
    inputs: Any,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    outer_jacobian_strategy: str = "reverse-mode",
) -> Any:
    """The Jacobian of a scalar function's gradient."""
    _require_strategy("hessian", outer_jacobian_strategy)
    call = _run("hessian", func, inputs, create_graph, strict)
    return call.finished(_nested_as(inputs, [_nested_as(inputs, call.blocks(grad)) for grad in call.gradient()]))
