"""Areas under the curves that a moving threshold draws. They are exact, so they keep every score."""

from __future__ import annotations

import math

import numpy as np

from brazier._core.errors import DTypeError
from brazier._tensor.tensor import Tensor
from brazier.train.metrics._states import Array, Result, divide, read, result
from brazier.train.metrics._tasks import ClassificationMetric


def _rows(x: Array) -> Array:
    """(batch, classes, ...) as (items, classes)."""
    return np.moveaxis(x, 1, -1).reshape(-1, x.shape[1])


def _curve(scores: Array, is_positive: Array) -> tuple[Array, Array]:
    """The true and false positives as the threshold falls, from none at all past each distinct score."""
    levels, level = np.unique(-scores, return_inverse=True)
    true, false = (np.bincount(level[side] + 1, minlength=len(levels) + 1) for side in (is_positive, ~is_positive))
    return true.cumsum(dtype=np.float64), false.cumsum(dtype=np.float64)


class _Area(ClassificationMetric):
    scores: list[Tensor]
    targets: list[Tensor]

    def __init__(
        self,
        task: str | None = None,
        *,
        num_classes: int | None = None,
        num_labels: int | None = None,
        average: str | None = "macro",
        ignore_index: int | None = None,
        from_logits: bool = True,
        name: str | None = None,
    ) -> None:
        super().__init__(task, num_classes, num_labels, average, ignore_index, from_logits, name)
        self.add_state("scores", [])
        self.add_state("targets", [])

    def _add_classes(self, preds: Tensor, target: Tensor) -> None:
        if not preds.is_floating_point():
            raise DTypeError(f"{self.name}: ranking needs floating-point scores, not {preds.dtype} decisions.")
        # Copies, so that the caller may write to its own tensors afterwards.
        self.scores.append(preds.detach().clone())
        self.targets.append(target.detach().clone())

    _add_labels = _add_classes

    def _columns(self) -> tuple[Array, Array, Array]:
        """The scores, which of them are positives, and which count, each as (items, classes)."""
        scores, targets = np.concatenate([_rows(x) for x in read(*self.scores)]), read(*self.targets)
        if self.scores[0].ndim == self.targets[0].ndim:
            target = np.concatenate([_rows(x) for x in targets])
            return scores, target > 0.5, target != self.ignore_index
        target = np.concatenate([x.reshape(-1, 1) for x in targets])
        if self.from_logits:  # A softmax reorders the items of a class, which a sigmoid never does.
            scores = np.exp(scores - scores.max(1, keepdims=True))
            scores /= scores.sum(1, keepdims=True)
        return scores, target == np.arange(scores.shape[1]), np.broadcast_to(target != self.ignore_index, scores.shape)

    def _area(self, true: Array, false: Array) -> float:
        raise NotImplementedError

    def compute(self) -> Result:
        if not self.scores:
            return math.nan
        scores, is_positive, kept = self._columns()
        if np.isnan(scores[kept]).any():
            return math.nan
        if self.average == "micro":
            return self._area(*_curve(scores[kept], is_positive[kept]))
        columns = zip(scores.T, is_positive.T, kept.T, strict=True)
        areas = np.array([self._area(*_curve(score[keep], positive[keep])) for score, positive, keep in columns])
        if self.average == "none":
            return result(areas, self.scores[0])
        weights = ~np.isnan(areas) * ((is_positive & kept).sum(0) if self.average == "weighted" else 1)
        return float(divide(np.nansum(areas * weights), weights.sum()))


class AUROC(_Area):
    """The chance that a positive outscores a negative. A class that lacks either is NaN, and left out of averages."""

    def _area(self, true: Array, false: Array) -> float:
        return float(divide(np.trapezoid(true, false), true[-1] * false[-1]))


class AveragePrecision(_Area):
    """The area under the precision-recall steps. A class without positives is NaN, and left out of averages."""

    def _area(self, true: Array, false: Array) -> float:
        precision = true[1:] / (true[1:] + false[1:])
        return float(divide(np.diff(true) @ precision, true[-1]))
