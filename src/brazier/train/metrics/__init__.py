"""Numbers that are gathered over batches, on the device."""

from brazier.train.metrics._metric import Metric

__all__ = ["Metric"]
