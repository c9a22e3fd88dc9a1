"""The learner on several ranks, against one process that takes all their batches."""

import contextlib
import os
from pathlib import Path

import numpy as np
import pytest

import brazier as bz
from brazier import distributed as dist
from brazier import nn, train
from brazier.distributed.optim import ZeroRedundancyOptimizer
from brazier.nn import functional as F
from brazier.train import metrics
from tests.train.jobs import At, Points, learner, loader, weights

from .ranks import checks_of, needs_mpi, require_passed, run_checks

pytestmark = needs_mpi
QUIET = {"renderer": train.Renderer()}
ALONE = {"strategy": train.SingleDeviceStrategy(), **QUIET}


def folder(name):
    return Path(os.environ["JOB_FOLDER"], name)


def share(count, rank=0, size=1, **options):
    """All the ranks' batches together are the batch of 8 that one process gets."""
    sampler = bz.data.DistributedSampler(range(count), size, rank)
    return loader(count, sampler=sampler, batch_size=8 // size, **options)


def sharded_learner(device, group, **options):
    model = learner(device, plain=True).model
    optimizer = ZeroRedundancyOptimizer(model.parameters(), bz.optim.AdamW, group, lr=0.02)
    scheduler = bz.optim.lr_scheduler.ExponentialLR(optimizer, 0.97)
    return train.Learner(model, optimizer, F.cross_entropy, scheduler=scheduler, **options)


def stopping_at(step, split="train"):
    interrupter = train.Interrupter()
    return {"interrupter": interrupter, "loggers": [At(step, interrupter.stop, split)]}


def require_same_records(ours, theirs):
    assert [(x.split, x.epoch, x.step) for x in ours] == [(x.split, x.epoch, x.step) for x in theirs]
    assert [x.values for x in ours] == [pytest.approx(x.values, rel=1e-4) for x in theirs]


def check_weights_and_metrics_are_those_of_one_process(device, rank, size):
    """The validation set does not divide among the ranks, and AUROC keeps lists where the others keep sums."""
    measures = {"plain": True, "metrics": [metrics.Accuracy(), metrics.AUROC("multiclass", num_classes=3)]}
    options = {"epochs": 2, "accumulate": 2, "clip_norm": 0.3}
    alone, logger = learner(device, **measures), train.InMemoryMetricLogger()
    expected = alone.fit(share(44), share(17), **options, **ALONE)
    job = learner(device, seed=rank, folder=folder("equal"), **measures)
    summary = job.fit(share(44, rank, size), share(17, rank, size), loggers=[logger], **options, **QUIET)
    np.testing.assert_allclose(weights(job), weights(alone), atol=2e-5)
    require_same_records(summary.records, expected.records)
    assert train.LearnerSummary.from_folder(folder("equal")).records == summary.records
    assert bool(logger.records) == (rank == 0)
    assert job.evaluate(share(1, rank, size))["Loss"] == pytest.approx(
        alone.evaluate(share(1), distributed=False)["Loss"], rel=1e-4
    )


def check_ranks_with_unequal_data(device, rank, size):
    """The last rank has one batch more than the others, and each rank's batches have a size of their own."""

    def batch(*ranges):
        x, y = zip(*(Points()[n] for rows in ranges for n in rows), strict=True)
        return bz.tensor(np.stack(x)), bz.tensor(y)

    firsts, last = [range(8 * n, 9 * n + 2) for n in range(size)], range(40, 44)
    alone, job = learner(device, plain=True), learner(device, plain=True)
    expected = alone.fit([batch(*firsts), batch(last)], epochs=2, **ALONE)
    summary = job.fit([batch(firsts[rank]), *[batch(last)] * (rank == size - 1)], epochs=2, **QUIET)
    np.testing.assert_allclose(weights(job), weights(alone), atol=2e-5)
    require_same_records(summary.records, expected.records)


def check_live_values_cover_all_ranks(device, rank, size):
    job, logger = learner(device, plain=True), train.InMemoryMetricLogger()
    job = train.Learner(job.model, job.optimizer, step=lambda model, x: model(x).sum() * 0 + rank)
    job.fit([bz.ones(2, 6)] * 40, loggers=[logger], **QUIET)
    live = [record.values["Loss"] for record in logger.records if not record.is_final]
    assert rank or live[0] == (size - 1) / 2


def check_one_rank_stops_all_and_they_resume_to_the_bit(device, rank, size):
    def fit(seed, name, **options):
        job = learner(device, seed=seed + rank, folder=folder(name))
        return job, job.fit(share(48, rank, size, noise=0.1), share(12, rank, size), epochs=2, **options, **QUIET)

    whole, expected = fit(0, "whole")
    for step, split in ((8, "train"), (6, "valid")):
        _, summary = fit(0, split, **(stopping_at(step, split) if rank == size - 1 else {}))
        assert summary.stopped == "interrupted"
        resumed, summary = fit(100, split, resume=True)
        np.testing.assert_array_equal(weights(resumed), weights(whole))
        require_same_records(summary.records, expected.records)
    every = [None] * size
    dist.all_gather_object(every, weights(whole).tolist())
    assert every == every[:1] * size


def check_a_run_resumes_under_other_numbers_of_ranks(device, rank, size):
    """From half the ranks to all in mid-epoch, with sharded state, and then to a plain optimizer in one process."""
    alone, options = learner(device, plain=True), {"epochs": 3, "resume": True}
    expected = alone.fit(share(44), epochs=3, **ALONE)
    for count, step in ((max(size // 2, 1), 4), (size, 9)):
        group = dist.new_group(range(count))
        if rank < count:
            job, strategy = sharded_learner(device, group, folder=folder("moved")), train.DistributedStrategy(group)
            job.fit(share(44, rank, count), strategy=strategy, **options, **stopping_at(step), **QUIET)
            assert job.checkpointer.latest().name.endswith(f"-step-{step}.safetensors")
    if rank == 0:
        job = learner(device, plain=True, seed=1, folder=folder("moved"))
        require_same_records(job.fit(share(44), **options, **ALONE).records, expected.records)
        np.testing.assert_allclose(weights(job), weights(alone), atol=2e-5)


def check_a_larger_batch_resumes_without_losing_rows(device, rank, size):
    seen = []

    def fit(data, **options):
        job = learner(device, plain=True, folder=folder("larger"))
        job.model.register_forward_hook(lambda _, inputs, output: seen.extend(inputs[0].tolist()))
        job.fit(data, resume=True, **options)

    fit(share(44, rank, size), **stopping_at(3), **QUIET)
    if rank == 0 and size > 1:  # Under the same number of ranks, another batch size is refused.
        seen.clear()
        fit(loader(44, sampler=(sampler := share(44).sampler), batch_size=10), **ALONE)
        assert seen == Points().x[list(sampler)[20:]].tolist()  # Of the 24 rows that were done, 20 make whole batches.


def check_an_overflow_on_one_rank_skips_the_step_on_all(device, rank, size):
    job = learner(device, plain=True, precision=bz.float16)
    before, x = weights(job), bz.full((2, 6), float("inf") if rank == size - 1 else 1.0)
    job.fit([(x, bz.tensor([0, 1]))] * (rank > 0 or size == 1), **QUIET)
    np.testing.assert_array_equal(weights(job), before)
    assert job.scaler.get_scale() == 2.0**15


class Peak(metrics.Metric):
    def __init__(self):
        super().__init__()
        self.add_state("peak", -1.0)


def check_mistakes(device, rank, size):
    def refused(*args, **kwargs):
        return pytest.raises(*args, **kwargs) if size > 1 else contextlib.nullcontext()

    job = learner(device)
    wrapped = nn.parallel.DistributedDataParallel(job.model)
    with pytest.raises(TypeError, match="averages the gradients itself"):
        train.Learner(wrapped, job.optimizer, F.cross_entropy).fit(loader(), **QUIET)
    with refused(ValueError, match="rank 0 finds no checkpoint, but rank 1 finds no `folder`"):
        learner(device, folder=None if rank else folder("own")).fit(loader(8), **QUIET)
    if size > 1:
        with pytest.raises(NotImplementedError, match="define `merge`"):
            learner(device, metrics=[Peak()]).fit(loader(), **QUIET)


@pytest.fixture(scope="module", params=[(2, "numpy"), pytest.param((4, "cpu"), marks=pytest.mark.wide)], ids=str)
def job(request, tmp_path_factory):
    return run_checks(__name__, *request.param, JOB_FOLDER=str(tmp_path_factory.mktemp("job")))


@pytest.mark.parametrize("name", checks_of(globals()))
def test_on_ranks(job, name):
    require_passed(job, name)
