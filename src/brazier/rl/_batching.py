"""One inference for the requests of many threads."""

from __future__ import annotations

import threading
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from brazier._core.errors import ShapeError
from brazier.rl._checks import require_counts
from brazier.rl._experience import as_array
from brazier.rl._policies import Policy, actions_for, require_policy


@dataclass(eq=False)
class _Request:
    states: NDArray[Any]
    deterministic: bool
    answer: Future[NDArray[Any]] = field(default_factory=Future)

    def fits(self, other: _Request) -> bool:
        mine, theirs = ((x.deterministic, x.states.shape[1:], x.states.dtype) for x in (self, other))
        return mine == theirs


class BatchedPolicy(Policy):
    """Any thread may call `act`. A batch runs once it has `max_batch` states, or after `max_wait` seconds.

    The callers take turns to run the batches, so there is no thread to close. An error reaches all callers in its
    batch. A request of more than `max_batch` states is a batch by itself.
    """

    def __init__(self, policy: Policy, max_batch: int = 64, max_wait: float = 0.001) -> None:
        require_policy("BatchedPolicy", policy)
        require_counts("BatchedPolicy", max_batch=max_batch)
        if not 0 <= max_wait <= threading.TIMEOUT_MAX:
            raise ValueError(f"BatchedPolicy: max_wait must be a finite time of at least 0, not {max_wait!r}.")
        self.policy, self.max_batch, self.max_wait = policy, max_batch, max_wait
        self._changed, self._waiting = threading.Condition(), list[_Request]()
        #: The request whose thread is gathering or running a batch.
        self._leader: _Request | None = None

    def act(self, states: NDArray[Any], deterministic: bool = False) -> NDArray[Any]:
        request = _Request(as_array(states), deterministic)
        if not request.states.ndim:
            raise ShapeError("BatchedPolicy: states must be a batch, but this is one number.")
        try:
            if batch := self._join(request):
                self._answer(batch)
        finally:
            with self._changed:
                self._waiting = [each for each in self._waiting if each is not request]
                if self._leader is request:
                    # If Ctrl-C cut this batch short, its other requests are still waiting, and one of them leads.
                    self._waiting = [each for each in self._waiting if not each.answer.done()]
                    self._leader = None
                    self._changed.notify_all()
        return request.answer.result()

    def _join(self, request: _Request) -> list[_Request]:
        """The batch that this thread is to run, or none if another thread has answered."""

        def fitting() -> list[_Request]:
            return [each for each in self._waiting if each is not request and each.fits(request)]

        with self._changed:
            self._waiting.append(request)
            self._changed.notify_all()
            self._changed.wait_for(lambda: request.answer.done() or self._leader is None)
            if request.answer.done():
                return []
            self._leader, batch, room = request, [request], self.max_batch - len(request.states)
            self._changed.wait_for(lambda: sum(len(each.states) for each in fitting()) >= room, self.max_wait)
            for each in fitting():
                if len(each.states) <= room:
                    batch.append(each)
                    room -= len(each.states)
            return batch

    def _answer(self, batch: list[_Request]) -> None:
        try:
            actions = actions_for(self.policy, np.concatenate([each.states for each in batch]), batch[0].deterministic)
        except Exception as error:
            for each in batch:
                each.answer.set_exception(error)
        else:
            ends = np.cumsum([len(each.states) for each in batch])
            for each, share in zip(batch, np.split(actions, ends[:-1]), strict=True):
                each.answer.set_result(share)
