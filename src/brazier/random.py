"""The state of the random numbers. One generator serves every device."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator

from brazier._core.device import Device
from brazier._tensor.random import default_generator, get_rng_state, initial_seed, manual_seed, seed, set_rng_state

__all__ = ["default_generator", "fork_rng", "get_rng_state", "initial_seed", "manual_seed", "seed", "set_rng_state"]


@contextlib.contextmanager
def fork_rng(
    devices: Iterable[Device | str | int] | None = None, enabled: bool = True, *, device_type: str = "cuda"
) -> Iterator[None]:
    """Puts the default generator back as it was when the block ends, which covers whichever devices are named."""
    before = get_rng_state() if enabled else None
    try:
        yield
    finally:
        if before is not None:
            set_rng_state(before)
