"""Averages of a model's weights over training: stochastic weight averaging, and exponential moving averages."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

from brazier._autodiff.modes import no_grad
from brazier._backends.registry import DeviceLike
from brazier._tensor.creation import tensor
from brazier._tensor.pointwise import where
from brazier._tensor.tensor import Tensor
from brazier.nn import Module
from brazier.nn._norms import _BatchNorm
from brazier.optim.lr_scheduler._base import LRScheduler
from brazier.optim.lr_scheduler._cycles import EASINGS
from brazier.optim.optimizer import Optimizer

__all__ = [
    "SWALR",
    "AveragedModel",
    "get_ema_avg_fn",
    "get_ema_multi_avg_fn",
    "get_swa_avg_fn",
    "get_swa_multi_avg_fn",
    "update_bn",
]

#: From an average, a new value and the count of values so far, the new average.
Average: TypeAlias = Callable[[Tensor, Tensor, Any], Tensor]
#: The same for lists of tensors, in place.
MultiAverage: TypeAlias = Callable[[Sequence[Tensor], Sequence[Tensor], Any], None]


def _equal_weights(average: Tensor, value: Tensor, count: Any) -> Tensor:
    return average + (value - average) / (count + 1)


def _decaying_weights(decay: float, average: Tensor, value: Tensor, count: Any) -> Tensor:
    return decay * average + (1 - decay) * value


@no_grad()
def _for_each(function: Average, averages: Sequence[Tensor], values: Sequence[Tensor], count: Any) -> None:
    for average, value in zip(averages, values, strict=True):
        average.copy_(function(average, value, count))


def get_swa_avg_fn() -> Average:
    """An `avg_fn` that weighs all updates equally."""
    return _equal_weights


def get_ema_avg_fn(decay: float = 0.999) -> Average:
    """An `avg_fn` that keeps `decay` of the average in each update."""
    if not 0 <= decay <= 1:
        raise ValueError(f"get_ema_avg_fn: decay must lie from 0 to 1, not {decay}.")
    return functools.partial(_decaying_weights, decay)


def get_swa_multi_avg_fn() -> MultiAverage:
    """`get_swa_avg_fn` as a `multi_avg_fn`."""
    return functools.partial(_for_each, get_swa_avg_fn())


def get_ema_multi_avg_fn(decay: float = 0.999) -> MultiAverage:
    """`get_ema_avg_fn` as a `multi_avg_fn`."""
    return functools.partial(_for_each, get_ema_avg_fn(decay))


class AveragedModel(Module):
    """A copy of `model` that holds the average of the weights given to `update_parameters`, by default their mean.

    Buffers are averaged too with `use_buffers`, and otherwise copied.
    """

    n_averaged: Tensor

    def __init__(
        self,
        model: Module,
        device: DeviceLike = None,
        avg_fn: Average | None = None,
        multi_avg_fn: MultiAverage | None = None,
        use_buffers: bool = False,
    ) -> None:
        super().__init__()
        if avg_fn is not None and multi_avg_fn is not None:
            raise ValueError("AveragedModel: give avg_fn or multi_avg_fn, not both.")
        self.module = copy.deepcopy(model) if device is None else copy.deepcopy(model).to(device)
        home = next((parameter.device for parameter in self.module.parameters()), device)
        self.register_buffer("n_averaged", tensor(0, device=home))
        self.avg_fn, self.multi_avg_fn, self.use_buffers = avg_fn, multi_avg_fn, use_buffers

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.module(*args, **kwargs)

    @no_grad()
    def update_parameters(self, model: Module) -> None:
        """Takes the present weights of `model` into the average, without waiting for the device."""
        pairs: list[tuple[Tensor, Tensor]] = list(zip(self.module.parameters(), model.parameters(), strict=True))
        for own, theirs in zip(self.module.buffers(), model.buffers(), strict=True):
            if self.use_buffers:
                pairs.append((own, theirs))
            else:
                own.copy_(theirs)
        update = self.multi_avg_fn or functools.partial(_for_each, self.avg_fn or _equal_weights)
        for device in dict.fromkeys(own.device for own, _ in pairs):
            averages = [own.detach() for own, _ in pairs if own.device is device]
            values = [theirs.detach().to(device) for own, theirs in pairs if own.device is device]
            count = self.n_averaged.to(device)
            update(averages, values, count)
            for average, value in zip(averages, values, strict=True):
                average.copy_(where(count == 0, value, average))
        self.n_averaged += 1


@no_grad()
def update_bn(loader: Iterable[Any], model: Module, device: DeviceLike = None) -> None:
    """Estimates batch norms' statistics anew in one pass. Of a batch that is a list or a tuple, the first is used."""
    norms: list[Any] = [module for module in model.modules() if isinstance(module, _BatchNorm)]
    if not norms:
        return
    momenta, was_training = [norm.momentum for norm in norms], model.training
    try:
        for norm in norms:
            norm.reset_running_stats()
            norm.momentum = None
        model.train()
        for batch in loader:
            inputs = batch[0] if isinstance(batch, list | tuple) else batch
            model(inputs if device is None else inputs.to(device))
    finally:
        for norm, momentum in zip(norms, momenta, strict=True):
            norm.momentum = momentum
        model.train(was_training)


class SWALR(LRScheduler):
    """Moves the rate from where it is to `swa_lr` over `anneal_epochs`, and keeps it there."""

    def __init__(
        self,
        optimizer: Optimizer,
        swa_lr: float | Sequence[float],
        anneal_epochs: int = 10,
        anneal_strategy: str = "cos",
        last_epoch: int = -1,
    ) -> None:
        self._attach(optimizer)
        self._require_among("anneal_strategy", anneal_strategy, EASINGS)
        self._require(anneal_epochs >= 0, "anneal_epochs must be at least 0", anneal_epochs)
        for group, rate in zip(optimizer.param_groups, self._per_group("swa_lr", swa_lr), strict=True):
            group["swa_lr"] = rate
        self._anneal_strategy, self.anneal_epochs = anneal_strategy, anneal_epochs
        super().__init__(optimizer, last_epoch)

    def _remaining(self, step: int) -> float:
        return 1 - EASINGS[self._anneal_strategy](min(1, max(0, step / self.anneal_epochs)))

    def get_lr(self) -> list[Any]:
        step = self._step_count - 1
        kept = self._remaining(step) / self._remaining(step - 1) if step < self.anneal_epochs else 0
        return [group["swa_lr"] + (group["lr"] - group["swa_lr"]) * kept for group in self.optimizer.param_groups]
