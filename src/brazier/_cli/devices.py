"""`brazier devices`, and the `--device` option of other commands."""

import click

import brazier as bz


@click.command()
def devices() -> None:
    """List the devices that work on this machine."""
    try:
        default = bz.get_default_device()
    except bz.DeviceError as error:
        default = None
        click.echo(f"The default device does not work. {error}", err=True)
    for device in bz.devices():
        click.echo(f"{device} (default)" if device is default else str(device))


def _open_device(context: click.Context, option: click.Parameter, name: str | None) -> bz.device:
    try:
        return bz.empty(0, device=name).device
    except bz.DeviceError as error:
        raise click.BadParameter(str(error)) from None


device_option = click.option(
    "--device", callback=_open_device, help="One of `brazier devices`.  [default: BRAZIER_DEVICE, or cpu]"
)
