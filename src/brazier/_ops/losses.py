"""Cross entropy as one op, so that no log-probabilities are stored."""

from __future__ import annotations

from typing import Any

from brazier._core.dtypes import int64
from brazier._core.errors import ShapeError
from brazier._core.shapes import numel, with_size
from brazier._core.sizes import current
from brazier._ops.arithmetic import eq, ne
from brazier._ops.creation import counting_dtype, positions
from brazier._ops.elementwise import Gradients, cast, fence, where, widen
from brazier._ops.indexing import take_along
from brazier._ops.op import Call, Input, Op, Operand, Result
from brazier._ops.promotion import require_floating, require_index
from brazier._ops.reductions import AMAX, sum_over
from brazier._ops.transcendental import exp, log
from brazier._ops.views import reshape


def _counts(classes: Operand, ignored: Input) -> Any:
    """In a narrow dtype the number would wrap, and -100 would be class 156."""
    return ne(cast(classes, int64), ignored)


class CrossEntropy(Op):
    """`cross_entropy(logits, target, ignored)` for class indices and a number. The classes lie along dimension 1."""

    saves = ((0, 1, 2),)

    def infer(self, logits: Any, target: Any, ignored: Any, reduction: str) -> Result:
        require_floating(self.name, logits)
        require_index(self.name, target)
        expected = (logits.shape[0], *logits.shape[2:])
        if tuple(target.shape) != expected:
            raise ShapeError(
                f"cross_entropy: the input is {tuple(logits.shape)}, so the target must be {expected}, not "
                f"{tuple(target.shape)}. Flatten or transpose the input to put its classes in dimension 1."
            )
        return expected if reduction == "none" else (), logits.dtype

    def _parts(self, logits: Operand, target: Operand, ignored: Input) -> tuple[Any, Any, Any, Any]:
        """Each row's peak and the log of its sum below the peak, the classes, and which of them count."""
        peak = AMAX(widen(logits), attrs=((1,), True))
        classes = reshape(target, with_size(logits.shape, 1, 1))
        return peak, log(sum_over(exp(widen(logits) - peak), (1,))), classes, _counts(classes, ignored)

    def _chosen(self, logits: Operand, target: Operand, ignored: Input) -> Any:
        """Large logits are read here first, so that their gradient can be written over them."""
        classes = reshape(target, with_size(logits.shape, 1, 1))
        chosen = take_along(logits, where(_counts(classes, ignored), classes, 0), 1, self.name)
        return widen(fence(chosen) if current(numel(logits.shape)) >= 1 << 20 else chosen)

    def _count(self, logits: Operand, target: Operand, ignored: Input) -> Any:
        counts = cast(_counts(target, ignored), logits.dtype.widened)
        return sum_over(counts, tuple(range(len(target.shape))), keepdim=False)

    def decompose(self, logits: Operand, target: Operand, ignored: Input, reduction: str) -> Any:
        if reduction == "mean":  # First, so that the gradient can be made in the same pass over the logits.
            count = self._count(logits, target, ignored)
        chosen = self._chosen(logits, target, ignored)
        peak, spread, _, counts = self._parts(logits, target, ignored)
        losses, every = where(counts, spread - (chosen - peak), 0), tuple(range(len(logits.shape)))
        if reduction == "none":
            return cast(reshape(losses, target.shape), logits.dtype)
        result = sum_over(losses, every, keepdim=False)
        if reduction == "mean":
            result = result / count
        return cast(result, logits.dtype)

    def gradient(self, call: Call, grad: Operand, reduction: str) -> Gradients:
        logits, target, ignored = call.inputs
        peak, spread, classes, counts = self._parts(logits, target, ignored)
        rank, size = len(logits.shape), logits.shape[1]
        grad = reshape(widen(grad), classes.shape) if reduction == "none" else widen(grad)
        if reduction == "mean":
            grad = grad / self._count(logits, target, ignored)
        probabilities, dtype = exp(widen(logits) - peak - spread), counting_dtype(size)
        is_target = eq(positions(logits, size, rank - 2, dtype), cast(classes, dtype))
        return where(is_target, probabilities - 1, probabilities) * where(counts, grad, 0), None, None


CROSS_ENTROPY = CrossEntropy("cross_entropy")
