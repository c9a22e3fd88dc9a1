"""`brazier run`."""

import os
import shutil
import subprocess
import sys
import sysconfig

import click

from brazier._core.extras import require_extra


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


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("-n", "--ranks", type=click.IntRange(1), required=True, help="The number of processes.")
@click.option("-m", "--module", is_flag=True, help="SCRIPT is the name of a module, as with `python -m`.")
@click.argument("script")
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def run(ranks: int, module: bool, script: str, arguments: tuple[str, ...]) -> None:
    """Run SCRIPT as the ranks of one job on this machine. When a rank fails, the job ends with its error."""
    from brazier._cli.supervisor import supervise  # Other commands start faster without it.

    if not module and not os.path.exists(script):
        raise click.BadParameter(f'there is no file "{script}".', param_hint="SCRIPT")
    launcher, program = [_launcher(), "-n", str(ranks)], [sys.executable, "-u", *["-m"] * module, script, *arguments]
    sys.exit(supervise(launcher, program) if os.name == "posix" else subprocess.call([*launcher, *program]))
