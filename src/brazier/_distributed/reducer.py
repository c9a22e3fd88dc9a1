"""Averages gradients over the ranks, a bucket at a time, while the backward pass goes on."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterable, Mapping, Sequence

from brazier._autodiff.modes import no_grad
from brazier._autodiff.segments import listen
from brazier._autodiff.tape import Node
from brazier._distributed.engine import ReduceOp
from brazier._distributed.flat import flattened, in_buckets, unflattened
from brazier._distributed.group import ProcessGroup
from brazier._distributed.work import Work
from brazier._tensor.creation import ones, tensor, zeros_like
from brazier._tensor.tensor import Tensor

_DEFAULT_MEGABYTES = 25


class Reducer:
    """While it `is_on`, each backward pass that reaches its parameters leaves the ranks' average in their `grad`.

    All of `grad` is averaged, with what earlier passes left there. A part that was averaged before stays as it is.
    """

    def __init__(self, group: ProcessGroup, parameters: Iterable[Tensor], megabytes: float | None) -> None:
        if megabytes is not None and not megabytes > 0:
            raise ValueError(f"bucket_cap_mb must be above 0, or None, not {megabytes!r}.")
        self.is_on = False
        self._group, self._parameters = group, list(parameters)
        self._nbytes = (megabytes or _DEFAULT_MEGABYTES) * 2**20
        #: The buckets, and what they were made for.
        self._buckets: list[list[Tensor]] = []
        self._made_for: list[object] = []
        #: For each bucket, the steps of the present pass that come before it.
        self._due: list[float] = []
        self._started: list[Work] = []
        listen(self)

    def __reduce__(self) -> tuple[object, ...]:
        return Reducer, (self._group, self._parameters, self._nbytes / 2**20)

    def cuts(self, ready: Mapping[Node, int]) -> Sequence[float] | None:
        if not self.is_on or not any(x._node in ready for x in self._parameters):
            return None
        self._begin(ready)
        return self._due

    def _begin(self, ready: Mapping[Node, int]) -> None:
        def due(x: Tensor) -> int:
            return 0 if x._node is None else ready.get(x._node, 0)

        kinds: list[object] = [x.requires_grad and x._spec for x in self._parameters]
        if kinds != self._made_for:
            # The ranks' tapes may differ but their buckets must not, so all follow the first rank's.
            trained = [x for x in reversed(self._parameters) if x.requires_grad]
            order = sorted(range(len(trained)), key=lambda n: due(trained[n]) or math.inf)
            order = self._group._broadcast(f"the first backward pass to {len(trained)} parameters", order)
            self._buckets, self._made_for = in_buckets([trained[n] for n in order], self._nbytes), kinds
        # The last bucket waits for the end, as a cut for it would leave next to nothing to overlap.
        self._due = [*itertools.accumulate((max(map(due, each)) for each in self._buckets[:-1]), max), math.inf]
        self._started = []

    @no_grad()
    def reached(self, steps: float) -> None:
        for bucket, due in itertools.islice(zip(self._buckets, self._due, strict=False), len(self._started), None):
            if due > steps:
                return
            self._started.append(self._start(bucket))

    def finish(self) -> None:
        self.reached(math.inf)
        started, self._started = self._started, []  # This pass may be inside another, which has yet to finish.
        for work in started:
            work.wait()

    def stand_by(self) -> None:
        """Takes the part of a rank that has no backward pass to run."""
        self._begin({})
        self.finish()

    def _start(self, bucket: list[Tensor]) -> Work:
        """After the gradients comes a mark for each, since a parameter that no rank has used must keep None."""
        grads, first = [x.grad for x in bucket], bucket[0]
        if any(grad is not None and grad.requires_grad for grad in grads):
            raise NotImplementedError(
                "backward: an average over ranks is not on the tape, so `create_graph` cannot be met. "
                "Take the inner gradient with `autograd.grad`."
            )
        used = [grad is not None for grad in grads]
        if all(used):
            marks = ones(len(used), dtype=first.dtype, device=first.device)
        else:
            marks = tensor(used, dtype=first.dtype, device=first.device)
        parts = [zeros_like(x) if grad is None else grad for x, grad in zip(bucket, grads, strict=True)]
        flat, deliver = flattened([*parts, marks]), functools.partial(_deliver, bucket, used)
        del grads, parts
        for x in bucket:
            x.grad = None  # With nothing else to hold them, gradients are stored only in the message.
        return self._group._start("the average of gradients", "all_reduce", flat, deliver, op=ReduceOp.AVG)


def _deliver(bucket: list[Tensor], used: list[bool], flat: Tensor) -> None:
    if not all(used):  # Only such a rank has to wait for its device.
        used = (flat[-len(bucket) :] != 0).tolist()
    for x, part, is_used in zip(bucket, unflattened(flat, bucket), used, strict=True):
        x.grad = part.clone() if is_used else None
