"""What the learner relies on, for every metric of predictions."""

import math

import numpy as np
import pytest

import brazier as bz
from brazier.train import Output, Step, metrics
from tests.metrics.tools import close, on, plain

RNG = np.random.default_rng(0)
CLASSES = RNG.standard_normal((8, 6), np.float32), RNG.integers(6, size=8)
LABELS = CLASSES[0], RNG.integers(2, size=(8, 6))
TOKENS = RNG.standard_normal((4, 9, 3), np.float32), RNG.integers(3, size=(4, 9))
NUMBERS = tuple(RNG.standard_normal((2, 8, 2), np.float32))
IMAGES = tuple(RNG.random((2, 3, 1, 8, 8), np.float32))
CASES = {
    "Accuracy": (CLASSES, {}),
    "TopKAccuracy": (CLASSES, {"ignore_index": 0}),
    "HammingScore": (LABELS, {}),
    "Precision": (CLASSES, {"average": "macro"}),
    "Recall": (CLASSES, {"average": "none"}),
    "F1Score": (LABELS, {"task": "multilabel", "ignore_index": -1}),
    "FBetaScore": (LABELS, {"task": "binary", "beta": 2}),
    "StatScores": (CLASSES, {}),
    "AUROC": (CLASSES, {}),
    "AveragePrecision": (LABELS, {"task": "multilabel"}),
    "Perplexity": (TOKENS, {"ignore_index": 0}),
    "CharErrorRate": (TOKENS, {}),
    "WordErrorRate": (TOKENS, {"ignore_index": 0}),
    "BLEUScore": (TOKENS, {"n_gram": 2}),
    "ROUGEScore": (TOKENS, {}),
    "MeanAbsoluteError": (NUMBERS, {}),
    "MeanSquaredError": (NUMBERS, {"squared": False}),
    "R2Score": (NUMBERS, {}),
    "DiceScore": (IMAGES, {"from_logits": False}),
    "PeakSignalNoiseRatio": (IMAGES, {"data_range": 1}),
    "StructuralSimilarityIndexMeasure": (IMAGES, {}),
    "MultiScaleStructuralSimilarityIndexMeasure": (IMAGES, {"sigma": 0.4, "betas": (0.5, 0.5), "normalize": "simple"}),
    "LearnedPerceptualImagePatchSimilarity": (IMAGES, {"features": lambda x: x - 0.5, "weights": [[2.0]]}),
    "DeepImageStructureAndTextureSimilarity": (IMAGES, {"features": bz.tanh, "alpha": [1, 2], "beta": [3, 4]}),
    "FrechetInceptionDistance": (IMAGES, {"feature": lambda x: x[:, 0, 0, :2]}),
}


@pytest.fixture(params=CASES)
def name(request):
    if request.param in ("CharErrorRate", "WordErrorRate", "ROUGEScore"):
        pytest.importorskip("rapidfuzz", reason="rapidfuzz, from the train extra, is not installed")
    return request.param


def made(name):
    return getattr(metrics, name)(**CASES[name][1], name="mine")


def step_for(name, device):
    return Step(Output(*on(device, 0.0, *CASES[name][0])), 1)


def tensors_of(metric):
    states = [x for state in metric.state_dict().values() for x in (state if isinstance(state, list) else [state])]
    return [x for x in states if isinstance(x, bz.Tensor)]


def test_update_launches_nothing_and_the_states_move_to_numpy(name, jit_device, tmp_path):
    metric, step = made(name), step_for(name, jit_device)
    bz.synchronize()
    launched = bz.stats()["launched"]
    metric.observe(step)
    assert bz.stats()["launched"] == launched

    bz.save(metric.state_dict(), tmp_path / "states.safetensors")
    resumed, reference = made(name), made(name)
    resumed.load_state_dict(bz.load(tmp_path / "states.safetensors", map_location="numpy"))
    reference.observe(step_for(name, "numpy"))
    close(plain(metric.compute()), plain(reference.compute()), 1e-5)
    close(plain(resumed.compute()), plain(metric.compute()))


def test_the_result_is_nan_until_a_batch_is_seen(name):
    metric = made(name)
    assert math.isnan(metric.compute())
    metric.observe(step_for(name, "numpy"))
    assert np.isfinite(plain(metric.compute())).all()
    metric.reset()
    assert math.isnan(metric.compute())
    assert metric.name == "mine"
    assert (metric.higher_is_better is None) == (name == "StatScores")


def test_states_are_wide_hold_no_tape_and_are_never_written_to(name):
    metric, step = made(name), step_for(name, "numpy")
    step.output.predictions.requires_grad_()
    metric.observe(step)
    states = tensors_of(metric)
    assert not any(x.requires_grad for x in states)
    assert not metric.is_summed or all(x.dtype in (bz.int64, bz.float64) for x in states)
    before = [x.numpy() for x in states]
    metric.observe(step)
    for x, old in zip(states, before, strict=True):
        np.testing.assert_array_equal(x.numpy(), old)


def test_a_sum_loaded_on_another_device_follows_the_batches(jit_device):
    metric = metrics.Accuracy()
    metric.observe(step_for("Accuracy", "numpy"))
    expected = metric.compute()
    metric.observe(step_for("Accuracy", jit_device))
    assert metric.compute() == expected
