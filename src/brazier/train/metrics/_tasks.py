"""How a batch of a binary, multiclass or multilabel task is checked and turned into decisions."""

from __future__ import annotations

import math
from typing import NamedTuple

from brazier._tensor.creation import arange
from brazier._tensor.tensor import Tensor
from brazier.train._outputs import MultiLabelClassificationOutput, SequenceOutput, Step
from brazier.train.metrics._checks import (
    at_least,
    average_of,
    misfit,
    one_of,
    require_classes,
    require_same_shape,
    require_tensors,
)
from brazier.train.metrics._metric import Metric


class Decisions(NamedTuple):
    """Booleans of (batch, classes, ...), which are false where the target is ignored."""

    predicted: Tensor
    actual: Tensor
    #: Which targets count, in a shape that broadcasts, or None for all of them.
    kept: Tensor | None


def class_numbers(count: int, rank: int, like: Tensor) -> Tensor:
    """0 to `count` - 1, along dimension 1 of a shape of this rank."""
    numbers = arange(count, device=like.device)
    return numbers if rank == 2 else numbers.view(count, *[1] * (rank - 2))


class ClassificationMetric(Metric):
    """A subclass defines `_add_classes` for multiclass batches, and `_add_labels` for binary and multilabel ones."""

    higher_is_better: bool | None = True

    def __init__(
        self,
        task: str | None,
        num_classes: int | None,
        num_labels: int | None,
        average: str | None,
        ignore_index: int | None,
        from_logits: bool,
        name: str | None,
        threshold: float = 0.5,
    ) -> None:
        super().__init__(name=name)
        self.task = one_of(self.name, "task", task, "binary", "multiclass", "multilabel", None)
        sizes = ("num_classes", num_classes, "multiclass", 2), ("num_labels", num_labels, "multilabel", 1)
        for argument, size, its_task, lowest in sizes:
            if size is not None:
                at_least(self.name, argument, size, lowest)
                self._settle(argument, its_task)
        if not 0 <= threshold <= 1:
            raise ValueError(f"{self.name}: the threshold is a probability, from 0 to 1, not {threshold!r}.")
        self.num_classes, self.num_labels = num_classes, num_labels
        self.average = average_of(self.name, average)
        self.ignore_index, self.from_logits, self.threshold = ignore_index, from_logits, threshold
        if self.task == "multiclass":
            self._refuse_threshold()

    def _settle(self, argument: str, task: str) -> None:
        """Takes the task from an argument that only one task has."""
        if self.task not in (None, task):
            raise ValueError(f"{self.name}: {argument} is for a {task} task, not a {self.task} one. Leave it out.")
        self.task = task

    def _refuse_threshold(self) -> None:
        if self.threshold != 0.5:
            raise ValueError(
                f"{self.name}: a multiclass task takes the best class, and has no threshold. "
                'Leave it out, or pass task="binary" or task="multilabel".'
            )

    def update(self, preds: Tensor, target: Tensor) -> None:
        """Floating-point predictions are scores, with any classes in dimension 1. Integers are decisions."""
        self._add(self.task, preds, target)

    def observe(self, step: Step) -> None:
        output = step.output
        preds, target = output.predictions, output.targets
        if isinstance(output, MultiLabelClassificationOutput) and preds is not None:
            self._add(self.task or "multilabel", preds, target)
        elif isinstance(output, SequenceOutput) and isinstance(preds, Tensor) and preds.is_floating_point():
            self.update(preds if self.task == "binary" else preds.movedim(-1, 1), target)
        else:
            super().observe(step)

    def _add(self, task: str | None, preds: Tensor, target: Tensor) -> None:
        require_tensors(self.name, preds, target)
        if task is None or task == "multiclass":
            self._check_classes(preds, target)
            self._add_classes(preds, target)
        else:
            self._add_labels(*self._checked_labels(task, preds, target))

    def _add_classes(self, preds: Tensor, target: Tensor) -> None:
        """For scores (batch, classes, ...) or class numbers, and targets (batch, ...)."""
        raise NotImplementedError

    def _add_labels(self, preds: Tensor, target: Tensor) -> None:
        """For two tensors of (batch, labels, ...). A binary task has one label."""
        raise NotImplementedError

    def _check_classes(self, preds: Tensor, target: Tensor) -> None:
        self._refuse_threshold()
        shape, count = preds.shape, self.num_classes
        if preds.dtype.is_floating_point:
            if len(shape) < 2 or shape[1] < 2 or target.shape != (shape[0], *shape[2:]):
                fix = (
                    "A multiclass task takes scores (batch, classes, ...) and class numbers (batch, ...). Move the "
                    'classes to dimension 1, or for yes-or-no scores pass task="binary" or task="multilabel".'
                )
                raise misfit(self.name, preds, target, fix)
            if count not in (None, shape[1]):
                raise misfit(self.name, preds, target, f"Dimension 1 must have num_classes={count} scores.")
            count = shape[1]
        else:
            require_same_shape(self.name, preds, target)
            require_classes(self.name, preds, count, self.ignore_index)
        require_classes(self.name, target, count, self.ignore_index)

    def _checked_labels(self, task: str, preds: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        if task == "binary":
            if preds.shape not in (target.shape, (*target.shape, 1), (*target.shape[:1], 1, *target.shape[1:])):
                fix = 'A binary task takes one score for each target. For a score per class, pass task="multiclass".'
                raise misfit(self.name, preds, target, fix)
        elif preds.shape != target.shape or preds.ndim < 2 or self.num_labels not in (None, preds.shape[1]):
            fix = f"For a multilabel task, both must be (batch, {self.num_labels or 'labels'}, ...)."
            raise misfit(self.name, preds, target, fix)
        for x in preds, target:
            if x.dtype.is_integer:
                require_classes(self.name, x, 2, self.ignore_index)
        return (preds.reshape(-1, 1), target.reshape(-1, 1)) if task == "binary" else (preds, target)

    def _kept(self, target: Tensor) -> Tensor | None:
        # As int64, because a narrower dtype would wrap `ignore_index` onto a real class.
        return None if self.ignore_index is None else target.long() != self.ignore_index

    def _cutoff(self) -> float:
        """The threshold on the scale of the scores, which saves a sigmoid."""
        p = self.threshold
        if not self.from_logits:
            return p
        return math.log(p / (1 - p)) if 0 < p < 1 else math.copysign(math.inf, p - 0.5)

    def _decide_labels(self, preds: Tensor, target: Tensor) -> Decisions:
        predicted = preds.to(preds.dtype.widened) > self._cutoff() if preds.is_floating_point() else preds.bool()
        actual, kept = target > 0.5 if target.is_floating_point() else target.bool(), self._kept(target)
        return Decisions(predicted, actual, None) if kept is None else Decisions(predicted & kept, actual & kept, kept)

    def _best_class(self, preds: Tensor, target: Tensor) -> Tensor:
        return preds.argmax(1) if preds.dtype.is_floating_point else preds

    def _decide_classes(self, preds: Tensor, target: Tensor) -> Decisions:
        count = preds.shape[1] if preds.is_floating_point() else self.num_classes
        if count is None or not target.ndim:
            fix = "Class numbers need a batch dimension, and do not tell how many classes exist: pass `num_classes`."
            raise misfit(self.name, preds, target, fix)
        classes = class_numbers(count, target.ndim + 1, target)
        predicted = self._best_class(preds, target).unsqueeze(1) == classes
        target = target.unsqueeze(1)
        actual, kept = target == classes, self._kept(target)
        return Decisions(predicted, actual, None) if kept is None else Decisions(predicted & kept, actual & kept, kept)
