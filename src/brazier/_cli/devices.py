"""`brazier info`, and the `--device` option of other commands."""

import click
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

import brazier as bz
from brazier._backends import registry
from brazier._core import dtypes, settings


def _rows(type: str) -> list[tuple[str, str, str]]:
    try:
        opened = [registry.resolve(device) for device in registry.present_of(type)]
    except bz.DeviceError as error:
        return [(type, "-", str(error).removeprefix(f"{type}: "))]
    return [(str(device), _dtypes(device), device._backend.hardware) for device in opened]


def _dtypes(device: bz.device) -> str:
    lacking = [name for name, dtype in dtypes.BY_NAME.items() if not device.supports_dtype(dtype)]
    return f"all but {', '.join(lacking)}" if lacking else "all"


@click.command()
def info() -> None:
    """List each device with its dtypes and hardware, or with the reason why it does not work here."""
    table = Table(Column("device", no_wrap=True), Column("dtypes", max_width=24), "hardware, or why not", box=None)
    for type in registry.TYPES:
        for row in _rows(type):
            table.add_row(*map(Text, row), style="dim" if row[1] == "-" else None)
    try:
        default = str(bz.get_default_device())
    except bz.DeviceError as error:
        default = f"{settings.DEVICE}, which does not work. {error}"
    Console().print(table)
    click.echo(f"\nBrazier {bz.__version__}\nDefault device: {default}\nCache: {settings.cache_dir()}")


def _open_device(context: click.Context, option: click.Parameter, name: str | None) -> bz.device:
    try:
        return bz.empty(0, device=name).device
    except bz.DeviceError as error:
        raise click.BadParameter(str(error)) from None


device_option = click.option(
    "--device", callback=_open_device, help="One of `brazier info`.  [default: BRAZIER_DEVICE, or cpu]"
)
