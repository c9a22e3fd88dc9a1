"""The operands that the tables of functions and layers name. Those in capitals get no gradient."""

import numpy as np

from tests.nn.twins import normal

PADDING = np.array([[0, 0, 0, 1, 1], [0, 0, 0, 0, 0], [0, 0, 0, 0, 1]], bool)

ARRAYS = {
    **{name: normal(3, 4, seed=seed) for seed, name in enumerate("xyz")},
    "kinks": np.float32([-1e4, -30, -6, -3, -1, -0.5, 0, 0.5, 1, 3, 6, 30, 1e4]),
    "SPECIAL": np.float32([np.nan, np.inf, -np.inf, -0.0]),
    "scalar": np.float32(-0.7),
    "nothing": np.zeros((0, 4, 6, 6), np.float32),
    "vector": normal(4),
    "shift": normal(4, seed=1),
    "chance": 1 / (1 + np.exp(normal(3, 4, seed=3))),
    "certain": np.float32([[0, 1, 0, 1], [1e-20, 0.5, 1, 0], [0.3, 1, 0, 0.9]]),
    "BITS": (normal(3, 4, seed=4) > 0).astype(np.float32),
    "SIGNS": np.sign(normal(3, 4, seed=4)),
    "COUNTS": np.abs(normal(3, 4, seed=5) * 3).round(),
    "WEIGHT": np.float32([0.5, 1, 2, 3]),
    "CLASSES": np.array([2, 0, 3]),
    "LABELS": np.array([[3, 0, -1, 1], [-1, 0, 0, 0], [1, 2, 0, -1]]),
    "IDS": np.array([0, 2, 2, 1, 0, 1]),
    "OFFSETS": np.array([0, 2, 2, 5]),
    "signal": normal(2, 4, 7),
    "image": normal(2, 4, 7, 6),
    "volume": normal(2, 4, 3, 4, 5),
    "taps1": normal(4, 2, 3),
    "taps2": normal(4, 2, 3, 2),
    "taps3": normal(4, 1, 2, 2, 3),
    "grid": normal(2, 3, 5, 2) * 1.5,
    "grid3": normal(2, 2, 3, 2, 3),
    "theta": normal(2, 2, 3),
    "theta3": normal(2, 3, 4),
    "DRAWS": np.abs(np.sin(normal(2, 4, 3))),
    "frames": normal(7, 3, 4),
    "TEXTS": np.array([[1, 1, 2], [3, 2, 0], [2, 0, 0]]),
    "JOINED": np.array([1, 1, 2, 3, 2]),
    "sequence": normal(5, 3, 4),
    "other": normal(5, 3, 4, seed=1),
    "short": normal(2, 3, 4),
    "state": normal(4, 3, 6),
    "bias": normal(6, 2, 5),
    "PADDING": PADDING,
    "FUTURE": np.triu(np.ones((5, 5), bool), 1),
}
