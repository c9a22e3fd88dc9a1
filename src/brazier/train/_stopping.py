"""Ways in which a run ends before its last epoch."""

from __future__ import annotations

import contextlib
import signal
import threading
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Any

from brazier.train._summary import LearnerSummary


class Interrupter:
    """Stops a run after its current step, with a checkpoint. Any thread may call `stop`, which holds until `reset`."""

    def __init__(self) -> None:
        self.reason: str | None = None

    def stop(self, reason: str = "interrupted") -> None:
        self.reason = self.reason or reason or "interrupted"

    def reset(self) -> None:
        self.reason = None

    @property
    def should_stop(self) -> bool:
        return self.reason is not None


@contextlib.contextmanager
def stopping_on_signals(interrupter: Interrupter) -> Iterator[None]:
    """The first Ctrl-C stops the run cleanly, and a second at once. After SIGTERM's clean stop, the process exits.

    A signal that the program handles itself is left alone.
    """
    usual: dict[int, Any] = {signal.SIGINT: signal.default_int_handler, signal.SIGTERM: signal.SIG_DFL}
    is_main = threading.current_thread() is threading.main_thread()
    taken = [number for number, handler in usual.items() if is_main and signal.getsignal(number) == handler]
    received = []

    def handle(number: int, _: object) -> None:
        if number == signal.SIGINT and interrupter.should_stop:
            raise KeyboardInterrupt
        received.append(number)
        interrupter.stop("Ctrl-C" if number == signal.SIGINT else "SIGTERM")

    for number in taken:
        signal.signal(number, handle)
    try:
        yield
    finally:
        for number in taken:
            signal.signal(number, usual[number])
    if signal.SIGTERM in received:
        raise SystemExit(128 + signal.SIGTERM)


@dataclass
class EarlyStopping:
    """Ends a run when `patience` epochs in a row have not beaten the best by more than `min_delta`.

    The first `warmup` epochs do not count against the patience. `split` is "valid" by default, or else "train".
    """

    metric: str = "Loss"
    _: KW_ONLY
    patience: int = 3
    min_delta: float = 0.0
    warmup: int = 0
    split: str | None = None
    higher_is_better: bool | None = None

    def __post_init__(self) -> None:
        if self.patience < 1 or self.min_delta < 0 or self.warmup < 0:
            raise ValueError("EarlyStopping: patience must be at least 1, and min_delta and warmup at least 0.")

    def should_stop(self, summary: LearnerSummary) -> bool:
        sign, best, waited = summary.sign(self.metric, self.higher_is_better), -float("inf"), 0
        values = summary.values(self.metric, self.split)
        if summary.records and not values:
            raise ValueError(f'EarlyStopping: the split "{self.split}" has no "{self.metric}".')
        for epoch, value in values.items():
            if sign * value > best + self.min_delta:
                best, waited = sign * value, 0
            else:
                waited += epoch > self.warmup
        return waited >= self.patience


def why_stalled(stopping: EarlyStopping | None, summary: LearnerSummary, epoch: int) -> str | None:
    """The reason to stop early after `epoch`, if there is one."""
    if stopping is None or not stopping.should_stop(summary):
        return None
    return f"{stopping.metric} did not improve after epoch {epoch - stopping.patience}"
