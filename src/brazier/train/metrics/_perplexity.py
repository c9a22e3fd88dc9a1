"""How surprised a language model is."""

from __future__ import annotations

import numpy as np

from brazier._core.errors import DTypeError
from brazier._tensor.tensor import Tensor
from brazier.nn.functional import cross_entropy
from brazier.train._outputs import ClassificationOutput, Step
from brazier.train.metrics._checks import misfit, require_classes, require_tensors
from brazier.train.metrics._metric import Metric
from brazier.train.metrics._states import Sum, add_sums, add_to, mean_of

#: What `cross_entropy` is told to ignore when nothing is, as its own default would drop -100 unasked.
_NO_TOKEN = -(2**31)


class Perplexity(Metric):
    """`exp` of the mean cross entropy of each token, for logits (batch, ..., vocabulary) and tokens (batch, ...)."""

    higher_is_better = False
    surprise: Sum
    total: Sum

    def __init__(self, ignore_index: int | None = None, *, name: str | None = None) -> None:
        super().__init__(name=name)
        self.ignore_index = ignore_index
        add_sums(self, "surprise", "total")

    def update(self, preds: Tensor, target: Tensor) -> None:
        require_tensors(self.name, preds, target)
        if preds.ndim < 2 or preds.shape[:-1] != target.shape:
            raise misfit(
                self.name, preds, target, "Give logits (batch, length, vocabulary) and tokens (batch, length)."
            )
        if not preds.is_floating_point():
            raise DTypeError(f"{self.name}: the predictions must be floating-point logits, not {preds.dtype}.")
        require_classes(self.name, target, preds.shape[-1], self.ignore_index)
        logits, tokens = preds.detach().flatten(0, -2).to(preds.dtype.widened), target.flatten().long()
        ignored = _NO_TOKEN if self.ignore_index is None else self.ignore_index
        surprise = cross_entropy(logits, tokens, ignore_index=ignored, reduction="none")._widest().sum()
        add_to(self, surprise=surprise, total=len(tokens) if self.ignore_index is None else (tokens != ignored).sum())

    def observe(self, step: Step) -> None:
        output = step.output
        if isinstance(output, ClassificationOutput) and isinstance(output.predictions, Tensor):
            self.update(output.predictions.movedim(1, -1), output.targets)
        else:
            super().observe(step)

    def compute(self) -> float:
        with np.errstate(over="ignore"):
            return float(np.exp(float(mean_of(self.surprise, self.total))))
