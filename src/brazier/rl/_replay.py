"""Past steps, kept on the device."""

from __future__ import annotations

from typing import Any

import numpy as np

from brazier._backends.registry import DeviceLike
from brazier._core.errors import DTypeError, ShapeError
from brazier._tensor.control import flush
from brazier._tensor.creation import tensor, zeros
from brazier._tensor.random import Generator, randint
from brazier.rl._checks import require_counts
from brazier.rl._experience import Transition


class ReplayBuffer:
    """A ring of the latest `capacity` steps. The first that is added sets the shapes and dtypes.

    Positions reach the device as data, so nothing is read back and one plan serves them all.
    """

    def __init__(self, capacity: int, device: DeviceLike = None) -> None:
        require_counts("ReplayBuffer", capacity=capacity)
        self.capacity, self.device = capacity, zeros((), device=device).device
        self._rings: Transition | None = None
        self._added = 0

    def __len__(self) -> int:
        return min(self._added, self.capacity)

    def add(self, transitions: Transition) -> None:
        """Takes one step or a batch, with any number of batch axes, as numbers, arrays or tensors."""
        given = transitions.to(self.device).flatten()
        given = given._replace(
            reward=given.reward.float(), terminated=given.terminated.bool(), truncated=given.truncated.bool()
        )
        if self._rings is None:
            self._rings = Transition(*[x.new_zeros((self.capacity, *x.shape[1:])) for x in given])
        for name, ring, x in zip(given._fields, self._rings, given, strict=True):
            if x.shape[1:] != ring.shape[1:]:
                raise ShapeError(f"ReplayBuffer: each {name} so far is {tuple(ring.shape[1:])}: {tuple(x.shape[1:])}.")
            if x.is_floating_point() and not ring.is_floating_point():
                raise DTypeError(f"ReplayBuffer: each {name} so far is {ring.dtype}, which cannot hold {x.dtype}.")
        count = len(given.reward)
        lost = max(0, count - self.capacity)  # Two writes to one row would race.
        rows = tensor(np.arange(self._added + lost, self._added + count) % self.capacity, device=self.device)
        for ring, x in zip(self._rings, given, strict=True):
            ring.index_copy_(0, rows, x.detach()[lost:].to(ring.dtype))
        self._added += count
        flush()  # Otherwise each number of writes between two reads would be a plan of its own.

    def sample(self, size: int, generator: Generator | None = None) -> Transition:
        """Tensors of (size, ...), drawn uniformly and with replacement."""
        require_counts("ReplayBuffer.sample", size=size)
        if self._rings is None or not len(self):
            raise ValueError("ReplayBuffer.sample: the buffer is empty. Add steps first.")
        rows = randint(len(self), (size,), generator=generator, device=self.device)
        return Transition(*[ring.index_select(0, rows) for ring in self._rings])

    def state_dict(self) -> dict[str, Any]:
        """The rows that are filled."""
        rows = None if self._rings is None else [ring[: len(self)] for ring in self._rings]
        return {"capacity": self.capacity, "added": self._added, "rows": rows}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if state_dict["capacity"] != self.capacity:
            raise ValueError(f"ReplayBuffer: the saved capacity is {state_dict['capacity']}, not {self.capacity}.")
        self._rings, self._added = None, 0
        if state_dict["rows"] is not None:
            self.add(Transition(*state_dict["rows"]))
        self._added = state_dict["added"]
