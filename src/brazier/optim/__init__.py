"""Optimizers. A step takes the gradients of a group of parameters, and records one op that updates them all."""

from brazier.optim._adam import Adam, AdamW
from brazier.optim._optimizer import Optimizer
from brazier.optim._sgd import SGD

__all__ = ["SGD", "Adam", "AdamW", "Optimizer"]
