"""Starts jobs. Starting one takes seconds, so a module's `check_` functions all run in one, through `main`."""

import importlib
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from brazier import distributed as dist
from brazier._cli.run import _launcher

ROOT = Path(__file__).parents[2]
BRAZIER = [sys.executable, "-c", "from brazier._cli import main; main()"]
SECONDS = 300

needs_mpi = pytest.mark.skipif(find_spec("mpi4py") is None, reason="the distributed extra is not installed")


def start(*command, **variables):
    paths = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    return subprocess.Popen(
        list(map(str, command)),
        env=os.environ | {"PYTHONPATH": paths} | variables,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def finish(process):
    """Its status and its output."""
    try:
        output = process.communicate(timeout=SECONDS)[0]
    except subprocess.TimeoutExpired as error:
        pytest.fail(f"The job has not ended after {SECONDS} s:\n{(error.output or b'').decode()}")
    finally:
        process.terminate()
    return process.returncode, output


def launch(count, *arguments, **variables):
    return finish(start(*BRAZIER, "run", "-n", count, *arguments, **variables))


def require_mpich(reason):
    if "HYDRA" not in finish(start(_launcher(), "--version"))[1]:
        pytest.skip(reason)


def checks_of(namespace):
    return [name for name in namespace if name.startswith("check_")]


def run_checks(module, count, device, *names, **variables):
    return launch(count, "-m", __name__, module, device, *names, **variables)


def require_passed(job, name):
    """A failure ends the job, so the checks after it are skipped."""
    _, output = job
    if f"started {name}\n" not in output and "started " in output:
        pytest.skip("an earlier check ended the job")
    assert f"passed {name}\n" in output, output


def main(module, device, *names):
    dist.init_process_group()
    namespace = vars(importlib.import_module(module))
    for name in names or checks_of(namespace):
        if dist.get_rank() == 0:
            os.write(1, f"started {name}\n".encode())
        dist.barrier()
        namespace[name](device, dist.get_rank(), dist.get_world_size())
        dist.barrier()
        if dist.get_rank() == 0:
            os.write(1, f"passed {name}\n".encode())


if __name__ == "__main__":
    main(*sys.argv[1:])
