"""Schedules that move the rate between two bounds."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from brazier.optim.lr_scheduler._base import LRScheduler, function_state
from brazier.optim.optimizer import Group, Optimizer

PerGroup: TypeAlias = float | Sequence[float]

#: From the part of a phase that is over, the part of the way that is gone.
EASINGS: dict[str, Callable[[float], float]] = {
    "cos": lambda done: (1 - math.cos(math.pi * done)) / 2,
    "linear": lambda done: done,
}


def _height(done: float) -> float:
    return (1 + math.cos(math.pi * done)) / 2


class CosineAnnealingLR(LRScheduler):
    """Falls to `eta_min` along half a cosine of `T_max` epochs, and then rises along the other half."""

    def __init__(self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1) -> None:  # noqa: N803
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[Any]:
        if self._is_initial:
            return self._rates()
        floor, epoch = self.eta_min, self.last_epoch
        now, before = _height(epoch / self.T_max), _height((epoch - 1) / self.T_max)
        if (epoch - 1) % (2 * self.T_max) == self.T_max:  # No factor leads up from the floor.
            return [rate + (base - floor) * now for rate, base in zip(self._rates(), self.base_lrs, strict=False)]
        return [floor + (rate - floor) * (now / before) for rate in self._rates()]

    def _get_closed_form_lr(self) -> list[Any]:
        return [self.eta_min + (base - self.eta_min) * _height(self.last_epoch / self.T_max) for base in self.base_lrs]


class CosineAnnealingWarmRestarts(LRScheduler):
    """Falls along half a cosine and starts again: after `T_0` epochs, and then after `T_mult` times as many."""

    def __init__(
        self,
        optimizer: Optimizer,
        T_0: int,  # noqa: N803
        T_mult: int = 1,  # noqa: N803
        eta_min: float = 0.0,
        last_epoch: int = -1,
    ) -> None:
        for name, count in (("T_0", T_0), ("T_mult", T_mult)):
            self._require(isinstance(count, int) and count > 0, f"{name} must be an integer above 0", count)
        self.T_0, self.T_i, self.T_mult, self.eta_min = T_0, T_0, T_mult, eta_min
        self.T_cur: float = last_epoch
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[Any]:
        return [self.eta_min + (base - self.eta_min) * _height(self.T_cur / self.T_i) for base in self.base_lrs]

    def step(self, epoch: float | None = None) -> None:
        """Moves on by one epoch, or jumps to `epoch`, which may have a fraction."""
        if epoch is None:
            self.last_epoch, self.T_cur = self.last_epoch + 1, self.T_cur + 1
        else:
            self._require(epoch >= 0, "the epoch must be at least 0", epoch)
            self.last_epoch, self.T_i = math.floor(epoch), self.T_0
            self.T_cur = epoch % self.T_0 if self.T_mult == 1 else epoch
        while self.T_cur >= self.T_i:
            self.T_cur, self.T_i = self.T_cur - self.T_i, self.T_i * self.T_mult
        self._get_lr_called_within_step = False
        self._set_rates(self.get_lr())


class _WithMomentum(LRScheduler):
    """Moves the momentum against the rate. Adam's first beta counts as momentum."""

    def _take_momentum(self, cycles: bool, low: PerGroup, high: PerGroup, last_epoch: int) -> None:
        self.cycle_momentum = cycles
        if not cycles:
            return
        if not self.optimizer.defaults.keys() & {"momentum", "betas"}:
            raise ValueError(
                f"{type(self).__name__}: {type(self.optimizer).__name__} has neither momentum nor betas to cycle. "
                "Pass `cycle_momentum=False`."
            )
        self.use_beta1 = "betas" in self.optimizer.defaults
        bounds = self._per_group("base_momentum", low), self._per_group("max_momentum", high)
        for group, lowest, highest in zip(self.optimizer.param_groups, *bounds, strict=True):
            if last_epoch == -1 or "max_momentum" not in group:
                group.update(max_momentum=highest, base_momentum=lowest)

    def _set_momentum(self, group: Group, momentum: float) -> None:
        group.update({"betas": (momentum, *group["betas"][1:])} if self.use_beta1 else {"momentum": momentum})


class CyclicLR(_WithMomentum):
    """Rises from `base_lr` to `max_lr` and falls back, again and again. Step it after every batch.

    With `mode="triangular2"` each cycle is half as high as the last, and "exp_range" shrinks by `gamma` in each step.
    `scale_fn` replaces the mode, and gets the number of the cycle or, with `scale_mode="iterations"`, of the step.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        base_lr: PerGroup,
        max_lr: PerGroup,
        step_size_up: int = 2000,
        step_size_down: int | None = None,
        mode: str = "triangular",
        gamma: float = 1.0,
        scale_fn: Callable[[float], float] | None = None,
        scale_mode: str = "cycle",
        cycle_momentum: bool = True,
        base_momentum: PerGroup = 0.8,
        max_momentum: PerGroup = 0.9,
        last_epoch: int = -1,
    ) -> None:
        self._attach(optimizer)
        if scale_fn is None:
            self._require_among("mode", mode, ("triangular", "triangular2", "exp_range"))
            scale_mode = "iterations" if mode == "exp_range" else "cycle"
        self._require_among("scale_mode", scale_mode, ("cycle", "iterations"))
        self.base_lrs, self.max_lrs = self._per_group("base_lr", base_lr), self._per_group("max_lr", max_lr)
        self.total_size = float(step_size_up + (step_size_up if step_size_down is None else step_size_down))
        self.step_ratio = step_size_up / self.total_size
        self.mode, self.gamma, self.scale_mode, self._scale_fn_custom = mode, gamma, scale_mode, scale_fn
        self._take_momentum(cycle_momentum, base_momentum, max_momentum, last_epoch)
        if cycle_momentum:
            self.base_momentums = self._per_group("base_momentum", base_momentum)
            self.max_momentums = self._per_group("max_momentum", max_momentum)
        lowest = self.base_lrs
        if last_epoch == -1:
            self._set_rates(lowest)
        super().__init__(optimizer, last_epoch)
        self.base_lrs = lowest

    def scale_fn(self, x: float) -> float:
        """The height of a cycle, as a part of the whole range."""
        if self._scale_fn_custom is not None:
            return self._scale_fn_custom(x)
        return self.gamma**x if self.mode == "exp_range" else 0.5 ** (x - 1) if self.mode == "triangular2" else 1.0

    def get_lr(self) -> list[Any]:
        cycles, done = divmod(self.last_epoch / self.total_size, 1)
        height = done / self.step_ratio if done <= self.step_ratio else (1 - done) / (1 - self.step_ratio)
        height *= self.scale_fn(int(cycles) + 1 if self.scale_mode == "cycle" else self.last_epoch)
        if self.cycle_momentum:
            bounds = self.base_momentums, self.max_momentums
            for group, low, high in zip(self.optimizer.param_groups, *bounds, strict=False):
                self._set_momentum(group, high - (high - low) * height)
        return [low + (high - low) * height for low, high in zip(self.base_lrs, self.max_lrs, strict=True)]

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"_scale_fn_custom": function_state(self._scale_fn_custom)}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict | {"_scale_fn_custom": self._scale_fn_custom})
        if state_dict["_scale_fn_custom"]:
            vars(self._scale_fn_custom).update(state_dict["_scale_fn_custom"])


def _phase(end_step: float, start: str, end: str) -> dict[str, Any]:
    """The rates and momenta are named by their keys in a parameter group."""
    first, last = ("base_momentum" if rate == "max_lr" else "max_momentum" for rate in (start, end))
    return {"end_step": end_step, "start_lr": start, "end_lr": end, "start_momentum": first, "end_momentum": last}


class OneCycleLR(_WithMomentum):
    """Rises from `max_lr / div_factor` to `max_lr`, and ends `final_div_factor` times lower than it began.

    Step it after every batch. With `three_phase` it first falls back to its start, as fast as it rose.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        max_lr: PerGroup,
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: str = "cos",
        cycle_momentum: bool = True,
        base_momentum: PerGroup = 0.85,
        max_momentum: PerGroup = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        last_epoch: int = -1,
    ) -> None:
        self._attach(optimizer)
        counts: list[Any] = [epochs, steps_per_epoch] if total_steps is None else [total_steps]
        rule = "give total_steps, or epochs and steps_per_epoch, as integers above 0"
        self._require(all(isinstance(count, int) and count > 0 for count in counts), rule, counts)
        self._require(0 <= pct_start <= 1, "pct_start must lie from 0 to 1", pct_start)
        self._require_among("anneal_strategy", anneal_strategy, EASINGS)
        self.total_steps = math.prod(counts)
        peak = float(pct_start * self.total_steps) - 1
        self._schedule_phases = [
            _phase(peak, "initial_lr", "max_lr"),
            *([_phase(2 * peak, "max_lr", "initial_lr")] if three_phase else []),
            _phase(self.total_steps - 1, "initial_lr" if three_phase else "max_lr", "min_lr"),
        ]
        self._anneal_func_type = anneal_strategy
        for group, highest in zip(optimizer.param_groups, self._per_group("max_lr", max_lr), strict=True):
            if last_epoch == -1:
                start = highest / div_factor
                group.update(initial_lr=start, max_lr=highest, min_lr=start / final_div_factor)
        self._take_momentum(cycle_momentum, base_momentum, max_momentum, last_epoch)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[Any]:
        if self.last_epoch > self.total_steps:
            raise ValueError(
                f"OneCycleLR: this is step {self.last_epoch} of a cycle of {self.total_steps}. Raise total_steps, "
                "which a loaded state sets too."
            )
        start, phases = 0, self._schedule_phases
        for phase in phases:
            if self.last_epoch <= phase["end_step"] or phase is phases[-1]:
                break
            start = phase["end_step"]
        length = phase["end_step"] - start
        gone = EASINGS[self._anneal_func_type]((self.last_epoch - start) / length if length else 1)

        def between(group: Group, what: str) -> Any:
            return group[phase[f"start_{what}"]] * (1 - gone) + group[phase[f"end_{what}"]] * gone

        for group in self.optimizer.param_groups if self.cycle_momentum else ():
            self._set_momentum(group, between(group, "momentum"))
        return [between(group, "lr") for group in self.optimizer.param_groups]
