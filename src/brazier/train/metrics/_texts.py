"""How the text metrics take in strings, sequences of tokens, and tensors."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, TypeAlias

from brazier._core.errors import ShapeError
from brazier._tensor.control import fetch
from brazier._tensor.pointwise import where
from brazier._tensor.tensor import Tensor
from brazier.train.metrics._checks import misfit, require_classes, require_tensors
from brazier.train.metrics._metric import Metric
from brazier.train.metrics._states import add_sums, add_to, read

Tokens: TypeAlias = Sequence[Hashable]
Decode: TypeAlias = Callable[[list[int]], str]
#: A prediction and its references.
Item: TypeAlias = tuple[Any, Sequence[Any]]


def _references(pred: Any, target: Any) -> Sequence[Any]:
    """A list of strings is several references beside a string, but one sequence of tokens beside another."""
    if isinstance(target, str):
        return [target]
    if isinstance(pred, str) or (isinstance(target, list | tuple) and target and isinstance(target[0], list | tuple)):
        return target
    return [target]


class TextMetric(Metric):
    """A subclass names its sums, and defines each item's terms of them in `_terms` and the result in `_value`.

    Text is counted on the host. Strings and lists are counted at once. Tensors are kept until `compute`, so that no
    step waits for the device.
    """

    preds: list[Tensor]
    targets: list[Tensor]

    def __init__(self, sums: Sequence[str], ignore_index: int | None, decode: Decode | None, name: str | None) -> None:
        super().__init__(name=name)
        self.ignore_index, self.decode, self._sums = ignore_index, decode, sums
        add_sums(self, *sums)
        self.add_state("preds", [])
        self.add_state("targets", [])

    def _split(self, text: str) -> Tokens:
        return text.split()

    def _terms(self, pred: Tokens, references: list[Tokens]) -> Sequence[float]:
        raise NotImplementedError

    def _value(self, *sums: float) -> float:
        raise NotImplementedError

    def update(self, preds: Any, target: Any) -> None:
        """Takes strings, lists of tokens, or tensors (batch, length). Logits (batch, length, vocabulary) also serve."""
        if isinstance(preds, Tensor) or isinstance(target, Tensor):
            self._keep(preds, target)
            return
        if isinstance(preds, str):
            is_batch = isinstance(target, list | tuple) and len(target) == 1
            preds, target = [preds], target if is_batch else [target]
        elif isinstance(target, str):
            target = [target]
        if len(preds) != len(target):
            raise ShapeError(
                f"{self.name}: there are {len(preds)} predictions and {len(target)} targets. "
                "Give one target, or one list of references, for each prediction."
            )
        sums = self._summed((pred, _references(pred, truth)) for pred, truth in zip(preds, target, strict=True))
        add_to(self, **dict(zip(self._sums, sums, strict=True)))

    def _keep(self, preds: Tensor, target: Tensor) -> None:
        require_tensors(self.name, preds, target)
        if target.ndim != 2 or preds.ndim != 2 + preds.is_floating_point() or len(preds) != len(target):
            fix = "Give tokens (batch, length) for both, or logits (batch, length, vocabulary) as the predictions."
            raise misfit(self.name, preds, target, fix)
        require_classes(self.name, target, None, None)
        if preds.is_floating_point():
            preds = preds.argmax(-1)
            if self.ignore_index is not None and preds.shape == target.shape:
                # No loss trains what a model says at the places of padding.
                preds = where(target.long() == self.ignore_index, self.ignore_index, preds)
        self.preds.append(preds.clone())
        self.targets.append(target.clone())

    def _tokens(self, text: Any) -> Tokens:
        if isinstance(text, str):
            return self._split(text)
        if isinstance(text, Tensor) or not isinstance(text, Iterable):
            raise TypeError(
                f"{self.name}: each item of a batch must be a string or a list of tokens, not {type(text).__name__}. "
                "Put a lone sequence in a list, and pad tensors into one of (batch, length)."
            )
        tokens = [token for token in text if token != self.ignore_index]
        return tokens if self.decode is None else self._split(self.decode(tokens))

    def _summed(self, items: Iterable[Item]) -> list[float]:
        sums: list[float] = [0] * len(self._sums)
        for pred, references in items:
            if not len(references):
                raise ValueError(f"{self.name}: the prediction {pred!r} has no reference. Give at least one.")
            terms = self._terms(self._tokens(pred), [self._tokens(each) for each in references])
            sums = [old + term for old, term in zip(sums, terms, strict=True)]
        return sums

    def _kept_items(self) -> Iterator[Item]:
        for preds, targets in zip(fetch(*self.preds), fetch(*self.targets), strict=True):
            yield from ((pred, [target]) for pred, target in zip(preds.tolist(), targets.tolist(), strict=True))

    def compute(self) -> float:
        counted = read(*(getattr(self, name) for name in self._sums))
        return self._value(*(float(a + b) for a, b in zip(counted, self._summed(self._kept_items()), strict=True)))
