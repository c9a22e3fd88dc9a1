"""Dice, PSNR, SSIM, and the distances that a network measures."""

import math
from types import SimpleNamespace

import numpy as np
import pytest

import brazier as bz
from brazier.train import ClassificationOutput, Output, metrics
from tests.metrics.tools import SIZES, close, joined, observed, oracle_value, value

SSIM, MULTISCALE = "StructuralSimilarityIndexMeasure", "MultiScaleStructuralSimilarityIndexMeasure"


def pictures(rng, *shape, sizes=(2, 1, 3)):
    targets = [rng.random((size, *shape), np.float32) for size in sizes]
    return [(target * 0.8 + rng.standard_normal(target.shape, np.float32) / 5, target) for target in targets]


def masks(classes):
    return np.moveaxis(np.eye(4, dtype=np.int64)[classes], -1, 1)


def layers(images):
    """A stand-in for a network, which runs on the tensors of either library."""
    return [images.tanh(), (images[:, :2, ::2, ::2] - 0.3).relu()]


@pytest.mark.filterwarnings("ignore:DiceScore metric currently defaults")
@pytest.mark.parametrize("level", ["samplewise", "global"])
@pytest.mark.parametrize("average", ["micro", "macro", "weighted", "none"])
@pytest.mark.parametrize("background", [True, False])
def test_dice_matches_torchmetrics(torchmetrics, rng, background, average, level):
    from torchmetrics.segmentation import DiceScore

    batches = [tuple(rng.choice(3, (2, size, 2, 2), p=[0.7, 0.2, 0.1])) for size in SIZES]
    options = (4, background, average, level)
    expected = oracle_value(DiceScore(*options, "index"), batches)
    close(value(metrics.DiceScore(*options, "index"), batches), expected)
    close(value(metrics.DiceScore(*options), [(masks(a), masks(b)) for a, b in batches]), expected)
    close(value(metrics.DiceScore(*options, "mixed"), [(a, masks(b)) for a, b in batches]), expected)
    close(value(metrics.DiceScore(*options, "mixed"), [(masks(a), b) for a, b in batches]), expected)
    close(value(metrics.DiceScore(*options), [(masks(a) - 0.5, masks(b)) for a, b in batches]), expected)
    logits = [(masks(a) + 3.0, b) for a, b in batches]
    close(observed(metrics.DiceScore(None, *options[1:]), ClassificationOutput, logits), expected)


def test_dice_leaves_out_ignored_pixels(sklearn, rng, device):
    batches = [(rng.standard_normal((size, 3, 4, 4)), rng.choice([0, 1, 2, 255], (size, 4, 4))) for size in SIZES]
    logits, target = joined(batches)
    expected = sklearn.f1_score(target[target < 3], logits.argmax(1)[target < 3], average="macro")
    close(value(metrics.DiceScore(aggregation_level="global", ignore_index=255), batches, device), expected)


@pytest.mark.parametrize("options", [{"data_range": 2}, {"data_range": (0.1, 0.9), "base": 2, "dim": (1, 2, 3)}])
def test_psnr_matches_torchmetrics(torchmetrics, rng, options):
    batches = pictures(rng, 3, 5, 6)
    expected = oracle_value(torchmetrics.image.PeakSignalNoiseRatio(**options), batches)
    close(value(metrics.PeakSignalNoiseRatio(**options), batches), expected)


def test_psnr_of_equal_images_is_infinite():
    assert value(metrics.PeakSignalNoiseRatio(255), [(np.uint8([7]), np.uint8([7]))]) == math.inf


@pytest.mark.parametrize(
    ("name", "shape", "options"),
    [
        (SSIM, (3, 14, 17), {}),
        (SSIM, (1, 14, 17), {"data_range": (0.1, 0.9), "sigma": (0.8, 1.2), "k1": 0.05, "k2": 0.1}),
        (SSIM, (2, 14, 17), {"data_range": 1.0, "gaussian_kernel": False, "kernel_size": (3, 7)}),
        (SSIM, (1, 12, 13, 14), {"data_range": 1.0, "kernel_size": 11}),
        (MULTISCALE, (1, 176, 181), {"data_range": 1.0}),
        (MULTISCALE, (2, 25, 30), {"betas": (0.4, 0.6), "normalize": "simple"}),
        (
            MULTISCALE,
            (1, 9, 8, 8),
            {"betas": (0.4, 0.6), "normalize": None, "gaussian_kernel": False, "kernel_size": 3},
        ),
    ],
)
def test_ssim_matches_torchmetrics(torchmetrics, rng, name, shape, options):
    batches = pictures(rng, *shape, sizes=(2, 1))
    expected = oracle_value(getattr(torchmetrics.image, name)(**options), batches)
    close(value(getattr(metrics, name)(**options), batches), expected, 1e-5)


def test_ssim_keeps_its_digits_under_autocast(rng, jit_device):
    batches, metric = pictures(rng, 2, 24, 26, sizes=(2,)), getattr(metrics, MULTISCALE)
    with bz.autocast(bz.device(jit_device).type, bz.bfloat16):
        actual = value(metric(betas=(0.4, 0.6)), batches, jit_device)
    close(actual, value(metric(betas=(0.4, 0.6)), batches), 1e-5)


def test_ssim_refuses_what_it_cannot_honour(rng):
    with pytest.raises(ValueError, match=r"window of \[11\], not kernel_size=7"):
        getattr(metrics, SSIM)(kernel_size=7)
    with pytest.raises(bz.ShapeError, match=rf"{MULTISCALE}: .*\(2, 1, 32, 32\).*at least \(176, 176\)"):
        value(getattr(metrics, MULTISCALE)(), pictures(rng, 1, 32, 32))


def test_lpips_matches_torchmetrics_on_the_same_network(torchmetrics, torch, rng, device):
    from torchmetrics.functional.image.lpips import _LPIPS

    batches, weights = pictures(rng, 3, 6, 6), [rng.random((1, size, 1, 1), np.float32) for size in (3, 2)]
    heads = [lambda x, each=each: torch.conv2d(x, torch.tensor(each)) for each in weights]
    network = SimpleNamespace(forward=layers)
    oracle = SimpleNamespace(scaling_layer=lambda x: x, resize=None, net=network, L=2, lins=heads, spatial=False)
    expected = _LPIPS.forward(oracle, *map(torch.tensor, joined(batches)), normalize=True).mean().item()
    metric = metrics.LearnedPerceptualImagePatchSimilarity(layers, weights, normalize=True)
    close(value(metric, batches, device), expected, 1e-5)


def test_dists_matches_torchmetrics_on_the_same_network(torchmetrics, torch, rng):
    from torchmetrics.functional.image.dists import DISTSNetwork

    batches, (alpha, beta) = pictures(rng, 3, 6, 6), rng.random((2, 1, 8, 1, 1), np.float32)
    oracle = SimpleNamespace(
        forward_once=lambda x: [x, *layers(x)], alpha=torch.tensor(alpha), beta=torch.tensor(beta), chns=[3, 3, 2]
    )
    expected = DISTSNetwork.forward(oracle, *map(torch.tensor, joined(batches))).mean().item()
    close(value(metrics.DeepImageStructureAndTextureSimilarity(layers, alpha, beta), batches), expected, 1e-5)


def test_fid_matches_the_formula_in_scipy(rng):
    linalg = pytest.importorskip("scipy.linalg", reason="SciPy, the oracle of this test, is not installed")
    batches = pictures(rng, 1, 2, 3, sizes=SIZES)
    fake, real = (side.reshape(-1, 6).astype(np.float64) for side in joined(batches))
    a, b = np.cov(fake.T), np.cov(real.T)
    expected = np.square(fake.mean(0) - real.mean(0)).sum() + np.trace(a + b - 2 * linalg.sqrtm(a @ b)).real
    close(observed(metrics.FrechetInceptionDistance(bz.nn.Flatten()), Output, batches), expected)


def test_fid_of_a_set_with_itself_is_zero_even_with_few_images(rng):
    images = rng.random((3, 20))
    close(observed(metrics.FrechetInceptionDistance(bz.nn.Flatten()), Output, [(images, images)]), 0)


def test_networks_and_weights_that_do_not_fit_are_refused(rng):
    with pytest.raises(TypeError, match="FrechetInceptionDistance: no network is built in"):
        metrics.FrechetInceptionDistance(2048)
    with pytest.raises(bz.ShapeError, match=r"\[3, 2\] channels, but the weights have \[3\]"):
        value(metrics.LearnedPerceptualImagePatchSimilarity(layers, [[1, 1, 1]]), pictures(rng, 3, 4, 4))
    with pytest.raises(bz.ShapeError, match="each need 8 entries, not 5 and 5"):
        value(metrics.DeepImageStructureAndTextureSimilarity(layers, [1] * 5, [1] * 5), pictures(rng, 3, 4, 4))
