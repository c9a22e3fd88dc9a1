"""Optimizer steps. Each updates any number of parameters as one op, and each parameter in one pass."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

from brazier._core.errors import ShapeError
from brazier._ops.arithmetic import maximum
from brazier._ops.elementwise import cast, fence, widen
from brazier._ops.op import Input, Op, Result
from brazier._ops.transcendental import sqrt


class Update(Op):
    """`update(*numbers, grad, parameter, *state, grad, parameter, *state, ...)`: each new parameter and its state.

    The attributes are the number of state tensors for each parameter, and a tuple of options.
    """

    returns_list = True
    differentiable = False
    numbers: ClassVar[int]

    def _rows(self, args: Sequence[Any]) -> list[Sequence[Any]]:
        tensors, width = args[self.numbers : -2], 2 + args[-2]
        return [tensors[start : start + width] for start in range(0, len(tensors), width)]

    def infer(self, *args: Any) -> list[Result]:
        for _, parameter, *state in self._rows(args):
            for x in state:
                if x.shape != parameter.shape:
                    raise ShapeError(
                        f"optimizer.step: a parameter is {tuple(parameter.shape)}, but its state is {tuple(x.shape)}. "
                        "Load state that was saved from the same model, or make a new optimizer."
                    )
        return [(x.shape, x.dtype) for row in self._rows(args) for x in row[1:]]

    def decompose(self, *args: Any) -> Any:
        results = []
        for grad, *old in self._rows(args):
            # The update streams through several tensors, which would slow the product that makes the gradient.
            new = self.step(args[: self.numbers], args[-1], widen(fence(grad)), *map(widen, old))
            results += [cast(after, before.dtype) for before, after in zip(old, new, strict=True)]
        return results

    def step(self, *args: Any) -> Sequence[Any]:
        raise NotImplementedError


class SgdUpdate(Update):
    numbers = 4

    def step(self, numbers: Sequence[Input], options: Sequence[bool], grad: Any, weight: Any, *state: Any) -> list[Any]:
        rate, decay, momentum, gain = numbers
        decays, nesterov, maximize = options
        grad = -grad if maximize else grad
        if decays:
            grad = grad + decay * weight
        if not state:
            return [weight - rate * grad]
        velocity = momentum * state[0] + gain * grad
        return [weight - rate * (grad + momentum * velocity if nesterov else velocity), velocity]


class AdamUpdate(Update):
    numbers = 7

    def step(self, numbers: Sequence[Input], options: Sequence[bool], grad: Any, weight: Any, *state: Any) -> list[Any]:
        step_size, beta1, beta2, correction, eps, decay, shrink = numbers
        decays, shrinks, maximize = options
        grad = -grad if maximize else grad
        if decays:
            grad = grad + decay * weight
        mean = state[0] + (1 - beta1) * (grad - state[0])
        squares = [beta2 * state[1] + (1 - beta2) * (grad * grad)]
        if len(state) == 3:  # AMSGrad
            squares.append(maximum(state[2], squares[0]))
        change = step_size * mean / (sqrt(squares[-1]) * correction + eps)
        return [(weight * shrink if shrinks else weight) - change, mean, *squares]


SGD_UPDATE = SgdUpdate("sgd_update")
ADAM_UPDATE = AdamUpdate("adam_update")
