"""A backward pass that does without some saved results gives the same gradients, in less memory."""

import pytest

import brazier as bz
from brazier._fusion.recalling import Recall
from brazier.nn import functional as F
from tests.conformance.compare import assert_close
from tests.jit.tools import normal


def norms(new):
    x, leaves = new(3, 50, 64), [new(64), new(64, 64) / 8]
    for leaf in leaves:
        leaf.requires_grad_()
    for _ in range(4):
        x = x + F.linear(F.layer_norm(x, (64,), leaves[0]), leaves[1])
    return x, leaves


def convolutions(new):
    x, weight = new(2, 8, 20, 18), (new(8, 8, 3, 3) / 8).requires_grad_()
    for _ in range(4):
        x = F.conv2d(F.batch_norm(x, None, None, training=True).relu(), weight, padding=1)
    return x, [weight]


def gradients(model, device):
    out, leaves = model(lambda *shape: normal(device, *shape))
    loss = out.square().mean()
    del out
    return bz.autograd.grad(loss, leaves)


@pytest.mark.parametrize("model", [norms, convolutions])
def test_gradients_are_the_same_and_temporaries_fewer(model, jit_device, monkeypatch):
    backend, arenas = bz.empty(0, device=jit_device).device._backend, []
    start = backend.start
    monkeypatch.setattr(backend, "early_cuts", ())
    monkeypatch.setattr(
        backend, "start", lambda binding, *rest: arenas.append(binding.sizes.arena_bytes) or start(binding, *rest)
    )
    needs = []
    for least in (0, 1 << 40):
        monkeypatch.setattr(backend.target, "least_to_recall", least)
        backend.forget_plans()
        arenas.clear()
        for actual, expected in zip(gradients(model, jit_device), gradients(model, "numpy"), strict=True):
            assert_close(actual.numpy(), expected.numpy(), summed=True, slack=20)
        needs.append(max(arenas))
    assert needs[0] < needs[1]


def test_a_maximum_is_compared_with_the_very_elements_that_it_came_from(jit_device, monkeypatch):
    def model(new):
        x = new(2, 40, 512).requires_grad_()
        h = F.layer_norm(x, (512,))
        return h.amax(1), [x]

    monkeypatch.setattr(bz.empty(0, device=jit_device).device._backend.target, "least_to_recall", 0)
    monkeypatch.setattr(Recall, "_from_its_input", lambda self, node: node + 1e-3)  # As if it rounded otherwise.
    (actual,), (expected,) = gradients(model, jit_device), gradients(model, "numpy")
    assert_close(actual.numpy(), expected.numpy(), summed=True, slack=20)
