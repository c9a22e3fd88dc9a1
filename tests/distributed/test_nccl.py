"""The other modules' checks on NCCL, with a rank for each GPU, up to two. These need a GPU."""

import sys
from importlib.util import find_spec

import pytest

import brazier as bz
from brazier import distributed as dist

from . import ranks, test_collectives, test_learner, test_parallel
from .ranks import checks_of, finish, needs_mpi, require_passed, run_checks, start

pytestmark = [
    needs_mpi,
    pytest.mark.skipif(not bz.cuda.is_available(), reason="needs an NVIDIA GPU and the `cuda` extra"),
    pytest.mark.skipif(not (find_spec("nvidia") and find_spec("nvidia.nccl")), reason="needs the `nccl` extra"),
]


def check_it_is_nccl_that_runs(device, rank, size):
    with pytest.raises(ValueError, match=r"by NCCL.*no bitwise reductions"):
        dist.all_reduce(bz.ones(2, dtype=bz.int32, device=device), dist.ReduceOp.BAND)
    with pytest.raises(bz.DeviceError, match="takes tensors on a GPU"):
        dist.all_reduce(bz.ones(2, device="cpu"), group=dist.new_group(backend="nccl"))


def check_transfers_keep_their_order_with_kernels(device, rank, size):
    """The host runs far ahead, and the pool hands each block out again at once."""
    x, total = bz.zeros(1 << 24, device=device), bz.zeros((), dtype=bz.float64, device=device)
    for _ in range(50):
        x = x + 1
        work = dist.all_reduce(sent := x * 2, dist.ReduceOp.MAX, async_op=True)
        total += x.double().mean()
        work.wait()
        total += sent.double().mean()
    assert total.item() == 3 * sum(range(51))


def check_a_bad_index_is_not_sent_on(device, rank, size):
    with pytest.raises(IndexError):
        dist.all_reduce(x := bz.ones(4, device=device)[bz.tensor([9], device=device)])
        x.item()


@pytest.mark.parametrize(
    "module", [sys.modules[__name__], test_collectives, test_parallel, test_learner], ids=lambda x: x.__name__
)
def test_on_nccl(module, tmp_path):
    if bz.cuda.device_count() > 1:
        job = run_checks(module.__name__, 2, "cuda", JOB_FOLDER=str(tmp_path))
    else:  # A process that is started alone is one rank, and needs no launcher.
        job = finish(start(sys.executable, "-m", ranks.__name__, module.__name__, "cuda", JOB_FOLDER=str(tmp_path)))
    assert job[0] == 0, job[1]
    for name in checks_of(vars(module)):
        require_passed(job, name)
