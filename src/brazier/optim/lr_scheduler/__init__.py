"""Schedules of learning rates. A rate is an argument of the optimizer's kernels, so changing it compiles nothing."""

from brazier.optim.lr_scheduler._base import LRScheduler
from brazier.optim.lr_scheduler._combinations import ChainedScheduler, ComposedLR, SequentialLR
from brazier.optim.lr_scheduler._cycles import CosineAnnealingLR, CosineAnnealingWarmRestarts, CyclicLR, OneCycleLR
from brazier.optim.lr_scheduler._factors import (
    ConstantLR,
    ExponentialLR,
    LambdaLR,
    LinearLR,
    MultiplicativeLR,
    MultiStepLR,
    NoamLR,
    PolynomialLR,
    StepLR,
)
from brazier.optim.lr_scheduler._plateau import ReduceLROnPlateau

#: The name that much existing code subclasses.
_LRScheduler = LRScheduler

__all__ = [
    "ChainedScheduler",
    "ComposedLR",
    "ConstantLR",
    "CosineAnnealingLR",
    "CosineAnnealingWarmRestarts",
    "CyclicLR",
    "ExponentialLR",
    "LRScheduler",
    "LambdaLR",
    "LinearLR",
    "MultiStepLR",
    "MultiplicativeLR",
    "NoamLR",
    "OneCycleLR",
    "PolynomialLR",
    "ReduceLROnPlateau",
    "SequentialLR",
    "StepLR",
]
