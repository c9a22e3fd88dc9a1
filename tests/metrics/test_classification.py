"""Accuracy and the other metrics of counted decisions."""

import numpy as np
import pytest

import brazier as bz
from brazier.train import ClassificationOutput, MultiLabelClassificationOutput, SequenceOutput, metrics
from tests.metrics.tools import classified, close, joined, observed, on, oracle_value, value

AVERAGES = ("micro", "macro", "weighted", "none")
TASKS = {
    "binary": {"threshold": 0.7},
    "multiclass": {"num_classes": 5},
    "multilabel": {"num_labels": 5, "threshold": 0.3},
}
COUNTED = [
    ("Accuracy", {}),
    ("Precision", {}),
    ("Precision", {"zero_division": 1}),
    ("Recall", {}),
    ("F1Score", {}),
    ("FBetaScore", {"beta": 2.0}),
    ("StatScores", {}),
    ("HammingScore", {}),
]


def probabilities(batches):
    return [(1 / (1 + np.exp(-logits)), target) for logits, target in batches]


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize(("name", "extra"), COUNTED, ids=str)
def test_counted_metrics_match_torchmetrics(torchmetrics, rng, name, extra, task):
    for rest, ignored in ((), None), ((3,), -1):
        batches = classified(rng, task, rest, ignored)
        for average in AVERAGES[:1] if task == "binary" else AVERAGES:
            options = {"task": task, "average": average, "ignore_index": ignored, **TASKS[task], **extra}
            # The oracle gets probabilities, as it takes logits that all lie from 0 to 1 for them.
            oracle = getattr(torchmetrics, name.replace("HammingScore", "HammingDistance"))(**options)
            expected = oracle_value(oracle, probabilities(batches))
            expected = 1 - expected if name == "HammingScore" else expected
            close(value(getattr(metrics, name)(**options), batches), expected)
            close(value(getattr(metrics, name)(**options, from_logits=False), probabilities(batches)), expected)


def test_accuracy_needs_no_arguments(sklearn, rng, device):
    batches = classified(rng, "multiclass")
    logits, target = joined(batches)
    close(value(metrics.Accuracy(), batches, device), sklearn.accuracy_score(target, logits.argmax(1)))


def test_a_macro_average_finds_the_number_of_classes(sklearn, rng, device):
    batches = classified(rng, "multiclass")
    logits, target = joined(batches)
    expected = sklearn.f1_score(target, logits.argmax(1), average="macro")
    close(value(metrics.F1Score(average="macro"), batches, device), expected)


@pytest.mark.parametrize("average", AVERAGES)
def test_top_k_matches_torchmetrics(torchmetrics, rng, average):
    batches = classified(rng, "multiclass", ignored=-100)
    options = {"num_classes": 5, "top_k": 2, "average": average, "ignore_index": -100}
    expected = oracle_value(torchmetrics.Accuracy("multiclass", **options), batches)
    close(value(metrics.TopKAccuracy(**options), batches), expected)


def test_equal_or_nan_scores_do_not_flatter_top_k():
    assert value(metrics.TopKAccuracy(2), [(np.zeros((4, 4)), np.arange(4))]) == 0.5
    assert value(metrics.TopKAccuracy(2), [(np.full((4, 4), np.nan), np.arange(4))]) == 0


def test_integer_predictions_are_decisions(rng):
    batches = classified(rng, "multiclass")
    decided = [(logits.argmax(1), target) for logits, target in batches]
    for average in "micro", "none":
        expected = value(metrics.Accuracy(average=average), batches)
        close(value(metrics.Accuracy(num_classes=5, average=average), decided), expected)


def test_the_values_never_decide_between_logits_and_probabilities():
    batches = [([[0.1], [0.2]], [1.0, 1.0])]
    assert value(metrics.Accuracy("binary"), batches) == 1
    assert value(metrics.Accuracy("binary", from_logits=False), batches) == 0


def test_an_ignored_index_does_not_wrap_in_a_narrow_dtype():
    batches = [(np.array([156, 1], np.uint8), np.array([156, 0], np.uint8))]
    assert value(metrics.Accuracy(ignore_index=-100), batches) == 0.5


@pytest.mark.parametrize("average", ["micro", "macro"])
def test_the_kind_of_output_tells_the_layout(rng, average):
    batches = classified(rng, "multiclass", (5,))
    expected = value(metrics.Accuracy(average=average), batches)
    assert observed(metrics.Accuracy(average=average), ClassificationOutput, batches) == expected
    last = [(logits.swapaxes(1, 2), target) for logits, target in batches]
    assert observed(metrics.Accuracy(average=average), SequenceOutput, last) == expected

    batches = classified(rng, "multilabel")
    seen, fresh = metrics.Accuracy(average=average), metrics.Accuracy(average=average)
    observed(seen, MultiLabelClassificationOutput, batches)
    fresh.load_state_dict(seen.state_dict())
    assert fresh.compute() == value(metrics.Accuracy("multilabel", average=average), batches)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"task": "many"}, "task must be one of"),
        ({"average": "mean"}, "average must be one of"),
        ({"task": "binary", "num_classes": 2}, "num_classes is for a multiclass task"),
        ({"task": "multilabel", "top_k": 2}, "top_k is for a multiclass task"),
        ({"task": "multiclass", "threshold": 0.3}, "has no threshold"),
        ({"threshold": 2}, "from 0 to 1"),
        ({"top_k": 0}, "1 or more"),
    ],
)
def test_wrong_arguments_are_refused(options, message):
    with pytest.raises(ValueError, match=f"Accuracy: .*{message}"):
        metrics.Accuracy(**options)


@pytest.mark.parametrize(
    ("options", "scores", "targets", "fix"),
    [
        ({}, (4, 1), (4,), 'task="binary"'),
        ({}, (4, 7, 3), (4, 7), "dimension 1"),
        ({"num_classes": 4}, (4, 3), (4,), "num_classes=4"),
        ({"task": "binary"}, (4, 2), (4,), 'task="multiclass"'),
        ({"num_labels": 2}, (4, 3), (4, 3), "(batch, 2, ...)"),
        ({"top_k": 5}, (4, 3), (4,), "top_k=5"),
    ],
)
def test_wrong_shapes_are_named_with_a_fix(options, scores, targets, fix):
    with pytest.raises(bz.ShapeError) as caught:
        metrics.Accuracy(**options).update(*on("numpy", np.zeros(scores), np.zeros(targets, np.int64)))
    assert all(str(part) in str(caught.value) for part in ("Accuracy", scores, targets, fix))


def test_padding_that_is_not_declared_is_refused(jit_device):
    with pytest.raises(IndexError, match=r"Accuracy: .*-100.*ignore_index"):
        metrics.Accuracy().update(*on(jit_device, np.zeros((2, 3)), [1, -100]))
