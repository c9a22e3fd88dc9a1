"""How much of a generated text is found in its references."""

from __future__ import annotations

import functools
import math
import operator
import re
from collections import Counter
from collections.abc import Callable, Hashable, Sequence

from brazier._core.extras import from_extra
from brazier.train.metrics._checks import at_least, one_of
from brazier.train.metrics._states import divide
from brazier.train.metrics._texts import Decode, TextMetric, Tokens

_MEASURES = ("precision", "recall", "fmeasure")


def _grams(tokens: Tokens, n: int) -> Counter[tuple[Hashable, ...]]:
    return Counter(tuple(tokens[start : start + n]) for start in range(len(tokens) - n + 1))


class BLEUScore(TextMetric):
    """The geometric mean of the corpus's precisions for runs of 1 to `n_gram` words, less a penalty for brevity.

    `smooth` adds 1 above and below each precision but the first. Even so, a length without any match gives 0.
    """

    higher_is_better = True

    def __init__(
        self,
        n_gram: int = 4,
        smooth: bool = False,
        weights: Sequence[float] | None = None,
        *,
        ignore_index: int | None = None,
        decode: Decode | None = None,
        name: str | None = None,
    ) -> None:
        self.n_gram = at_least(name or type(self).__name__, "n_gram", n_gram, 1)
        counts = [f"{kind}_{n + 1}" for kind in ("matches", "grams") for n in range(n_gram)]
        super().__init__(("items", "reference_length", *counts), ignore_index, decode, name)
        self.smooth = smooth
        self.weights = [1 / n_gram] * n_gram if weights is None else list(weights)
        if len(self.weights) != n_gram:
            raise ValueError(f"{self.name}: n_gram={n_gram} needs {n_gram} weights, not {len(self.weights)}.")

    def _terms(self, pred: Tokens, references: list[Tokens]) -> Sequence[float]:
        nearest = min(map(len, references), key=lambda length: abs(length - len(pred)))
        matches, grams = [], []
        for n in range(1, self.n_gram + 1):
            found, allowed = _grams(pred, n), functools.reduce(operator.or_, [_grams(each, n) for each in references])
            matches.append((found & allowed).total())
            grams.append(found.total())
        return 1, nearest, *matches, *grams

    def _value(self, *sums: float) -> float:
        items, reference_length, *counts = sums
        matches, grams = counts[: self.n_gram], counts[self.n_gram :]
        if not all(matches):
            return 0.0 if items else math.nan
        score = math.exp(min(0, 1 - reference_length / grams[0]))
        for order, weight in enumerate(self.weights):
            extra = self.smooth and order > 0
            score *= ((matches[order] + extra) / (grams[order] + extra)) ** weight
        return score


class ROUGEScore(TextMetric):
    """ROUGE-L: the mean over the items of a `measure` of the longest common subsequence of words.

    A string goes through `normalizer`, which by default keeps only letters and digits, in lower case, and then
    `tokenizer`, which splits at spaces. Of several references, "best" takes that with the highest F-measure, and "avg"
    the mean of all.
    """

    higher_is_better = True

    def __init__(
        self,
        *,
        measure: str = "fmeasure",
        accumulate: str = "best",
        normalizer: Callable[[str], str] | None = None,
        tokenizer: Callable[[str], Sequence[str]] | None = None,
        ignore_index: int | None = None,
        decode: Decode | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(("scores", "items"), ignore_index, decode, name)
        self.measure = one_of(self.name, "measure", measure, *_MEASURES)
        self.accumulate = one_of(self.name, "accumulate", accumulate, "best", "avg")
        self.normalizer, self.tokenizer = normalizer, tokenizer
        self._common_length = from_extra("train", "rapidfuzz.distance").LCSseq.similarity

    def _split(self, text: str) -> Tokens:
        text = re.sub(r"[\W_]+", " ", text.lower()) if self.normalizer is None else self.normalizer(text)
        return text.split() if self.tokenizer is None else [word for word in self.tokenizer(text) if word]

    def _measures(self, pred: Tokens, reference: Tokens) -> tuple[float, float, float]:
        if not (common := self._common_length(pred, reference)):
            return 0, 0, 0
        return common / len(pred), common / len(reference), 2 * common / (len(pred) + len(reference))

    def _terms(self, pred: Tokens, references: list[Tokens]) -> Sequence[float]:
        rows = [self._measures(pred, reference) for reference in references]
        if self.accumulate == "best":
            rows = [max(rows, key=lambda row: row[-1])]
        return sum(row[_MEASURES.index(self.measure)] for row in rows) / len(rows), 1

    def _value(self, *sums: float) -> float:
        return float(divide(*sums))
