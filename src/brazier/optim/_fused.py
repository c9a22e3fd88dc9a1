"""What the built-in optimizers share, and the way to take a whole step as one op."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from brazier._autodiff.modes import enable_grad, set_grad_enabled
from brazier._core.errors import DeviceError
from brazier._core.native import native
from brazier._ops.updates import Update
from brazier._tensor.base import wrap
from brazier._tensor.complex import view_as_complex, view_as_real
from brazier._tensor.creation import zeros_like
from brazier._tensor.tensor import Tensor
from brazier._tensor.writes import overwrite
from brazier.optim.optimizer import Closure, Group, Optimizer


def require_not_negative(optimizer: Optimizer, **options: Any) -> None:
    for name, value in options.items():
        if not value >= 0:
            raise ValueError(f"{type(optimizer).__name__}: {name} cannot be negative, but is {value}.")


def require_betas(optimizer: Optimizer, betas: Sequence[float], count: int = 2) -> None:
    if len(betas) != count or not all(0 <= beta < 1 for beta in betas):
        raise ValueError(f"{type(optimizer).__name__}: betas must be {count} numbers from 0 to below 1, not {betas}.")


def new_state(parameter: Tensor) -> Tensor:
    """Zeros that are stored as they will be after a step, so that the first step has the plan of all the others."""
    zeros = None if parameter._view else parameter.device._backend.zeros_like(parameter._cell.value)
    return zeros_like(parameter) if zeros is None else wrap(zeros)


def as_real(x: Tensor) -> Tensor:
    """The two parts of a complex number are optimized as two real ones."""
    return view_as_real(x) if x.dtype.is_complex else x


def assign(target: Tensor, value: Tensor) -> None:
    """Writes a new value for `as_real(target)`."""
    target.copy_(view_as_complex(value) if target.dtype.is_complex else value)


def stray_state(parameter: Tensor, stray: Tensor) -> DeviceError:
    return DeviceError(
        f"optimizer.step: the parameters are on {parameter.device}, but state {tuple(stray.shape)} is on "
        f"{stray.device}. After moving a model, call `optimizer.load_state_dict(optimizer.state_dict())`."
    )


@native
def run_update(
    group: Group, op: Update, states: int, options: tuple[bool, ...], numbers: Sequence[Any], rows: list[Tensor]
) -> None:
    """`rows` holds a gradient, its parameter and `states` tensors of state, for one parameter after another."""
    width = states + 2
    if len({x._cell for x in rows[1::width]}) * width < len(rows):  # Some share memory, so each must see the last.
        for first in range(0, len(rows), width):
            run_update(group, op, states, options, numbers, rows[first : first + width])
        return
    targets = rows.copy()
    del targets[::width]
    if not group["differentiable"] and not [x for x in rows[::width] if x._spec.dtype.is_complex]:
        try:
            overwrite(targets, op, (states, options), numbers, rows)
        except DeviceError:
            if len({x.device for x in rows}) == 1:
                raise
            raise stray_state(rows[1], next(x for x in rows if x.device is not rows[1].device)) from None
        return
    # The rules save their operands, which must therefore be kept from the writes.
    with set_grad_enabled(group["differentiable"]):
        results = op.decompose(*numbers, *[as_real(x).clone() for x in rows], states, options)
        for target, result in zip(targets, results, strict=True):
            assign(target, result)


class FusedOptimizer(Optimizer):
    """Updates one group at a time."""

    _host_numbers: ClassVar[dict[str, Callable[[Any], Any]]] = {"step": int}

    def step(self, closure: Closure | None = None) -> Any:
        """Updates the parameters that have a gradient. `closure` recomputes the loss, which is then returned."""
        loss = None
        if closure is not None:
            with enable_grad():
                loss = closure()
        for group in self.param_groups:
            self._update(group)
        return loss

    def _update(self, group: Group) -> None:
        raise NotImplementedError
