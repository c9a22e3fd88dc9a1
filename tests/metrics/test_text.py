"""Perplexity, error rates, BLEU and ROUGE."""

import numpy as np
import pytest

import brazier as bz
from brazier.train import ClassificationOutput, SequenceOutput, metrics
from tests.metrics.tools import SIZES, close, observed, oracle_value, value

WORDS = np.array(["The", "cat,", "sat", "on"])
NAMES = ["CharErrorRate", "WordErrorRate", "BLEUScore", "ROUGEScore"]


@pytest.fixture(scope="module")
def rapidfuzz():
    return pytest.importorskip("rapidfuzz", reason="rapidfuzz, from the train extra, is not installed")


def sentences(rng, count, longest=14):
    return [" ".join(rng.choice(WORDS, rng.integers(longest))) for _ in range(count)]


def of_texts(metric, batches):
    for batch in batches:
        metric.update(*batch)
    return metric.compute()


def with_references(rng):
    return [(sentences(rng, size, 10), [sentences(rng, 2) for _ in range(size)]) for size in SIZES]


@pytest.mark.parametrize("ignored", [None, -100])
def test_perplexity_matches_torchmetrics(torchmetrics, rng, device, ignored):
    batches = [(rng.standard_normal((size, 4, 7), np.float32), rng.integers(7, size=(size, 4))) for size in SIZES]
    for _, target in batches if ignored else ():
        target[::2, -1] = ignored
    expected = oracle_value(torchmetrics.text.Perplexity(ignored), batches)
    close(value(metrics.Perplexity(ignored), batches, device), expected)
    close(observed(metrics.Perplexity(ignored), SequenceOutput, batches), expected)
    classes_first = [(logits.swapaxes(1, 2), target) for logits, target in batches]
    close(observed(metrics.Perplexity(ignored), ClassificationOutput, classes_first), expected)


@pytest.mark.parametrize("name", NAMES[:2])
def test_error_rates_match_torchmetrics(torchmetrics, rapidfuzz, rng, name):
    batches = [(sentences(rng, size), sentences(rng, size)) for size in SIZES] + [("a lone text", "alone text")]
    close(of_texts(getattr(metrics, name)(), batches), of_texts(getattr(torchmetrics.text, name)(), batches).item())


@pytest.mark.parametrize(
    "options", [{}, {"smooth": True}, {"n_gram": 2, "weights": [0.8, 0.2]}, {"n_gram": 9}], ids=str
)
def test_bleu_matches_torchmetrics(torchmetrics, rng, options):
    batches = with_references(rng)
    expected = of_texts(torchmetrics.text.BLEUScore(**options), batches).item()
    close(of_texts(metrics.BLEUScore(**options), batches), expected)


@pytest.mark.parametrize("options", [{}, {"accumulate": "avg"}, {"normalizer": str.upper, "tokenizer": list}])
def test_rouge_matches_torchmetrics(torchmetrics, rapidfuzz, rng, options):
    batches = with_references(rng)
    expected = of_texts(torchmetrics.text.ROUGEScore(rouge_keys="rougeL", **options), batches)
    for measure in "precision", "recall", "fmeasure":
        close(of_texts(metrics.ROUGEScore(measure=measure, **options), batches), expected[f"rougeL_{measure}"].item())


def test_rouge_keeps_the_letters_of_other_scripts(rapidfuzz):
    assert of_texts(metrics.ROUGEScore(), [("Добрый день!", "добрый вечер")]) == 0.5


@pytest.mark.parametrize("name", NAMES)
def test_tensors_and_lists_of_tokens_count_as_their_text(rapidfuzz, rng, device, name):
    metric, joint = getattr(metrics, name), "" if name == "CharErrorRate" else " "

    def decode(tokens):
        return joint.join(str(token) for token in tokens if token >= 0)

    batches = [(rng.integers(-1, 3, (size, 9)), rng.integers(-1, 3, (size, 8))) for size in SIZES]
    expected = of_texts(metric(), [[[decode(row) for row in side] for side in batch] for batch in batches])
    assert expected > 0
    close(value(metric(ignore_index=-1), batches, device), expected)
    close(value(metric(decode=decode), batches), expected)
    close(of_texts(metric(ignore_index=-1), [[side.tolist() for side in batch] for batch in batches]), expected)


def test_what_logits_say_at_padding_does_not_count(rapidfuzz):
    metric = metrics.WordErrorRate(ignore_index=-100)
    assert observed(metric, SequenceOutput, [(np.eye(4)[None], [[0, 2, -100, -100]])]) == metric.compute() == 0.5


def test_batches_that_do_not_fit_are_refused(rapidfuzz):
    with pytest.raises(bz.ShapeError, match="BLEUScore: there are 2 predictions and 1 targets"):
        metrics.BLEUScore().update(["a", "b"], ["a"])
    with pytest.raises(TypeError, match=r"BLEUScore: .*lone sequence in a list"):
        metrics.BLEUScore().update([1, 2], [1, 2])
    with pytest.raises(ValueError, match="WordErrorRate: a prediction has 2 references"):
        metrics.WordErrorRate().update(["a"], [["a", "b"]])
    with pytest.raises(bz.ShapeError, match=r"Perplexity: .*\(2, 7, 3\).*\(2, 3\).*vocabulary"):
        value(metrics.Perplexity(), [(np.zeros((2, 7, 3)), np.zeros((2, 3), np.int64))])
