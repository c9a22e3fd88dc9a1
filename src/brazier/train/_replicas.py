"""Training on several devices of one process. Each batch is split by rows among copies of the model."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from brazier import nn
from brazier._autodiff.modes import no_grad
from brazier._backends.registry import DeviceLike, resolve
from brazier._core.device import Device
from brazier._core.errors import DeviceError
from brazier._tensor.control import flush
from brazier._tensor.tensor import Tensor
from brazier._tensor.trees import map_leaves
from brazier.train._objective import parameters_of, size_of
from brazier.train._strategies import Strategy

if TYPE_CHECKING:
    from brazier.train._run import Run


class _Replica(NamedTuple):
    device: Device
    model: nn.Module
    #: In the order of the optimizer's groups.
    parameters: list[Tensor]
    optimizer: Any


@no_grad()
def _copy(targets: Iterable[Tensor], sources: Iterable[Tensor]) -> None:
    for target, source in zip(targets, sources, strict=True):
        if target is not source:
            target.copy_(source.to(target.device))


class _DataParallel(Strategy):
    """Gradients are summed and clipped on the first device, which has the learner's model. Its buffers win."""

    def __init__(self, devices: Iterable[DeviceLike]) -> None:
        self.devices = [resolve(device) for device in devices]
        if not self.devices:
            raise ValueError(f"{type(self).__name__}: name at least one device.")

    def _steppers(self, count: int) -> list[range]:
        """For each of so many parameters, the replicas that update it."""
        raise NotImplementedError

    def fit(self, run: Run) -> None:
        model, optimizer = run.learner.model, run.learner.optimizer
        if run.device is not self.devices[0]:
            raise DeviceError(f"{type(self).__name__}: the model is on {run.device}. Move it to {self.devices[0]}.")
        self._replicas = [_Replica(self.devices[0], model, parameters_of(optimizer), optimizer)]
        self._owners = self._steppers(len(parameters_of(optimizer)))
        for number, device in enumerate(self.devices[1:], 1):
            twin, its_optimizer = copy.deepcopy((model, optimizer))
            twin.to(device)
            state = optimizer.state_dict()
            own = {index: each for index, each in state["state"].items() if number in self._owners[index]}
            its_optimizer.load_state_dict(state | {"state": own})
            self._replicas.append(_Replica(device, twin, parameters_of(its_optimizer), its_optimizer))
        self._drop_copies()
        super().fit(run)
        self.before_checkpoint(run)

    def update(self, run: Run, batches: Sequence[Any]) -> None:
        total, count, outputs = sum(map(size_of, batches)), len(self._replicas), []
        for batch in batches:
            size = size_of(batch)
            for number, replica in enumerate(self._replicas):
                rows = range(-(-size * number // count), -(-size * (number + 1) // count))
                if rows:
                    output = run.forward(_rows(batch, size, rows), replica.model, replica.device)
                    run.backward(output.loss * (len(rows) / total))
                    outputs.append((map_leaves(Tensor.detach, output), len(rows)))
                    flush()  # This device works while the next one's share is recorded.
        for output, size in outputs:
            run.record(output, size)
        self._sum_gradients()
        run.clip()
        self._step(run)

    def _sum_gradients(self) -> None:
        first, *others = self._replicas
        for other in others:
            for ours, theirs in zip(first.parameters, other.parameters, strict=True):
                if theirs.grad is not None:
                    moved, theirs.grad = theirs.grad.to(ours.device), None
                    ours.grad = moved if ours.grad is None else ours.grad + moved

    def _step(self, run: Run) -> None:
        first, *others = self._replicas
        grads = [x.grad for x in first.parameters if x.grad is not None]
        # With float16, an overflow skips the step everywhere.
        if not run.learner.scaler.is_enabled() or all(grad.isfinite().all() for grad in grads):
            self._drop_copies()
            for number, other in enumerate(others, 1):
                for ours, theirs, owners in zip(first.parameters, other.parameters, self._owners, strict=True):
                    if number in owners and ours.grad is not None:
                        theirs.grad = ours.grad.to(other.device)
                for source, group in zip(first.optimizer.param_groups, other.optimizer.param_groups, strict=True):
                    group.update({key: value for key, value in source.items() if key != "params"})
                other.optimizer.step()
                other.optimizer.zero_grad()
        for ours, owners in zip(first.parameters, self._owners, strict=True):
            ours.grad = ours.grad if 0 in owners else None
        run.optimize()
        for number, replica in enumerate(self._replicas):
            stale = [n for n, owners in enumerate(self._owners) if number not in owners]
            _copy(
                [replica.parameters[n] for n in stale],
                [self._replicas[self._owners[n][0]].parameters[n] for n in stale],
            )
            _copy(replica.model.buffers(), first.model.buffers())

    def _drop_copies(self) -> None:
        first = self._replicas[0]
        for ours, owners in zip(first.parameters, self._owners, strict=True):
            if 0 not in owners:
                first.optimizer.state.pop(ours, None)

    def before_checkpoint(self, run: Run) -> None:
        """Gives the learner's optimizer a copy of the state on other devices, until the next step."""
        first, state = self._replicas[0], run.learner.optimizer.state_dict()
        theirs = [replica.optimizer.state_dict()["state"] for replica in self._replicas]
        gathered = {n: theirs[owners[0]][n] for n, owners in enumerate(self._owners) if n in theirs[owners[0]]}
        if gathered.keys() != state["state"].keys() or any(0 not in owners for owners in self._owners):
            first.optimizer.load_state_dict(state | {"state": gathered})


def _rows(batch: Any, size: int, rows: range) -> Any:
    return map_leaves(lambda x: x[rows.start : rows.stop] if x.shape[:1] == (size,) else x, batch)


class MultiDeviceStrategy(_DataParallel):
    """The optimizer's state is on the first device or, if `sharded`, dealt out. Updated weights are copied around."""

    def __init__(self, devices: Iterable[DeviceLike], *, sharded: bool = False) -> None:
        super().__init__(devices)
        self.sharded = sharded

    def _steppers(self, count: int) -> list[range]:
        shards = len(self.devices) if self.sharded else 1
        return [range(n % shards, n % shards + 1) for n in range(count)]


class DDPStrategy(_DataParallel):
    """Every device has the optimizer's whole state and makes the same update, so only gradients are copied."""

    def _steppers(self, count: int) -> list[range]:
        return [range(len(self.devices))] * count
