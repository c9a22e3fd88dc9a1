"""Training in several processes, each on its own share of the data."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from brazier._distributed.flat import broadcast_all
from brazier._distributed.reducer import Reducer
from brazier._distributed.world import resolved
from brazier._tensor.control import flush
from brazier.distributed import ProcessGroup
from brazier.distributed.optim import ZeroRedundancyOptimizer
from brazier.nn.parallel import DistributedDataParallel
from brazier.train._objective import parameters_of, size_of
from brazier.train._strategies import Strategy

if TYPE_CHECKING:
    from brazier.train._run import Run

_NAME = "DistributedStrategy"


class DistributedStrategy(Strategy):
    """The default once there is a process group. An update is that of one process on all the ranks' batches.

    The ranks start from the first one's weights, and keep its buffers. Their batches may differ in size and in number.
    In a subclass's `update`, each backward pass leaves the ranks' average in the gradients.
    """

    process_group: ProcessGroup

    def __init__(self, process_group: ProcessGroup | None = None, *, bucket_cap_mb: float | None = None) -> None:
        self.process_group, self.bucket_cap_mb = resolved(_NAME, process_group), bucket_cap_mb

    def fit(self, run: Run) -> None:
        model, trained = run.learner.model, parameters_of(run.learner.optimizer)
        if isinstance(model, DistributedDataParallel):
            raise TypeError(f"{_NAME}: it averages the gradients itself. Give the learner the model's `module`.")
        self._reducer = Reducer(self.process_group, trained, self.bucket_cap_mb)
        shared = {id(x): x for x in (*model.parameters(), *trained, *model.buffers())}
        broadcast_all(self.process_group, "the start of fit", [list(shared.values())])
        self._reducer.is_on = True
        try:
            for _ in run.epochs():
                for batches in run.updates():
                    self.update(run, batches)
                    broadcast_all(self.process_group, "the broadcast of buffers", [list(model.buffers())])
        finally:
            self._reducer.is_on = False

    def update(self, run: Run, batches: Sequence[Any]) -> None:
        for position, batch in enumerate(batches, 1):
            if position > 1:
                flush()
            self._reducer.is_on = position == len(batches)
            output, size = run.forward(batch), size_of(batch)
            run.backward(output.loss * (size * self.process_group.size() / run.rows))
            run.record(output, size)
        if not batches:
            self._reducer.stand_by()
        run.clip()
        run.optimize()

    def before_checkpoint(self, run: Run) -> None:
        if isinstance(run.learner.optimizer, ZeroRedundancyOptimizer):
            run.learner.optimizer.consolidate_state_dict()
