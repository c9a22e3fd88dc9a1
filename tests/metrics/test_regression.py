"""Errors of predicted numbers."""

import numpy as np
import pytest

import brazier as bz
from brazier.train import metrics
from tests.metrics.tools import SIZES, close, joined, value


def noisy(rng, *rest, offset=0):
    targets = [offset + rng.standard_normal((size, *rest), np.float32) for size in SIZES]
    return [(target + rng.standard_normal(target.shape, np.float32) / 2, target) for target in targets]


def truth(batches):
    return [side.astype(np.float64) for side in reversed(joined(batches))]


def test_the_defaults_match_scikit_learn(sklearn, rng, device):
    batches = noisy(rng, offset=1000)
    close(value(metrics.MeanAbsoluteError(), batches, device), sklearn.mean_absolute_error(*truth(batches)))
    close(value(metrics.MeanSquaredError(), batches, device), sklearn.mean_squared_error(*truth(batches)))
    close(value(metrics.R2Score(), batches, device), sklearn.r2_score(*truth(batches)))


def test_errors_for_each_output(sklearn, rng):
    batches = noisy(rng, 3)
    expected = sklearn.mean_absolute_error(*truth(batches), multioutput="raw_values")
    close(value(metrics.MeanAbsoluteError(3), batches), expected)
    expected = sklearn.root_mean_squared_error(*truth(batches), multioutput="raw_values")
    close(value(metrics.MeanSquaredError(squared=False, num_outputs=3), batches), expected)


@pytest.mark.parametrize("multioutput", ["uniform_average", "variance_weighted", "raw_values"])
def test_r2_of_several_outputs_of_which_two_are_constant(sklearn, rng, multioutput):
    batches = noisy(rng, 4)
    for preds, target in batches:
        preds[:, 0] = target[:, 0] = target[:, 1] = 0.3
    expected = sklearn.r2_score(*truth(batches), multioutput=multioutput)
    close(value(metrics.R2Score(multioutput=multioutput), batches), expected)
    close(value(metrics.R2Score(5, multioutput), batches), 1 - (1 - expected) * 47 / 42)


def test_narrow_dtypes_neither_wrap_nor_overflow():
    assert value(metrics.MeanAbsoluteError(), [(np.uint8([1]), np.uint8([3]))]) == 2
    assert value(metrics.MeanSquaredError(), [(np.float16([1000]), np.float16([0]))]) == 1e6


def test_a_column_is_not_broadcast_against_a_vector():
    with pytest.raises(bz.ShapeError, match=r"MeanSquaredError: .*\(4, 1\).*\(4,\).*reshape"):
        value(metrics.MeanSquaredError(), [(np.zeros((4, 1)), np.zeros(4))])


def test_the_number_of_outputs_cannot_change(rng):
    with pytest.raises(ValueError, match=r"R2Score: .*\(3,\).*\(1,\).*reset"):
        value(metrics.R2Score(), noisy(rng, 1) + noisy(rng, 3))
