"""Opens a device or skips, and a small training run to compare between devices."""

import numpy as np
import pytest

import brazier as bz
import brazier.nn.functional as F
from brazier import nn
from brazier._backends import registry


def opened(type):
    """The first device of a type. If there is none, the test is skipped with the reason and what to install."""
    try:
        return registry.resolve(registry.present_of(type)[0])
    except bz.DeviceError as error:
        pytest.skip(str(error))


def mlp():
    """The same weights each time."""
    bz.manual_seed(0)
    on = {"device": "numpy"}
    return nn.Sequential(nn.Linear(4, 16, **on), nn.GELU(), nn.Linear(16, 16, **on), nn.ReLU(), nn.Linear(16, 3, **on))


def trained(model, device, steps=20):
    """The loss at each step, and the weights after the last. The inputs start on `device`."""
    points = np.random.default_rng(0).standard_normal((32, 4), np.float32)
    x, labels = bz.tensor(points, device=device), bz.tensor(points[:, :3].argmax(1), device=device)
    optimizer, losses = bz.optim.AdamW(model.parameters(), lr=0.02), []
    for _ in range(steps):
        optimizer.zero_grad()
        scores = model(x)
        loss = F.cross_entropy(scores, labels.to(scores.device))
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        optimizer.step()
        losses.append(loss.item())
    return losses, [weight.detach().numpy() for weight in model.parameters()]


def assert_same_training(actual, expected):
    assert actual[0][-1] < actual[0][0] / 4
    np.testing.assert_allclose(actual[0], expected[0], rtol=1e-4)
    for weight, wanted in zip(actual[1], expected[1], strict=True):
        np.testing.assert_allclose(weight, wanted, atol=1e-4)
