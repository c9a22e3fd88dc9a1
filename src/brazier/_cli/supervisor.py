"""What `brazier run` adds to MPI's launcher: an end to the job when any rank fails, and a dashboard's terminal."""

import contextlib
import os
import select
import shlex
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO, TypeAlias

from brazier.train._terminal import can_show_dashboard, open_dashboard

_Job: TypeAlias = subprocess.Popen[bytes]

_POLL_SECONDS = 0.1
#: The launcher's time to end a failed job by itself, and then the ranks' time to obey SIGTERM.
_GRACE_SECONDS, _LAST_SECONDS = 1.0, 10.0
# MPICH overlooks a rank that fails before it has joined, and the others would wait for it for ever. So a shell notes
# each rank's status. Signals go to the rank's whole process group, and the trap lets the shell outlive them.
_NOTING = """trap : INT TERM
{program} || {{ status=$?; echo "$status ${{PMI_RANK:-${{OMPI_COMM_WORLD_RANK:-?}}}}" >> {notes}; exit $status; }}"""


def supervise(launcher: list[str], program: list[str]) -> int:
    """Runs the job, and gives its exit status."""
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(1) as watcher:
        (notes := Path(folder, "failures")).touch()
        command = [*launcher, "sh", "-c", _NOTING.format(program=shlex.join(program), notes=shlex.quote(str(notes)))]
        if not can_show_dashboard():
            return _watch(_start(command), notes)
        with socket.socket(socket.AF_UNIX) as server:
            server.bind(path := os.path.join(folder, "dashboard"))
            server.listen()
            job = _start(command, dashboard=path)
            status = watcher.submit(_watch, job, notes)
            _lend_terminal(job, server)
        return status.result()


def _start(command: list[str], dashboard: str | None = None) -> _Job:
    if dashboard is None:
        job = subprocess.Popen(command)
    else:  # The keys are the dashboard's, and output must be held back while it shows.
        env, pipe = os.environ | {"BRAZIER_DASHBOARD": dashboard}, subprocess.PIPE
        job = subprocess.Popen(command, env=env, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe)

    def forward(number: int, _: object) -> None:
        if number != signal.SIGINT or not _is_in_foreground():  # A terminal has sent its Ctrl-C to the launcher too.
            job.send_signal(number)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, forward)
    return job


def _is_in_foreground() -> bool:
    with contextlib.suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False


def _ends_within(job: _Job, seconds: float) -> bool:
    with contextlib.suppress(subprocess.TimeoutExpired):
        job.wait(seconds)
    return job.returncode is not None


def _watch(job: _Job, notes: Path) -> int:
    """The status of the first rank that failed, or else the launcher's."""
    while not _ends_within(job, _POLL_SECONDS) and not notes.read_text():
        pass
    if not (failures := notes.read_text().split()):
        return job.returncode if job.returncode >= 0 else 128 - job.returncode
    status, rank = failures[:2]
    if not _ends_within(job, _GRACE_SECONDS):
        print(f"Rank {rank} failed with status {status}. Ending the others.", file=sys.stderr, flush=True)
        job.terminate()
        if not _ends_within(job, _LAST_SECONDS):
            job.kill()
            job.wait()
    return int(status)


def _lend_terminal(job: _Job, server: socket.socket) -> None:
    """Shows the dashboard of each `fit` that asks, until the job ends."""
    relays = [threading.Thread(target=_pass_on, args=each) for each in ((job.stdout, 1), (job.stderr, 2))]
    for relay in relays:
        relay.start()
    while job.returncode is None:
        if (connection := _accepted(server)) is not None:
            with connection, contextlib.ExitStack() as stack:
                dashboard = open_dashboard(connection.fileno(), stack)
                while dashboard.poll() is None:
                    if (another := _accepted(server)) is not None:
                        another.close()  # A rank with a run of its own would stall once nobody read what it sent.
    for relay in relays:
        relay.join()


def _accepted(server: socket.socket) -> socket.socket | None:
    return server.accept()[0] if select.select([server], [], [], _POLL_SECONDS)[0] else None


def _pass_on(pipe: IO[bytes], descriptor: int) -> None:
    while chunk := os.read(pipe.fileno(), 1 << 16):
        with open(descriptor, "wb", closefd=False) as stream:
            stream.write(chunk)
