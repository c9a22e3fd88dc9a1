"""How a job starts, and how it ends when a rank fails or a signal comes."""

import os
import shutil
import signal
import sys

import numpy as np
import pytest
from click.testing import CliRunner

from brazier import train
from brazier._cli import main
from brazier._cli.run import _launcher
from tests.train.jobs import learner, weights

from . import test_parallel
from .ranks import BRAZIER, ROOT, finish, launch, needs_mpi, require_mpich, require_passed, start
from .test_learner import ALONE, share

pytestmark = needs_mpi

FAILING = """
import os, signal, sys, time
if os.environ.get("PMI_RANK", os.environ.get("OMPI_COMM_WORLD_RANK")) == "1":
    {before}
from brazier import distributed as dist
dist.init_process_group()
try:
    if dist.get_rank() == 1:
        {after}
    {others}
    dist.barrier()
finally:
    dist.destroy_process_group()
"""
TRAINING = """
import sys, time
from brazier import distributed as dist
from tests.distributed.test_learner import share
from tests.train.jobs import At, learner
dist.init_process_group()
rank, size = dist.get_rank(), dist.get_world_size()
job = learner("numpy", plain=True, folder=sys.argv[1])
job.model.register_forward_hook(lambda *_: time.sleep(float(sys.argv[3])))
hello = At(2, lambda: print(f"rank {rank} trains"))
summary = job.fit(share(44, rank, size), share(12, rank, size), epochs=int(sys.argv[2]), resume=True, loggers=[hello])
print(f"rank {rank} ended: {summary.stopped}")
"""


def failing(folder, before="pass", after="pass", others="pass"):
    (script := folder / "job.py").write_text(FAILING.format(before=before, after=after, others=others))
    return script


@pytest.fixture
def training(tmp_path):
    (script := tmp_path / "it's a job.py").write_text(TRAINING)
    return script, tmp_path / "run"


def test_a_ranks_error_ends_the_job_while_the_others_are_busy(tmp_path):
    status, output = launch(2, failing(tmp_path, after="raise ValueError('bad batch')", others="time.sleep(3600)"))
    assert status == 1
    assert "Rank 1 failed:\nTraceback" in output and "ValueError: bad batch" in output
    assert "Rank 0" not in output


@pytest.mark.wide
@pytest.mark.parametrize(
    ("lines", "status", "text"),
    [
        ({"before": "raise ValueError('bad setup')"}, 1, "ValueError: bad setup"),
        ({"after": "sys.exit(3)"}, 3, "Rank 1 left the job early"),
        ({"after": "sys.exit()"}, 1, "rank 0 is at barrier"),
        ({"after": "os.kill(os.getpid(), signal.SIGKILL)"}, 137, "Killed"),
    ],
    ids=["before joining", "with a status", "without a word", "killed"],
)
def test_other_ways_to_fail(tmp_path, lines, status, text):
    actual, output = launch(2, failing(tmp_path, **lines))
    assert actual == status, output
    assert text in output


def test_arguments_reach_the_script_as_they_are(tmp_path):
    (script := tmp_path / "job.py").write_text("import sys; print(sys.argv[1:])")
    arguments = ["-n", "5", ":", "$HOME", "it's", "{}", ""]
    assert launch(1, script, *arguments) == (0, f"{arguments}\n")


def test_a_missing_script_is_named():
    result = CliRunner().invoke(main, ["run", "-n", "2", "absent.py"])
    assert result.exit_code == 2
    assert 'there is no file "absent.py"' in result.output


@pytest.mark.wide
def test_a_launcher_that_mpi_does_not_understand_is_refused(tmp_path):
    status, output = finish(start(sys.executable, failing(tmp_path), SLURM_STEP_NUM_TASKS="2"))
    assert status == 1
    assert "SLURM_STEP_NUM_TASKS is 2, but" in output


@pytest.mark.wide
@pytest.mark.parametrize("name", ["mpiexec", "srun"])
def test_under_other_launchers(name, tmp_path):
    if name == "srun" and not (shutil.which("srun") and "SLURM_JOB_ID" in os.environ):
        pytest.skip("needs a Slurm allocation of two tasks")
    launcher = ["srun", "--mpi=pmi2"] if name == "srun" else [_launcher()]
    check = test_parallel.check_weights_are_those_of_one_process.__name__
    program = ["-m", "tests.distributed.ranks", test_parallel.__name__, "numpy", check]
    require_passed(finish(start(*launcher, "-n", 2, sys.executable, *program)), check)
    script = failing(tmp_path, after="raise ValueError('bad batch')", others="time.sleep(3600)")
    status, output = finish(start(*launcher, "-n", 2, sys.executable, script))
    assert status != 0
    assert "ValueError: bad batch" in output


@pytest.mark.wide
@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 0), (signal.SIGTERM, 143)], ids=["SIGINT", "SIGTERM"])
def test_a_signal_leaves_a_checkpoint_that_more_ranks_resume(training, number, status):
    require_mpich("only MPICH's launcher passes signals on to the ranks")
    script, folder = training
    job = start(*BRAZIER, "run", "-n", 2, script, folder, 3, 0.2)
    seen = next((line for line in job.stdout if "trains" in line), None)
    job.send_signal(number)
    actual, output = finish(job)
    assert seen and actual == status, output
    checkpointer = train.Checkpointer(folder / "checkpoints")
    assert "-step-" in checkpointer.latest().name
    assert launch(4, script, folder, 3, 0)[0] == 0
    alone, resumed = learner(plain=True), learner(plain=True, folder=folder)
    alone.fit(share(44), epochs=3, **ALONE)
    resumed.restore(3)
    np.testing.assert_allclose(weights(resumed), weights(alone), atol=2e-5)


@pytest.mark.wide
def test_one_dashboard_shows_the_job_and_stops_it(training, monkeypatch):
    from tests.train.test_dashboard import LEAVES_FULL_SCREEN, Terminal, pexpect  # It skips without its libraries.

    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
    terminal = Terminal([*BRAZIER, "run", "-n", "2", *map(str, training), "999", "0.05"])
    try:
        terminal.until(lambda text: all(part in text for part in ("Loss by step", "left", "valid")), 60)
        assert "trains" not in terminal.raw
        terminal.child.send("q")
        terminal.child.expect(pexpect.EOF, timeout=60)
    finally:
        terminal.child.close(force=True)
    _, after = (terminal.raw + terminal.child.before).split(LEAVES_FULL_SCREEN)
    assert all(f"rank {n} {text}" in after for n in (0, 1) for text in ("trains", "ended: asked for in the dashboard"))
    assert terminal.child.exitstatus == 0
