"""The `ws://` and `wss://` devices, which live in a `brazier serve` process.

`protocol` says what the two sides send, `link` is one connection, and `backend` turns traces into commands.
"""

from websockets.exceptions import InvalidURI
from websockets.uri import parse_uri

from brazier._backends.remote.backend import RemoteBackend
from brazier._core.device import Device
from brazier._core.errors import DeviceError
from brazier._ops.value import Backend


def available(type: str) -> list[Device]:
    raise DeviceError(f'{type}: start `brazier serve` on a machine, and name it as in "{type}://host:8765".')


def locate(named: Device) -> Device:
    """One name for each server. It can hold no secret, as names are printed and saved."""
    try:
        uri = parse_uri(str(named))
    except (InvalidURI, ValueError):
        uri = None
    if uri is None or uri.username is not None or uri.resource_name != "/":
        raise DeviceError(
            f'A remote device is written like "{named.type}://host:8765", with nothing more. '
            "Its token goes in BRAZIER_TOKEN."
        )
    host = f"[{uri.host}]" if ":" in uri.host else uri.host
    return Device(f"{named.type}://{host}:{uri.port}")


def open_backend(device: Device) -> Backend:
    return RemoteBackend(device)
