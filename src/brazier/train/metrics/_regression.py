"""How far predicted numbers are from the true ones."""

from __future__ import annotations

import math

import numpy as np

from brazier._tensor.tensor import Tensor
from brazier.train.metrics._checks import at_least, misfit, one_of, require_same_shape
from brazier.train.metrics._metric import Metric
from brazier.train.metrics._states import Result, Sum, add_sums, add_to, divide, mean_of, read, result

#: The part of a sum of squares that rounding may leave behind when the square of the mean is taken from it.
_ROUNDING = 1e-14


def difference(preds: Tensor, target: Tensor) -> Tensor:
    """In float64, so that unsigned integers do not wrap and the squares of half types do not overflow."""
    return preds.detach()._widest() - target.detach()


class _MeanError(Metric):
    higher_is_better = False
    error: Sum
    total: Sum

    def __init__(self, num_outputs: int = 1, *, name: str | None = None) -> None:
        super().__init__(name=name)
        self.num_outputs = at_least(self.name, "num_outputs", num_outputs, 1)
        add_sums(self, "error", "total")

    def _size(self, errors: Tensor) -> Tensor:
        raise NotImplementedError

    def update(self, preds: Tensor, target: Tensor) -> None:
        require_same_shape(self.name, preds, target)
        sizes = self._size(difference(preds, target))
        if self.num_outputs == 1:
            add_to(self, error=sizes.sum(), total=sizes.numel())
        elif sizes.shape[1:] == (self.num_outputs,):
            add_to(self, error=sizes.sum(0), total=len(sizes))
        else:
            raise misfit(self.name, preds, target, f"Both must be (batch, {self.num_outputs}), as `num_outputs` says.")

    def compute(self) -> Result:
        return mean_of(self.error, self.total)


class MeanAbsoluteError(_MeanError):
    """The mean distance over all elements, or with `num_outputs` over each column of (batch, outputs)."""

    def _size(self, errors: Tensor) -> Tensor:
        return errors.abs()


class MeanSquaredError(_MeanError):
    """The mean squared distance, or its root if not `squared`. With `num_outputs`, there is one for each column."""

    def __init__(self, squared: bool = True, num_outputs: int = 1, *, name: str | None = None) -> None:
        super().__init__(num_outputs, name=name)
        self.squared = squared

    def _size(self, errors: Tensor) -> Tensor:
        return errors * errors

    def compute(self) -> Result:
        return super().compute() if self.squared else super().compute() ** 0.5


class R2Score(Metric):
    """The share of the targets' variance that is explained, for (batch,) or (batch, outputs).

    `adjusted` is the number of regressors to correct for, and the result is NaN until there are two items more than
    that. An output whose target is constant scores 1 if it is predicted exactly, and otherwise 0.
    """

    higher_is_better = True
    error: Sum
    target_sum: Sum
    target_squares: Sum
    total: Sum

    def __init__(self, adjusted: int = 0, multioutput: str = "uniform_average", *, name: str | None = None) -> None:
        super().__init__(name=name)
        self.adjusted = at_least(self.name, "adjusted", adjusted, 0)
        choices = "uniform_average", "variance_weighted", "raw_values"
        self.multioutput = one_of(self.name, "multioutput", multioutput, *choices)
        add_sums(self, "error", "target_sum", "target_squares", "total")

    def update(self, preds: Tensor, target: Tensor) -> None:
        require_same_shape(self.name, preds, target)
        if preds.ndim not in (1, 2):
            raise misfit(self.name, preds, target, "Reshape both to (batch,) or (batch, outputs).")
        target = target.detach()._widest()
        errors = preds.detach() - target
        squares = (target * target).sum(0)
        add_to(
            self, error=(errors * errors).sum(0), target_sum=target.sum(0), target_squares=squares, total=len(target)
        )

    def compute(self) -> Result:
        error, sums, squares, total = read(self.error, self.target_sum, self.target_squares, self.total)
        if total < self.adjusted + 2:
            return math.nan
        spread = squares - sums * sums / total
        spread = np.where(spread <= _ROUNDING * squares, 0, spread)
        unexplained = np.where(spread == 0, np.sign(error), divide(error, spread))
        if self.multioutput != "raw_values":
            is_weighted = self.multioutput == "variance_weighted" and spread.any()
            unexplained = (unexplained * spread).sum() / spread.sum() if is_weighted else unexplained.mean()
        return result(1 - unexplained * (total - 1) / (total - 1 - self.adjusted), self.error)
