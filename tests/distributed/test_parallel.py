"""Ranks that each take some rows of a batch, against one process that takes them all."""

import contextlib
import copy
from unittest import mock

import numpy as np
import pytest

import brazier as bz
from brazier import distributed as dist
from brazier import nn
from brazier.distributed.optim import ZeroRedundancyOptimizer
from brazier.nn import functional as F
from brazier.nn.parallel import DistributedDataParallel
from brazier.utils.checkpoint import checkpoint

from .ranks import checks_of, needs_mpi, require_passed, run_checks

pytestmark = needs_mpi
#: In MiB. It gives `Network` several buckets.
SMALL = 1e-3


class Network(nn.Module):
    """With a residual connection and tied weights, whose gradients cross the cuts between buckets."""

    def __init__(self, device, seed=0):
        super().__init__()
        bz.manual_seed(seed)
        self.tokens, self.norm = nn.Embedding(8, 16), nn.LayerNorm(16)
        self.first, self.second, self.spare = nn.Linear(16, 16), nn.Linear(16, 16), nn.Linear(16, 16)
        self.to(device)

    def forward(self, ids, extra=None):
        x = self.tokens(ids)
        x = x + self.second(self.first(x).tanh())
        return F.linear(self.norm(x if extra is None else extra(self.spare, x)), self.tokens.weight)


def batch(device, step, rank=0, size=1):
    ids, targets = np.random.default_rng(step).integers(8, size=(2, 12))[:, rank::size]
    return bz.tensor(ids, device=device), bz.tensor(targets, device=device)


def descend(model, device, step, rank=0, size=1, **options):
    ids, targets = batch(device, step, rank, size)
    F.cross_entropy(model(ids, **options), targets).backward()


def train(model, optimizer, device, steps, rank=0, size=1):
    for step in steps:
        optimizer.zero_grad()
        descend(model, device, step, rank, size)
        optimizer.step()


def require_close(ours, theirs):
    for x, y in zip(ours, theirs, strict=True):
        assert (x is None) == (y is None)
        if x is not None:
            np.testing.assert_allclose(x.detach().numpy(), y.detach().numpy(), rtol=1e-4, atol=2e-6)


def grads(model):
    return [x.grad for x in model.parameters()]


def sgd(model):
    return bz.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)


def check_weights_are_those_of_one_process(device, rank, size):
    alone = Network(device)
    train(alone, sgd(alone), device, range(4))
    for megabytes in (None, SMALL):
        model = DistributedDataParallel(Network(device, seed=rank), bucket_cap_mb=megabytes)
        train(model, sgd(model), device, range(4), rank, size)
        require_close(model.parameters(), alone.parameters())
        every = [None] * size
        dist.all_gather_object(every, [x.tolist() for x in model.parameters()])
        assert every == every[:1] * size


def check_buckets_leave_early_and_stay_fused(device, rank, size):
    def steady_step(model):
        train(model, optimizer := sgd(model), device, range(3), rank, size)
        before = bz.stats()
        train(model, optimizer, device, [3], rank, size)
        return {name: bz.stats()[name] - before[name] for name in ("launched", "compiled")}

    model, start, seen = DistributedDataParallel(Network(device), bucket_cap_mb=SMALL), dist.ProcessGroup._start, []

    def spy(*args, **kwargs):
        seen.append(model.module.first.weight.grad is None)
        return start(*args, **kwargs)

    parallel, alone = steady_step(model), steady_step(Network(device))
    model.zero_grad()
    with mock.patch.object(dist.ProcessGroup, "_start", spy):
        descend(model, device, 0, rank, size)
    assert len(seen) > 2 and seen[0], "The first bucket must leave before the first layer has its gradient."
    assert parallel["compiled"] == 0
    # A cut costs a few launches, and a gradient at most one on its way into a bucket and one on its way out.
    assert parallel["launched"] <= alone["launched"] + 3 * len(seen) + 2 * len(grads(model))


def check_no_sync(device, rank, size):
    model, alone, own = DistributedDataParallel(Network(device), bucket_cap_mb=SMALL), Network(device), Network(device)
    with model.no_sync():
        descend(model, device, 0, rank, size)
    descend(own, device, 0, rank, size)
    require_close(grads(model), grads(own))
    for step in (1, 2):
        descend(model, device, step, rank, size)
    for step in range(3):
        descend(alone, device, step)
    require_close(grads(model), grads(alone))


def check_a_layer_that_only_one_rank_uses(device, rank, size):
    model, alone = DistributedDataParallel(Network(device), bucket_cap_mb=SMALL), Network(device)
    extras = [None] * (size - 1) + [lambda layer, x: layer(x)]
    descend(model, device, 0, rank, size, extra=extras[rank])
    for each, extra in enumerate(extras):
        descend(alone, device, 0, each, size, extra=extra)
    require_close(grads(model), [grad / size for grad in grads(alone)])


def check_passes_that_call_users_code(device, rank, size):
    def hooked(layer, x):
        (y := layer(x)).register_hook(lambda grad: 2 * grad)
        return y

    for extra in (hooked, checkpoint, lambda layer, x: checkpoint(layer, x, use_reentrant=True)):
        model, alone = DistributedDataParallel(Network(device), bucket_cap_mb=SMALL), Network(device)
        descend(model, device, 0, rank, size, extra=extra)
        descend(alone, device, 0, extra=extra)
        require_close(grads(model), grads(alone))


def check_buffers_follow_the_first_rank(device, rank, size):
    model = DistributedDataParallel(nn.BatchNorm1d(2, momentum=1.0).to(device))
    model(bz.full((4, 2), rank + 1.0, device=device)).sum().backward()
    with bz.no_grad():
        model.eval()(bz.ones(4, 2, device=device))
    assert model.state_dict()["module.running_mean"].tolist() == [1, 1]


def check_unequal_models_are_refused(device, rank, size):
    with pytest.raises(RuntimeError, match=r"rank 1 has weight \(2, 1\)") if size > 1 else contextlib.nullcontext():
        DistributedDataParallel(nn.Linear(1, rank + 1).to(device))


def check_sharded_state(device, rank, size):
    model, alone = DistributedDataParallel(Network(device)), Network(device)
    sharded, whole = ZeroRedundancyOptimizer(model.parameters(), bz.optim.SGD, lr=0.1, momentum=0.9), sgd(alone)
    for steps in (range(2), range(2, 4)):
        train(model, sharded, device, steps, rank, size)
        train(alone, whole, device, steps)
        sharded.param_groups[0]["lr"] = whole.param_groups[0]["lr"] = 0.05
    require_close(model.parameters(), alone.parameters())
    counts = [None] * size
    dist.all_gather_object(counts, len(sharded.optim.state))
    assert sum(counts) == len(whole.state)
    with pytest.raises(RuntimeError, match="consolidate_state_dict"):
        sharded.state_dict()
    sharded.consolidate_state_dict(size - 1)
    if rank == size - 1:
        ours, theirs = ({n: x["momentum_buffer"] for n, x in o.state_dict()["state"].items()} for o in (sharded, whole))
        require_close([ours.pop(n) for n in theirs], theirs.values())
        assert not ours
    loaded = ZeroRedundancyOptimizer(model.parameters(), bz.optim.SGD, lr=1.0)
    loaded.load_state_dict(copy.deepcopy(whole.state_dict()))
    train(model, loaded, device, [4], rank, size)
    train(alone, whole, device, [4])
    require_close(model.parameters(), alone.parameters())


@pytest.fixture(scope="module", params=[(4, "numpy"), pytest.param((2, "cpu"), marks=pytest.mark.wide)], ids=str)
def job(request):
    return run_checks(__name__, *request.param)


@pytest.mark.parametrize("name", checks_of(globals()))
def test_on_ranks(job, name):
    require_passed(job, name)


def test_two_ranks_on_cpu_give_the_weights_of_one():
    name = check_weights_are_those_of_one_process.__name__
    require_passed(run_checks(__name__, 2, "cpu", name), name)
