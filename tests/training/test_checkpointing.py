"""Recomputing gives the same gradients from less memory."""

import contextlib
import tracemalloc

import numpy as np
import pytest

import brazier as bz
import brazier.nn.functional as F
from brazier import nn
from brazier._core.counters import COUNTERS
from brazier.autograd import set_checkpointing
from brazier.utils.checkpoint import CheckpointError, checkpoint, checkpoint_sequential
from tests.nn.twins import assert_close, normal


def plainly(function, *args, **kwargs):
    return function(*args, **kwargs)


def dropping(run, x, w):
    return run(lambda x: F.dropout(x @ w, 0.5).tanh(), x) * bz.rand_like(x)


def through_two_related_tensors(run, x, w):
    a = x.sin()
    b = a @ w
    return run(lambda: a * b) + a


def with_containers(run, x, w):
    result = run(lambda parts, *, by: {"y": (parts[0] * by, [parts[1].exp().T, 3]), "x": parts[0]}, [x, w], by=w)
    return result["y"][0] * result["y"][1][0] + result["x"]


def with_an_unused_and_a_repeated_result(run, x, w):
    _, a, b = run(lambda x: (x.exp(), y := x @ w, y), x)
    return a * b


def under_autocast(run, x, w):
    with bz.amp.autocast(x.device.type):
        return run(lambda x: x @ w, x).float()


def with_a_side_result(run, x, w):
    sides = []
    return run(lambda x: sides.append((x @ w).sin()) or sides[-1].cos(), x) + sides[0]


PROGRAMS = [
    dropping,
    through_two_related_tensors,
    with_containers,
    with_an_unused_and_a_repeated_result,
    under_autocast,
    with_a_side_result,
    lambda run, x, w: run(lambda x: run(bz.matmul, x.sin(), w).cos(), x[1:]),
    lambda run, x, w: run(lambda y: y.add_(1).relu_() @ w, x * 2),
    lambda run, x, w: run(lambda y: (y @ w).tanh(), x.detach()) + x,
]


def derivatives(program, run, device="numpy"):
    """The result, its gradients, a second derivative, what hooks saw, and the next random number."""
    bz.manual_seed(0)
    x, w = (bz.tensor(normal(4, 4, seed=seed), device=device, requires_grad=True) for seed in range(2))
    seen, y = [], program(run, x, w)
    with w.register_hook(seen.append):
        y.sum().backward(retain_graph=True)
    (first,) = bz.autograd.grad((y * y).sum(), x, create_graph=True)
    return [y, x.grad, w.grad, *bz.autograd.grad(first.sum(), w, materialize_grads=True), *seen, bz.rand(1)]


def assert_all_close(ours, theirs, tolerance=1e-4):
    for pair in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(*[x.tolist() for x in pair], rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_checkpoint_changes_no_result(program):
    tolerance = 0.02 if program is under_autocast else 1e-4  # Sums in bfloat16 are taken in another order.
    assert_all_close(derivatives(program, checkpoint), derivatives(program, plainly), tolerance)


def test_a_checkpoint_changes_no_result_when_compiled(jit_device):
    assert_all_close(derivatives(dropping, checkpoint, jit_device), derivatives(dropping, plainly))


@pytest.mark.parametrize(
    "program", [*PROGRAMS, lambda _, x, w: (F.gelu(F.layer_norm(x, (4,), w[0])).T * 2).sigmoid() @ w]
)
def test_automatic_checkpointing_changes_no_result(program):
    with set_checkpointing(True):
        found = derivatives(program, plainly)
    assert_all_close(found, derivatives(program, plainly))


def peak_of(step, device):
    """In bytes, above what was held before."""
    bz.synchronize()
    if device == "numpy":
        tracemalloc.start()
        step()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak
    start = COUNTERS.peak_bytes = bz.stats()["bytes_in_use"]
    step()
    bz.synchronize()
    return bz.stats()["peak_bytes"] - start


def test_segments_lower_the_peak(device):
    model = nn.Sequential(*[layer for _ in range(36) for layer in (nn.Linear(16, 16), nn.Tanh())]).to(device)
    x, peaks, grads = bz.tensor(normal(4096, 16), device=device), [], []
    for segments in (1, 6):
        model.zero_grad()
        peaks.append(peak_of(lambda: checkpoint_sequential(model, segments, x).sum().backward(), device))  # noqa: B023
        grads.append(model[-4].weight.grad / 4096)
    assert peaks[1] < peaks[0] / 2
    assert_close(*grads)


def test_automatic_checkpointing_lowers_what_the_tape_holds(device):
    model = nn.Sequential(
        *[m for _ in range(4) for m in (nn.LayerNorm(16), nn.Linear(16, 16), nn.GELU(), nn.Linear(16, 16))]
    )
    x, held, grads = bz.tensor(normal(4096, 16), device=device), [], []
    for recomputes in (False, True):
        model.to(device).zero_grad()
        bz.synchronize()
        tracemalloc.start()
        before = bz.stats()["bytes_in_use"]
        with set_checkpointing(recomputes):
            loss = model(x).mean()
        loss.item()
        held.append(tracemalloc.get_traced_memory()[0] if device == "numpy" else bz.stats()["bytes_in_use"] - before)
        tracemalloc.stop()
        loss.backward()
        grads.append(model[1].weight.grad)
    assert held[1] < 0.6 * held[0]
    assert_close(*grads)


def test_each_run_has_its_context_and_may_draw_afresh():
    events, draws, x = [], [], bz.ones(2, requires_grad=True)

    @contextlib.contextmanager
    def noting(name):
        events.append(name)
        yield

    def noisy(x):
        draws.append(bz.rand(2))
        return x * draws[-1]

    checkpoint(
        noisy, x, context_fn=lambda: (noting("first"), noting("again")), preserve_rng_state=False
    ).sum().backward()
    assert events == ["first", "again"]
    assert x.grad.tolist() == draws[1].tolist() != draws[0].tolist()


def test_mistakes_are_named():
    x, lengths = bz.ones(3, requires_grad=True), [3, 2]
    with pytest.raises(CheckpointError, match="differs when the function runs again"):
        checkpoint(lambda: x[: lengths.pop()] * 2).sum().backward()
    loss = checkpoint(bz.sum, x)
    loss.backward()
    with pytest.raises(RuntimeError, match="retain_graph"):
        loss.backward()
    with pytest.raises(ValueError, match="from 1 to 1"):
        checkpoint_sequential([abs], 2, x)
