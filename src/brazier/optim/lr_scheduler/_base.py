"""The base class of schedulers, and the checks that they share."""

from __future__ import annotations

import copy
import types
from collections.abc import Collection, Iterable
from typing import Any

from brazier._tensor.tensor import Tensor
from brazier.optim.optimizer import Optimizer


def function_state(function: Any) -> dict[str, Any] | None:
    """The attributes of a callable object. A plain function has nothing to save."""
    is_object = hasattr(function, "__dict__") and not isinstance(function, types.FunctionType)
    return dict(vars(function)) if is_object else None


class LRScheduler:
    """Sets each parameter group's rate at every `step()`. A subclass defines `get_lr`, usually from `last_epoch`.

    To resume, load the state of both the optimizer and the scheduler, after making both.
    """

    #: True during the step that the constructor takes.
    _is_initial = False
    _get_lr_called_within_step = False

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        self._attach(optimizer)
        for number, group in enumerate(optimizer.param_groups):
            if last_epoch == -1:
                group.setdefault("initial_lr", copy.deepcopy(group["lr"]))
            elif "initial_lr" not in group:
                raise KeyError(
                    f"{type(self).__name__}: group {number} has no 'initial_lr' to resume from. Load the optimizer's "
                    "state first, or leave `last_epoch` at -1."
                )
        self.base_lrs: list[Any] = [copy.deepcopy(group["initial_lr"]) for group in optimizer.param_groups]
        self.last_epoch = last_epoch
        self._initial_step()

    def _attach(self, optimizer: Optimizer) -> None:
        if not hasattr(optimizer, "param_groups"):
            raise TypeError(f"{type(self).__name__}: expected an optimizer, not {type(optimizer).__name__}.")
        self.optimizer = optimizer

    def _initial_step(self) -> None:
        self._step_count, self._is_initial = 0, True
        try:
            self.step()
        finally:
            self._is_initial = False

    def _require(self, holds: object, rule: str, given: Any) -> None:
        if not holds:
            raise ValueError(f"{type(self).__name__}: {rule}, not {given!r}.")

    def _require_among(self, name: str, given: str, choices: Collection[str]) -> None:
        self._require(given in choices, f"{name} must be one of {', '.join(map(repr, choices))}", given)

    def _per_group(self, name: str, given: Any) -> list[Any]:
        count = len(self.optimizer.param_groups)
        if not isinstance(given, list | tuple):
            return [given] * count
        self._require(len(given) == count, f"{name} needs an entry for each of the {count} groups", len(given))
        return list(given)

    def _rates(self) -> list[Any]:
        rates = (group["lr"] for group in self.optimizer.param_groups)
        return [rate.clone() if isinstance(rate, Tensor) else rate for rate in rates]

    def _set_rates(self, rates: Iterable[Any]) -> None:
        for group, rate in zip(self.optimizer.param_groups, rates, strict=False):  # Groups may have been added since.
            group["lr"] = group["lr"].fill_(rate) if isinstance(group["lr"], Tensor) else rate
        self._last_lr = self._rates()

    def get_lr(self) -> list[Any]:
        """The rates that `step` is about to set. To read the present ones, call `get_last_lr`."""
        raise NotImplementedError(f"{type(self).__name__} does not define `get_lr`.")

    def _get_closed_form_lr(self) -> list[Any]:
        """The rates at `last_epoch`, whatever they were before."""
        return self.get_lr()

    def get_last_lr(self) -> list[Any]:
        """The rate of each group, as the last step left it."""
        return self._last_lr

    def step(self, epoch: int | None = None) -> None:
        """Moves on by one epoch, or jumps to `epoch`. Call it after `optimizer.step()`."""
        self._step_count += 1
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        self._get_lr_called_within_step = True
        try:
            self._set_rates(self.get_lr() if epoch is None else self._get_closed_form_lr())
        finally:
            self._get_lr_called_within_step = False

    def state_dict(self) -> dict[str, Any]:
        """Every attribute but the optimizer."""
        return {name: value for name, value in vars(self).items() if name != "optimizer"}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        vars(self).update(state_dict)
