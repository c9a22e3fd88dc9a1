"""The handle of a collective that is under way."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from datetime import timedelta

from brazier._autodiff.modes import no_grad
from brazier._distributed.channel import DistError
from brazier._tensor.tensor import Tensor


def seconds_of(timeout: timedelta | None, default: float = math.inf) -> float:
    if timeout is None:
        return default
    if not isinstance(timeout, timedelta) or timeout <= timedelta(0):
        raise ValueError(f"A timeout must be a `datetime.timedelta` above 0, not {timeout!r}.")
    return timeout.total_seconds()


class Work:
    """Its tensors keep their old values until `wait` returns, or `is_completed` says True."""

    def __init__(
        self,
        pending: list[Work],
        targets: Sequence[Tensor],
        is_done: Callable[[], bool],
        finish: Callable[[float | None], object],
    ) -> None:
        self._pending, self._targets = pending, list(targets)
        #: None once it is over, which lets go of the transfer's memory.
        self._steps: tuple[Callable[[], bool], Callable[[float | None], object]] | None = is_done, finish
        self._error: Exception | None = None
        pending.append(self)

    def is_completed(self) -> bool:
        return (self._steps is None or self._steps[0]()) and self.wait()

    def wait(self, timeout: timedelta | None = None) -> bool:
        """Gives the tensors their results, or raises the collective's error. After a timeout, it may be repeated."""
        seconds = seconds_of(timeout or None)
        if self._steps is not None:
            try:
                with no_grad():
                    self._steps[1](None if seconds == math.inf else seconds)
            except TimeoutError:
                raise DistError(f"Work.wait: the collective has not ended after {seconds:g} s.") from None
            except Exception as error:
                self._error = error
            self._steps = None
            self._pending.remove(self)
        if self._error is not None:
            raise self._error
        return True

    def result(self) -> list[Tensor]:
        """The tensors that it writes, after waiting."""
        self.wait()
        return list(self._targets)
