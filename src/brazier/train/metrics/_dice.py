"""The overlap of predicted and true regions."""

from __future__ import annotations

import math

from brazier._tensor.pointwise import where
from brazier._tensor.tensor import Tensor
from brazier.train.metrics._checks import at_least, misfit, one_of, require_tensors
from brazier.train.metrics._states import Result, Sum, add_sums, add_to, mean_of, read, result
from brazier.train.metrics._tasks import ClassificationMetric, Decisions


class DiceScore(ClassificationMetric):
    """Twice the overlap of two regions, over the sum of their sizes. A class that is in neither is left out.

    Either side may be masks (batch, classes, ...) or class numbers (batch, ...). Where the two shapes are the same,
    `input_format` tells which: "one-hot" or "index". Floating-point predictions are scores: beside class numbers the
    best class is taken, and beside masks each class is held to `threshold`.
    """

    overlap: Sum
    predicted: Sum
    actual: Sum
    scores: Sum
    samples: Sum

    def __init__(
        self,
        num_classes: int | None = None,
        include_background: bool = True,
        average: str | None = "macro",
        aggregation_level: str = "samplewise",
        input_format: str = "one-hot",
        *,
        threshold: float = 0.5,
        ignore_index: int | None = None,
        from_logits: bool = True,
        name: str | None = None,
    ) -> None:
        super().__init__(None, None, None, average, ignore_index, from_logits, name, threshold)
        if num_classes is not None:
            self.num_classes = self.num_labels = at_least(self.name, "num_classes", num_classes, 1)
        self.include_background = include_background
        self.aggregation_level = one_of(self.name, "aggregation_level", aggregation_level, "samplewise", "global")
        self.input_format = one_of(self.name, "input_format", input_format, "one-hot", "index", "mixed")
        add_sums(
            self, *(("overlap", "predicted", "actual") if aggregation_level == "global" else ("scores", "samples"))
        )

    def update(self, preds: Tensor, target: Tensor) -> None:
        require_tensors(self.name, preds, target)
        if preds.ndim > target.ndim:
            self._add("multiclass", preds if preds.is_floating_point() else preds.float(), target)
        elif preds.ndim < target.ndim and target.ndim > 1:
            if self.ignore_index is not None or self.num_classes != target.shape[1]:
                fix = "Class numbers beside masks need `num_classes` to be the masks' number, and no `ignore_index`."
                raise misfit(self.name, preds, target, fix)
            self._add("multiclass", preds, target.float().argmax(1))
        elif self.input_format == "mixed":
            raise misfit(self.name, preds, target, 'With input_format="mixed", only one has a dimension of classes.')
        elif self.input_format == "one-hot" and preds.ndim < 3:
            raise misfit(self.name, preds, target, 'Masks are (batch, classes, length, ...). Try input_format="index".')
        else:
            self._add("multiclass" if self.input_format == "index" else "multilabel", preds, target)

    def _add_classes(self, preds: Tensor, target: Tensor) -> None:
        self._count(self._decide_classes(preds, target))

    def _add_labels(self, preds: Tensor, target: Tensor) -> None:
        self._count(self._decide_labels(preds, target))

    def _count(self, decisions: Decisions) -> None:
        predicted, actual, _ = decisions
        if not self.include_background:
            if actual.shape[1] == 1:
                raise misfit(self.name, predicted, actual, "The only class is 0, so pass include_background=True.")
            predicted, actual = predicted[:, 1:], actual[:, 1:]
        if actual.ndim == 2:
            predicted, actual = predicted.unsqueeze(2), actual.unsqueeze(2)
        places = tuple(range(2, actual.ndim))
        dims = (0, *places) if self.aggregation_level == "global" else places
        overlap, predicted, actual = (x.sum(dims) for x in (predicted & actual, predicted, actual))
        if self.aggregation_level == "global":
            add_to(self, overlap=overlap, predicted=predicted, actual=actual)
        else:
            scores = self._dice(overlap, predicted, actual)
            add_to(self, scores=scores.nansum(0), samples=(~scores.isnan()).sum(0))

    def _dice(self, overlap: Tensor, predicted: Tensor, actual: Tensor) -> Tensor:
        """From sizes with the classes last. Two empty regions give NaN."""
        sizes = predicted + actual
        if self.average == "micro":
            overlap, sizes = overlap.sum(-1), sizes.sum(-1)
        scores = 2 * overlap._widest() / sizes
        if self.average == "weighted":
            weighted = (scores * actual).nansum(-1) / actual.sum(-1).clamp_min(1)
            return where(sizes.sum(-1) > 0, weighted, math.nan)
        return scores.nanmean(-1) if self.average == "macro" else scores

    def compute(self) -> Result:
        if self.aggregation_level == "samplewise":
            return mean_of(self.scores, self.samples)
        overlap, predicted, actual = self.overlap, self.predicted, self.actual
        if isinstance(overlap, Tensor) and isinstance(predicted, Tensor) and isinstance(actual, Tensor):
            return result(read(self._dice(overlap, predicted, actual))[0], overlap)
        return math.nan
