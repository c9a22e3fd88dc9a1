"""What becomes one kernel, and what is updated where it lies."""

import gc
import math

import pytest

import brazier as bz
from brazier import nn
from brazier._core.counters import COUNTERS
from brazier.nn import functional as F
from tests.conformance.compare import assert_close
from tests.jit.tools import counting, normal


def softmax(x):
    weights = (x - x.amax(-1, keepdim=True)).exp()
    return weights / weights.sum(-1, keepdim=True)


def layer_norm(x, gain, bias):
    centred = x - x.mean(-1, keepdim=True)
    return centred / ((centred * centred).mean(-1, keepdim=True) + 1e-5).sqrt() * gain + bias


def gelu(x):
    return 0.5 * x * (1 + bz.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


def residual_layer(x, weight, bias):
    return x + F.gelu(F.linear(x, weight, bias))


def through_views(x, y):
    return (x.T[1:, ::2] * y[:, None]).relu().reshape(-1) + 1


ONE_KERNEL = {
    softmax: [(4, 24, 100)],
    layer_norm: [(4, 24, 100), (100,), (100,)],
    gelu: [(24, 100)],
    residual_layer: [(4, 24, 64), (64, 64), (64,)],
    through_views: [(24, 100), (99,)],
}


@pytest.mark.parametrize("function", ONE_KERNEL, ids=lambda function: function.__name__)
def test_is_one_launch(function, jit_device):
    def operands(device):
        return [normal(device, *shape, seed=seed) for seed, shape in enumerate(ONE_KERNEL[function])]

    given = operands(jit_device)
    with counting() as grown:
        result = function(*given)
    assert grown["launched"] == 1
    assert_close(result.numpy(), function(*operands("numpy")).numpy(), summed=True)


def test_what_nobody_holds_is_not_computed(jit_device):
    x = normal(jit_device, 8, 8)
    with counting() as grown:
        (x @ x).exp()
    assert grown["launched"] == 0


def with_gradients(device, shapes):
    parameters = [nn.Parameter(normal(device, *shape)) for shape in shapes]
    for parameter in parameters:
        parameter.grad = normal(device, *parameter.shape, seed=1)
    return parameters


@pytest.mark.parametrize("optimizer", [bz.optim.Adam, bz.optim.AdamW])
def test_adam_is_one_launch_for_each_parameter_or_for_all(optimizer, jit_device):
    step = optimizer(with_gradients(jit_device, [(30, 20), (20,), (5, 4, 3)])).step
    for _ in range(3):
        with counting() as grown:
            step()
        assert grown["launched"] == (1 if bz.device(jit_device).type in ("cuda", "rocm") else 3)


def extra_bytes(action, monkeypatch):
    """The most memory that an action takes while it runs, and what it keeps."""
    gc.collect()
    with counting() as grown:
        monkeypatch.setattr(COUNTERS, "peak_bytes", COUNTERS.bytes_in_use)
        before = COUNTERS.bytes_in_use
        action()
    return bz.stats()["peak_bytes"] - before, grown["bytes_in_use"]


@pytest.mark.parametrize(
    "optimizer", [bz.optim.AdamW, lambda parameters: bz.optim.SGD(parameters, 0.1, momentum=0.9)], ids=["AdamW", "SGD"]
)
def test_an_optimizer_step_takes_no_memory(optimizer, jit_device, monkeypatch):
    step = optimizer(with_gradients(jit_device, [(300, 200), (200,)])).step
    step()
    assert extra_bytes(step, monkeypatch) == (0, 0)


@pytest.mark.wide
def test_the_gradient_of_large_logits_takes_their_place(jit_device, monkeypatch):
    x, weight = normal(jit_device, 512, 8), normal(jit_device, 4096, 8).requires_grad_()
    target, kept = bz.arange(512, device=jit_device), []

    def gradient(x, weight, target):
        loss = bz.nn.functional.cross_entropy(x @ weight.T, target)
        return loss.detach(), *bz.autograd.grad(loss, weight)

    bz.synchronize()
    assert extra_bytes(lambda: kept.extend(gradient(x, weight, target)), monkeypatch)[0] < 1.2 * 4 * 512 * 4096
    expected = gradient(x.to("numpy"), weight.detach().to("numpy").requires_grad_(), target.to("numpy"))
    for actual, wanted in zip(kept, expected, strict=True):
        bz.testing.assert_close(actual.to("numpy"), wanted)


@pytest.mark.parametrize("by_tensor", [False, True], ids=["slice", "index tensor"])
def test_a_write_into_a_cache_does_not_copy_it(by_tensor, jit_device, monkeypatch):
    cache, new = normal(jit_device, 2, 4, 256, 16), normal(jit_device, 2, 4, 1, 16)
    place = bz.tensor([9], device=jit_device) if by_tensor else slice(9, 10)

    def write():
        cache[:, :, place] = new * 2

    with counting() as grown:
        assert extra_bytes(write, monkeypatch) == (0, 0)
    assert grown["launched"] == 1
    expected = normal("numpy", *cache.shape)
    expected[:, :, 9:10] = normal("numpy", *new.shape) * 2
    assert_close(cache.numpy(), expected.numpy())


def test_memory_that_is_still_held_is_not_written_over(jit_device):
    cache = normal(jit_device, 16, 16)
    before, doubled = cache.clone(), cache * 2
    cache[3] = 0
    expected = normal("numpy", 16, 16).numpy()
    assert not cache[3].any()
    assert_close(before.numpy(), expected)
    assert_close(doubled.numpy(), expected * 2)
