"""The training job."""

from brazier.train import metrics
from brazier.train._outputs import (
    ClassificationOutput,
    MultiLabelClassificationOutput,
    Output,
    RegressionOutput,
    SequenceOutput,
    Step,
)

__all__ = [
    "ClassificationOutput",
    "MultiLabelClassificationOutput",
    "Output",
    "RegressionOutput",
    "SequenceOutput",
    "Step",
    "metrics",
]
