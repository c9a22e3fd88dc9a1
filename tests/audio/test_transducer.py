"""The transducer loss, against a sum over every alignment."""

import itertools

import numpy as np
import pytest

import brazier as bz

LOGITS = np.random.default_rng(0).standard_normal((3, 4, 3, 5))
TARGETS, FRAMES, COUNTS = [[1, 1], [3, -1], [2, 2]], [4, 3, 2], [2, 1, 0]


def by_enumeration(logs, blank):
    """An alignment chooses which of its moves are labels. Its last move is a blank."""
    losses = []
    for sample, labels, frames, count in zip(logs, TARGETS, FRAMES, COUNTS, strict=True):
        paths = []
        for chosen in itertools.combinations(range(frames + count - 1), count):
            nodes = [sum(place < move for place in chosen) for move in range(frames + count)]
            paths.append(sum(sample[n - u, u, labels[u] if n in chosen else blank] for n, u in enumerate(nodes)))
        losses.append(-bz.stack(paths).logsumexp(0))
    return bz.stack(losses)


def transducer(logits, **options):
    integers = (bz.tensor(x, dtype=bz.int32, device=logits.device) for x in (TARGETS, FRAMES, COUNTS))
    return bz.audio.RNNTLoss(**options)(logits, *integers)


def with_gradient(loss, device="numpy"):
    logits = bz.tensor(LOGITS, device=device, requires_grad=True)
    losses = loss(logits)
    losses.sum().backward()
    return losses.detach().numpy(), logits.grad.numpy()


def assert_same(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-12)


def test_losses_and_gradients(device):
    found = with_gradient(lambda x: transducer(x, reduction="none"), device)
    assert_same(found, with_gradient(lambda x: by_enumeration(x.log_softmax(3), -1)))


def test_scores_can_be_logarithms_already():
    found = with_gradient(lambda x: transducer(x, blank=0, fused_log_softmax=False))
    assert_same(found, with_gradient(lambda x: by_enumeration(x, 0).mean()))


def test_clamping_bounds_each_samples_gradient_before_the_mean():
    total, slopes = with_gradient(lambda x: transducer(x, reduction="sum"))
    assert_same(with_gradient(lambda x: transducer(x, clamp=0.1)), (total / 3, slopes.clip(-0.1, 0.1) / 3))


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda x: transducer(x[:, :, :2]), bz.ShapeError, r"labels \+ 1"),
        (lambda x: transducer(x[:, :3]), IndexError, "lengths up to 3"),
        (lambda x: transducer(x, blank=5), ValueError, "not one of the 5 classes"),
    ],
)
def test_a_mistake_is_named_at_once(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake(bz.tensor(LOGITS, device="numpy"))
