"""What a metric is."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

from brazier.train._outputs import Step


class Metric:
    """A number that is gathered over batches. A subclass calls `add_state`, and defines `update` and `compute`.

    `update` only records tensor ops, and reads no value, so that the device never waits. `compute` may read. It works
    on whichever device the states are on: a live display calls it on a copy whose states are on `numpy`.
    """

    #: Which way early stopping and `KeepBest` want it to go, if either.
    higher_is_better: bool | None = None
    #: Shown after the value. With "%", the value is a fraction.
    unit = ""
    #: False for a metric of the training process, such as the learning rate.
    in_validation = True

    def __init__(self, *, name: str | None = None) -> None:
        self.name = name or type(self).__name__
        self._starts: dict[str, Any] = {}

    def add_state(self, name: str, start: Any = 0) -> None:
        """Declares an attribute that `reset` sets to `start`: 0 for a sum over batches, or [] for a list of tensors."""
        self._starts[name] = start
        setattr(self, name, copy.copy(start))

    def update(self, *args: Any, **kwargs: Any) -> None:
        """Takes in one batch."""
        raise NotImplementedError(f"{type(self).__name__} does not define `update`.")

    def compute(self) -> Any:
        """The value over all batches since the last reset, as a tensor or a number."""
        raise NotImplementedError(f"{type(self).__name__} does not define `compute`.")

    def observe(self, step: Step) -> None:
        """How the learner calls `update`."""
        if step.output.predictions is None:
            raise TypeError(f"{self.name} needs predictions. Return an `Output` with them from the step, not a loss.")
        self.update(step.output.predictions, step.output.targets)

    def reset(self) -> None:
        self.load_state_dict(self._starts)

    def state_dict(self) -> dict[str, Any]:
        return {name: copy.copy(x) if type(x := getattr(self, name)) is list else x for name in self._starts}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        for name in self._starts:
            setattr(self, name, copy.copy(x) if type(x := state_dict[name]) is list else x)

    def merge(self, states: Sequence[dict[str, Any]]) -> dict[str, Any]:
        """The state over all the batches that several ranks' copies have seen. Sums are added, and lists joined."""
        if others := [name for name, start in self._starts.items() if type(start) not in (int, list) or start]:
            raise NotImplementedError(
                f'{self.name}: "{others[0]}" starts from neither 0 nor []. To use it on several ranks, define `merge`.'
            )
        return {name: sum((state[name] for state in states), start) for name, start in self._starts.items()}

    @property
    def is_summed(self) -> bool:
        """Whether every state is a sum, so that the value over the latest batches can be shown while an epoch runs."""
        return all(type(start) is int and start == 0 for start in self._starts.values())
