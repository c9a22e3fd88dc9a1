"""Reinforcement learning: a policy acts in environments, and a learner improves it from what happened.

Environments and policies exchange NumPy arrays. Experience becomes tensors a batch at a time, on its way to a learner.

| module | job |
|---|---|
| `_environments`, `_gymnasium` | what is acted in |
| `_policies`, `_batching` | what acts, for one thread or many |
| `_runners`, `_experience`, `_replay` | collecting steps, and keeping them |
| `_learner`, `_dqn`, `_ppo`, `_schedules` | what learns |
| `_trainer`, `_run`, `_strategies`, `_tracker` | the entry point, the loop's bookkeeping, its rounds and its metrics |
"""

from brazier.rl._batching import BatchedPolicy
from brazier.rl._dqn import DQN
from brazier.rl._environments import Environment, StepResult
from brazier.rl._experience import Episode, Trajectory, Transition
from brazier.rl._gymnasium import GymnasiumEnvironment
from brazier.rl._learner import PolicyLearner
from brazier.rl._policies import (
    CategoricalPolicy,
    EpsilonGreedyPolicy,
    GaussianPolicy,
    NetworkPolicy,
    Policy,
    StochasticPolicy,
)
from brazier.rl._ppo import PPO, generalized_advantages
from brazier.rl._replay import ReplayBuffer
from brazier.rl._run import Run
from brazier.rl._runners import EnvRunner, ParallelEnvRunner
from brazier.rl._schedules import LinearSchedule
from brazier.rl._strategies import OffPolicyStrategy, OnPolicyStrategy, Strategy
from brazier.rl._trainer import Trainer

__all__ = [
    "DQN",
    "PPO",
    "BatchedPolicy",
    "CategoricalPolicy",
    "EnvRunner",
    "Environment",
    "Episode",
    "EpsilonGreedyPolicy",
    "GaussianPolicy",
    "GymnasiumEnvironment",
    "LinearSchedule",
    "NetworkPolicy",
    "OffPolicyStrategy",
    "OnPolicyStrategy",
    "ParallelEnvRunner",
    "Policy",
    "PolicyLearner",
    "ReplayBuffer",
    "Run",
    "StepResult",
    "StochasticPolicy",
    "Strategy",
    "Trainer",
    "Trajectory",
    "Transition",
    "generalized_advantages",
]
