"""`brazier serve`."""

import logging

import click

import brazier as bz

_FILE = click.Path(exists=True, dir_okay=False)


@click.command(context_settings={"show_default": True})
@click.option("--device", help="One of `brazier info`.  [default: BRAZIER_DEVICE, or cpu]")
@click.option("--host", default="127.0.0.1", help="The address to listen on. 0.0.0.0 admits other machines.")
@click.option("--port", type=click.IntRange(0, 65535), default=8765, help="0 takes any free port.")
@click.option("--certificate", type=_FILE, help="A certificate in PEM form, to serve wss://.")
@click.option("--key", type=_FILE, help="The certificate's key, if it is in another file.")
@click.option("--max-clients", type=click.IntRange(1), default=8, help="Clients at one time.")
@click.option("--max-memory", type=click.FloatRange(0.001, 1 << 20), default=16, help="GiB of tensors for each client.")
def serve(
    device: str | None,
    host: str,
    port: int,
    certificate: str | None,
    key: str | None,
    max_clients: int,
    max_memory: float,
) -> None:
    """Lend a device to other programs, as device="ws://HOST:PORT".

    They need the token in BRAZIER_TOKEN. If that is not set, one is made and printed.
    """
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("brazier.serve").setLevel(logging.INFO)
    try:
        memory = int(max_memory * 2**30)
        bz.serve(device, host, port, certificate=certificate, key=key, max_clients=max_clients, max_memory=memory)
    except (bz.DeviceError, ImportError, OSError, ValueError) as error:
        raise click.ClickException(str(error)) from None
