"""From a batch to an `Output`: what training and evaluation share."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from brazier import amp, nn
from brazier._core import dtypes
from brazier._core.device import Device
from brazier._core.dtypes import DType
from brazier._core.errors import ShapeError
from brazier._tensor.tensor import Tensor
from brazier._tensor.trees import map_leaves, tensors_in
from brazier.train._outputs import Output

Loss = Callable[[Any, Any], Tensor]
StepFunction = Callable[[Any, Any], Output | Tensor]


class Objective:
    def __init__(self, owner: str, loss: Loss | None, step: StepFunction | None, precision: DType | None) -> None:
        if (loss is None) == (step is None):
            raise TypeError(f"{owner}: give either `loss(predictions, targets)` or `step(model, batch)`.")
        if precision not in (None, dtypes.float16, dtypes.bfloat16):
            raise ValueError(f"{owner}: precision must be None, bz.bfloat16 or bz.float16, not {precision!r}.")
        self._owner, self._loss, self._step, self.precision = owner, loss, step or self._supervised, precision

    def __call__(self, model: nn.Module, batch: Any, device: Device | None) -> Output:
        is_placed = type(batch) in (list, tuple) and all(isinstance(x, Tensor) and x.device is device for x in batch)
        if device is not None and not is_placed:
            batch = map_leaves(lambda x: x if x.device is device else x.to(device), batch)
        if self.precision is None:
            result = self._step(model, batch)
        else:
            with amp.autocast("cpu" if device is None else device.type, self.precision):
                result = self._step(model, batch)
        output = result if isinstance(result, Output) else Output(result)
        if not isinstance(output.loss, Tensor):
            raise TypeError(f"{self._owner}: a step must give a loss tensor or an `Output`, not {output.loss!r}.")
        if output.loss.shape:
            raise ShapeError(f"{self._owner}: the loss has shape {tuple(output.loss.shape)}. Give the batch's mean.")
        return output

    def _supervised(self, model: nn.Module, batch: Any) -> Output:
        if not isinstance(batch, list | tuple) or len(batch) < 2:
            raise TypeError(
                f"{self._owner}: with `loss`, a batch must be (*inputs, targets), but it is a {type(batch).__name__}. "
                "Give `step(model, batch)` instead."
            )
        assert self._loss is not None
        predictions = model(*batch[:-1])
        return Output(self._loss(predictions, batch[-1]), predictions, batch[-1])


def size_of(batch: Any) -> int:
    """The items in a batch: the rows of its first tensor that has any."""
    if type(batch) in (list, tuple) and batch and isinstance(batch[0], Tensor) and batch[0].shape:
        return batch[0].shape[0]
    return next((x.shape[0] for x in tensors_in(batch) if x.shape), 1)


def length_of(data: Any) -> int | None:
    try:
        return len(data)
    except TypeError:
        return None


def parameters_of(optimizer: Any) -> list[Tensor]:
    return [x for group in optimizer.param_groups for x in group["params"]]


def device_of(model: nn.Module) -> Device | None:
    return next((x.device for x in model.parameters()), None)


@contextlib.contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """Each module gets its own mode back, so that a batch norm which the user froze stays frozen."""
    modes = [(module, module.training) for module in model.modules()]
    model.eval()
    try:
        yield
    finally:
        for module, mode in modes:
            module.training = mode
