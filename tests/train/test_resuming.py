"""A run that is stopped or killed goes on to the very weights of an unbroken one."""

import os
import signal
import subprocess
import sys

import numpy as np
import pytest

import brazier as bz
from brazier import train
from tests.train import jobs
from tests.train.jobs import At, learner, loader, weights

QUIET = {"renderer": train.Renderer()}
needs_signals = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")


def run_job(*arguments):
    command = [sys.executable, "-m", "tests.train.jobs", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def final_state(folder):
    model = bz.load(folder / "checkpoints" / "epoch-3.safetensors")["model"]
    return np.concatenate([x.numpy().ravel() for x in model.values()]), train.LearnerSummary.from_folder(folder).records


@needs_signals
def test_after_sigkill_in_mid_epoch(tmp_path, jit_device):
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    jobs.main(jit_device, whole)
    assert run_job(jit_device, broken, 10).returncode == -signal.SIGKILL
    assert train.Checkpointer(broken / "checkpoints").latest().name == "epoch-2-step-8.safetensors"
    assert run_job(jit_device, broken).returncode == 0
    np.testing.assert_equal(final_state(broken), final_state(whole))


@needs_signals
@pytest.mark.parametrize(("name", "code", "text"), [("SIGINT", 0, "Stopped: Ctrl-C."), ("SIGTERM", 143, "")])
def test_a_signal_stops_with_a_checkpoint(tmp_path, name, code, text):
    process = run_job("numpy", tmp_path, 9, name)
    assert (process.returncode, process.stderr) == (code, "")
    assert text in process.stdout
    assert train.Checkpointer(tmp_path / "checkpoints").latest().name == "epoch-2-step-9.safetensors"


class Stream(bz.data.IterableDataset):
    """What it draws shapes all its later items."""

    def __iter__(self):
        x = bz.zeros(6, device="numpy")
        for n in range(44):
            x = x / 2 + bz.randn(6, device="numpy")
            yield x, n % 3


DATA = {
    "shuffled": lambda: loader(noise=0.1, shuffle=True),
    "own generator": lambda: loader(shuffle=True, generator=bz.Generator().manual_seed(5)),
    "workers": lambda: loader(noise=0.1, shuffle=True, num_workers=2),
    "persistent workers": lambda: loader(noise=0.1, shuffle=True, num_workers=2, persistent_workers=True),
    "set_epoch": lambda: loader(sampler=bz.data.DistributedSampler(range(44), 1, 0)),
    "stream": lambda: bz.data.DataLoader(Stream(), 8),
}


@pytest.mark.parametrize(
    ("data", "step", "split"),
    [*[(name, 4, "train") for name in DATA], ("shuffled", 6, "train"), ("shuffled", 3, "valid")],
)
def test_after_an_interruption(tmp_path, data, step, split):
    options = {"epochs": 3, "accumulate": 2, **QUIET}
    whole = learner()
    expected = whole.fit(DATA[data](), loader(20), **options)
    interrupter = train.Interrupter()
    stop = {"interrupter": interrupter, "loggers": [At(step, interrupter.stop, split)]}
    assert learner(folder=tmp_path).fit(DATA[data](), loader(20), **options, **stop).stopped == "interrupted"
    resumed = learner(folder=tmp_path, seed=1)
    summary = resumed.fit(DATA[data](), loader(20), resume=True, **options)
    np.testing.assert_array_equal(weights(resumed), weights(whole))
    assert summary.records == expected.records == train.LearnerSummary.from_folder(tmp_path).records


def test_a_finished_run_is_not_overwritten(tmp_path):
    learner(folder=tmp_path).fit(loader(), epochs=4, **QUIET)
    with pytest.raises(FileExistsError, match="resume=True"):
        learner(folder=tmp_path).fit(loader())
    assert sorted(path.name for path in (tmp_path / "checkpoints").iterdir())[-2:] == [
        "epoch-3.safetensors",
        "epoch-4.safetensors",
    ]


def test_a_checkpoint_of_a_later_version_is_refused(tmp_path):
    bz.save({"version": 2}, tmp_path / "epoch-1.safetensors")
    with pytest.raises(bz.CheckpointError, match="version 1"):
        train.Checkpointer(tmp_path).load()


def test_a_failed_write_is_raised(tmp_path):
    checkpointer = train.Checkpointer(tmp_path)
    checkpointer.save({"function": print}, 1)
    with pytest.raises(TypeError):
        checkpointer.wait()
    assert checkpointer.latest() is None


def test_another_setup_is_refused(tmp_path):
    interrupter = train.Interrupter()
    learner(folder=tmp_path).fit(loader(), interrupter=interrupter, loggers=[At(2, interrupter.stop)], **QUIET)
    with pytest.raises(ValueError, match="epoch of 6 batches, but the data has 4"):
        learner(folder=tmp_path).fit(loader(batch_size=11), resume=True, **QUIET)
    with pytest.raises(ValueError, match=r"came from SequentialSampler.* now comes from RandomSampler"):
        learner(folder=tmp_path).fit(loader(shuffle=True), resume=True, **QUIET)
    with pytest.raises(ValueError, match="saved scheduler is ExponentialLR, but this one is None"):
        learner(folder=tmp_path, scheduler=None).fit(loader(), resume=True, **QUIET)


def test_another_seed_of_a_sampler_is_refused(tmp_path):
    def shuffled(seed):
        return loader(sampler=bz.data.DistributedSampler(range(44), 1, 0, seed=seed))

    interrupter = train.Interrupter()
    learner(folder=tmp_path).fit(shuffled(1), interrupter=interrupter, loggers=[At(2, interrupter.stop)], **QUIET)
    with pytest.raises(ValueError, match=r"with seed 1.* with seed 2"):
        learner(folder=tmp_path).fit(shuffled(2), resume=True, **QUIET)


def test_each_metrics_best_epoch_stays_and_a_restore_is_not_undone(tmp_path):
    rate = train.metrics.LearningRate()
    rate.higher_is_better = True
    job = learner(folder=tmp_path, metrics=[rate])
    job.restore(job.fit(loader(), epochs=5, **QUIET).best("LearningRate").epoch)
    assert job.checkpointer.epochs()[0] == 1
    with pytest.raises(ValueError, match=r"undo `restore\(1\)`"):
        job.fit(loader(), epochs=6, resume=True)
