"""`brazier run`."""

import contextlib
import os
import select
import shutil
import signal
import socket
import subprocess
import sys
import sysconfig
import tempfile
import threading
from typing import IO

import click

from brazier._core.extras import require_extra

_POLL_SECONDS = 0.1


def _launcher() -> str:
    """The environment's own comes first, as mpi4py prefers the library that came with it."""
    folders = [sysconfig.get_path("scripts"), os.environ.get("PATH", os.defpath)]
    try:
        require_extra("distributed", "mpi4py")
    except ImportError as error:
        raise click.ClickException(str(error)) from None
    if (found := shutil.which("mpiexec", path=os.pathsep.join(folders))) is None:
        raise click.ClickException('There is no `mpiexec`. Run `pip install "brazier-ml[distributed]"`.')
    return found


def _pass_on(pipe: IO[bytes], descriptor: int) -> None:
    while chunk := os.read(pipe.fileno(), 1 << 16):
        with open(descriptor, "wb", closefd=False) as stream:
            stream.write(chunk)


def _accepted(server: socket.socket) -> socket.socket | None:
    return server.accept()[0] if select.select([server], [], [], _POLL_SECONDS)[0] else None


def _show_dashboard(connection: socket.socket, server: socket.socket) -> None:
    from brazier.train._terminal import open_dashboard

    with connection, contextlib.ExitStack() as stack:
        dashboard = open_dashboard(connection.fileno(), stack)
        while dashboard.poll() is None:
            if (another := _accepted(server)) is not None:
                another.close()  # A rank with a run of its own would stall once nobody read what it sent.


def _run_with_dashboard(command: list[str]) -> int:
    """Keeps the terminal, and lends it to the dashboard of each `fit`. The job's output passes through this process."""
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as server:
        server.bind(path := os.path.join(folder, "dashboard"))
        server.listen()
        env, pipe = os.environ | {"BRAZIER_DASHBOARD": path}, subprocess.PIPE
        job = subprocess.Popen(command, env=env, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe)
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # The terminal sends it to the job too.
        signal.signal(signal.SIGTERM, lambda *_: job.terminate())
        relays = [threading.Thread(target=_pass_on, args=each) for each in ((job.stdout, 1), (job.stderr, 2))]
        for relay in relays:
            relay.start()
        while job.poll() is None:
            if (connection := _accepted(server)) is not None:
                _show_dashboard(connection, server)
        for relay in relays:
            relay.join()
        return job.returncode


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("-n", "--ranks", type=click.IntRange(1), required=True, help="The number of processes.")
@click.option("-m", "--module", is_flag=True, help="SCRIPT is the name of a module, as with `python -m`.")
@click.argument("script")
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def run(ranks: int, module: bool, script: str, arguments: tuple[str, ...]) -> None:
    """Run SCRIPT as the ranks of one job on this machine. When a rank fails, the job ends with its error."""
    from brazier.train._terminal import can_show_dashboard  # Other commands start faster without it.

    if not module and not os.path.exists(script):
        raise click.BadParameter(f'there is no file "{script}".', param_hint="SCRIPT")
    command = [_launcher(), "-n", str(ranks), sys.executable, "-u", *["-m"] * module, script, *arguments]
    if can_show_dashboard():
        sys.exit(_run_with_dashboard(command))
    os.execv(command[0], command)
