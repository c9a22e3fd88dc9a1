"""`brazier convert`: copies a checkpoint into another format."""

from pathlib import Path

import click

from brazier._core import dtypes
from brazier._store import conversion

_FLOATS = [name for name, dtype in dtypes.BY_NAME.items() if dtype.is_floating_point]
_MAX_NAMES_SHOWN = 5


@click.command()
@click.argument("source", metavar="IN", type=click.Path(exists=True, path_type=Path))
@click.argument("target", metavar="OUT", type=click.Path(dir_okay=False, readable=False, path_type=Path))
@click.option("--key", help='Convert only what lies under this top-level key, such as "model".')
@click.option("--dtype", type=click.Choice(_FLOATS), help="Convert the floating-point tensors to this dtype.")
def convert(source: Path, target: Path, key: str | None, dtype: str | None) -> None:
    """Convert a checkpoint to safetensors or Burnpack.

    IN is anything that `brazier inspect` reads. OUT ends in .safetensors or .bpk. Names and layouts stay as they are.
    """
    try:
        vanished = conversion.convert(source, target, key, None if dtype is None else dtypes.named(dtype))
    except (ValueError, TypeError, NotImplementedError, OSError) as error:
        raise click.ClickException(str(error)) from None
    if vanished:
        worst = sorted(vanished, key=lambda name: -vanished[name])[:_MAX_NAMES_SHOWN]
        listed = ", ".join(f"{vanished[name]:,} in {name!r}" for name in worst)
        more = f", and some in {len(vanished) - len(worst):,} more" if len(vanished) > len(worst) else ""
        click.echo(f"Warning: values too small for {dtype} became zero: {listed}{more}.", err=True)
    click.echo(f"Wrote {target}.")
