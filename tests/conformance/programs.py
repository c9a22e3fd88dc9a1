"""Runs random programs on a device and on `numpy`, and prints each that differs as a script.

python -m tests.conformance.programs --seeds 0:1000 --device cpu
python -m tests.conformance.programs --seeds 0:1000 --device pytorch
"""

import importlib
import sys

import click

import brazier as bz
from tests.conformance.compare import assert_close
from tests.conformance.generator import generate

#: Rounding errors compound over some twenty ops, and pass through values as large as the generator's limit.
SLACK = 250


def script(program, device):
    """Python that repeats the comparison. Every run is in it, as a plan depends on the runs before."""
    subject = '__import__("torch"), "cpu"' if device == "pytorch" else f'bz, "{device}"'
    bindings = "".join(f"    {binding},\n" for binding in program.bindings)
    return f"""\
# Seed {program.seed}
import brazier as bz
{program.source}

for binding in [
{bindings}]:
    actual = program({subject}, **binding)
    for name, expected in program(bz, "numpy", **binding).items():
        atol = 5e-4 * np.abs(expected).max(initial=1)
        np.testing.assert_allclose(actual[name], expected, 5e-4, atol, err_msg=f"{{name}}, {{binding}}", strict=True)
"""


def check(seed, device):
    """Runs one program under each of its bindings. `device` is one of Brazier's, or `pytorch`."""
    program = generate(seed)
    function = program.compile()
    subject = (importlib.import_module("torch"), "cpu") if device == "pytorch" else (bz, device)
    try:
        for binding in program.bindings:
            actual = function(*subject, **binding)
            for name, expected in function(bz, "numpy", **binding).items():
                assert_close(actual[name], expected, summed=True, slack=SLACK, label=f"{name}, {binding}")
    except Exception as error:
        raise AssertionError(f"{script(program, device)}\n# {type(error).__name__}: {_comment(error)}") from error


def _comment(error):
    return str(error).strip().replace("\n", "\n# ")


@click.command(help="Compares random programs on a device with the same programs on `numpy`.")
@click.option("--seeds", default="0:500", show_default=True, help="A range, as FIRST:END.")
@click.option("--device", default="cpu", show_default=True, help="One of Brazier's devices, or `pytorch`.")
@click.option("--show", is_flag=True, help="Print the programs instead of running them.")
def main(seeds, device, show):
    chosen, failed = range(*map(int, seeds.split(":"))), []
    for seed in chosen:
        if show:
            click.echo(script(generate(seed), device))
            continue
        try:
            check(seed, device)
        except AssertionError as error:
            failed.append(seed)
            click.echo(f"{error}\n")
    if not show:
        click.echo(f"# {len(chosen) - len(failed)} of {len(chosen)} agree. Seeds that differ: {failed}")
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
