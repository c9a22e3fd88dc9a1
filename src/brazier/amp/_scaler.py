"""Loss scaling, which keeps small gradients from vanishing in float16."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from brazier._autodiff.modes import no_grad
from brazier._core import dtypes
from brazier._core.device import Device
from brazier._tensor.conversion import converted
from brazier._tensor.tensor import Tensor

_LARGEST = dtypes.finfo(dtypes.float32).max
_STATE_KEYS = ("scale", "growth_factor", "backoff_factor", "growth_interval", "_growth_tracker")


class GradScaler:
    """Multiplies the loss by a scale and divides the gradients by it, and skips the steps in which they overflow.

    The scale shrinks by `backoff_factor` after such a step, and grows by `growth_factor` after `growth_interval`
    others in a row. It is a Python number, so it serves tensors on any device. `step` reads one flag from the device.

    >>> scaler.scale(loss).backward()  # doctest: +SKIP
    >>> scaler.step(optimizer)  # doctest: +SKIP
    >>> scaler.update()  # doctest: +SKIP
    """

    def __init__(
        self,
        device: str | Device = "cuda",
        init_scale: float = 2.0**16,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        enabled: bool = True,
    ) -> None:
        if enabled and not 0 < backoff_factor < 1 < growth_factor:
            raise ValueError(
                f"GradScaler: backoff_factor must lie between 0 and 1 and growth_factor above 1, but they are "
                f"{backoff_factor} and {growth_factor}."
            )
        self._enabled, self._scale, self._growth_tracker = enabled, float(init_scale), 0
        self._growth_factor, self._backoff_factor = growth_factor, backoff_factor
        self._growth_interval = growth_interval
        #: By the id of each optimizer unscaled since `update`: for each device, whether its gradients are finite.
        self._finite: dict[int, list[Tensor]] = {}
        self._stepped: set[int] = set()

    def scale(self, outputs: Any) -> Any:
        """A tensor, or each one in an iterable, times the scale."""
        if not self._enabled:
            return outputs
        if isinstance(outputs, Tensor):  # A half scalar could not hold the product.
            return (outputs if outputs.ndim else converted(outputs, outputs.dtype.widened)) * self._scale
        if not isinstance(outputs, Iterable) or isinstance(outputs, str):
            raise ValueError(
                f"GradScaler.scale: expected a tensor or an iterable of them, not {type(outputs).__name__}."
            )
        scaled = map(self.scale, outputs)
        return type(outputs)(scaled) if isinstance(outputs, list | tuple) else scaled

    @no_grad()
    def unscale_(self, optimizer: Any) -> None:
        """Divides an optimizer's gradients by the scale, as before clipping them. Otherwise `step` does it."""
        if not self._enabled:
            return
        if id(optimizer) in self._finite:
            raise RuntimeError("GradScaler.unscale_: these gradients are already unscaled. Call `update()` first.")
        grads = [grad for group in optimizer.param_groups for x in group["params"] if (grad := x.grad) is not None]
        if any(grad.dtype is dtypes.float16 for grad in grads):
            raise ValueError("GradScaler: unscaled float16 gradients would vanish. Keep the parameters in float32.")
        finite: dict[Device, Tensor] = {}
        for grad in grads:
            own = grad.mul_(1 / self._scale).isfinite().all()
            finite[grad.device] = finite[grad.device] & own if grad.device in finite else own
        self._finite[id(optimizer)] = list(finite.values())

    def step(self, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        """`optimizer.step(...)` with unscaled gradients, unless one is infinite or NaN."""
        if not self._enabled:
            return optimizer.step(*args, **kwargs)
        if "closure" in kwargs or any(map(callable, args)):
            raise NotImplementedError("GradScaler.step: a closure would make new, scaled gradients. Leave it out.")
        if id(optimizer) in self._stepped:
            raise RuntimeError("GradScaler.step: this optimizer has already stepped. Call `update()` first.")
        if id(optimizer) not in self._finite:
            self.unscale_(optimizer)
        if not self._finite[id(optimizer)]:
            del self._finite[id(optimizer)]
            raise RuntimeError("GradScaler.step: no parameter has a gradient. Call `scale(loss).backward()` first.")
        self._stepped.add(id(optimizer))
        return optimizer.step(*args, **kwargs) if all(self._finite[id(optimizer)]) else None

    def update(self, new_scale: float | Tensor | None = None) -> None:
        """Ends an iteration: adapts the scale to what its steps found, or sets it."""
        if not self._enabled:
            return
        if new_scale is not None:
            self._scale = float(new_scale)
        elif not self._finite:
            raise RuntimeError("GradScaler.update: no gradients were checked since the last one. Call `step` first.")
        elif not all(map(all, self._finite.values())):
            self._scale, self._growth_tracker = self._scale * self._backoff_factor, 0
        else:
            self._growth_tracker += 1
            if self._growth_tracker >= self._growth_interval:
                grown = self._scale * self._growth_factor
                self._scale, self._growth_tracker = grown if grown <= _LARGEST else self._scale, 0
        self._finite, self._stepped = {}, set()

    def is_enabled(self) -> bool:
        return self._enabled

    def get_scale(self) -> float:
        return self._scale if self._enabled else 1.0

    def get_growth_factor(self) -> float:
        return self._growth_factor

    def set_growth_factor(self, new_factor: float) -> None:
        self._growth_factor = new_factor

    def get_backoff_factor(self) -> float:
        return self._backoff_factor

    def set_backoff_factor(self, new_factor: float) -> None:
        self._backoff_factor = new_factor

    def get_growth_interval(self) -> int:
        return self._growth_interval

    def set_growth_interval(self, new_interval: int) -> None:
        self._growth_interval = new_interval

    def state_dict(self) -> dict[str, Any]:
        """Empty, if the scaler is disabled."""
        return {key: getattr(self, f"_{key.lstrip('_')}") for key in _STATE_KEYS if self._enabled}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if self._enabled and not state_dict:
            raise RuntimeError("GradScaler.load_state_dict: the state is empty, as that of a disabled scaler is.")
        for key in _STATE_KEYS if self._enabled else ():
            setattr(self, f"_{key.lstrip('_')}", state_dict[key])
