"""Memory over many steps and many ops, and graphs that are very deep."""

import gc

import numpy as np
import pytest

import brazier as bz
from brazier import nn
from brazier.nn import functional as F
from tests.jit.tools import counting, normal
from tests.soak.tools import held, sized


@pytest.fixture
def no_collector():
    """A cycle for each step would otherwise pass for flat memory, while it holds tensors for a long time."""
    gc.collect()
    gc.disable()
    yield
    gc.enable()


@sized("steps", 20_000, wide=400)
@pytest.mark.usefixtures("recorder", "no_collector")
def test_memory_is_flat_while_training(steps, jit_device, rng):
    layers = nn.Embedding(10, 16), nn.LayerNorm(16), nn.Linear(16, 32), nn.GELU(), nn.Dropout(0.1), nn.Linear(32, 10)
    model = nn.Sequential(*layers).to(jit_device)
    optimizer = bz.optim.AdamW(model.parameters(), 1e-2)
    scheduler = bz.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)

    def train(count):
        for _ in range(count):
            tokens = bz.tensor(rng.integers(10, size=8), device=jit_device)
            loss = F.cross_entropy(model(tokens), (tokens + 1) % 10)
            optimizer.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            scheduler.step()
        return loss.item()

    train(steps // 4)
    gc.collect()  # It also empties Python's lists of free objects, which fill over thousands of steps.
    first = held()
    with counting() as grown:
        loss = train(steps - steps // 4)
    assert gc.collect() == 0
    last = held()
    assert last.tensor_bytes <= first.tensor_bytes
    assert last.allocations - first.allocations < 100
    assert last.resident_bytes - first.resident_bytes < 4 << 20
    assert (grown["planned"], grown["compiled"]) == (0, 0)
    assert loss < 0.05


LOOPS = {
    "a chain": lambda x, n: x + 1,
    "writes": lambda x, n: x.add_(1),
    "writes to a view": lambda x, n: (x[:2].add_(1), x[2:].add_(1), x)[-1],
    "uploads": lambda x, n: x + bz.tensor(np.ones(x.shape, np.float32), device=x.device),
    "dropped results": lambda x, n: (x.exp().sum(), x + 1)[-1],
}


@sized("ops", 200_000)
@pytest.mark.parametrize("name", LOOPS)
@pytest.mark.usefixtures("no_collector")
def test_memory_is_bounded_when_nothing_is_read(name, ops, jit_device):
    """Memory rises and falls with the trace, so the peaks of the second and of the last quarter are compared."""
    x, peaks = bz.zeros(1024, device=jit_device), []
    for _ in range(4):
        samples = []
        for n in range(ops // 4):
            x = LOOPS[name](x, n)
            if n % 100 == 0:
                samples.append(tuple(held()))
        peaks.append(np.max(samples, axis=0))
    assert (peaks[3] - peaks[1] < [5000, 1 << 20, 16 << 20]).all()
    assert set(x.tolist()) == {ops}


CHAINS = {
    "numbers": lambda x, w: x * 1.0001,
    "saved values": lambda x, w: x + x.sin() * 1e-4,
    "a shared weight": lambda x, w: x @ w,
    "views": lambda x, w: x.T,
    "views of several kinds": lambda x, w: x.T[None][0],
    "writes": lambda x, w: x.mul_(1.0001),
}


@pytest.mark.parametrize(
    ("name", "depth"), [("views", 601), *[pytest.param(name, 20_000, marks=pytest.mark.soak) for name in CHAINS]]
)
def test_a_deep_backward_chain(name, depth, jit_device):
    def gradients(device):
        leaves = normal(device, 4, 4).requires_grad_(), bz.eye(4, device=device).roll(1, 0).requires_grad_()
        x = leaves[0].clone()
        for _ in range(depth):
            x = CHAINS[name](x, leaves[1])
        x.sum().backward()
        return [leaf.grad.numpy() for leaf in leaves if leaf.grad is not None]

    for actual, expected in zip(gradients(jit_device), gradients("numpy"), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=2e-3, atol=2e-3 * np.abs(expected).max())


VIEWS = [
    lambda x: x.transpose(0, -1),
    lambda x: x[None],
    lambda x: x.squeeze(),
    lambda x: x.expand(2, *x.shape)[1],
    lambda x: x.unflatten(0, (1, -1)).flatten(0, 1),
    lambda x: x[..., None].movedim(-1, 0)[0],
]


@sized("count", 20, quick=1)
def test_a_long_chain_of_views_stays_short_and_reaches_its_base(count, rng):
    """Each element is its own position, so a step that mattered and was dropped would show."""
    for _ in range(count):
        base = bz.arange(8 * 9, device="numpy").view(8, 9).clone()
        view, copy = base, base.clone()
        for n in range(1, 121):
            step = (lambda x: x.squeeze()[1:]) if n % 25 == 0 else VIEWS[rng.integers(len(VIEWS))]
            view, copy = step(view), step(copy).clone()
        assert view.tolist() == copy.tolist()
        assert len(view._view.chain) < 60
        view.fill_(-1)
        assert (base.flatten() < 0).nonzero().flatten().tolist() == sorted(copy.flatten().tolist())


@sized("depth", 200_000, wide=20_000)
def test_a_deep_tape_is_freed_without_a_backward_pass(depth, request):
    x = leaf = bz.ones(1, device="numpy", requires_grad=True)
    gc.disable()  # Or what earlier tests left could be collected in the middle.
    request.addfinalizer(gc.enable)
    for _ in range(5000):  # The interpreter keeps thousands of freed tuples. Those should not count.
        x = x * leaf
    x = leaf
    before = held().allocations
    for _ in range(depth):
        x = x * leaf
    assert held().allocations > before + depth
    del x
    assert held().allocations < before + depth // 10
