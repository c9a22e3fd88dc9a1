"""Metrics of the true and false positives and negatives of each class."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from brazier._tensor.tensor import Tensor
from brazier.train.metrics._checks import one_of
from brazier.train.metrics._states import Array, Result, Sum, add_sums, add_to, divide, read, result
from brazier.train.metrics._tasks import ClassificationMetric, Decisions


class Counts(NamedTuple):
    """True and false positives and negatives."""

    tp: Array
    fp: Array
    tn: Array
    fn: Array


class ConfusionMetric(ClassificationMetric):
    """A subclass defines `_score`, which this class averages."""

    hits: Sum
    predicted: Sum
    actual: Sum
    total: Sum
    #: The number of multiclass batches. It is a state because a step's output may be all that tells the task.
    multiclass: Sum

    def __init__(
        self,
        task: str | None = None,
        *,
        threshold: float = 0.5,
        num_classes: int | None = None,
        num_labels: int | None = None,
        average: str | None = "micro",
        ignore_index: int | None = None,
        from_logits: bool = True,
        name: str | None = None,
    ) -> None:
        super().__init__(task, num_classes, num_labels, average, ignore_index, from_logits, name, threshold)
        add_sums(self, "hits", "predicted", "actual", "total", "multiclass")

    def _add_classes(self, preds: Tensor, target: Tensor) -> None:
        self._count(self._decide_classes(preds, target))
        add_to(self, multiclass=1)

    def _add_labels(self, preds: Tensor, target: Tensor) -> None:
        self._count(self._decide_labels(preds, target))

    def _count(self, decisions: Decisions) -> None:
        predicted, actual, kept = decisions
        others = (0, *range(2, actual.ndim))
        total = math.prod(actual.shape[dim] for dim in others) if kept is None else kept.sum(others)
        hits = (predicted & actual).sum(others)
        add_to(self, hits=hits, predicted=predicted.sum(others), actual=actual.sum(others), total=total)

    def _counts(self) -> Counts | None:
        """For each class, or None if no target has counted."""
        hits, predicted, actual, total = read(self.hits, self.predicted, self.actual, self.total)
        if not total.any():
            return None
        return Counts(hits, predicted - hits, total - predicted - actual + hits, actual - hits)

    def _score(self, counts: Counts) -> Array:
        raise NotImplementedError

    def _occurs(self, counts: Counts) -> Array:
        """Which classes have a part in a multiclass macro average."""
        return counts.tp + counts.fp + counts.fn > 0

    def compute(self) -> Result:
        if (counts := self._counts()) is None:
            return math.nan
        if self.average == "micro":
            return float(self._score(Counts(*(each.sum() for each in counts))))
        scores = self._score(counts)
        if self.average == "none":
            return result(scores, self.hits)
        if self.average == "weighted":
            weights = counts.tp + counts.fn
        else:
            weights = self._occurs(counts) if self.multiclass else np.ones_like(scores)
        return float(divide(scores @ weights, weights.sum(), 0))


class StatScores(ConfusionMetric):
    """A tensor of true positives, false positives, true negatives, false negatives and support.

    With the average "none" it has a row for each class. "micro" sums the rows, and the others take their mean.
    """

    higher_is_better = None

    def compute(self) -> Result:
        if (counts := self._counts()) is None:
            return math.nan
        support = counts.tp + counts.fn
        rows = np.stack([*counts, support], -1).astype(np.int64)
        if self.average == "weighted":
            return result(divide(support @ rows, support.sum()), self.hits)
        if self.average == "macro":
            return result(rows.mean(0), self.hits)
        return result(rows.sum(0) if self.average == "micro" else rows, self.hits)


class _Ratio(ConfusionMetric):
    unit = "%"

    def __init__(
        self,
        task: str | None = None,
        *,
        threshold: float = 0.5,
        num_classes: int | None = None,
        num_labels: int | None = None,
        average: str | None = "micro",
        ignore_index: int | None = None,
        from_logits: bool = True,
        zero_division: float = 0,
        name: str | None = None,
    ) -> None:
        super().__init__(
            task,
            threshold=threshold,
            num_classes=num_classes,
            num_labels=num_labels,
            average=average,
            ignore_index=ignore_index,
            from_logits=from_logits,
            name=name,
        )
        self.zero_division = one_of(self.name, "zero_division", zero_division, 0, 1)


class Precision(_Ratio):
    """The share of predicted positives that are right, or `zero_division` if there are none."""

    def _score(self, counts: Counts) -> Array:
        return divide(counts.tp, counts.tp + counts.fp, self.zero_division)


class Recall(_Ratio):
    """The share of actual positives that are found, or `zero_division` if there are none."""

    def _score(self, counts: Counts) -> Array:
        return divide(counts.tp, counts.tp + counts.fn, self.zero_division)


class _HarmonicMean(_Ratio):
    beta = 1.0

    def _score(self, counts: Counts) -> Array:
        top = (1 + self.beta**2) * counts.tp
        return divide(top, top + self.beta**2 * counts.fn + counts.fp, self.zero_division)


class F1Score(_HarmonicMean):
    """The harmonic mean of precision and recall."""


class FBetaScore(_HarmonicMean):
    """The harmonic mean of precision and recall, where recall matters `beta` times as much."""

    def __init__(
        self,
        task: str | None = None,
        beta: float = 1.0,
        *,
        threshold: float = 0.5,
        num_classes: int | None = None,
        num_labels: int | None = None,
        average: str | None = "micro",
        ignore_index: int | None = None,
        from_logits: bool = True,
        zero_division: float = 0,
        name: str | None = None,
    ) -> None:
        super().__init__(
            task,
            threshold=threshold,
            num_classes=num_classes,
            num_labels=num_labels,
            average=average,
            ignore_index=ignore_index,
            from_logits=from_logits,
            zero_division=zero_division,
            name=name,
        )
        if not 0 < beta < math.inf:
            raise ValueError(f"{self.name}: beta must be a positive number, not {beta!r}.")
        self.beta = beta
