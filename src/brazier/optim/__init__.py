"""Optimizers. SGD and Adam record one op for a whole group; the others are tensor ops, which fuse."""

from brazier.optim import lr_scheduler, swa_utils
from brazier.optim._adam import Adam, AdamW
from brazier.optim._adam_variants import Adamax, Adan, NAdam, RAdam
from brazier.optim._adaptive import Adadelta, Adagrad, RMSprop, Rprop
from brazier.optim._asgd import ASGD
from brazier.optim._lbfgs import LBFGS
from brazier.optim._matrices import Adafactor, Muon
from brazier.optim._sgd import SGD
from brazier.optim.optimizer import Optimizer

__all__ = [
    "ASGD",
    "LBFGS",
    "SGD",
    "Adadelta",
    "Adafactor",
    "Adagrad",
    "Adam",
    "AdamW",
    "Adamax",
    "Adan",
    "Muon",
    "NAdam",
    "Optimizer",
    "RAdam",
    "RMSprop",
    "Rprop",
    "lr_scheduler",
    "swa_utils",
]
