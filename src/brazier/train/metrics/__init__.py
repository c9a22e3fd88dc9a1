"""Numbers that are gathered over batches, on the device."""

from brazier.train.metrics._accuracy import Accuracy, HammingScore, TopKAccuracy
from brazier.train.metrics._confusion import F1Score, FBetaScore, Precision, Recall, StatScores
from brazier.train.metrics._metric import Metric

__all__ = [
    "Accuracy",
    "F1Score",
    "FBetaScore",
    "HammingScore",
    "Metric",
    "Precision",
    "Recall",
    "StatScores",
    "TopKAccuracy",
]
