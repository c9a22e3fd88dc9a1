"""AUROC and average precision."""

import math

import numpy as np
import pytest

import brazier as bz
from brazier.train import metrics
from tests.metrics.tools import SIZES, classified, close, joined, on, value

ORACLES = {"AUROC": "roc_auc_score", "AveragePrecision": "average_precision_score"}


@pytest.mark.parametrize("name", ORACLES)
def test_binary_scores_with_ties_and_padding(sklearn, rng, device, name):
    batches = [(scores.round(), target) for scores, target in classified(rng, "binary", (3,), ignored=-1)]
    scores, target = joined(batches)
    expected = getattr(sklearn, ORACLES[name])(target[target >= 0], scores[target >= 0])
    close(value(getattr(metrics, name)("binary", ignore_index=-1), batches, device), expected)


@pytest.mark.parametrize("average", ["micro", "macro", "weighted", None])
@pytest.mark.parametrize("name", ORACLES)
def test_averages_match_scikit_learn(sklearn, rng, name, average):
    metric, oracle = getattr(metrics, name), getattr(sklearn, ORACLES[name])
    batches = classified(rng, "multilabel")
    scores, target = joined(batches)
    close(value(metric("multilabel", average=average), batches), oracle(target, scores, average=average))

    batches = [(rng.standard_normal((size, 3, 2)), rng.integers(-1, 3, (size, 2))) for size in SIZES]
    logits, target = joined(batches)
    powers, target = np.exp(logits.swapaxes(1, 2)[target >= 0]), target[target >= 0]
    expected = oracle(np.eye(3)[target], powers / powers.sum(1, keepdims=True), average=average)
    close(value(metric(average=average, ignore_index=-1), batches), expected)
    expected = oracle(np.eye(3)[target], powers, average=average)
    close(value(metric(average=average, ignore_index=-1, from_logits=False), batches), expected)


@pytest.mark.parametrize("metric", [metrics.AUROC, metrics.AveragePrecision])
def test_an_absent_class_is_nan_and_left_out_of_the_mean(rng, metric):
    batches = classified(rng, "multiclass")
    areas = value(metric(average="none"), batches)
    assert np.isnan(areas).tolist() == [False, False, False, True, True]
    close(value(metric(), batches), areas[:3].mean())


def test_a_nan_score_spoils_the_result():
    assert math.isnan(value(metrics.AUROC("binary"), [([0.0, math.nan, 2.0], [0, 1, 1])]))


def test_later_writes_do_not_reach_the_kept_scores(device):
    metric, (scores, target) = metrics.AUROC("binary"), on(device, [0.0, 1.0], [0, 1])
    metric.update(scores, target)
    scores.neg_()
    assert metric.compute() == 1


def test_decisions_cannot_be_ranked():
    with pytest.raises(bz.DTypeError, match="AUROC: ranking needs floating-point scores"):
        value(metrics.AUROC("binary"), [([0, 1], [0, 1])])
