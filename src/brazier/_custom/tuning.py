"""The configurations that a kernel's author lists, and the race between them."""

from __future__ import annotations

import functools
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from brazier._core import settings
from brazier._core.device import Device

if TYPE_CHECKING:
    from brazier._tensor.tensor import Tensor


class Config:
    """One way to run a kernel: the threads in a block, and values for some of its `Constant` parameters.

    Each value is also an attribute, as in `config.tile`.
    """

    def __init__(self, threads: int | Sequence[int], **constants: Any) -> None:
        self.threads = threads
        self.constants = constants

    def __getattr__(self, name: str) -> Any:
        try:
            return vars(self)["constants"][name]
        except KeyError:
            raise AttributeError(f"This configuration has no constant `{name}`.") from None

    def __repr__(self) -> str:
        values = {"threads": self.threads, **self.constants}
        return f"Config({', '.join(f'{name}={described(x)}' for name, x in values.items())})"


def described(x: Any) -> str:
    """A constant, in words that stay the same from one process to the next."""
    return getattr(x, "__qualname__", None) or repr(x)


def fastest(problem: str, device: Device, configs: Sequence[Config], run: Callable[[Config], list[Tensor]]) -> Config:
    """`run` gives new values for the arrays that the kernel writes to, and leaves the tensors themselves alone."""
    from brazier._runtime import autotune

    def trial(config: Config) -> float:
        started = time.perf_counter()
        for result in run(config):
            result[(slice(1),) * result.dim()].float().numpy()  # Waits for this launch, and raises if it failed.
        return time.perf_counter() - started

    def prepare(config: Config) -> Callable[[], float]:
        trial(config)  # Compiles.
        return functools.partial(trial, config)

    if settings.CHECK_TUNING:  # Configurations may add in different orders.
        autotune.require_agreement(
            problem, configs, lambda each: [x.to(device._widest_float).numpy() for x in run(each)], slack=1e-2
        )
    return autotune.choose(f"{problem} on {device._backend.hardware}", configs, prepare)
