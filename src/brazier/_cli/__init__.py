"""The `brazier` command. Each subcommand has the module of its name, except `info`, which is in `devices`.

`char_gpt` is the model of `demo`, and `supervisor` watches the job of `run`.
"""

import click

from brazier import __version__
from brazier._cli.cache import cache
from brazier._cli.convert import convert
from brazier._cli.demo import demo
from brazier._cli.devices import info
from brazier._cli.export import export
from brazier._cli.inspect import inspect
from brazier._cli.run import run
from brazier._cli.serve import serve

__all__ = ["main"]


@click.group(
    commands=[cache, convert, demo, export, info, inspect, run, serve],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="brazier")
def main() -> None:
    """Brazier: write PyTorch-style code, get compiled speed."""
