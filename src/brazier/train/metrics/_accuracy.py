"""The share of decisions that are right."""

from __future__ import annotations

from brazier._tensor.pointwise import where
from brazier._tensor.tensor import Tensor
from brazier.train.metrics._checks import at_least, misfit
from brazier.train.metrics._confusion import ConfusionMetric, Counts
from brazier.train.metrics._states import Array, Result, add_to, divide, mean_of
from brazier.train.metrics._tasks import class_numbers


class Accuracy(ConfusionMetric):
    """The share of targets that are predicted. With no arguments, it takes logits (batch, classes, ...) and classes.

    With `top_k`, a target is right if it is among that many best classes. Of equal scores, the lower class is better.
    """

    unit = "%"

    def __init__(
        self,
        task: str | None = None,
        *,
        threshold: float = 0.5,
        num_classes: int | None = None,
        num_labels: int | None = None,
        average: str | None = "micro",
        top_k: int = 1,
        ignore_index: int | None = None,
        from_logits: bool = True,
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
        self.top_k = at_least(self.name, "top_k", top_k, 1)
        if top_k > 1:
            self._settle("top_k", "multiclass")

    def _is_in_top(self, preds: Tensor, target: Tensor) -> Tensor:
        """Counts the classes that the target beats, which needs no sort. A NaN beats none."""
        if not preds.is_floating_point() or preds.shape[1] < self.top_k:
            fix = f"top_k={self.top_k} needs floating-point scores for at least that many classes."
            raise misfit(self.name, preds, target, fix)
        count, target, preds = preds.shape[1], target.long().unsqueeze(1), preds.detach()
        kept = self._kept(target)
        own = preds.gather(1, target if kept is None else where(kept, target, 0))
        beaten = where(class_numbers(count, preds.ndim, preds) < target, preds < own, preds <= own)
        return beaten.sum(1) > count - self.top_k

    def _best_class(self, preds: Tensor, target: Tensor) -> Tensor:
        best = super()._best_class(preds, target)
        return best if self.top_k == 1 else where(self._is_in_top(preds, target), target, best)

    def _add_classes(self, preds: Tensor, target: Tensor) -> None:
        if self.average != "micro":
            super()._add_classes(preds, target)
        else:
            is_right = self._best_class(preds, target) == target if self.top_k == 1 else self._is_in_top(preds, target)
            self._add_right(is_right, self._kept(target))

    def _add_labels(self, preds: Tensor, target: Tensor) -> None:
        if self.average != "micro":
            super()._add_labels(preds, target)
        else:
            predicted, actual, kept = self._decide_labels(preds, target)
            self._add_right(predicted == actual, kept)

    def _add_right(self, is_right: Tensor, kept: Tensor | None) -> None:
        """The micro average is taken on every step of most runs, so it skips the counts for each class."""
        if kept is None:
            add_to(self, hits=is_right.sum(), total=is_right.numel())
        else:
            add_to(self, hits=(is_right & kept).sum(), total=kept.sum())

    def _score(self, counts: Counts) -> Array:
        if self.multiclass:
            return divide(counts.tp, counts.tp + counts.fn, 0)
        return divide(counts.tp + counts.tn, sum(counts), 0)

    def _occurs(self, counts: Counts) -> Array:
        return super()._occurs(counts) if self.top_k == 1 else counts.tp + counts.fn > 0

    def compute(self) -> Result:
        return mean_of(self.hits, self.total) if self.average == "micro" else super().compute()


class TopKAccuracy(Accuracy):
    """The share of targets that are among the `top_k` best classes."""

    def __init__(
        self,
        top_k: int = 5,
        *,
        num_classes: int | None = None,
        average: str | None = "micro",
        ignore_index: int | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(
            "multiclass", num_classes=num_classes, average=average, top_k=top_k, ignore_index=ignore_index, name=name
        )


class HammingScore(Accuracy):
    """The share of labels that are right, which is 1 minus the Hamming distance."""

    def __init__(
        self,
        task: str = "multilabel",
        *,
        threshold: float = 0.5,
        num_classes: int | None = None,
        num_labels: int | None = None,
        average: str | None = "micro",
        ignore_index: int | None = None,
        from_logits: bool = True,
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
