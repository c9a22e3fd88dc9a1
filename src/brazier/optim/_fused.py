"""What the optimizers share whose whole step is one op."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from brazier._autodiff.modes import enable_grad
from brazier._core.errors import DeviceError
from brazier._ops.updates import Update
from brazier._tensor.tensor import Tensor
from brazier._tensor.writes import overwrite
from brazier.optim._optimizer import Closure, Group, Optimizer


def require_not_negative(optimizer: Optimizer, **options: Any) -> None:
    for name, value in options.items():
        if not value >= 0:
            raise ValueError(f"{type(optimizer).__name__}: {name} cannot be negative, but is {value}.")


def run_update(
    group: Group, op: Update, states: int, options: tuple[bool, ...], numbers: Sequence[Any], rows: list[Tensor]
) -> None:
    """`rows` holds a gradient, its parameter and `states` tensors of state, for one parameter after another."""
    targets = rows.copy()
    del targets[:: states + 2]
    if not group["differentiable"]:
        try:
            overwrite(targets, op, (states, options), numbers, rows)
        except DeviceError:
            if len({x.device for x in rows}) == 1:
                raise
            stray = next(x for x in rows if x.device is not rows[1].device)
            raise DeviceError(
                f"optimizer.step: the parameters are on {rows[1].device}, but state {tuple(stray.shape)} is on "
                f"{stray.device}. After moving a model, call `optimizer.load_state_dict(optimizer.state_dict())`."
            ) from None
        return
    # The rules save their operands, which must therefore be kept from the writes.
    with enable_grad():
        results = op.decompose(*numbers, *[x.clone() for x in rows], states, options)
        for target, result in zip(targets, results, strict=True):
            target.copy_(result)


class FusedOptimizer(Optimizer):
    """Updates one group at a time."""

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
