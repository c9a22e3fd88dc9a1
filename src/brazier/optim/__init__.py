"""Optimizers. SGD and Adam record one op for a whole group; the others are tensor ops, which fuse."""

from brazier.optim import lr_scheduler
from brazier.optim._adam import Adam, AdamW
from brazier.optim._optimizer import Optimizer
from brazier.optim._sgd import SGD

__all__ = ["SGD", "Adam", "AdamW", "Optimizer", "lr_scheduler"]
