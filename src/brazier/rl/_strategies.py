"""Loops that alternate between acting and learning."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from brazier.rl._checks import require_counts
from brazier.rl._replay import ReplayBuffer

if TYPE_CHECKING:
    from brazier.rl._run import Run


class Strategy:
    """A loop. A subclass defines `round`, or `fit` to own the whole loop."""

    #: Which learners it suits, as in `PolicyLearner`.
    is_on_policy: bool | None = None

    def fit(self, run: Run) -> None:
        for _ in run.epochs():
            for _ in run.rounds():
                self.round(run)

    def round(self, run: Run) -> None:
        """Calls `run.collect` at least once, and `run.update` as often as it likes."""
        raise NotImplementedError(f"{type(self).__name__} does not define `round`.")

    def state_dict(self) -> dict[str, Any]:
        """What else a checkpoint needs."""
        return {}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None: ...


class OnPolicyStrategy(Strategy):
    """A round takes `steps` steps in each environment, and gives them to the learner in order."""

    is_on_policy = True

    def __init__(self, steps: int = 128) -> None:
        require_counts("OnPolicyStrategy", steps=steps)
        self.steps = steps

    def round(self, run: Run) -> None:
        run.update(run.collect(self.steps))


class OffPolicyStrategy(Strategy):
    """A round adds `steps` steps of each environment to `buffer`, and then makes `updates` updates on samples of it.

    Updates wait until the buffer holds `warmup` steps. Without `save_buffer`, checkpoints are smaller, and a resumed
    run fills the buffer again.
    """

    is_on_policy = False

    def __init__(
        self,
        *,
        capacity: int = 100_000,
        batch_size: int = 64,
        steps: int = 4,
        updates: int = 1,
        warmup: int = 1000,
        save_buffer: bool = True,
    ) -> None:
        require_counts("OffPolicyStrategy", capacity=capacity, batch_size=batch_size, steps=steps, updates=updates)
        require_counts("OffPolicyStrategy", 0, warmup=warmup)
        if warmup > capacity:
            raise ValueError(f"OffPolicyStrategy: a capacity of {capacity} never holds a warmup of {warmup} steps.")
        self.capacity, self.batch_size, self.steps, self.updates = capacity, batch_size, steps, updates
        self.warmup, self.save_buffer = warmup, save_buffer
        #: Made by the first round, on the learner's device.
        self.buffer: ReplayBuffer | None = None
        self._saved: dict[str, Any] | None = None

    def round(self, run: Run) -> None:
        if self.buffer is None:
            buffer = ReplayBuffer(self.capacity, run.learner.device)
            if self._saved is not None:
                buffer.load_state_dict(self._saved)
            self.buffer, self._saved = buffer, None
        self.buffer.add(run.collect(self.steps))
        if len(self.buffer) >= self.warmup:
            for _ in range(self.updates):
                run.update(self.buffer.sample(self.batch_size))

    def state_dict(self) -> dict[str, Any]:
        if not self.save_buffer:
            return {}
        return {"buffer": self._saved if self.buffer is None else self.buffer.state_dict()}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.buffer, self._saved = None, state_dict.get("buffer")
