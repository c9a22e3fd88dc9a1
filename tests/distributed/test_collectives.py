"""Each collective against what NumPy makes of all the ranks' inputs."""

from datetime import timedelta

import numpy as np
import pytest

import brazier as bz
from brazier import distributed as dist
from brazier.distributed import ReduceOp

from .ranks import checks_of, needs_mpi, require_passed, run_checks

pytestmark = needs_mpi


def inputs(size, dtype=np.float32, shape=(2, 3)):
    return np.random.default_rng(0).integers(1, 4, (size, *shape)).astype(dtype)


def same(actual, expected):
    np.testing.assert_array_equal(actual.numpy(), expected, strict=True)


def check_reductions(device, rank, size):
    every = inputs(size)
    ways = {ReduceOp.SUM: np.sum, ReduceOp.PRODUCT: np.prod, ReduceOp.MIN: np.min, ReduceOp.MAX: np.max}
    for op, reference in (ways | {ReduceOp.AVG: np.mean}).items():
        x = bz.tensor(every[rank], device=device)
        assert dist.all_reduce(x, op) is None
        np.testing.assert_allclose(x.numpy(), reference(every, axis=0), rtol=1e-6)
    x = bz.tensor(every[rank], device=device)
    dist.reduce(x, size - 1)
    same(x, every.sum(0) if rank == size - 1 else every[rank])


def check_dtypes(device, rank, size):
    for dtype in (np.bool_, np.int8, np.int16, np.int64, np.float16, np.float64, np.complex64):
        every = inputs(size, dtype)
        x, y = (bz.tensor(every[rank], device=device) for _ in range(2))
        dist.all_reduce(x)
        dist.broadcast(y, size - 1)
        same(x, every.sum(0).astype(dtype))
        same(y, every[-1])
    x = bz.tensor(inputs(size)[rank], device=device).bfloat16()
    dist.all_reduce(x)
    assert x.dtype is bz.bfloat16
    same(x.float(), inputs(size).sum(0))


def check_gathers_and_scatters(device, rank, size):
    every = inputs(size)
    own, parts = bz.tensor(every[rank], device=device), [bz.empty(2, 3, device=device) for _ in range(size)]
    joined = bz.empty(2 * size, 3, device=device)
    dist.all_gather(parts, own)
    dist.all_gather_into_tensor(joined, own)
    same(bz.stack(parts), every)
    same(joined, every.reshape(-1, 3))
    dist.reduce_scatter(own, [part * (rank + 1) for part in parts])
    same(own, every[rank] * sum(range(size + 1)))
    dist.reduce_scatter_tensor(own, joined + rank, ReduceOp.MAX)
    same(own, every[rank] + size - 1)


def check_views_scalars_and_empty_tensors(device, rank, size):
    every = inputs(size)
    base = bz.tensor(every[rank], device=device)
    before = base.clone()
    dist.all_reduce(base.T[1:])
    same(base, np.concatenate([every[rank, :, :1], every.sum(0)[:, 1:]], axis=1))
    same(before, every[rank])
    scalar, empty = bz.tensor(rank + 1, device=device), bz.empty(0, 3, device=device)
    dist.all_reduce(scalar)
    dist.all_reduce(empty)
    assert (scalar.item(), empty.shape) == (sum(range(size + 1)), (0, 3))


def check_ranks_with_different_layouts(device, rank, size):
    filters = inputs(size, shape=(16, 8, 3, 3))
    x = bz.tensor(filters[rank], device=device)
    if rank == 0:  # A convolution lays its filters out anew.
        bz.nn.functional.conv2d(bz.ones(1, 8, 4, 4, device=device), x).numpy()
    dist.all_reduce(x)
    same(x, filters.sum(0))


def check_handles(device, rank, size):
    every = inputs(size)
    x, y = (bz.tensor(every[rank], device=device) for _ in range(2))
    first, second = dist.all_reduce(x, async_op=True), dist.broadcast(y, 0, async_op=True)
    third = dist.all_reduce(x, async_op=True)
    assert second.wait() and third.wait() and first.is_completed()
    same(x, every.sum(0) * size)
    same(y, every[0])


def check_objects(device, rank, size):
    gathered, shared, own = [None] * size, [{"from": rank}, bz.tensor([rank])], [None]
    dist.all_gather_object(gathered, "x" * rank)
    dist.broadcast_object_list(shared, size - 1)
    dist.scatter_object_list(own, gathered[::-1] if rank == 0 else None)
    assert gathered == ["x" * n for n in range(size)]
    assert (shared[0], shared[1].item(), own) == ({"from": size - 1}, size - 1, ["x" * (size - 1 - rank)])
    dist.gather_object(rank, gathered if rank == 0 else None)
    assert rank or gathered == list(range(size))


def check_subgroups(device, rank, size):
    members = sorted({size // 2, size - 1})
    group, x = dist.new_group(members), bz.tensor([rank], device=device)
    if rank in members:
        assert (dist.get_rank(group), dist.get_process_group_ranks(group)) == (members.index(rank), members)
        dist.broadcast(x, size - 1, group)
    else:
        assert dist.get_world_size(group) == -1
        with pytest.warns(UserWarning, match="not in this group"):
            dist.broadcast(x, size - 1, group)
    assert x.item() == (size - 1 if rank in members else rank)
    dist.destroy_process_group(group)


def check_mistakes(device, rank, size):
    x = bz.ones(2, device=device)
    with pytest.raises(bz.ShapeError, match="one for each rank"):
        dist.all_gather([x] * (size + 1), x)
    with pytest.raises(bz.DTypeError, match="AVG is not defined"):
        dist.all_reduce(x.long(), ReduceOp.AVG)
    with pytest.raises(ValueError, match="the root must be"):
        dist.broadcast(x, size)
    with pytest.raises(ValueError, match="called already"):
        dist.init_process_group()
    if size > 1:
        with pytest.raises(dist.DistError, match=r"rank 0 is at all_reduce of \(1,\).*rank 1 is at all_reduce of \(2,"):
            dist.all_reduce(bz.ones(rank + 1, device=device))
    dist.all_reduce(x)
    assert x.tolist() == [size, size]


def check_a_late_rank(device, rank, size):
    if size > 1:
        group = dist.new_group([0, 1])
        if rank == 0:
            with pytest.raises(dist.DistError, match="has not ended"):
                (work := dist.barrier(group, async_op=True)).wait(timedelta(milliseconds=10))
        dist.barrier()
        if rank < 2:
            assert (dist.barrier(group, async_op=True) if rank else work).wait()


def check_the_sampler_follows_the_group(device, rank, size):
    assert list(bz.data.DistributedSampler(range(2 * size), shuffle=False)) == [rank, rank + size]


@pytest.fixture(scope="module", params=[(2, "cpu"), pytest.param((3, "numpy"), marks=pytest.mark.wide)], ids=str)
def job(request):
    return run_checks(__name__, *request.param)


@pytest.mark.parametrize("name", checks_of(globals()))
def test_on_ranks(job, name):
    require_passed(job, name)


def test_the_job_ends_well(job):
    assert job[0] == 0, job[1]


def test_a_collective_needs_a_group():
    with pytest.raises(ValueError, match=r"all_reduce: .*init_process_group"):
        dist.all_reduce(bz.ones(1))
