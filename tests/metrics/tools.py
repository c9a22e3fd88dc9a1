"""Feeding the same uneven batches to a metric and to its oracle."""

import numpy as np

import brazier as bz
from brazier.train import Step

SIZES = (17, 1, 30)


def on(device, *arrays):
    return [bz.tensor(x, device=device) for x in arrays]


def value(metric, batches, device="numpy"):
    for batch in batches:
        metric.update(*on(device, *batch))
    return plain(metric.compute())


def oracle_value(metric, batches):
    import torch

    for batch in batches:
        metric.update(*map(torch.tensor, batch))
    return metric.compute().numpy()


def observed(metric, kind, batches):
    for batch in batches:
        metric.observe(Step(kind(*on("numpy", 0.0, *batch)), len(batch[0])))
    return plain(metric.compute())


def plain(result):
    return result.numpy() if isinstance(result, bz.Tensor) else result


def joined(batches):
    return [np.concatenate(side) for side in zip(*batches, strict=True)]


def close(actual, expected, tolerance=1e-6):
    assert np.shape(actual) == np.shape(expected)
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)


def classified(rng, task, rest=(), ignored=None):
    """Logits and targets for 5 classes or labels. Class 4 is never the target or the best, and 3 never the target."""
    batches = []
    for size in SIZES:
        logits = 2 * rng.standard_normal((size, *rest) if task == "binary" else (size, 5, *rest), np.float32)
        if task == "multiclass":
            logits[:, 4] -= 20
            target = rng.integers(3, size=(size, *rest))
        else:
            target = (logits + 3 * rng.standard_normal(logits.shape) > 0).astype(np.int64)
        if ignored is not None:
            target[rng.random(target.shape) < 0.2] = ignored
        batches.append((logits, target))
    return batches
