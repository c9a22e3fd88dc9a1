"""Tiny environments and policies whose every value can be worked out."""

import numpy as np

from brazier import nn, optim, rl


class Corridor(rl.Environment):
    """The state counts the steps, in one array that is written over. The reward is the action."""

    def __init__(self, length=3, terminates=False):
        self.length, self.terminates, self.position, self.seeds, self.is_closed = length, terminates, np.zeros(1), [], 0

    def reset(self, seed=None):
        self.position[0] = 0
        self.seeds.append(seed)

    def state(self):
        return self.position

    def step(self, action):
        self.position += 1
        is_over = self.position[0] == self.length
        return rl.StepResult(
            self.position, np.sum(action), is_over and self.terminates, is_over and not self.terminates
        )

    def close(self):
        self.is_closed = True


class Lottery(Corridor):
    """Episodes of random lengths."""

    def reset(self, seed=None):
        super().reset(seed)
        if seed is not None:
            self.rng = np.random.default_rng(seed)
        self.length = self.rng.integers(1, 6)


class Ones(rl.Policy):
    def __init__(self):
        self.batches = []

    def act(self, states, deterministic=False):
        self.batches.append(len(states))
        return np.ones(len(states), np.int64)


def small_dqn(device="numpy", **options):
    network = nn.Linear(1, 2, device=device)
    return rl.DQN(network, optim.SGD(network.parameters(), lr=0.05, momentum=0.5), **options)
