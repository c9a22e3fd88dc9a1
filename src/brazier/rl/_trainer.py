"""A learner with all that trains it."""

from __future__ import annotations

import contextlib
import math
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from brazier.rl._checks import require_counts
from brazier.rl._gymnasium import factory_of, identity_of
from brazier.rl._learner import PolicyLearner
from brazier.rl._policies import require_policy
from brazier.rl._run import Options, Run, measure
from brazier.rl._runners import ParallelEnvRunner
from brazier.rl._strategies import OffPolicyStrategy, OnPolicyStrategy, Strategy
from brazier.train._checkpoints import (
    Checkpointer,
    CheckpointStrategy,
    ComposedCheckpointStrategy,
    KeepBest,
    KeepLastN,
    require_keep,
    resumes,
    unless_newest,
)
from brazier.train._loggers import FileMetricLogger, MetricLogger, ProgressLogger, log_to_file
from brazier.train._monitor import LOG, Monitor
from brazier.train._renderers import Renderer
from brazier.train._stopping import EarlyStopping, Interrupter, stopping_on_signals
from brazier.train._summary import LearnerSummary
from brazier.train._terminal import default_renderer
from brazier.train._tracker import describe, with_loss
from brazier.train.metrics import CumulativeReward, EpisodeLength, ExplorationRate, Metric


class Trainer:
    """Trains a learner's policy in `environments` copies of an environment, and evaluates it in others.

    An environment is a Gymnasium id, an environment to copy, or a function that makes one. Evaluation uses
    `valid_environment`, if there is one, and plays up to `valid_environments` episodes at a time. `threads` and
    `max_episode_steps` are those of `ParallelEnvRunner`. Logs and checkpoints go to `folder`.

    All seeds come from Brazier's default generator, so `manual_seed` before the networks are made repeats a run.
    """

    def __init__(
        self,
        environment: Any,
        learner: PolicyLearner,
        strategy: Strategy | None = None,
        *,
        environments: int = 1,
        valid_environment: Any = None,
        valid_environments: int = 20,
        threads: int = 0,
        max_episode_steps: int | None = None,
        metrics: Iterable[Metric] = (),
        folder: str | os.PathLike[str] | None = None,
    ) -> None:
        if not isinstance(learner, PolicyLearner):
            raise TypeError(f"Trainer: expected a `PolicyLearner`, such as `DQN`, not {type(learner).__name__}.")
        require_policy("Trainer", learner.policy)
        require_counts("Trainer", environments=environments, valid_environments=valid_environments)
        usual = OnPolicyStrategy if learner.is_on_policy else OffPolicyStrategy
        strategy = usual() if strategy is None else strategy
        if not isinstance(strategy, Strategy) or {strategy.is_on_policy, learner.is_on_policy} == {True, False}:
            raise TypeError(f"Trainer: {type(learner).__name__} needs a strategy such as `{usual.__name__}()`.")
        self.learner, self.strategy, self.metrics = learner, strategy, _with_defaults(metrics, learner)
        self._make = factory_of("Trainer", environment)
        self._make_valid = self._make if valid_environment is None else factory_of("Trainer", valid_environment)
        self.environments, self.valid_environments = environments, valid_environments
        self.threads, self.max_episode_steps = threads, max_episode_steps
        self.folder = None if folder is None else Path(folder)
        self.checkpointer = None if folder is None else Checkpointer(Path(folder, "checkpoints"))
        self._restored: int | None = None

    def fit(
        self,
        steps: int,
        *,
        evaluate_every: int = 5000,
        episodes: int = 20,
        target_return: float | None = None,
        early_stopping: EarlyStopping | None = None,
        keep: CheckpointStrategy | None = None,
        resume: bool = False,
        renderer: Renderer | None = None,
        loggers: Iterable[MetricLogger | ProgressLogger] = (),
        interrupter: Interrupter | None = None,
    ) -> LearnerSummary:
        """Trains until `steps` environment steps are done, or an evaluation's mean return reaches `target_return`.

        An epoch is `evaluate_every` steps, and ends with `episodes` deterministic episodes and a checkpoint. `keep`
        says which stay: by default the last two and that with the best return. With `resume`, the run goes on from the
        newest, in new episodes.
        """
        require_counts("fit", steps=steps, evaluate_every=evaluate_every, episodes=episodes)
        if target_return is not None and math.isnan(target_return):
            raise ValueError("fit: target_return must be a number, or None.")
        if self.checkpointer is None and (keep or resume):
            raise ValueError("fit: keep and resume need checkpoints. Give the trainer a `folder`.")
        way_out = "give the learner to a trainer with another folder"
        is_started = resumes(self.checkpointer, resume, self._restored, way_out)
        keep = keep or ComposedCheckpointStrategy(KeepLastN(2), KeepBest(self._reward_name))
        summary, interrupter = LearnerSummary(describe(self.metrics)), interrupter or Interrupter()
        require_keep(keep, summary)
        own_loggers = [] if self.folder is None else [FileMetricLogger(self.folder)]
        epochs = math.ceil(steps / evaluate_every)
        monitor = Monitor(summary, epochs, renderer or default_renderer(), [*own_loggers, *loggers])
        options = Options(steps, evaluate_every, episodes, target_return, early_stopping, keep)
        with stopping_on_signals(interrupter), contextlib.ExitStack() as stack:
            runner = stack.enter_context(self._runner(self._make, self.environments))
            valid = stack.enter_context(self._runner(self._make_valid, min(episodes, self.valid_environments)))
            if set(map(identity_of, runner.environments)) & set(map(identity_of, valid.environments)):
                raise ValueError("fit: the function gave the same environment twice. It must make a new one.")
            run = Run(self, options, (runner, valid), monitor, interrupter)
            if self.folder is not None and self.checkpointer is not None:
                self.learner.state_dict()  # A learner that cannot be saved is found before the first epoch.
                stack.enter_context(log_to_file(self.folder / "train.log"))
                stack.callback(self.checkpointer.wait)
                if is_started:
                    run._resume(self._load(self.checkpointer))
            with monitor.watching(interrupter):
                self.strategy.fit(run)
            LOG.info("Ended after %d steps: %s.", run.step, summary.stopped or "all steps are done")
        return summary

    def evaluate(self, episodes: int = 20, *, seed: int | None = None) -> dict[str, float]:
        """The episode metrics of the deterministic policy. Episode n has `seed + n`; without a seed, all are new."""
        require_counts("evaluate", episodes=episodes)
        monitor = Monitor(LearnerSummary(describe(self.metrics)), 1, Renderer(), ())
        with self._runner(self._make_valid, min(episodes, self.valid_environments), seed) as runner:
            values = measure(runner, self.metrics, episodes, None, monitor, Interrupter())
        assert values is not None  # Nothing else holds that interrupter.
        return values

    def restore(self, epoch: int | None = None) -> None:
        """Loads the learner of an epoch, such as `summary.best("CumulativeReward").epoch`, or else the newest."""
        if self.checkpointer is None:
            raise ValueError("restore: this trainer has no `folder`.")
        state = self._load(self.checkpointer, epoch)
        self.learner.load_state_dict(state["learner"])
        self.learner.advance(state["step"])
        self._restored = unless_newest(self.checkpointer, epoch)

    def _load(self, checkpointer: Checkpointer, epoch: int | None = None) -> dict[str, Any]:
        if "learner" not in (state := checkpointer.load(epoch)):
            raise ValueError(f'"{self.folder}" holds a run, but not one of `rl.Trainer`. Use another folder.')
        return state

    def _runner(self, make: Any, count: int, seed: int | None = None) -> ParallelEnvRunner:
        return ParallelEnvRunner(
            make, self.learner.policy, count, seed=seed, threads=self.threads, max_episode_steps=self.max_episode_steps
        )

    @property
    def _reward_name(self) -> str:
        return next(metric.name for metric in self.metrics if type(metric) is CumulativeReward)


def _with_defaults(metrics: Iterable[Metric], learner: PolicyLearner) -> list[Metric]:
    given, explores = list(metrics), learner.policy.exploration_rate is not None
    if not explores and any(isinstance(each, ExplorationRate) for each in given):
        raise ValueError(f"Trainer: {type(learner.policy).__name__} has no exploration rate to measure.")
    kinds: list[type[Metric]] = [CumulativeReward, EpisodeLength, *([ExplorationRate] if explores else [])]
    listed = with_loss("Trainer", [*[kind() for kind in kinds if kind not in map(type, given)], *given])
    # The dashboard opens on the first metric, and a loss says little about an agent.
    return sorted(listed, key=lambda each: type(each) is not CumulativeReward)
