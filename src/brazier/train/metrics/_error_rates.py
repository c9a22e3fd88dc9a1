"""Edits for each unit of the reference."""

from __future__ import annotations

from collections.abc import Sequence

from brazier._core.extras import from_extra
from brazier.train.metrics._states import divide
from brazier.train.metrics._texts import Decode, TextMetric, Tokens


class _ErrorRate(TextMetric):
    higher_is_better = False
    unit = "%"

    def __init__(
        self, *, ignore_index: int | None = None, decode: Decode | None = None, name: str | None = None
    ) -> None:
        super().__init__(("edits", "total"), ignore_index, decode, name)
        self._distance = from_extra("train", "rapidfuzz.distance").Levenshtein.distance

    def _terms(self, pred: Tokens, references: list[Tokens]) -> Sequence[float]:
        if len(references) > 1:
            raise ValueError(f"{self.name}: a prediction has {len(references)} references. Give exactly one.")
        return self._distance(pred, references[0]), len(references[0])

    def _value(self, *sums: float) -> float:
        return float(divide(*sums))


class WordErrorRate(_ErrorRate):
    """The insertions, deletions and substitutions of words or tokens, over the length of the references."""


class CharErrorRate(_ErrorRate):
    """The insertions, deletions and substitutions of characters or tokens, over the length of the references."""

    def _split(self, text: str) -> Tokens:
        return text
