"""Training loops."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from brazier._tensor.control import flush
from brazier.train._objective import size_of

if TYPE_CHECKING:
    from brazier.distributed import ProcessGroup
    from brazier.train._run import Run


class Strategy:
    """A training loop. A subclass defines `update`, or `fit` to own the whole loop."""

    #: The ranks that share the run's metrics, display and checkpoints. With None, a process trains alone.
    process_group: ProcessGroup | None = None

    def fit(self, run: Run) -> None:
        for _ in run.epochs():
            for batches in run.updates():
                self.update(run, batches)

    def update(self, run: Run, batches: Sequence[Any]) -> None:
        """One update of the weights. It gives `run.record` an output for each batch."""
        raise NotImplementedError(f"{type(self).__name__} does not define `update`.")

    def before_checkpoint(self, run: Run) -> None:
        """Brings the learner's model and optimizer up to date, if they are kept elsewhere."""

    def state_dict(self) -> dict[str, Any]:
        """What else a checkpoint needs, such as a second model."""
        return {}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None: ...


class SingleDeviceStrategy(Strategy):
    """The default. Accumulated batches are weighted by their rows, which suits a loss that is a mean over rows."""

    def update(self, run: Run, batches: Sequence[Any]) -> None:
        sizes = [size_of(batch) for batch in batches]
        for position, (batch, size) in enumerate(zip(batches, sizes, strict=True)):
            if position:
                flush()  # One batch's activations at a time is what accumulation is for.
            output = run.forward(batch)
            run.backward(output.loss if len(batches) == 1 else output.loss * (size / sum(sizes)))
            run.record(output, size)
        run.clip()
        run.optimize()
