"""One call of `fit`: everything about the loop but the rounds themselves, which are the strategy's."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from brazier._tensor.tensor import Tensor
from brazier._tensor.trees import map_leaves
from brazier.rl._experience import Transition
from brazier.rl._runners import ParallelEnvRunner, draw_seed
from brazier.rl._tracker import AgentTracker
from brazier.train._checkpoints import CheckpointStrategy, save_epoch
from brazier.train._feed import RandomState
from brazier.train._monitor import Monitor
from brazier.train._outputs import Output, Step
from brazier.train._stopping import EarlyStopping, Interrupter, why_stalled
from brazier.train.metrics import EpisodeMetric, Metric

if TYPE_CHECKING:
    from brazier.rl._trainer import Trainer


@dataclass
class Options:
    steps: int
    evaluate_every: int
    episodes: int
    target_return: float | None
    early_stopping: EarlyStopping | None
    keep: CheckpointStrategy


def measure(
    runner: ParallelEnvRunner,
    metrics: Iterable[Metric],
    episodes: int,
    seed: int | None,
    monitor: Monitor,
    interrupter: Interrupter,
) -> dict[str, float] | None:
    """The metrics of deterministic episodes, or None if it was interrupted. No step is kept."""
    tracker, done = AgentTracker(x for x in metrics if isinstance(x, EpisodeMetric) and x.in_validation), 0
    monitor.begin("valid", episodes)
    for _, _, ended in runner._play(episodes, True, seed):
        if interrupter.should_stop:
            return None
        if ended is not None:
            tracker.observe_episode(ended)
            monitor.advance(tracker, done := done + 1)
    return tracker.values()


class Run:
    """What a `Strategy` works with. Evaluation, logs, checkpoints and stopping happen inside its two iterators."""

    def __init__(
        self,
        trainer: Trainer,
        options: Options,
        runners: tuple[ParallelEnvRunner, ParallelEnvRunner],
        monitor: Monitor,
        interrupter: Interrupter,
    ) -> None:
        self.learner, self.interrupter, self.summary = trainer.learner, interrupter, monitor.summary
        self._trainer, self._options, self._monitor = trainer, options, monitor
        self._runner, self._valid_runner = runners
        self._tracker, self._randomness = AgentTracker(trainer.metrics), RandomState()
        #: Every evaluation starts from the same states, so that epochs differ only by their policies.
        self._valid_seed = draw_seed()
        #: The steps at which the running epoch began and is due to end.
        self._stretch: tuple[int, int] | None = None

    @property
    def epoch(self) -> int:
        """The one that is running, from 1."""
        return self._monitor.epoch

    @property
    def step(self) -> int:
        """The steps that are done, over all training environments."""
        return self._monitor.step

    def epochs(self) -> Iterator[int]:
        """The epochs that are left. Each is the stretch of steps before an evaluation."""
        monitor, total, every = self._monitor, self._options.steps, self._options.evaluate_every
        self.learner.advance(self.step)
        self._tracker.observe_rate(self.learner.policy.exploration_rate)  # A resumed epoch may have no step left.
        while self._stretch is not None or not (self._has_ended_early() or self.step >= total):
            if self._stretch is None:
                self._stretch = self.step, (self.step // every + 1) * every
                self._tracker.reset()
            start, end = self._stretch = self._stretch[0], min(self._stretch[1], total)
            monitor.epoch += 1
            monitor.epochs = monitor.epoch + len(range(end, total, every))
            monitor.begin_epoch(end - start, min(self.step, end) - start)
            yield monitor.epoch
            if self.interrupter.should_stop or not self._end_epoch():
                self.summary.stopped = self.interrupter.reason
                self._save()
                return

    def rounds(self) -> Iterator[int]:
        """Yields the step until the epoch has its steps. A round is never cut, so the last may go past the end."""
        if self._stretch is None:
            raise RuntimeError("Run.rounds: call it inside `for epoch in run.epochs()`.")
        start, end = self._stretch
        while (before := self.step) < end and not self.interrupter.should_stop:
            yield before
            if self.step == before:
                raise RuntimeError("Run.rounds: a round took no step, so the run would not end. Call `run.collect`.")
            self._monitor.advance(self._tracker, min(self.step, end) - start)

    def collect(self, steps: int) -> Transition:
        """Takes steps in each training environment, and gives them as arrays of (steps, environments, ...)."""
        taken = self._runner.run_steps(steps)
        for episode in self._runner.take_episodes():
            self._tracker.observe_episode(episode)
        self._tracker.observe_rate(self.learner.policy.exploration_rate)
        self._monitor.step += taken.reward.size
        self.learner.advance(self.step)
        return taken

    def update(self, batch: Transition) -> None:
        """Gives the learner a batch, on its device, and the metrics the result."""
        optimizer = self.learner.optimizer
        rate = None if optimizer is None else optimizer.param_groups[0]["lr"]
        result = self.learner.update(batch := batch.to(self.learner.device))
        if not isinstance(result, Tensor | Output):
            raise TypeError(f"{type(self.learner).__name__}.update must give a loss or an `Output`, not {result!r}.")
        output = map_leaves(Tensor.detach, Output(result) if isinstance(result, Tensor) else result)
        self._tracker.observe(Step(output, batch.reward.numel(), rate))

    def _has_ended_early(self) -> bool:
        target, stopping = self._options.target_return, self._options.early_stopping
        latest = self.summary.values(self._trainer._reward_name, "valid").get(self.epoch)
        if target is not None and latest is not None and latest >= target:
            self.summary.stopped = f"the mean return reached {latest:.4g} after {self.step} steps"
        elif (reason := why_stalled(stopping, self.summary, self.epoch)) is not None:
            self.summary.stopped = reason
        return self.summary.stopped is not None

    def _end_epoch(self) -> bool:
        """False if the evaluation was interrupted."""
        monitor, episodes = self._monitor, self._options.episodes
        records = [monitor.end(self._tracker.values())]
        values = measure(
            self._valid_runner, self._trainer.metrics, episodes, self._valid_seed, monitor, self.interrupter
        )
        if values is None:
            return False
        records.append(monitor.end(values))
        self._stretch = None
        monitor.end_epoch(records)
        self._save()
        return True

    def _save(self) -> None:
        checkpointer, is_inside = self._trainer.checkpointer, self._stretch is not None
        if checkpointer is None:
            return
        state = {
            "learner": self.learner.state_dict(),
            "strategy": self._trainer.strategy.state_dict(),
            **self._monitor.position(is_inside_epoch=is_inside),
            "stretch": self._stretch,
            "metrics": self._tracker.state_dict(),
            "random": self._randomness.get(),
            "valid_seed": self._valid_seed,
        }
        if is_inside:
            checkpointer.save(state, self.epoch, self.step)
        else:
            save_epoch(checkpointer, state, self.epoch, self._options.keep, self.summary)

    def _resume(self, state: dict[str, Any]) -> None:
        self.learner.load_state_dict(state["learner"])
        self._trainer.strategy.load_state_dict(state["strategy"])
        self._stretch, self._valid_seed = state["stretch"], state["valid_seed"]
        self._tracker.load_state_dict(map_leaves(lambda x: x.to(self.learner.device), state["metrics"]))
        self._randomness.set(state["random"])
        # Environments cannot be saved. A new seed keeps them from playing the run's first episodes again.
        self._runner._next_seed = draw_seed()
        self._monitor.resume(state)
