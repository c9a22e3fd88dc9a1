"""What a step gives the learner: a loss to descend, and what the metrics read."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

from brazier._tensor.tensor import Tensor


@dataclass
class Output:
    """A batch's mean loss, with the model's predictions and the truth. A subclass may add what its own metrics read."""

    loss: Tensor
    predictions: Any = None
    targets: Any = None


class ClassificationOutput(Output):
    """The predictions are logits (batch, classes, ...), and the targets are class numbers (batch, ...)."""


class MultiLabelClassificationOutput(Output):
    """The predictions are logits (batch, labels), and the targets are 0 or 1 in the same shape."""


class RegressionOutput(Output):
    """The predictions and the targets are numbers of one shape."""


class SequenceOutput(Output):
    """The predictions are logits (batch, length, vocabulary), and the targets are tokens (batch, length)."""


class Step(NamedTuple):
    """One batch, as a metric sees it. No tensor in it requires a gradient."""

    output: Output
    #: The number of items in the batch.
    size: int
    #: That of the first parameter group, or None outside training.
    learning_rate: float | None = None
